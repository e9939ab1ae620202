"""What the eigenvalues say about the dimension: an exact rank, or a few factors above a floor of noise."""

import math

import torch
from torch import Tensor

ROUNDING = 1e-11
"""Eigenvalues below this share of the largest are taken for rounding error."""


def eigen(y: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues of y'y / n, largest first and without those of rounding error, and their axes in columns."""
    n, D = y.shape
    values, vectors = torch.linalg.eigh((y.T @ y if n >= D else y @ y.T) / n)
    kept = values > ROUNDING * values[-1]
    values, vectors = values[kept].flip(0), vectors[:, kept].flip(1)
    return values, vectors if n >= D else y.T @ (vectors / (n * values).sqrt())


def above_noise(values: Tensor, n: int, D: int) -> int:
    """How many eigenvalues lie above the Marchenko-Pastur edge of white noise with the variance of the rest."""
    k = torch.arange(len(values), dtype=values.dtype)
    rest = values.flip(0).cumsum(0).flip(0)
    edge = rest * ((n - k).sqrt() + (D - k).sqrt()) ** 2 / ((n - k) * (D - k))
    slack = 1.05 + 2.5 / (math.sqrt(max(n, D)) * min(n, D) ** (1 / 6))  # the largest one's own scatter
    return int((values > slack * edge).cumprod(0).sum())


def exact_rank(values: Tensor, n: int, D: int) -> int | None:
    """The rank, if the rows lie exactly on a subspace that is well below both their count and their width."""
    return len(values) if len(values) <= min(n / 2, 0.8 * D) else None


def noise_scales(y: Tensor, most: int) -> tuple[Tensor, int | None]:
    """Each column's noise standard deviation beside up to `most` factors, and their count if it is clear.

    The count is clear if, with the noise evened out, the eigenvalues drop from the last factor to a floor.
    The first rounds take the error of predicting each column from the others, which keeps a noisy column
    from passing for a factor; the last rounds remove that estimate's bias.
    """
    n, D = y.shape
    scale = y.square().mean(0).sqrt().clamp_min(1e-12)
    smallest = 1e-5 * scale
    for power in (2, 2, 2, 1, 1):
        even = y / scale
        values, axes = eigen(even)
        axes = axes[:, : min(most, above_noise(values, n, D))]
        residual = (even - (even @ axes) @ axes.T).square().mean(0)
        outside = (1 - axes.square().sum(1)).clamp_min(1e-9)
        scale = (scale * (residual / outside**power).sqrt()).clamp(smallest, 1e5 * smallest)
    values = eigen(y / scale)[0]
    count = above_noise(values, n, D)
    if not 0 < count < len(values):
        return scale, None
    drops = values[:count] / values[1 : count + 1]
    clear = (drops > 2) & (values[1 : count + 1] < 2.5 * values[count])
    last = int(clear.nonzero().max()) + 1 if clear.any() else 0
    return scale, last if 0 < last <= most and count <= last + 2 else None
