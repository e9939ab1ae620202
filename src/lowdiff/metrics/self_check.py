"""The check that ends a table's fit: a model far worse than a plain Gaussian is not a result."""

import math

import torch
from torch import Tensor

from lowdiff.errors import FitError
from lowdiff.inference.smc import SmcSettings
from lowdiff.metrics.case import Case
from lowdiff.model import posterior

ROWS = 48
SAMPLES = 128
WORST_FILLS = 2.5
"""The ratio of squared errors, as a geometric mean over rows."""
NEGLIGIBLE = 0.02
"""A squared error, in a column's variance."""
WORST_SAMPLES = 1.1
"""The ratio of energy scores. Samples at twice their proper scale have 1.16."""


def require_sound(case: Case) -> None:
    """Fill and sample, beside the Gaussian, on validation rows, or training rows if too few."""
    held, train = case.rows["held"], case.rows["train"]
    count = max(min(ROWS, len(held)), min(ROWS // 2, len(held) + len(train)))
    rows = torch.cat([held[:count], train[:count]])[:count].double()
    labels = None
    if "held_labels" in case.rows:
        labels = torch.cat([case.rows["held_labels"], case.rows["train_labels"]])[:count]
    generator = case.stream("self_check")
    _check_fills(case, rows, labels, generator)
    _check_samples(case, rows, generator)


def _check_fills(
    case: Case, rows: Tensor, labels: Tensor | None, generator: torch.Generator
) -> None:
    masked = rows.masked_fill(torch.rand(rows.shape, generator=generator) < 0.3, math.nan)
    true, given = case.plain.standard(rows), case.plain.standard(masked)
    hidden = given.isnan() & ~true.isnan()
    drawn = posterior.fill(case.model, masked, labels, SmcSettings(0, 8, 1, 8))
    ours, theirs = (
        torch.where(hidden, x - true, 0).square().sum(1) / hidden.sum(1).clamp_min(1) + NEGLIGIBLE
        for x in (case.plain.standard(drawn).mean(0), case.plain.fill(given))
    )
    ratio = (ours / theirs).log().mean().exp().item()
    failure = f"fills hidden cells with {ratio:.3g} times the squared error of"
    _require(ratio <= WORST_FILLS, failure)


def _check_samples(case: Case, rows: Tensor, generator: torch.Generator) -> None:
    true = case.plain.standard(rows)
    ours = _energy_scores(case.plain.standard(case.sample(SAMPLES)), true)
    theirs = _energy_scores(case.plain.sample(SAMPLES, generator), true)
    excess = ours - WORST_SAMPLES * theirs
    failure = f"draws samples with {ours.mean() / theirs.mean():.3g} times the energy score of"
    _require(excess.mean() <= 3 * excess.std() / len(rows) ** 0.5, failure)


def _energy_scores(samples: Tensor, rows: Tensor) -> Tensor:
    """E|X - x| - E|X - X'| / 2 over each row's observed cells (Gneiting and Raftery 2007)."""
    apart = ((samples - samples.roll(1, 0)).square() @ (~rows.isnan()).double().T).sqrt().mean(0)
    distances = [(samples - row).square().nansum(1).sqrt().mean() for row in rows]
    return torch.stack(distances) - apart / 2


def _require(holds: object, failure: str) -> None:
    if not holds:
        raise FitError(
            f"The fit failed its own check: on held-out rows the model {failure} a plain "
            "Gaussian. If you changed trainer, size, schedule or model settings, try their "
            "defaults. Otherwise look for columns that hold no measurements (data.exclude) and "
            "codes for missing values (data.missing)."
        )
