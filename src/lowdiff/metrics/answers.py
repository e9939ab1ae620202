"""How well a model answers questions about the held-out rows."""

import torch

from lowdiff.conditioning.posterior import Effort
from lowdiff.metrics.case import Case, SmallCount, Values
from lowdiff.model import questions
from lowdiff.streams import derive


def imputation(case: Case, rows: SmallCount, draws: SmallCount) -> Values:
    """Hide half of the cells of held-out rows at random, and fill them.

    The error is the RMSE of the draws' mean, in each column's standard deviations, beside that of the column's
    mean. The coverage is the share of hidden values inside the central 90% of their draws.
    """
    model, train = case.model, case.rows["train"].double()
    true = case.rows["held_given"][: max(1, min(rows, 2**22 // (draws * model.width)))].double()
    varying = train.amax(0) > train.amin(0)
    hidden = (torch.rand(true.shape, generator=case.stream("hidden")) < 0.5) & ~true.isnan() & varying
    if not hidden.any() or len(model.form.mean) > 128:
        return {}
    effort = Effort(derive(case.seed, "imputation"), draws)
    filled = questions.fill(model, true.masked_fill(hidden, torch.nan), case.rows.get("held_labels"), effort)
    true, filled = ((x - train.mean(0)) / train.std(0) for x in (true, filled))
    # The k-th smallest of m draws has a share k / (m + 1) of the posterior below it, on average.
    ordered, k = filled.sort(0).values, max(1, round(0.05 * (draws + 1)))
    shown = {"true": true, "low": ordered[k - 1], "mean": filled.mean(0), "high": ordered[-k]}
    fullest = (~true.isnan()).sum(1).argsort(descending=True, stable=True)[:2]
    return {
        "impute_error": (shown["mean"] - true)[hidden].square().mean().sqrt().item(),
        "impute_error_mean": true[hidden].square().mean().sqrt().item(),
        "impute_coverage": ((shown["low"] <= true) & (true <= shown["high"]))[hidden].double().mean().item(),
        "impute_example": {
            name: [row[mask][:64].tolist() for row, mask in zip(x[fullest], hidden[fullest], strict=True)]
            for name, x in shown.items()
        },
    }


def likelihood(case: Case, rows: SmallCount) -> Values:
    """The median log density of held-out rows, beside the classical fits', which are given no labels."""
    held = case.rows["held"][:rows].double()
    if not len(held) or len(case.model.form.mean) > 128:
        return {}
    labels = case.rows.get("held_labels")
    z, rest = questions.split_density(case.model, held)
    densities = {f"log_prob_{name}": rest + fit.log_density(z) for name, fit in case.classical.items()}
    densities["log_prob"] = questions.log_density(case.model, held, None if labels is None else labels[:rows], nodes=24)
    possible = rest.isfinite()  # a row that differs in a column that was constant has no density
    return {name: values[possible].median().item() for name, values in densities.items() if possible.any()}
