"""Keeping samples valid in columns that are counts or have a bound, and in proportion in those that the model
gets wrong."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from lowdiff.linalg import neighbour_correlations

KNOTS = 257


@dataclass(frozen=True)
class Margins:
    """Rules for some columns. Clipping alone would shift a column's mean and shrink its variance, so a sample
    first goes through the rising map that takes the model's quantiles to the data's."""

    index: Tensor  # (m,), the columns that have a rule
    lower: Tensor  # (m,), infinite where there is no bound
    upper: Tensor  # (m,)
    whole: Tensor  # (m,), true for whole numbers
    mapped: Tensor  # (k,), the columns that have a map
    source: Tensor  # (k, knots), the model's quantiles
    target: Tensor  # (k, knots), the data's

    @classmethod
    def fit(cls, blocks: Iterable[Tensor], rows: Tensor, drawn: Tensor, loose: Tensor) -> "Margins":
        """The rules that all `blocks` of rows keep to, and maps from the model's `drawn` rows to some of the `rows`.

        A column's extreme is a bound if 2% of its values, and at least five, equal it. Zero is a bound of a
        column that keeps to one side of it. NaN is passed over.

        A map would put a kink between columns that move together. So a column gets one only if its values pile up
        at a bound, if 2% of its draws cross one (15% on a smooth curve), or if a Kolmogorov-Smirnov test tells its
        draws from its rows: by a wide margin, unless it is `loose`, mostly off the subspace.
        """
        low, high = rows.new_full(rows.shape[1:], torch.inf), rows.new_full(rows.shape[1:], -torch.inf)
        whole = torch.ones_like(low, dtype=torch.bool)
        for x in blocks:
            low, high = low.minimum(x.nan_to_num(torch.inf).amin(0)), high.maximum(x.nan_to_num(-torch.inf).amax(0))
            whole &= (x.frac().nan_to_num() == 0).all(0)
        seen = (~rows.isnan()).sum(0)
        pile, varying = (0.02 * seen).clamp_min(5), low < high
        at_low, at_high = (rows == low).sum(0) >= pile, (rows == high).sum(0) >= pile
        lower = torch.where(at_low, low, torch.where(low >= 0, 0, -torch.inf))
        upper = torch.where(at_high, high, torch.where(high <= 0, 0, torch.inf))
        index = ((whole | lower.isfinite() | upper.isfinite()) & varying).nonzero()[:, 0]

        real, own = rows.T.nan_to_num(torch.inf).sort().values, drawn.T.sort().values
        levels = (1 - torch.linspace(0, math.pi, KNOTS, dtype=torch.float64).cos()) / 2  # close in the tails
        source = own[:, (levels * (len(drawn) - 1)).round().long()]
        gap = (torch.searchsorted(real.contiguous(), source.contiguous()) / seen[:, None] - levels).abs().amax(1)
        limit = ((math.log(len(low)) / 2 + 3) * (1 / seen + 1 / len(drawn))).sqrt().clamp_min(0.05)
        gappy = seen < 0.9 * len(rows)  # the cells that were seen need not be typical of the column
        spilt = ((drawn < lower) | (drawn > upper)).double().mean(0) > torch.where(_on_a_curve(drawn), 0.15, 0.02)
        wrong = spilt | (gap > torch.where(loose, limit, 3 * limit))
        mapped = ((at_low | at_high | wrong) & varying & ~gappy).nonzero()[:, 0]
        target = real[mapped].gather(1, (levels * (seen[mapped, None] - 1)).round().long())
        return cls(index, lower[index], upper[index], whole[index], mapped, source[mapped], target)

    def match(self, x: Tensor) -> Tensor:
        """Put the rows x (n, D) through the maps, in place."""
        values = x[:, self.mapped].T.contiguous()
        right = torch.searchsorted(self.source, values).clamp(1, KNOTS - 1)
        a, b, c, d = (knots.gather(1, at) for knots in (self.source, self.target) for at in (right - 1, right))
        x[:, self.mapped] = torch.lerp(c, d, ((values - a) / (b - a)).nan_to_num().clamp(0, 1)).T
        return x

    def clip(self, x: Tensor) -> Tensor:
        """Round and clip the rows x (n, D), in place."""
        values = x[:, self.index]
        x[:, self.index] = torch.where(self.whole, values.round() + 0.0, values).clamp(self.lower, self.upper)
        return x


def _on_a_curve(x: Tensor) -> Tensor:
    """Whether each column moves closely with one beside it."""
    tied = torch.nn.functional.pad(neighbour_correlations(x) > 0.98, (1, 1))
    return tied[1:] | tied[:-1]
