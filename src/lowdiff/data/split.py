"""Holding rows out, so that neither a duplicate nor a group lies on both sides."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from lowdiff.data.dataset import Dataset
from lowdiff.errors import require
from lowdiff.linalg import by_blocks
from lowdiff.rng import stream

MOST_HELD_OUT = 2048


def row_identities(rows: Tensor) -> Tensor:
    """A number from 0 for each row, the same for equal rows. Gaps count as equal."""
    factors = torch.randint(-(2**62), 2**62, (rows.shape[1],), generator=stream(0, "hash")) | 1

    def hashes(block: Tensor) -> Tensor:
        bits = (block.double().nan_to_num(1.5e300) + 0.0).view(torch.int64)
        return ((bits ^ (bits >> 31)) * factors).sum(1)

    return by_blocks(hashes, rows).unique(return_inverse=True)[1]


def split(data: Dataset, share: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The numbers of the training rows and of the held-out rows, each in random order."""
    n = len(data.rows)
    wanted = min(round(share * n), MOST_HELD_OUT)
    unit = row_identities(data.rows)
    first = torch.full((n,), n).scatter_reduce(0, unit, torch.arange(n), "amin")[unit]
    if (
        data.normalize
    ):  # numbered by their first rows, so that the columns' order and units have no say
        unit = first.unique(return_inverse=True)[1]
    if data.hold_out == "block":
        held = first >= n - wanted
    else:
        if data.groups is not None:
            unit = _joined(unit, data.groups)
            require(
                unit.max() > 0 or not wanted,
                "data.group: all rows are in one group, or linked by duplicates.",
            )
        sizes = unit.bincount()
        order = torch.randperm(len(sizes), generator=generator)
        order = order[order != sizes.argmax()]  # the largest unit always trains
        held = torch.isin(unit, order[sizes[order].cumsum(0) - sizes[order] < wanted])
    shuffled = torch.randperm(n, generator=generator)
    return shuffled[~held[shuffled]], shuffled[held[shuffled]]


def _joined(identities: Tensor, groups: np.ndarray) -> Tensor:
    """Units within which rows share a group or are equal."""
    n = len(groups)
    group = np.unique(groups, return_inverse=True)[1]
    links = coo_array((np.ones(n), (identities.numpy(), n + group)), shape=(2 * n, 2 * n))
    component = connected_components(links, directed=False)[1][identities.numpy()]
    return torch.from_numpy(np.unique(component, return_inverse=True)[1])
