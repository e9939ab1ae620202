"""The number of factors in a table, by cross-validation, and whether the rest is a noise floor."""

import math

import torch
from torch import Tensor

from lowdiff.inference.gaussian import LEAST_VARIANCE
from lowdiff.preprocessing.factor_analysis import FOLDS, Fold, fewest_factors, most_factors

REFITS = 24


def rank(y: Tensor, most: int, generator: torch.Generator) -> tuple[int, bool]:
    """For rows y (n, m) whose noise is the same in every column, up to `most` factors."""
    folds = _folds(y, most, generator)
    k = fewest_factors(_scores(folds))
    return k, _has_floor(folds, k)


def factor_rank(y: Tensor, scale: Tensor, generator: torch.Generator) -> tuple[int, bool, Tensor]:
    """For columns with their own noise, from a guess at its `scale`. Also gives a better scale.

    A scale that is slightly off shows as more factors. So each clear drop in the spectrum is tried
    with the scale that suits it.
    """
    y = y - y.mean(0)
    most = most_factors(*y.shape)
    folds = _folds(y / scale, most, generator)
    first = fewest_factors(_scores(folds))
    tried = []
    for k in _drops(folds[0], first):
        own = scale
        axes = folds[0].axes[:, :k]
        for _ in range(REFITS):
            fold = Fold.of(y / own, 0, k, generator, axes)
            own = own * fold.noise_scales(y / own, k)
            axes = fold.axes
        tried.append((k, own, _folds(y / own, most, generator)))
    tried.append((first, scale, folds))
    scores = torch.stack([_scores(folds)[:, k] - own.log().sum() for k, own, folds in tried], 1)
    k, scale, folds = tried[fewest_factors(scores)]
    return k, _has_floor(folds, k), scale


def _drops(fold: Fold, k: int) -> list[int]:
    """Up to two numbers of factors below k, after which the spectrum halves and little is left."""
    values = fold.values[:k]
    drops = torch.where(values[1:] < 50 * fold.noise[k], values[:-1] / values[1:], 0)
    count = min(2, int((drops > 2).sum()))
    return sorted((drops.argsort(descending=True)[:count] + 1).tolist())


def _folds(y: Tensor, most: int, generator: torch.Generator) -> list[Fold]:
    return [Fold.of(y, fold, most, generator) for fold in range(FOLDS)]


def _scores(folds: list[Fold]) -> Tensor:
    return torch.cat([fold.scores for fold in folds])


def _has_floor(folds: list[Fold], k: int) -> bool:
    """Whether what k factors leave is Gaussian noise, in at least half of the directions.

    The squared length of such noise is a multiple of a chi-squared. If a gamma law of another shape
    suits the validation rows clearly better, there is structure left for the network.
    """
    m, most = folds[0].axes.shape
    if k and all(fold.noise[k] <= 2 * LEAST_VARIANCE * fold.values[0] for fold in folds):
        return True
    if not 0 < k <= m / 2 or (k == most and most < m - 1):
        return False
    lengths = torch.cat([fold.residuals[:, k] / fold.residuals[:, k].mean() for fold in folds])
    shapes = (m - k) / 2 * torch.logspace(-8, 4, 49, base=2, dtype=lengths.dtype)[:, None]
    densities = torch.distributions.Gamma(shapes, shapes).log_prob(lengths)
    gain = densities[densities.sum(1).argmax()] - densities[32]
    return bool(gain.mean() <= 3 * gain.std() / math.sqrt(len(gain)))
