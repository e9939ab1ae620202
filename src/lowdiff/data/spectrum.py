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
    sheer = len(values) and values[-1] > 1000 * ROUNDING * values[0]  # not a slope that merely runs out of digits
    return len(values) if sheer and len(values) <= min(n / 2, 0.8 * D) else None


def noise_scales(y: Tensor, most: int) -> tuple[Tensor, bool]:
    """Each column's noise standard deviation beside up to `most` factors, and whether that leaves a floor.

    First each column's error when predicted from the others, which keeps a noisy column from passing for a
    factor, brings out the drops in the spectrum. Then each drop is tried as the number of factors: there is a
    floor if, with the noise evened out, all further eigenvalues are those of white noise.
    """
    n, D = y.shape
    std = y.square().mean(0).sqrt().clamp_min(1e-12)

    def refined(scale: Tensor, count: int | None) -> tuple[Tensor, Tensor]:
        for _ in range(3 if count is None else 5):
            even = y / scale
            values, axes = eigen(even)
            axes = axes[:, : count or min(most, above_noise(values, n, D))]
            residual = (even - (even @ axes) @ axes.T).square().mean(0)
            outside = (1 - axes.square().sum(1)).clamp_min(1e-9) ** (1 if count else 2)
            scale = (scale * (residual / outside).sqrt()).clamp(1e-5 * std, std)
        return scale, eigen(y / scale)[0]

    rough, values = refined(std, None)
    drops = (values[:-1] / values[1:])[:most]
    for count in sorted((drops.argsort(descending=True)[: min(4, int((drops > 1.5).sum()))] + 1).tolist()):
        if values[count] > 20 * values[min(len(values) - 1, (count + min(n, D)) // 2)]:
            continue  # what lies beyond this drop is far from flat
        scale, values_now = refined(rough, count)
        if above_noise(values_now, n, D) == count:
            return scale, True
    return rough, False


def factors(y: Tensor, labels: Tensor | None, most: int) -> tuple[Tensor, int | None]:
    """The columns' noise scales, and the number of factors if there is a floor. What labels explain is no noise."""
    unexplained = y
    if labels is not None and labels.shape[1] <= len(y) // 4:
        unexplained = y - labels @ torch.linalg.lstsq(labels, y, driver="gelsd").solution
    scale, floor = noise_scales(unexplained, most)
    return scale, above_noise(eigen(y / scale)[0], *y.shape) if floor else None
