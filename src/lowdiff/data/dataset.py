"""Rows, and what is known about them."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from lowdiff.tables import Layout


@dataclass(frozen=True)
class Dataset:
    rows: Tensor  # (n, D), with NaN for gaps
    layout: Layout
    normalize: bool = False
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # to condition on; classes are text
    hold_out: str = "random"
    groups: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    noisy: bool = False  # synthetic rows with noise get a remainder, though they are not normalised

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.rows.contiguous().numpy().data)
        for column in (*self.labels.values(), self.groups):
            digest.update(repr(None if column is None else column.tolist()).encode())
        return digest.hexdigest()
