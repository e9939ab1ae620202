"""The check that ends every fit of a table: a model far worse than a plain Gaussian is not a result."""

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
    """Fill and sample, beside the Gaussian, on validation rows. Training rows make up for too few of those."""
    plain, generator = case.plain, case.stream("self_check")
    rows = torch.cat([case.rows["held"][:ROWS], case.rows["train"][:ROWS]]).double()
    count = max(min(ROWS, len(case.rows["held"])), min(ROWS // 2, len(rows)))
    rows, labels = rows[:count], None
    if "held_labels" in case.rows:
        labels = torch.cat([case.rows["held_labels"][:ROWS], case.rows["train_labels"][:ROWS]])[
            :count
        ]
    true = plain.standard(rows)

    gappy = rows.masked_fill(torch.rand(rows.shape, generator=generator) < 0.3, math.nan)
    ours = plain.standard(posterior.fill(case.model, gappy, labels, SmcSettings(0, 8, 1, 8))).mean(
        0
    )
    hidden = plain.standard(gappy).isnan() & ~true.isnan()
    errors = [
        torch.where(hidden, x - true, 0).square().sum(1) / hidden.sum(1).clamp_min(1) + NEGLIGIBLE
        for x in (ours, plain.fill(plain.standard(gappy)))
    ]
    ratio = (errors[0] / errors[1]).log().mean().exp().item()
    _require(
        ratio <= WORST_FILLS, f"fills hidden cells with {ratio:.3g} times the squared error of"
    )

    ours, theirs = (
        _energy_scores(x, true)
        for x in (plain.standard(case.sample(SAMPLES)), plain.sample(SAMPLES, generator))
    )
    excess = ours - WORST_SAMPLES * theirs
    ratio = (ours.mean() / theirs.mean()).item()
    _require(
        excess.mean() <= 3 * excess.std() / count**0.5,
        f"draws samples with {ratio:.3g} times the energy score of",
    )


def _energy_scores(samples: Tensor, rows: Tensor) -> Tensor:
    """E|X - x| - E|X - X'| / 2 over the cells that each row x has. It is proper (Gneiting and Raftery 2007)."""
    apart = ((samples - samples.roll(1, 0)).square() @ (~rows.isnan()).double().T).sqrt().mean(0)
    return (
        torch.stack([(samples - row).square().nansum(1).sqrt().mean() for row in rows]) - apart / 2
    )


def _require(holds: object, failure: str) -> None:
    if not holds:
        raise FitError(
            f"The fit failed its own check: on validation rows the model {failure} a plain Gaussian. "
            "If you changed trainer, size, schedule or model settings, try their defaults. Otherwise look for "
            "columns that hold no measurements (data.exclude) and codes for missing values (data.missing)."
        )
