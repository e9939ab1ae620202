"""The one form that every source takes before its columns are chosen."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from lowdiff.tables.cells import quote, unprotect
from lowdiff.tables.grid import EMPTY, WORD, Grid, from_values
from lowdiff.tables.header import Parts
from lowdiff.tables.limits import check_size

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Sheet:
    """All columns of a source's data rows.

    Attributes:
        numbers: (n, C), NaN where a cell is no number.
        shape: The shape of one row.
        words: (n, C) mask of the cells that are neither numbers nor missing; None for a plain array.
        text: The text of the cell in a row and a column.
        owned: Whether `numbers` is ours to overwrite, and not the caller's array.
        grid, parts: For a text file or a workbook, all its cells and where the table lies in them.
        frame: For a data frame or a Parquet file, the original.
    """

    numbers: np.ndarray
    shape: list[int]
    names: list[str] | None = None
    units: list[str] | None = None
    words: np.ndarray | None = None
    text: Callable[[int, int], str] = lambda row, column: ""
    owned: bool = True
    notes: list[str] = field(default_factory=list)
    grid: Grid | None = None
    parts: Parts | None = None
    frame: "DataFrame | None" = None

    def row_label(self, row: int) -> str:
        if self.grid and self.parts:
            return f"line {self.grid.lines[self.parts.data[row]]}"
        return f"row {row}"

    def column_label(self, column: int) -> str:
        return quote(self.names[column]) if self.names else str(column)

    def place(self, row: int, column: int) -> str:
        return f"{self.row_label(row)}, column {self.column_label(column)}"

    def blank_rows(self) -> np.ndarray:
        """A mask of the rows of a file that hold nothing but separators."""
        if self.grid and self.parts:
            return (self.grid.kinds == EMPTY).all(1)[self.parts.data]
        return np.zeros(len(self.numbers), dtype=bool)


def from_grid(grid: Grid, parts: Parts, notes: list[str]) -> Sheet:
    rows = [*parts.data, *([] if parts.names is None else [parts.names])]
    used = np.flatnonzero((grid.kinds != EMPTY)[rows].any(0))
    width = int(used.max(initial=-1)) + 1
    if parts.names is None and grid.separator and len(rows):
        width = max(width, int(grid.widths[rows].min()))  # the last columns may be all missing
    names, units = (
        None if row is None else [unprotect(cell) for cell in grid.cells(row)[:width]]
        for row in (parts.names, parts.units)
    )
    if grid.decimal == ",":
        notes = [*notes, "Read the comma as the decimal mark; data.decimal=point changes that."]
    return Sheet(
        numbers=grid.numbers[parts.data, :width],
        shape=[width],
        names=names and tidy_names(names),
        units=units,
        words=grid.kinds[parts.data, :width] == WORD,
        text=lambda row, column: grid.cell(parts.data[row], column),
        notes=notes + parts.notes,
        grid=grid,
        parts=parts,
    )


def default_names(count: int) -> list[str]:
    return [f"column {position}" for position in range(count)]


def tidy_names(cells: Iterable[str]) -> list[str]:
    """Names that are neither empty nor repeated."""
    cells = list(cells)
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for cell, default in zip(cells, default_names(len(cells)), strict=True):
        name = base = cell or default
        while name in names:
            seen[base] += 1
            name = f"{base} ({seen[base] + 1})"
        names[name] = None
    return list(names)


def from_frame(frame: "DataFrame", decimal: str | None, units: list[str] | None = None) -> Sheet:
    check_size(*frame.shape)
    numeric = np.array([dtype.kind in "fiu" for dtype in frame.dtypes], dtype=bool)
    numbers, words = np.full(frame.shape, np.nan), np.zeros(frame.shape, dtype=bool)
    numbers[:, numeric] = frame.iloc[:, numeric].to_numpy(dtype=float, na_value=np.nan)

    others = frame.iloc[:, ~numeric].astype(object)
    cells = others.to_numpy(dtype=object, copy=True, na_value=None).tolist() if others.size else []
    grid = from_values(cells, decimal, first_line=0)
    if others.size:
        numbers[:, ~numeric], words[:, ~numeric] = grid.numbers, grid.kinds == WORD
    in_grid = np.cumsum(~numeric) - 1

    names = tidy_names(_name(label) for label in frame.columns)
    count = len(names)
    unnamed = names == default_names(count) or list(frame.columns) == list(range(count))
    return Sheet(
        numbers=numbers,
        shape=[count],
        names=None if unnamed else names,
        units=units if units and any(units) else None,
        words=words,
        text=lambda row, column: grid.cell(row, in_grid[column]),
        frame=frame,
    )


def _name(label: object) -> str:
    return " ".join(map(str, label) if isinstance(label, tuple) else [str(label)]).strip()
