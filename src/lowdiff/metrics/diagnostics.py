"""Evidence that needs no truth: samples held against the held-out rows."""

import math

import numpy as np
import torch
from torch import Tensor

from lowdiff.linalg import block_rows, principal_axes
from lowdiff.metrics.case import Case, Skipped, Values
from lowdiff.metrics.distances import neighbours
from lowdiff.rng import derive
from lowdiff.samplers import orthogonal_variance

FEWEST_HELD_OUT = 8
AXES = 32
NEIGHBOURS = 24


def accuracy(train: Tensor, held: Tensor, drawn: Tensor, seed: int) -> float:
    """Boosted trees learn to tell training rows from as many drawn rows. This is their balanced accuracy on
    the held-out rows and on the rest of the drawn ones."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    n, leaf = len(train), max(2, min(20, len(train) // 8))
    trees = HistGradientBoostingClassifier(
        max_iter=60,
        max_depth=5,
        max_bins=63,
        min_samples_leaf=leaf,
        early_stopping=False,
        random_state=seed,
    ).fit(torch.cat([train, drawn[:n]]).numpy(), np.repeat([0, 1], n))
    return (
        float(1 - trees.predict(held.numpy()).mean() + trees.predict(drawn[n:].numpy()).mean()) / 2
    )


def two_sample(case: Case) -> Values:
    """A classifier's accuracy on held-out rows and samples, on 32 principal coordinates of the scaled columns.

    0.5 is ideal. Beside the model stand the classical fits, and the floor: a part of the training rows in the
    samples' place. Where the table has missing values, samples lose the same cells, and a Gaussian fills both.
    """
    plain, generator, seed = case.plain, case.stream("two_sample"), derive(case.seed, "classifier")
    train, held = (plain.standard(case.rows[name]) for name in ("train", "held"))
    if min(len(held), len(train)) < FEWEST_HELD_OUT:
        raise Skipped(f"it needs {FEWEST_HELD_OUT} held-out rows")
    missing, unseen = train.isnan(), min(1024, max(256, block_rows(train.shape[1])))
    extent = train.nan_to_num().amax(0) - train.nan_to_num().amin(0)

    def viewed(x: Tensor) -> Tensor:
        return (
            plain.fill(
                plain.standard(x).masked_fill(
                    missing[torch.arange(len(x)) % len(missing)], math.nan
                )
            )
            / extent
        )

    train, held, count = plain.fill(train) / extent, plain.fill(held) / extent, len(train) + unseen
    drawn = {name: viewed(x) for name, x in _samples(case, count, generator).items()}
    mean = train.mean(0)
    variances, axes = principal_axes(
        lambda: [train - mean], len(mean), min(AXES, len(mean)), generator
    )
    axes = axes[:, variances > 1e-10 * variances[0]]
    real, test, third = train @ axes, held @ axes, len(train) // 3
    values: Values = {name: accuracy(real, test, x @ axes, seed) for name, x in drawn.items()}
    values["c2st_floor"] = accuracy(real[:third], test, real[third:], seed)
    values["c2st_se"] = math.sqrt(1 / len(held) + 1 / unseen) / 4
    return values | _copies(
        train.unique(dim=0), held, drawn["c2st"][:unseen], drawn["c2st_mixture"]
    )


def _samples(case: Case, count: int, generator: torch.Generator) -> dict[str, Tensor]:
    """The model's, and the classical fits'. Those get the model's marginals wherever it has calibrated its own."""
    model, transform = case.model, case.model.transform
    own = torch.cat(
        list(model.draws(count, derive(case.seed, "evaluation")).standard_rows())
    ).double()
    samples, variance = (
        {"c2st": transform.decode(own)},
        orthogonal_variance(model.sampler.plan(model.schedule)),
    )
    for name, fit in case.classical.items():
        y = model.form.lift(fit.sample(count, generator) * model.spread, variance, generator)
        matched = own.sort(0).values.gather(0, y.argsort(0).argsort(0))
        samples[f"c2st_{name}"] = transform.decode(
            torch.where(transform.calibrated(own), matched, y)
        )
    return samples


def _copies(train: Tensor, held: Tensor, samples: Tensor, smooth: Tensor) -> Values:
    """What the classifier cannot see: samples that copy training rows, and held-out rows that repeat them.

    `nearness` is the median distance to the nearest training row, samples over held-out rows. `copied` is the
    share of samples three times nearer to one training row than to the next (Yoon et al. 2023). `replicated` is
    the share of held-out rows whose distances jump, from one neighbour to the next, more than those of 95% of the
    rows of a `smooth` law do.
    """
    count = min(NEIGHBOURS, len(train) // 4)
    if count < 2:
        return {}
    own, real = neighbours(samples, train, count), neighbours(held, train, count)
    usual = neighbours(smooth[-256:], smooth[: len(train)], count)
    jumps = [(x[:, 1:] / x[:, :-1]).nan_to_num(1).amax(1) for x in (real, usual)]
    values: Values = {
        "copied": (3 * own[:, 0] < own[:, 1]).double().mean().item(),
        "copied_held_out": (3 * real[:, 0] < real[:, 1]).double().mean().item(),
        "replicated": (jumps[0] > jumps[1].quantile(0.95, interpolation="higher"))
        .double()
        .mean()
        .item(),
        "distance_of_samples": own[:, 0].tolist(),
        "distance_of_held_out": real[:, 0].tolist(),
    }
    if real[:, 0].median() > 0:
        values["nearness"] = (own[:, 0].median() / real[:, 0].median()).item()
    return values


def shown_columns(width: int) -> slice:
    """Up to 128 evenly spaced columns."""
    return slice(None, None, math.ceil(width / 128))


def correlations(x: Tensor) -> Tensor:
    """Those of the shown columns, each pair's in the rows that have both."""
    x = x[:, shown_columns(x.shape[1])]
    seen, x = (~x.isnan()).double(), (x - x.nanmean(0)).nan_to_num()
    count, sums = seen.T @ seen, x.T @ seen
    variances = x.square().T @ seen - sums**2 / count
    return ((x.T @ x - sums * sums.T / count) / (variances * variances.T).sqrt()).nan_to_num(
        0, 0, 0
    )


def columns(case: Case) -> Values:
    """The samples against the training rows' observed cells: the worst column's mean and spread, in standard
    deviations, and the root mean square error of the correlations."""
    real = case.plain.standard(case.rows["train"])
    drawn = case.plain.standard(case.sample(max(256, min(4096, 2**22 // case.model.width))))
    mean = real.nanmean(0)
    std = (real - mean).square().nanmean(0).sqrt()
    return {
        "worst_mean_error": ((drawn.mean(0) - mean) / std).abs().max().item(),
        "worst_std_error": (drawn.std(0) / std - 1).abs().max().item(),
        "correlation_error": (correlations(drawn) - correlations(real))
        .square()
        .mean()
        .sqrt()
        .item(),
    }
