"""Evidence that needs no truth: samples held against the held-out rows."""

import math

import numpy as np
import torch
from torch import Tensor

from lowdiff.linalg import principal_axes
from lowdiff.metrics.case import Case, Values
from lowdiff.metrics.distances import nearest
from lowdiff.samplers import orthogonal_variance
from lowdiff.streams import derive

FEWEST_HELD_OUT = 8
AXES, FOLDS = 32, 4


def accuracy(a: Tensor, b: Tensor, seed: int) -> float:
    """The cross-validated accuracy of boosted trees that tell the rows of a from as many rows of b."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    leaf = max(2, min(20, len(b) // 8))
    trees = HistGradientBoostingClassifier(
        max_iter=40, learning_rate=0.15, max_depth=5, max_bins=31, min_samples_leaf=leaf, random_state=seed
    )
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return float(cross_val_score(trees, torch.cat([a, b]), np.repeat([0, 1], len(b)), cv=folds).mean())


def two_sample(case: Case, repeats: int) -> Values:
    """A classifier's accuracy against held-out rows, on 32 principal coordinates of the scaled columns.

    0.5 is ideal. Beside the model stand the classical fits and the floor, which real training rows give.
    `nearness` is the median distance to the nearest training row, samples over held-out rows: below 1 is copying.
    """
    model, generator = case.model, case.stream("two_sample")
    train, held = (model.standardize(case.rows[name]) for name in ("train", "held"))
    n = min(len(held), len(train))
    if n < FEWEST_HELD_OUT:
        return {}
    mean, count = train.mean(0), repeats * n
    variances, axes = principal_axes(lambda: [train - mean], len(mean), min(AXES, len(mean)), generator)
    axes = axes[:, variances > 1e-10 * variances[0]]
    samples = {
        "c2st": model.standardize(case.sample(count)),
        "c2st_floor": train[: min(count, len(train) // n * n)],
    }
    variance = orthogonal_variance(model.sampler.plan(model.schedule))
    for name, fit in case.classical.items():
        rows = model.form.lift(fit.sample(count, generator), variance, generator)
        samples[f"c2st_{name}"] = model.standardize(model.columns.decode(rows)) if model.columns else rows
    values: Values = {"c2st_se": 0.5 / math.sqrt(2 * n)}
    for name, rows in samples.items():
        scores = [
            accuracy(part @ axes, held[:n] @ axes, derive(case.seed, "folds", i))
            for i, part in enumerate(rows.split(n))
        ]
        values[name] = sum(scores) / len(scores)
    near = {"samples": nearest(samples["c2st"][:1024], train), "held_out": nearest(held, train)}
    if near["held_out"].median() > 0:
        values["nearness"] = (near["samples"].median() / near["held_out"].median()).item()
    return values | {f"distance_of_{name}": distances.tolist() for name, distances in near.items()}


def correlations(x: Tensor) -> Tensor:
    """Those of up to 128 evenly spaced columns."""
    return torch.atleast_2d(torch.corrcoef(x[:, :: math.ceil(x.shape[1] / 128)].T)).nan_to_num()


def columns(case: Case) -> Values:
    """The samples against the training rows: the worst column's mean and spread, in standard deviations,
    and the root mean square error of the correlations."""
    real = case.rows["train"].double()
    drawn, std = case.sample(max(256, min(4096, 2**22 // real.shape[1]))), real.std(0, correction=0)
    varying = real.amax(0) > real.amin(0)
    if not varying.any():
        return {}
    real, drawn, std = real[:, varying], drawn[:, varying], std[varying]
    return {
        "worst_mean_error": ((drawn.mean(0) - real.mean(0)) / std).abs().max().item(),
        "worst_std_error": (drawn.std(0) / std - 1).abs().max().item(),
        "correlation_error": (correlations(drawn) - correlations(real)).square().mean().sqrt().item(),
    }
