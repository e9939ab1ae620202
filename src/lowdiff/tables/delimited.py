"""Splitting CSV, TSV and other delimited text into a grid."""

import csv
import gzip
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

from lowdiff.errors import InputError
from lowdiff.tables import limits
from lowdiff.tables.grid import Grid, from_text
from lowdiff.tables.spelling import JOINT, find_decimal, is_number

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
NOT_UTF8 = 'The file is not UTF-8 text. Save it as "CSV UTF-8".'


def read_grid(path: Path, separator: str | None, decimal: str | None) -> Grid:
    limits.check_bytes(_unpacked_size(path), text=True)
    try:
        with _open(path) as file:
            separator = separator or _find_separator(file)
            file.seek(0)
            rows, lines = _split(file, separator)
    except UnicodeDecodeError:
        raise InputError(NOT_UTF8) from None
    places = (f"line {line}" for line in lines)
    decimal = decimal or find_decimal(zip(places, rows, strict=True), doubt_points=separator == ";")
    return from_text(rows, lines, decimal, separator)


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
    rows, lines = [], [1]
    try:
        for cells in reader:
            rows.append(JOINT.join(cells))
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise InputError(
            f"The row that starts on line {lines[-1]} cannot be split at {separator!r} ({error}). "
            "Check its quotation marks, or set data.separator."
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
