"""The coordinates that a model works in: the column map, the first basis and the remainder."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lowdiff.data.spectrum import ROUNDING, above_noise, eigen, exact_rank, factors
from lowdiff.encoding.columns import Columns
from lowdiff.errors import require
from lowdiff.linalg import block_rows, complement, principal_axes, random_basis
from lowdiff.score import Remainder
from lowdiff.streams import stream

MOST_AXES = 128
"""Up to this many columns the model has their whole covariance. Beyond, the rest is independent noise."""
MOST_FACTORS = 64
ROWS_A_COMPONENT = 24
"""With more components than one for every 24 rows, the network memorises before it has learned their shape."""
MOST_UNSTRUCTURED = 4096
LEAST_NOISE = 1e-14
LATENT_VARIANCE = 2.5


@dataclass(frozen=True)
class Coordinates:
    basis: Tensor
    columns: Columns | None = None
    remainder: Remainder | None = None
    spectrum: Tensor | None = None  # the leading principal components' shares of the variance
    reason: str | None = None  # why `auto` chose this d
    floorless: bool = False  # the spectrum falls without a floor, as that of most real tables does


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


def normalized(rows: Tensor, train: Tensor, dim: int | str, seed: int, labels: Tensor | None = None) -> Coordinates:
    """Centred and scaled columns, their principal subspace, and a Gaussian for all that lies off it.

    A column's scale is its range, which unlike its standard deviation does not inflate a column that is nearly
    always the same. Where one noise variance has to stand for every column, it is the column's own noise.
    """
    n, wanted = len(train), 0 if isinstance(dim, str) else dim
    centre, std, scale = _summaries(rows, train)
    varying = scale > 0
    D = int(varying.sum())
    require(D, "Every column is constant in the training rows, so there is nothing to model.")
    require(wanted <= D, f"model.latent_dim={dim} exceeds the {D} columns that vary.")
    require(dim != "all", "model.latent_dim=all and network=unstructured need data.normalize=false.")

    y = ((rows[survey(rows, train)].double() - centre) / std)[:, varying]
    y -= y.mean(0)
    most = D if min(MOST_AXES, n - 2) >= D else min(MOST_AXES, max(1, n // 3))
    found, reason = exact_rank(eigen(y)[0], *y.shape), "the rank of the rows"
    if not found:
        noise, found = factors(
            y, None if labels is None else labels[survey(rows, train)].double(), min(MOST_FACTORS, D // 2, len(y) // 3)
        )
        reason = "the number of factors above a floor of noise"
        if found or most < D:
            scale[varying] = std[varying] * noise

    def standardized() -> Iterator[Tensor]:
        return (((x - centre) / scale)[:, varying] for x in blocks(rows, train))

    count = max(found or most, wanted)
    values, axes = principal_axes(standardized, D, min(D, max(count, 16)), stream(seed, "basis"))
    rank, total = int((values > ROUNDING * values[0]).sum()), (std / scale)[varying].square().sum()
    require(wanted <= rank, f"model.latent_dim={dim} exceeds the rank of the training rows, which is {rank}.")
    if not found or found > MOST_FACTORS:
        found, reason = (
            None,
            "the spectrum has no floor of noise, so the network takes as many components as the rows support",
        )
    d = wanted or min(rank, found or min(count, MOST_FACTORS, max(2, n // ROWS_A_COMPONENT)))

    floor = LEAST_NOISE * values[0].item()
    rest = max(floor, (total - values[:count].sum()).item() / (D - count)) if count < D else floor
    remainder = Remainder(rest, axes[:, d:count].contiguous(), values[d:count].clamp_min(floor))
    columns = Columns(centre, scale, axes[:, :d].contiguous(), _spread(values[:d], fully=bool(found)))
    return Coordinates(columns.basis, columns, remainder, values / total, None if wanted else reason, not found)


def _spread(variances: Tensor, fully: bool) -> Tensor:
    """What to divide the latent coordinates by, so that the noise at t0 drowns none of them.

    Factors get equal variances. A spectrum with no floor is whitened halfway, so that the coarse structure is
    generated before the fine; no variance stays below a tenth of the mean.
    """
    shape = torch.ones_like(variances) if fully else variances.sqrt()
    return (variances / (LATENT_VARIANCE * (shape / shape.mean()).clamp_min(0.1))).sqrt()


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
