"""After training: bending each column's curve so that the model's samples have the column's own law.

The bent curve is part of the model. Samples go through it, and given cells go back through its inverse.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lowdiff.inference.gaussian import Gaussian, Posterior
from lowdiff.preprocessing.curves import Curves
from lowdiff.preprocessing.marginals import matched
from lowdiff.preprocessing.prepared import Prepared, penalty
from lowdiff.preprocessing.support import Support
from lowdiff.preprocessing.transform import ColumnTransform

ROUNDS = 12
BINS = 12
PARTED = 4.0


def calibrate(prepared: Prepared, drawn: Tensor, gaussian: Gaussian) -> ColumnTransform:
    """The transform with matched quantiles, given samples y of the model and the Gaussian with their moments."""
    transform, columns = prepared.transform, prepared.transform.columns
    index = torch.arange(len(prepared.y))[:: -(-prepared.y.numel() // 2**24)]
    y = prepared.y[index].double()
    supports = _supports(prepared, y, prepared.missing(index))
    drawn = _with_shares_held(transform, drawn)
    ordered = drawn.sort(0).values
    v, x = (
        each.T.contiguous().numpy()
        for each in (columns.centre + columns.scale * ordered, columns.smooth(ordered))
    )
    piled = torch.tensor([each.atoms.any() for each in supports])
    tried = (piled | _differs(y, ordered)).nonzero()[:, 0].tolist()
    matches = {j: matched(supports[j], prepared.marginals[j].warp, v[j], x[j]) for j in tried}
    gains = torch.tensor([matches[j][1] if j in matches else 0.0 for j in range(len(supports))])

    gains[[j for j in tried if supports[j].atoms.all()]] = (
        math.inf
    )  # their curves hold nothing but the shares

    bounds = [each.bounds(penalty(2 * len(supports))) for each in supports]
    own = [
        replace(each, support=support).curve(ends)
        for each, support, ends in zip(prepared.marginals, supports, bounds, strict=True)
    ]
    bent = {j: marginal.curve(bounds[j]) for j, (marginal, _) in matches.items() if gains[j] > 0}

    def with_curves(chosen: Tensor) -> ColumnTransform:
        curves = {
            j: curve for j, on in enumerate(chosen.tolist()) if (curve := bent[j] if on else own[j])
        }
        return replace(transform, columns=replace(columns, curves=Curves.of(curves)))

    some = drawn[: max(128, min(2048, 2**21 // drawn.shape[1]))]
    moved = columns.points(with_curves(gains > 0).columns.smooth(some))
    flat = (columns.smooth(some - 1e-6) == columns.smooth(some + 1e-6)) | ~moved.isfinite()
    free = ~transform.sums.dependents(len(gains))
    untied = Gaussian(gaussian.mean[free], gaussian.loadings[free], gaussian.noise[free])
    chosen = gains > 0
    chosen[free] &= piled[free] | _untied(
        some[:, free], torch.where(flat, some, moved)[:, free], chosen[free], untied
    )
    return with_curves(chosen)


def _with_shares_held(transform: ColumnTransform, y: Tensor) -> Tensor:
    """Dividing shares by their sum changes each one's law, so it is the divided ones that must match."""
    sums = transform.sums
    shares = sums.columns[sums.matrix[~sums.derived & ~sums.one_hot].any(0)]
    if not len(shares):
        return y
    low, high = transform.encode(transform.decode(y))
    return y.index_copy(1, shares, y.clamp(low, high)[:, shares])


def _differs(y: Tensor, ordered: Tensor) -> Tensor:
    """A mask of the columns whose histogram in y is far enough from the sorted samples' for a match to gain."""
    levels = torch.special.ndtr(torch.linspace(-2.5, 2.5, BINS - 1))
    ranks = (levels * len(ordered)).long()
    bins = torch.searchsorted(ordered[ranks].T.contiguous(), y.T.contiguous())
    real = y.new_zeros(len(bins), BINS).scatter_add_(1, bins, y.new_ones(()).expand_as(bins)) / len(
        y
    )
    own = torch.diff(ranks + 1, prepend=ranks[:1] * 0, append=torch.tensor([len(ordered) + 1])) / (
        len(ordered) + 1
    )
    return torch.xlogy(real, real / own).sum(1) > BINS * (1 / len(y) + 1 / len(ordered))


def _supports(prepared: Prepared, y: Tensor, missing: Tensor) -> list[Support]:
    """Each column's observed values or, where the rows that lack it are unlike the others, its drawn ones too."""
    supports = [each.support for each in prepared.marginals]
    gappy = (missing.any(0) & ~missing.all(0)).nonzero()[:, 0]
    if not len(gappy):
        return supports
    lacking = missing[:, gappy].double()
    correlation = ((lacking - lacking.mean(0)) * y[:, gappy]).mean(0) / (
        lacking.std(0) * y[:, gappy].std(0)
    )
    selective = gappy[len(y) * correlation**2 / 2 > penalty(len(gappy)) + 2]
    x = prepared.transform.columns.decode(y).numpy() if len(selective) else y.numpy()
    for j in selective.tolist():
        seen = np.repeat(supports[j].values, supports[j].counts)
        drawn = np.resize(
            x[missing[:, j], j], round(len(seen) / (1 / missing[:, j].double().mean().item() - 1))
        )
        values, counts = np.unique(np.r_[seen, drawn], return_counts=True)
        supports[j] = replace(supports[j], values=values, counts=counts)
    return supports


def _untied(before: Tensor, after: Tensor, chosen: Tensor, gaussian: Gaussian) -> Tensor:
    """The `chosen` columns, but for those that their match would part from columns that they follow.

    Such a column's error, when it is predicted from the others, is far larger after the match.
    """

    def errors(y: Tensor) -> Tensor:
        predicted = Posterior(gaussian, y, torch.zeros_like(y)).cavities()[0]
        return (y - predicted).square().mean(0)

    limit = PARTED * errors(before)
    for _ in range(ROUNDS):
        parted = chosen & (errors(torch.where(chosen, after, before)) > limit)
        if not parted.any():
            break
        chosen = chosen & ~parted
    return chosen
