"""The coordinates that a model works in: the column map, the first basis and the remainder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lowdiff.columns import Columns
from lowdiff.data.spectrum import ROUNDING, above_noise, eigen, exact_rank, noise_scales
from lowdiff.errors import require
from lowdiff.linalg import block_rows, complement, principal_axes, random_basis
from lowdiff.score import Remainder
from lowdiff.streams import stream

MOST_AXES = 128
"""Up to this many columns the model has their whole covariance. Beyond, the rest is independent noise."""
MOST_FACTORS = 64
MOST_UNSTRUCTURED = 4096
LEAST_NOISE = 1e-14


@dataclass(frozen=True)
class Coordinates:
    basis: Tensor
    columns: Columns | None = None
    remainder: Remainder | None = None
    spectrum: Tensor | None = None  # the leading principal components' shares of the variance
    reason: str | None = None  # why `auto` chose this d


def blocks(rows: Tensor, index: Tensor) -> Iterator[Tensor]:
    """The rows with these numbers, a block at a time, in float64."""
    return (rows[part].double() for part in index.split(block_rows(rows.shape[1])))


def survey(rows: Tensor, index: Tensor) -> Tensor:
    """The numbers of as many of these shuffled rows as a few full eigendecompositions can afford."""
    D = rows.shape[1]
    return index[: min(8192, 2**21 // D) if D <= 1024 else max(256, min(1024, 2**24 // D))]


def as_given(rows: Tensor, train: Tensor, dim: int | str, init: str, seed: int) -> Coordinates:
    """The paper's model: the rows' own coordinates, and a subspace through the origin."""
    D, reason = rows.shape[1], None
    if dim == "all":
        require(
            D <= MOST_UNSTRUCTURED,
            f"model.latent_dim=all takes up to {MOST_UNSTRUCTURED:,} columns, not {D:,}.",
        )
        return Coordinates(torch.eye(D, dtype=torch.float64))
    if isinstance(dim, str):
        y = rows[survey(rows, train)].double()
        values = eigen(y)[0]
        dim = max(1, exact_rank(values, *y.shape) or above_noise(values, *y.shape) or len(values))
        reason = "the number of eigenvalues above the noise"
    require(dim <= D, f"model.latent_dim={dim} exceeds the {D} columns of the data.")
    generator = stream(seed, "basis")
    if init == "random":
        return Coordinates(random_basis(D, dim, generator=generator), reason=reason)
    return Coordinates(principal_axes(lambda: blocks(rows, train), D, dim, generator)[1], reason=reason)


def isotropic_remainder(rows: Tensor, train: Tensor, V: Tensor) -> Remainder:
    """White noise with the rows' variance off the subspace."""
    D, d = V.shape
    total = sum(complement(x, V).square().sum().item() for x in blocks(rows, train))
    return Remainder.isotropic(max(LEAST_NOISE, total / len(train) / max(1, D - d)), D)


def normalized(rows: Tensor, train: Tensor, dim: int | str, whiten: float, seed: int) -> Coordinates:
    """Centred and scaled columns, their principal subspace, and a Gaussian for all that lies off it."""
    n = len(train)
    centre, std, extent = _summaries(rows, train)
    varying = extent > 0
    D = int(varying.sum())
    require(D, "Every column is constant in the training rows, so there is nothing to model.")
    require(isinstance(dim, str) or dim <= D, f"model.latent_dim={dim} exceeds the {D} columns that vary.")
    require(isinstance(dim, str) or dim < n, f"model.latent_dim={dim} needs more than the {n} training rows.")
    require(dim != "all", "model.latent_dim=all and network=unstructured need data.normalize=false.")

    y = ((rows[survey(rows, train)].double() - centre) / std)[:, varying]
    y -= y.mean(0)
    axes_limit = D if min(MOST_AXES, n - 2) >= D else min(MOST_AXES, max(1, n // 3))
    found, reason = exact_rank(eigen(y)[0], *y.shape), "the rank of the rows"
    scale = extent.clone()
    if os.environ.get("SC") == "std":
        scale = std * varying
    if os.environ.get("SC") == "one":
        scale = 1.0 * varying.double()
    if not found:
        noise, found = noise_scales(y, min(MOST_FACTORS, D // 2, len(y) // 3))
        reason = "the number of factors above a floor of noise"
        if found or axes_limit < D:  # one noise variance then stands for every column
            scale[varying] = std[varying] * noise
    count = min(D, max(found or axes_limit, 0 if isinstance(dim, str) else dim))

    def standardized() -> Iterator[Tensor]:
        return (((x - centre) / scale)[:, varying] for x in blocks(rows, train))

    values, axes = principal_axes(standardized, D, min(D, max(count, 16)), stream(seed, "basis"))
    total = (std / scale)[varying].square().sum()
    rank = int((values > ROUNDING * values[0]).sum())
    if isinstance(dim, str) and found and found <= MOST_FACTORS:
        dim = min(found, rank)
    elif isinstance(dim, str):
        dim = min(rank, count, MOST_FACTORS, n // 4)
        reason = "the spectrum has no floor of noise, so the network takes all the components that it can"
    else:
        require(dim <= rank, f"model.latent_dim={dim} exceeds the rank of the rows, which is {rank}.")
        reason = None  # type: ignore[assignment]

    floor = LEAST_NOISE * values[0].item()
    rest = max(floor, (total - values[:count].sum()).item() / (D - count)) if count < D else floor
    remainder = Remainder(rest, axes[:, dim:count].contiguous(), values[dim:count].clamp_min(floor))
    variances = values[:dim] ** (1 - whiten)
    spread = (values[:dim] / (variances / variances.mean())).sqrt()
    columns = Columns(centre, scale, axes[:, :dim].contiguous(), spread)
    return Coordinates(columns.basis, columns, remainder, values / total, reason)


def _summaries(rows: Tensor, train: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each column's mean, standard deviation and range. A constant column's mean is its value, exactly."""
    first = rows[train[0]].double()
    total, squares, low, high = (torch.zeros_like(first) for _ in range(4))
    for x in blocks(rows, train):
        x -= first
        total, low, high = total + x.sum(0), low.minimum(x.amin(0)), high.maximum(x.amax(0))
    centre, extent = first + total / len(train), high - low
    require(extent.isfinite().all() and centre.isfinite().all(), "Some values are too large to subtract or add.")
    for x in blocks(rows, train):
        squares += ((x - centre) / extent).nan_to_num().square().sum(0)
    return centre, extent * (squares / len(train)).sqrt(), extent
