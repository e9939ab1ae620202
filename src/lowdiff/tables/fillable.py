"""A table in a model's columns, which can be given back with its missing values filled."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lowdiff.errors import InputError, require
from lowdiff.tables.cells import JOINT, listing, protect, quote, spell_numbers
from lowdiff.tables.columns import (
    Selection,
    candidates,
    check_cells,
    count_numbers,
    is_identifier,
    is_row_number,
    is_text,
    locate,
    take_aside,
)
from lowdiff.tables.formats import Options, open_sheet
from lowdiff.tables.grid import Grid
from lowdiff.tables.header import Parts
from lowdiff.tables.output import DELIMITERS, output, write_rows
from lowdiff.tables.sheet import Sheet, default_names, tidy_names
from lowdiff.tables.table import Layout

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Fillable:
    """A table whose gaps are to be filled.

    Attributes:
        values: (n, D), every row of data in the model's columns, with NaN for missing values.
        aside: The columns that were set aside, each (n,), as float64 or str.
        notes: Sentences that say what was assumed.
    """

    values: np.ndarray
    aside: dict[str, np.ndarray]
    notes: list[str]
    _sheet: Sheet = field(repr=False)
    _columns: np.ndarray = field(repr=False)

    def write(self, path: str | Path, filled: np.ndarray, overwrite: bool = False) -> None:
        """Write the table with its gaps taken from `filled`, (draws, n, D), once for each draw."""
        path, filled, sheet = Path(path), np.asarray(filled), self._sheet
        require(
            filled.shape[1:] == self.values.shape and len(filled),
            f"Expected one or more draws of shape {self.values.shape}, but got {filled.shape}.",
        )
        suffix = path.suffix.lower()
        if suffix == ".npy":
            self._write_array(path, filled, overwrite)
            return
        with output(path, overwrite) as scratch:
            if suffix in DELIMITERS and sheet.grid and sheet.parts:
                separator = (
                    ";" if (suffix, sheet.grid.separator) == (".csv", ";") else DELIMITERS[suffix]
                )
                with scratch.open("w", encoding="utf-8", newline="") as file:
                    csv.writer(file, delimiter=separator).writerows(
                        self._rows(sheet.grid, sheet.parts, filled)
                    )
            elif suffix in DELIMITERS:
                frame = self._frame(filled)
                header = (
                    [protect(name) for name in frame.columns]
                    if sheet.names or len(filled) > 1
                    else False
                )
                frame.to_csv(scratch, sep=DELIMITERS[suffix], header=header, index=False)
            else:
                _write_parquet(self._frame(filled), scratch)

    def _complete(self, draw: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.values), draw, self.values).astype(
            self.values.dtype, copy=False
        )

    def _draw_name(self) -> str:
        return tidy_names([*(self._sheet.names or []), "draw"])[-1]

    def _write_array(self, path: Path, filled: np.ndarray, overwrite: bool) -> None:
        """An array whole, or the model's columns of any other table."""
        sheet = self._sheet
        shape = sheet.shape if sheet.words is None else [len(self._columns)]

        def table(draw: np.ndarray) -> np.ndarray:
            if sheet.words is not None:
                return self._complete(draw)
            numbers = sheet.numbers.copy()
            numbers[:, self._columns] = self._complete(draw)
            return numbers

        if len(filled) == 1:
            write_rows(
                path, [table(filled[0])], len(self.values), Layout(None, None, shape), overwrite
            )
        else:
            draws = (table(draw).reshape(1, -1) for draw in filled)
            write_rows(
                path, draws, len(filled), Layout(None, None, [len(self.values), *shape]), overwrite
            )

    def _rows(self, grid: Grid, parts: Parts, filled: np.ndarray) -> Iterator[list[str]]:
        """The file's own text, with the lines from the first to the last row of data once for each draw."""
        several = len(filled) > 1
        data = {int(row): i for i, row in enumerate(parts.data[: len(self.values)])}
        start, stop = min(data), max(data) + 1
        for row in range(start):
            cells = grid.rows[row].split(JOINT)
            if row in (parts.names, parts.units):
                cells = cells if grid.separator else [protect(cell) for cell in cells]
                cells = [self._draw_name() if row == parts.names else ""] * several + cells
            yield _line(cells)
        for number, draw in enumerate(filled):
            for row in range(start, stop):
                cells = grid.rows[row].split(JOINT)
                if row in data:
                    gaps = np.flatnonzero(np.isnan(self.values[data[row]]))
                    texts = spell_numbers(draw[data[row], gaps], JOINT).replace(".", grid.decimal)
                    cells += [""] * (self._sheet.shape[0] - len(cells))
                    for column, text in zip(self._columns[gaps], texts.split(JOINT), strict=False):
                        cells[column] = text
                    cells = [str(number)] * several + cells
                yield _line(cells)
        for row in range(stop, len(grid.rows)):
            cells = grid.rows[row].split(JOINT)
            yield _line([""] * (several and len(cells) > 1) + cells)

    def _frame(self, filled: np.ndarray) -> "DataFrame":
        import pandas as pd

        sheet, n = self._sheet, len(self.values)
        if sheet.frame is None:
            frame = pd.DataFrame(sheet.numbers[:n])
            for column in np.flatnonzero(
                [] if sheet.words is None else sheet.words.any(0)
            ).tolist():
                frame[column] = [sheet.text(row, column) for row in range(n)]
        else:
            frame = sheet.frame
        frame = frame.set_axis(sheet.names or default_names(frame.shape[1]), axis=1)
        has_gaps = np.isnan(self.values).any(0)
        changed = frame.columns[self._columns[has_gaps]]
        unchanged = frame.drop(columns=changed)
        draws = []
        for draw in filled:
            complete = pd.DataFrame(
                self._complete(draw)[:, has_gaps], index=frame.index, columns=changed
            )
            draws.append(pd.concat([unchanged, complete], axis=1)[frame.columns])
        result = pd.concat(draws).copy()
        if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(n)):
            result = result.reset_index(allow_duplicates=True)
        if len(filled) > 1:
            result.insert(
                0, self._draw_name(), np.arange(len(filled)).repeat(n), allow_duplicates=True
            )
        return result.set_axis(tidy_names(map(str, result.columns)), axis=1)


def read_for_filling(
    source: object,
    layout: Layout,
    aside: Selection = (),
    *,
    columns: Selection = None,
    exclude: Selection = None,
    header: bool | int | str = "auto",
    separator: str | None = None,
    decimal: str | None = None,
    key: str | None = None,
) -> Fillable:
    """Read every row of a table in the columns of `layout`. The options are those of `read_table`.

    `columns` and `exclude` matter only where the columns cannot be matched by name.
    """
    with open_sheet(
        source, Options.checked(header, separator, decimal, key), layout.names
    ) as sheet:
        set_aside = locate(sheet, aside, "A label or group setting")
        if layout.names and sheet.names:
            found = _by_name(sheet.names, layout.names)
        else:
            given = (columns, exclude) if sheet.names or not layout.names else (None, None)
            found = _by_position(
                sheet, candidates(sheet, *given, set_aside.values()), math.prod(layout.shape)
            )
        check_cells(sheet, found)
        n = len(sheet.numbers)
        if sheet.words is not None and sheet.words.any():
            # Rows of this table have labels, so bare separators at its end are padding and not rows of gaps.
            n = int(np.flatnonzero(~sheet.blank_rows())[-1]) + 1
        require(n, "The table has no rows of data.")
        values = sheet.numbers[:n].take(found, axis=1)
        return Fillable(
            values, take_aside(sheet, set_aside, np.arange(n)), sheet.notes, sheet, found
        )


def _by_name(names: list[str], wanted: list[str]) -> np.ndarray:
    positions = {name: position for position, name in enumerate(names)}
    missing = [name for name in wanted if name not in positions]
    require(
        not missing,
        f"The table lacks the model's columns {listing(map(quote, missing))}; it has "
        f"{listing(map(quote, names))}. Add them, empty if need be.",
    )
    return np.array([positions[name] for name in wanted])


def _by_position(sheet: Sheet, columns: np.ndarray, width: int) -> np.ndarray:
    """The numeric columns, less the kinds that training leaves out for as long as there are too many."""
    counts = count_numbers(sheet)
    if len(columns) > width:
        columns = columns[~is_text(sheet, columns, counts)]
    if len(columns) > width:
        columns = columns[~(is_row_number(sheet, columns) | is_identifier(sheet, columns))]
    if len(columns) == width + 1 and not counts[columns[-1]]:  # a separator at the end of each line
        columns = columns[:-1]
    if len(columns) > width and np.count_nonzero(counts[columns]) == width:
        columns = columns[counts[columns] > 0]
    if len(columns) != width:
        raise InputError(
            f"The model has {width:,} columns and the table has {len(columns):,}, and there are no names to "
            "match them by. Give a table with the model's columns, or choose them with data.columns."
        )
    return columns


def _line(cells: list[str]) -> list[str]:
    return [] if cells == [""] else cells  # the csv module would write one empty cell as ""


def _write_parquet(frame: "DataFrame", path: Path) -> None:
    try:
        frame.to_parquet(path, index=False)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"The table cannot be written as Parquet ({error}). Write it as .csv."
        ) from None
