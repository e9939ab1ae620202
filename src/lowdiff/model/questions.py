"""Imputation, measurements and likelihoods of a model's rows, in the data's units and in blocks of bounded size."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from lowdiff.conditioning import posterior
from lowdiff.conditioning.likelihood import latent_log_density, orthogonal_log_density
from lowdiff.conditioning.observations import Cells, Factors, Measurements, Observation
from lowdiff.errors import require
from lowdiff.limits import require_memory
from lowdiff.linalg import BLOCK_CELLS, block_rows, by_blocks
from lowdiff.streams import stream

if TYPE_CHECKING:
    from lowdiff.model.fitted import Model

PARTICLES_AT_ONCE = 4096
MOST_LATENTS = 512


def factors_of(model: "Model") -> Factors:
    """With no remainder, rows lie on the subspace: they are taken at time 0 there."""
    form = model.form
    d = len(form.mean)
    require(d <= MOST_LATENTS, f"Conditioning takes up to {MOST_LATENTS} latent dimensions, not {d:,}.")
    spread = model.columns.spread if model.columns else torch.ones_like(form.mean)
    scales = torch.cat([spread, form.remainder.variances.sqrt()]) if form.remainder else spread
    variances = scales**2 * torch.cat([form.covariance.diagonal(), torch.ones(len(scales) - d)])
    return Factors(form.axes, scales, d, form.noise, variances if model.columns else None)


def fill(model: "Model", x: Tensor, labels: Tensor | None, effort: posterior.Effort) -> Tensor:
    """Draws (draws, n, D) of the rows x with their NaN cells filled."""
    require_memory(16 * effort.draws * x.numel(), f"draws={effort.draws:,} of {len(x):,} rows")
    result, factors = x.repeat(effort.draws, 1, 1), factors_of(model)
    open_rows = x.isnan().any(1).nonzero()[:, 0]
    gappy, labels = x[open_rows], None if labels is None else labels[open_rows]
    drawn = _draw(model, lambda rows: Cells(factors, model.standardize(gappy[rows])), len(gappy), labels, effort)
    if model.margins:
        model.margins.clip(drawn.flatten(0, 1))
    result[:, open_rows] = torch.where(gappy.isnan(), drawn, gappy)
    return result


def measure(
    model: "Model", M: Tensor, values: Tensor, noise_std: Tensor, labels: Tensor | None, effort: posterior.Effort
) -> Tensor:
    """Draws (draws, n, D) of x given values = M x + noise. Bounds are not applied: they would break the equation."""
    require_memory(8 * effort.draws * len(values) * model.width, f"draws={effort.draws:,} of {len(values):,} rows")
    require_memory(24 * len(M) ** 2, f"A matrix of {len(M):,} measurements")
    if columns := model.columns:
        values, M = values - M @ columns.centre, (M * columns.scale)[:, columns.varying]
    length, factors = M.norm(dim=1), factors_of(model)
    require(length.all(), f"Measurement {length.argmin() + 1} involves no column that varies.")
    M, values, noise_std = M / length[:, None], values / length, noise_std / length
    return _draw(model, lambda rows: Measurements(factors, M, values[rows], noise_std), len(values), labels, effort)


def _draw(
    model: "Model", observe: Callable[[slice], Observation], n: int, labels: Tensor | None, effort: posterior.Effort
) -> Tensor:
    result = torch.empty(effort.draws, n, model.width, dtype=torch.float64)
    if not n:
        return result
    generator, chain = stream(effort.seed, "posterior"), model.chain(effort.steps)
    particles = effort.particles or max(2, min(32, 128 // len(model.form.mean)))
    draws = max(1, min(effort.draws, PARTICLES_AT_ONCE // particles, block_rows(model.width)))
    size = max(1, min(PARTICLES_AT_ONCE // (draws * particles), BLOCK_CELLS // model.form.axes.numel() * 4))
    for rows in (slice(start, start + size) for start in range(0, n, size)):
        observation, form = observe(rows), model.given(None if labels is None else labels[rows, None])
        for part in result[:, rows].split(draws):
            z = posterior.draw(form, chain, observation.evidence, len(part), particles, generator)
            drawn = observation.rows(z, generator).transpose(0, 1)
            part.copy_(model.columns.restore(drawn) if model.columns else drawn)
    return result


def log_density(model: "Model", x: Tensor, labels: Tensor | None, nodes: int) -> Tensor:
    """The log density (n,) of the rows x."""
    d = len(model.form.mean)
    require(d <= MOST_LATENTS, f"log_prob takes up to {MOST_LATENTS} latent dimensions, not {d:,}.")
    z, rest = split_density(model, x)
    for rows in (slice(start, start + 1024) for start in range(0, len(x), 1024)):
        form = model.given(None if labels is None else labels[rows])
        rest[rows] += latent_log_density(form, z[rows], model.schedule, nodes)
    return rest


def split_density(model: "Model", x: Tensor) -> tuple[Tensor, Tensor]:
    """The rows' latents, and all of their log density but the latent's: the remainder's, and the change of units."""

    def both(block: Tensor) -> Tensor:
        encoded = model.encode(block)
        rest = orthogonal_log_density(model.form, encoded, model.schedule.t0)
        if columns := model.columns:
            rest -= columns.spread.log().sum() + columns.scale[columns.varying].log().sum()
            rest[(block != columns.centre)[:, columns.scale == 0].any(1)] = -math.inf
        return torch.column_stack([encoded @ model.form.basis, rest])

    result = by_blocks(both, x)
    return result[:, :-1], result[:, -1].clone()
