"""Cells that hold no measurement: codes for a missing value, such as -999, and wild values."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

NINES = np.array(
    [99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, *(10.0 ** np.arange(5, 13) - 1)]
)
TAIL = 20
SURPRISE = 15.0
"""A Pareto tail, fitted to 20 values, leaves a gap this surprising in one column of 70,000."""
LEAST_RATIO = 5.0


@dataclass(frozen=True)
class Codes:
    """Values that stand for a missing one."""

    named: Tensor  # (a,), in any column
    columns: Tensor  # (b,)
    found: Tensor  # (b,), each in its own column

    @classmethod
    def of(cls, named: list[float], found: dict[int, np.ndarray]) -> "Codes":
        pairs = [(column, value) for column, values in found.items() for value in values]
        columns, values = torch.tensor(pairs, dtype=torch.float64).reshape(-1, 2).T
        return cls(torch.tensor(named, dtype=torch.float64), columns.long(), values)

    def hide(self, x: Tensor) -> Tensor:
        """The rows x (n, D), with NaN for codes. A code also matches its float32 spelling."""
        if not len(self.named) and not len(self.found):
            return x
        x = x.masked_fill(
            torch.isin(x, torch.cat([self.named, self.named.float().double()]).to(x)), torch.nan
        )
        row, code = (x[:, self.columns] == self.found).nonzero().T
        x[row, self.columns[code]] = torch.nan
        return x


def wild_values(column: np.ndarray) -> np.ndarray:
    """The values of a column that are cut off from the rest. Zero never is one."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    values = values.astype(float)
    for end in (0, -1):
        if len(values) > 2 and _is_code(values, counts, end):
            code = values[end]
            return np.r_[code, wild_values(column[column != code])]
    return _beyond_the_tail(values, counts) if len(values) > TAIL else values[:0]


def _is_code(values: np.ndarray, counts: np.ndarray, end: int) -> bool:
    """An extreme that is spelt in nines, and twice as far from the middle value as the next one."""
    value, inner = values[end], values[1 if end == 0 else -2]
    if abs(value) < 99 or not (np.abs(abs(value) / NINES - 1) < 1e-7).any():
        return False
    middle = np.median(np.delete(values, end))
    return abs(value - middle) > 2 * abs(inner - middle) and (
        abs(value) >= 999 or counts[end] >= 3 or value < 0
    )


def _beyond_the_tail(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Up to a hundredth of the distinct values, or three, if a gap parts them from a tail that cannot reach them.

    In a Pareto tail, the gaps between the logarithms of the distances from the median, each times the number of
    rows beyond it, are exponential with one mean (Renyi 1953; Hill 1975). So a heavy tail excuses a wide gap.
    """
    distances = np.abs(values - values[len(values) // 2])
    most = min(max(3, len(values) // 100), len(values) // 4)
    reach = min(most + TAIL + 1, (len(values) - 1) // 2)
    order = np.r_[:reach, len(values) - reach : len(values)]
    order = order[np.argsort(-distances[order])]
    order = order[values[order] != 0][: most + TAIL + 1]
    gaps = -np.diff(np.log(distances[order]))
    for last in np.flatnonzero(gaps[:most] > np.log(LEAST_RATIO))[::-1]:
        inner = gaps[last + 1 : last + 1 + TAIL]
        if (
            gaps[last] * counts[order[: last + 1]].sum()
            > SURPRISE * (inner * np.arange(1, len(inner) + 1)).mean()
        ):
            return values[order[: last + 1]]
    return values[:0]
