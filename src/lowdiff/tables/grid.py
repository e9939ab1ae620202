"""Cells of text, each with its kind and value, before it is known which of them are the data."""

import csv
import gzip
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from lowdiff.errors import InputError
from lowdiff.tables import limits
from lowdiff.tables.cells import JOINT, MISSING_MARKERS, find_decimal, is_number, parse_number

EMPTY, MISSING, NUMBER, WORD = range(4)
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
NOT_UTF8 = 'The file is not UTF-8 text. Save it as "CSV UTF-8".'


@dataclass(frozen=True)
class Grid:
    """Rows of cells.

    Attributes:
        rows: The cells of each row, joined by `JOINT`.
        lines: (rows,) the line of the file on which each row starts, counting from 1.
        widths: (rows,) the number of cells in each row. The arrays below are padded.
        numbers: (rows, columns), NaN where a cell is no number.
        kinds: (rows, columns) of EMPTY, MISSING, NUMBER and WORD.
        decimal: "." or ",".
        separator: What the file was split at; None if its cells came apart.
    """

    rows: list[str]
    lines: np.ndarray
    widths: np.ndarray
    numbers: np.ndarray
    kinds: np.ndarray
    decimal: str
    separator: str | None

    def cells(self, row: int) -> list[str]:
        """The trimmed text of a row, padded to the grid's width."""
        cells = [cell.strip() for cell in self.rows[row].split(JOINT)]
        return cells + [""] * (self.kinds.shape[1] - len(cells))

    def cell(self, row: int, column: int) -> str:
        """The trimmed text of one cell."""
        return (
            self.rows[row].split(JOINT, column + 1)[column].strip()
            if column < self.widths[row]
            else ""
        )


def from_text(rows: list[str], lines: Sequence[int], decimal: str, separator: str | None) -> Grid:
    """A grid of `rows`, whose cells are joined by `JOINT`. The arguments are its attributes."""
    widths = np.array([row.count(JOINT) + 1 for row in rows], dtype=int)
    shape = len(rows), int(widths.max(initial=1))
    limits.check_size(*shape, text=True)
    numbers = np.full(shape, np.nan)
    kinds = np.full(shape, EMPTY, dtype=np.uint8)
    for i, row in enumerate(rows):
        row_numbers, row_kinds = _parse_row(row, decimal)
        numbers[i, : len(row_kinds)] = row_numbers
        kinds[i, : len(row_kinds)] = row_kinds
    kinds[(kinds == NUMBER) & np.isnan(numbers)] = MISSING
    return Grid(rows, np.asarray(lines), widths, numbers, kinds, decimal, separator)


def from_values(rows: Sequence[Sequence[object]], decimal: str | None, first_line: int) -> Grid:
    """A grid of the mixed cells of a workbook or a data frame, with None for an empty one."""
    lines = range(first_line, first_line + len(rows))
    texts = (_join(cell for cell in row if isinstance(cell, str)) for row in rows)
    mark = decimal or find_decimal(
        (f"row {line}", text) for line, text in zip(lines, texts, strict=True)
    )
    return from_text([_join(_spell(cell, mark) for cell in row) for row in rows], lines, mark, None)


def _join(cells: Iterable[str]) -> str:
    return JOINT.join(cell.replace(JOINT, " ") for cell in cells)


def _spell(cell: object, decimal: str) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return str(cell).replace(".", decimal) if hasattr(cell, "__float__") else str(cell)


def _parse_row(row: str, decimal: str) -> tuple[array, bytearray]:
    """Run `float` along the row at the speed of C, and look closer at cells that stop it."""
    plain = row.replace("_", "?")  # float reads the label 2020_01 as a number
    if decimal == ",":
        plain = plain.replace(".", "?").replace(",", ".")
    cells = row.split(JOINT)
    remaining = map(float, cells if plain == row else plain.split(JOINT))
    numbers = array("d")
    kinds = bytearray([NUMBER]) * len(cells)
    while len(numbers) < len(cells):
        try:
            numbers.extend(remaining)
        except ValueError:
            number, kinds[len(numbers)] = _parse_cell(cells[len(numbers)], decimal)
            numbers.append(number)
    return numbers, kinds


@lru_cache(maxsize=256)
def _parse_cell(cell: str, decimal: str) -> tuple[float, int]:
    cell = cell.strip()
    if not cell:
        return np.nan, EMPTY
    if cell.lower() in MISSING_MARKERS:
        return np.nan, MISSING
    number = parse_number(cell, decimal)
    return (np.nan, WORD) if number is None else (number, NUMBER)


def read_grid(path: Path, separator: str | None, decimal: str | None) -> Grid:
    """Split a text file into cells. A `separator` or `decimal` of None is found from the file."""
    limits.check_bytes(_unpacked_size(path), text=True)
    try:
        with _open(path) as file:
            separator = separator or _find_separator(file)
            file.seek(0)
            rows, lines = _split(file, separator)
    except UnicodeDecodeError:
        raise InputError(NOT_UTF8) from None
    places = (f"line {line}" for line in lines)
    decimal = decimal or find_decimal(zip(places, rows, strict=True), doubt_points=separator != ",")
    return from_text(rows, lines, decimal, separator)


def read_bytes(path: Path) -> bytes:
    """The unpacked content of a text file."""
    content = path.read_bytes()
    return gzip.decompress(content) if path.suffix.lower() == ".gz" else content


def replace_cells(line: str, separator: str, texts: Mapping[int, str]) -> str:
    """A row as a file has it, with new texts in some cells. Quotes and spaces elsewhere stay.

    Args:
        line: The row without its line end.
        separator: What the file was split at.
        texts: The new text for each position, from 0.
    """
    mark = re.escape(separator)
    comment = "# " if separator == " " and line.startswith("# ") else ""
    cell = rf'{mark}( *)("(?:[^"]|"")*"|[^{mark}]*)'
    cells = re.findall(cell, separator + line.removeprefix(comment))
    cells += [("", "")] * (max(texts) + 1 - len(cells))
    for position, text in texts.items():
        cells[position] = cells[position][0], f'"{text}"' if separator in text else text
    return comment + separator.join(map("".join, cells))


def _open(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def _unpacked_size(path: Path) -> int:
    if path.suffix.lower() != ".gz":
        return path.stat().st_size
    with gzip.open(path) as file:
        return file.seek(limits.MAX_TEXT_BYTES + 1)


def _find_separator(file: IO[str]) -> str:
    """The separator that leaves the most text in cells that are numbers, else the most cells."""
    sample = [line[:400] for line in islice(file, 500)]

    def merit(separator: str) -> tuple[int, int]:
        cells: list[str] = []
        for line in sample:
            with suppress(csv.Error):
                row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                cells += map(str.strip, row) if len(row) > 1 else []
        in_numbers = sum(len(cell) + 1 for cell in cells if is_number(cell))
        return in_numbers, 0 if in_numbers or separator == " " else len(cells)

    merits = {separator: merit(separator) for separator in SEPARATORS.values()}
    return max(merits, key=merits.__getitem__)


def _split(file: IO[str], separator: str) -> tuple[list[str], list[int]]:
    """The joined cells of each row, and the line on which it starts."""
    reader = csv.reader(
        _checked(file, separator), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows = []
    lines = [1]
    try:
        for cells in reader:
            rows.append(JOINT.join(cells))
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise InputError(
            f"The row that starts on line {lines[-1]} cannot be split at {separator!r} "
            f"({error}). Check its quotation marks, or set data.separator."
        ) from None
    return rows, lines[:-1]


def _checked(lines: Iterable[str], separator: str) -> Iterator[str]:
    """The lines, refused as soon as they pass a limit."""
    width = 0
    for count, line in enumerate(lines, 1):
        if JOINT in line:
            raise InputError(f"Line {count} holds a NUL character. {NOT_UTF8}")
        if separator == " ":
            line = line.removeprefix("# ")  # numpy.savetxt writes its header as a comment
        else:
            width = max(width, line.count(separator) + 1)
        limits.check_size(count, width, text=True)
        yield line
