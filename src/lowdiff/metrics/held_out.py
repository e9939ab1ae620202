"""How well a model fills and scores the held-out rows. Only cells that the table has count as true."""

import math

import torch
from torch import Tensor

from lowdiff.inference.smc import SmcSettings
from lowdiff.metrics.baselines import log_ratio
from lowdiff.metrics.case import Case, Skipped, SmallCount, Values, skip_above
from lowdiff.model import posterior
from lowdiff.rng import derive


def imputation(case: Case, rows: SmallCount, draws: SmallCount) -> Values:
    """Hide half of the cells of held-out rows, scattered and then as one block of columns, and fill them.

    The error is the RMSE of the draws' mean, in each column's standard deviations. Beside it stand those of the
    column's mean, a plain Gaussian and five nearest neighbours. The coverage is the share of hidden values inside
    the central 90% of their draws.
    """
    width, generator = case.model.width, case.stream("hidden")
    true = case.rows["held"][: max(1, min(rows, 2**22 // (draws * width)))].double()
    skip_above(case, 128)
    scattered = torch.rand(true.shape, generator=generator) < 0.5
    block = (
        torch.arange(width) - torch.randint(width, (len(true), 1), generator=generator)
    ) % width < width / 2
    values = _fills(case, true, scattered, draws)
    in_blocks = _fills(case, true, block, draws)
    in_blocks.pop("impute_example", None)
    return values | {
        name.replace("impute", "impute_block"): value for name, value in in_blocks.items()
    }


def _fills(case: Case, rows: Tensor, hidden: Tensor, draws: int) -> Values:
    from sklearn.impute import KNNImputer

    plain, gappy = case.plain, rows.masked_fill(hidden, math.nan)
    true, given = plain.standard(rows), plain.standard(gappy)
    hidden = given.isnan() & ~true.isnan()
    if not hidden.any():
        return {}
    settings = SmcSettings(derive(case.seed, "imputation"), draws, steps=24)
    filled = plain.standard(
        posterior.fill(case.model, gappy, case.rows.get("held_labels"), settings)
    )
    neighbours = KNNImputer(weights="distance", keep_empty_features=True).fit(
        plain.standard(case.rows["train"])
    )
    guesses = {
        "impute_error": filled.mean(0),
        "impute_error_mean": torch.zeros_like(true),
        "impute_error_gaussian": plain.fill(given),
        "impute_error_knn": torch.from_numpy(neighbours.transform(given.numpy())),
    }
    squares = {
        name: torch.where(hidden, x - true, 0).square().sum(1) for name, x in guesses.items()
    }
    values: Values = {name: (x.sum() / hidden.sum()).sqrt().item() for name, x in squares.items()}
    rival = min(("impute_error_gaussian", "impute_error_knn"), key=values.__getitem__)
    scatter = (
        (squares["impute_error"] - squares[rival]).std(correction=0)
        * len(true) ** 0.5
        / hidden.sum()
    )
    values["impute_error_se"] = scatter.item() / (values["impute_error"] + values[rival] or 1)
    # The k-th smallest of m draws has a share k / (m + 1) of the posterior below it, on average.
    ordered, k = filled.sort(0).values, max(1, round(0.05 * (draws + 1)))
    shown = {"true": true, "low": ordered[k - 1], "mean": filled.mean(0), "high": ordered[-k]}
    values["impute_coverage"] = (
        ((shown["low"] <= true) & (true <= shown["high"]))[hidden].double().mean().item()
    )
    shown["column"] = plain.varying.nonzero().T.expand_as(true)
    fullest = hidden.sum(1).argsort(descending=True, stable=True)[:2]
    values["impute_example"] = {
        name: [
            row[mask][:64].tolist() for row, mask in zip(x[fullest], hidden[fullest], strict=True)
        ]
        for name, x in shown.items()
    }
    return values


def likelihood(case: Case, rows: SmallCount) -> Values:
    """The median log probability of held-out rows, beside the classical fits', which are given no labels."""
    held, model = case.rows["held"][:rows].double(), case.model
    skip_above(case, 128)
    if not len(held):
        raise Skipped("no row was held out")
    labels = case.rows.get("held_labels")
    ratios = {f"log_prob_{name}": log_ratio(fit) for name, fit in case.classical.items()}
    ratios["log_prob"] = posterior.model_log_ratio(
        model, None if labels is None else labels[:rows], nodes=24
    )
    densities = posterior.log_probabilities(model, held, list(ratios.values()))
    possible = densities[
        0
    ].isfinite()  # the model never draws a row that breaks a relation or a bound
    return {
        name: x[possible].median().item()
        for name, x in zip(ratios, densities, strict=True)
        if possible.any()
    }
