"""Evidence that needs no truth: samples held against the held-out rows."""

import math

import numpy as np
import torch
from torch import Tensor

from lowdiff.linalg import block_rows, principal_axes
from lowdiff.metrics.case import Case, Values
from lowdiff.metrics.distances import nearest
from lowdiff.samplers import orthogonal_variance
from lowdiff.streams import derive

FEWEST_HELD_OUT = 8
AXES = 32


def accuracy(train: Tensor, held: Tensor, drawn: Tensor, seed: int) -> float:
    """Boosted trees learn to tell training rows from as many drawn rows. This is their balanced accuracy on
    the held-out rows and on the rest of the drawn ones."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    n, leaf = len(train), max(2, min(20, len(train) // 8))
    trees = HistGradientBoostingClassifier(
        max_iter=60, max_depth=5, max_bins=63, min_samples_leaf=leaf, early_stopping=False, random_state=seed
    ).fit(torch.cat([train, drawn[:n]]).numpy(), np.repeat([0, 1], n))
    return float(1 - trees.predict(held.numpy()).mean() + trees.predict(drawn[n:].numpy()).mean()) / 2


def two_sample(case: Case) -> Values:
    """A classifier's accuracy on held-out rows and samples, on 32 principal coordinates of the scaled columns.

    0.5 is ideal. Beside the model stand the classical fits, and the floor: a part of the training rows in the
    samples' place. `nearness` is the median distance to the nearest training row, samples over held-out rows.
    Below 1 it shows copying, which the classifier cannot see.
    """
    model, generator, seed = case.model, case.stream("two_sample"), derive(case.seed, "classifier")
    train, held = (model.standardize(case.rows[name]) for name in ("train", "held"))
    if min(len(held), len(train)) < FEWEST_HELD_OUT:
        return {}
    mean, unseen = train.mean(0), min(1024, max(256, block_rows(train.shape[1])))
    variances, axes = principal_axes(lambda: [train - mean], len(mean), min(AXES, len(mean)), generator)
    axes, count = axes[:, variances > 1e-10 * variances[0]], len(train) + unseen
    samples = model.standardize(case.sample(count))
    drawn, variance = {"c2st": samples @ axes}, orthogonal_variance(model.sampler.plan(model.schedule))
    for name, fit in case.classical.items():
        rows = model.form.lift(fit.sample(count, generator), variance, generator)
        drawn[f"c2st_{name}"] = (model.columns.stretch(rows, model.columns.spread) if model.columns else rows) @ axes
    real, test, third = train @ axes, held @ axes, len(train) // 3
    values: Values = {name: accuracy(real, test, rows, seed) for name, rows in drawn.items()}
    values["c2st_floor"] = accuracy(real[:third], test, real[third:], seed)
    values["c2st_se"] = math.sqrt(1 / len(held) + 1 / unseen) / 4
    near = {"samples": nearest(samples[:unseen], train), "held_out": nearest(held, train)}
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
