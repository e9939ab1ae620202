"""Keeping samples valid in columns that are counts or that have a bound."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

KNOTS = 257


@dataclass(frozen=True)
class Margins:
    """Rules for some columns. Clipping and rounding alone would shift their mean and shrink their variance,
    so a sample first goes through the rising map that takes the model's quantiles to the data's."""

    index: Tensor  # (m,), the columns that have a rule
    lower: Tensor  # (m,), infinite where there is no bound
    upper: Tensor  # (m,)
    whole: Tensor  # (m,), true for whole numbers
    source: Tensor  # (m, knots), the model's quantiles; no knots until `matched`
    target: Tensor  # (m, knots), the data's

    @classmethod
    def find(cls, blocks: Iterable[Tensor], some: Tensor) -> "Margins":
        """The rules that all these blocks of rows keep to. `some` of the rows show where values pile up.

        A column's extreme is a bound if 2% of its values, and at least three, equal it. Zero is a bound of a
        column that keeps to one side of it. NaN is passed over.
        """
        low, high = some.new_full(some.shape[1:], torch.inf), some.new_full(some.shape[1:], -torch.inf)
        whole = torch.ones_like(low, dtype=torch.bool)
        for x in blocks:
            low = low.minimum(x.nan_to_num(torch.inf).amin(0))
            high = high.maximum(x.nan_to_num(-torch.inf).amax(0))
            whole &= (x.frac().nan_to_num() == 0).all(0)
        pile = (0.02 * (~some.isnan()).sum(0)).clamp_min(3)
        lower = torch.where((some == low).sum(0) >= pile, low, torch.where(low >= 0, 0, -torch.inf))
        upper = torch.where((some == high).sum(0) >= pile, high, torch.where(high <= 0, 0, torch.inf))
        index = ((whole | lower.isfinite() | upper.isfinite()) & (low < high)).nonzero()[:, 0]
        none = some.new_zeros(len(index), 0)
        return cls(index, lower[index], upper[index], whole[index], none, none)

    def matched(self, drawn: Tensor, rows: Tensor) -> "Margins":
        """With the maps from the model's `drawn` rows to these rows, for columns where draws cross a bound."""
        levels = torch.linspace(0, 1, KNOTS, dtype=torch.float64)
        drawn, rows = drawn[:, self.index].T.sort().values, rows[:, self.index].T.sort().values
        source = drawn[:, (levels * (drawn.shape[1] - 1)).round().long()]
        target = rows[:, (levels * (rows.shape[1] - 1)).round().long()]
        crossing = ((drawn < self.lower[:, None]) | (drawn > self.upper[:, None])).double().mean(1) > 0.01
        return replace(self, source=source, target=torch.where(crossing[:, None], target, source))

    def apply(self, x: Tensor, match: bool = True) -> Tensor:
        """Make the rows x (n, D) valid, in place. Draws that are given other cells are not to `match`."""
        values = x[:, self.index].T.contiguous()
        if match and self.source.numel():
            right = torch.searchsorted(self.source, values).clamp(1, self.source.shape[1] - 1)
            a, b, c, d = (knots.gather(1, at) for knots in (self.source, self.target) for at in (right - 1, right))
            inside = torch.lerp(c, d, ((values - a) / (b - a)).nan_to_num().clamp(0, 1))
            moved = (self.source != self.target).any(1, keepdim=True)
            values = torch.where(moved, inside, values)
        values = torch.where(self.whole, values.T.round() + 0.0, values.T)
        x[:, self.index] = values.clamp(self.lower, self.upper)
        return x
