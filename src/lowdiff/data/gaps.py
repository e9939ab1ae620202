"""Filling the gaps of training rows with draws from a low-rank Gaussian, so that no row is lost."""

import torch
from torch import Tensor

from lowdiff.data.spectrum import eigen
from lowdiff.linalg import block_rows
from lowdiff.process import normal_like

ROUNDS, MOST_FACTORS = 30, 32


def fill_gaps(rows: Tensor, fitting: Tensor, generator: torch.Generator) -> Tensor:
    """A copy of the rows with no NaN. Probabilistic PCA is fitted by stochastic EM to those numbered `fitting`."""
    seen = rows[fitting].double()
    centre = seen.nanmean(0)
    centre = torch.where(centre.isnan(), rows.nanmean(0), centre)
    scale = (seen - centre).square().nanmean(0).sqrt().nan_to_num()
    unit = torch.where(scale > 0, scale, 1)
    seen = (seen - centre) / unit
    most = max(1, min(MOST_FACTORS, len(seen) // 4, seen.shape[1] // 2))
    filled = seen.nan_to_num()
    for done in range(ROUNDS):
        mean = filled.mean(0)
        values, axes = eigen(filled - mean)
        k = min(most, 1 + 2 * done, len(values))  # few factors first, or they would fit the first guesses
        noise = (values[k:].sum() / max(1, seen.shape[1] - k)).clamp_min(1e-10)
        loadings = axes[:, :k] * (values[:k] - noise).clamp_min(0).sqrt()
        filled = mean + _draw(seen - mean, loadings, noise, generator)
    result = rows.clone()
    for block in result.split(block_rows(rows.shape[1])):
        draw = centre + scale * (mean + _draw((block - centre) / unit - mean, loadings, noise, generator))
        block.copy_(torch.where(block.isnan(), draw, block))
    return result


def _draw(y: Tensor, W: Tensor, noise: Tensor, generator: torch.Generator) -> Tensor:
    """y with its gaps drawn given the rest, for y = Wc + N(0, noise I) and a standard normal c.

    A row that the factors fit much worse than that is trusted only as far as they fit it.
    """
    y, (D, k) = y.clone(), W.shape
    for index in y.isnan().any(1).nonzero()[:, 0].split(block_rows(max(D, k) * max(k, 1))):
        part = y[index]
        gram, pull = (~part.isnan()[:, None] * W.T) @ W, (part.nan_to_num() @ W)[..., None]
        fitted = torch.linalg.solve(gram + noise * torch.eye(k), pull)[..., 0] @ W.T
        misfit = (part - fitted).square().nansum(1) / ((~part.isnan()).sum(1) - k).clamp_min(1)
        own = torch.where(misfit > 3 * noise, misfit, noise)[:, None, None]
        root = torch.linalg.cholesky(gram / own + torch.eye(k))
        c = torch.cholesky_solve(pull / own + root @ normal_like(pull, generator), root)[..., 0]
        y[index] = torch.where(part.isnan(), c @ W.T + noise.sqrt() * normal_like(part, generator), part)
    return y
