"""How well a model fills and scores the held-out rows. Only observed cells count as true."""

import math

import torch
from torch import Tensor

from lowdiff.inference.smc import SmcSettings
from lowdiff.metrics.baselines import log_ratio
from lowdiff.metrics.case import Case, Skipped, SmallCount, Values, skip_above
from lowdiff.model import posterior
from lowdiff.rng import derive


def imputation(case: Case, rows: SmallCount, draws: SmallCount) -> Values:
    """Hide and fill half of the cells of held-out rows: scattered, then as one block of columns.

    The error is the RMSE of the draws' mean, in each column's standard deviations. Beside it stand
    those of the column's mean, a plain Gaussian and five nearest neighbours. The coverage is the
    share of hidden values inside the central 90% of their draws.
    """
    width = case.model.width
    generator = case.stream("hidden")
    true = case.rows["held"][: max(1, min(rows, 2**22 // (draws * width)))].double()
    skip_above(case, 128)
    scattered = torch.rand(true.shape, generator=generator) < 0.5
    start = torch.randint(width, (len(true), 1), generator=generator)
    block = (torch.arange(width) - start) % width < width / 2
    values = _fills(case, true, scattered, draws)
    in_blocks = _fills(case, true, block, draws)
    in_blocks.pop("impute_example", None)
    return values | {name.replace("impute", "impute_block"): x for name, x in in_blocks.items()}


def _fills(case: Case, rows: Tensor, hidden: Tensor, draws: int) -> Values:
    from sklearn.impute import KNNImputer

    plain = case.plain
    masked = rows.masked_fill(hidden, math.nan)
    true, given = plain.standard(rows), plain.standard(masked)
    hidden = given.isnan() & ~true.isnan()
    if not hidden.any():
        return {}
    settings = SmcSettings(derive(case.seed, "imputation"), draws, steps=24)
    labels = case.rows.get("held_labels")
    filled = plain.standard(posterior.fill(case.model, masked, labels, settings))
    neighbours = KNNImputer(weights="distance", keep_empty_features=True)
    neighbours.fit(plain.standard(case.rows["train"]))
    guesses = {
        "impute_error": filled.mean(0),
        "impute_error_mean": torch.zeros_like(true),
        "impute_error_gaussian": plain.fill(given),
        "impute_error_knn": torch.from_numpy(neighbours.transform(given.numpy())),
    }
    return _errors(guesses, true, hidden) | _intervals(filled, true, hidden, plain.varying)


def _errors(guesses: dict[str, Tensor], true: Tensor, hidden: Tensor) -> Values:
    """Each guess's RMSE, and the standard error of the model's lead over the better baseline."""
    squares = {name: (x - true).where(hidden, 0).square().sum(1) for name, x in guesses.items()}
    values: Values = {name: (x.sum() / hidden.sum()).sqrt().item() for name, x in squares.items()}
    rival = min(("impute_error_gaussian", "impute_error_knn"), key=values.__getitem__)
    lead = squares["impute_error"] - squares[rival]
    scatter = lead.std(correction=0) * len(true) ** 0.5 / hidden.sum()
    values["impute_error_se"] = scatter.item() / (values["impute_error"] + values[rival] or 1)
    return values


def _intervals(filled: Tensor, true: Tensor, hidden: Tensor, varying: Tensor) -> Values:
    """The coverage of the draws' central 90%, and those intervals in two rows, for the report."""
    # The k-th smallest of m draws has a share k / (m + 1) of the posterior below it, on average.
    k = max(1, round(0.05 * (len(filled) + 1)))
    low, high = filled.sort(0).values[[k - 1, -k]]
    covered = (low <= true) & (true <= high)
    column = varying.nonzero().T.expand_as(true)
    shown = {"true": true, "low": low, "mean": filled.mean(0), "high": high, "column": column}
    rows = hidden.sum(1).argsort(descending=True, stable=True)[:2]
    example = {name: [x[i, hidden[i]][:64].tolist() for i in rows] for name, x in shown.items()}
    return {"impute_coverage": covered[hidden].double().mean().item(), "impute_example": example}


def likelihood(case: Case, rows: SmallCount) -> Values:
    """The median log probability of held-out rows, beside the unconditional classical fits'."""
    held = case.rows["held"][:rows].double()
    skip_above(case, 128)
    if not len(held):
        raise Skipped("no row was held out")
    labels = case.rows.get("held_labels")
    ratios = {f"log_prob_{name}": log_ratio(fit) for name, fit in case.classical.items()}
    labels = None if labels is None else labels[:rows]
    ratios["log_prob"] = posterior.model_log_ratio(case.model, labels, nodes=24)
    densities = posterior.log_probabilities(case.model, held, list(ratios.values()))
    possible = densities[0].isfinite()  # no row that breaks a relation or a bound is ever drawn
    if not possible.any():
        return {}
    return {name: x[possible].median().item() for name, x in zip(ratios, densities, strict=True)}
