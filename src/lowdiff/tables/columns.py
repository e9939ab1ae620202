"""A sheet's columns: their positions by name, their kinds, and the cells that are refused."""

import difflib
import re
from collections.abc import Iterable

import numpy as np

from lowdiff.errors import InputError
from lowdiff.tables.cells import is_number, listing, quote, resembles_number
from lowdiff.tables.limits import blocks
from lowdiff.tables.sheet import Sheet

Selection = Iterable[str | int | float] | str | int | None

_INDEX_NAME = re.compile(
    r"column 0|unnamed: 0|#|idx|index|no\.?|row[ _.]?(names?|number)?|date|timestamp", re.IGNORECASE
)
_OWNERS = (
    "account|animal|batch|case|client|customer|cust|device|donor|employee|event|household|invoice|"
    "item|member|order|participant|patient|person|phone|product|record|respondent|row|run|"
    "sample|sensor|serial|session|site|specimen|station|store|student|subject|subj|"
    "transaction|trial|user|visit"
)
_IDENTIFIER = re.compile(
    rf"(.+ )?(ids?|uid|uuid|guid|identifier|ssn|mrn)( (no|nr|num|number))?|id .+|id({_OWNERS})"
    rf"|(.+ )?({_OWNERS}) ?(id|no|nr|num|number|key|code)"
)


def locate(sheet: Sheet, selection: Selection, key: str) -> dict[str, int]:
    """The position of each selected column, under the name by which it was selected."""
    if selection is None:
        return {}
    wanted = (
        list(selection)
        if isinstance(selection, Iterable) and not isinstance(selection, str)
        else [selection]
    )
    names = sheet.names or [
        str(position) for position in range(sheet.numbers.shape[1] if wanted else 0)
    ]
    positions = {name: position for position, name in enumerate(names)}
    for name in (name for name in map(str, wanted) if name not in positions):
        if not sheet.names:
            raise InputError(
                f"{key} names {quote(name)}, but the columns have no names: "
                f"give positions from 0 to {len(names) - 1}."
            )
        near = difflib.get_close_matches(name, names[:5000])
        hint = (
            f"Did you mean {' or '.join(map(quote, near))}?"
            if near
            else f"There are {listing(map(quote, names))}."
        )
        raise InputError(f"{key} names {quote(name)}, which is not a column. {hint}")
    return {name: positions[name] for name in map(str, wanted)}


def candidates(
    sheet: Sheet, columns: Selection, exclude: Selection, aside: Iterable[int]
) -> np.ndarray:
    """The positions of the columns that the user's settings leave, in the order asked for."""
    chosen = np.array(list(locate(sheet, columns, "data.columns").values()), dtype=int)
    chosen = np.arange(sheet.numbers.shape[1]) if columns is None else chosen
    return chosen[~np.isin(chosen, [*locate(sheet, exclude, "data.exclude").values(), *aside])]


def count_numbers(sheet: Sheet, rows: np.ndarray | None = None) -> np.ndarray:
    """The count of numbers in each column, over the rows of a mask or over all."""
    counts = np.zeros(sheet.numbers.shape[1], dtype=int)
    for block in blocks(*sheet.numbers.shape):
        present = ~np.isnan(sheet.numbers[block])
        counts += (present if rows is None else present[rows[block]]).sum(0)
    return counts


def is_text(sheet: Sheet, columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which columns hold more words than numbers. Words such as 12% are numbers to mend."""
    if sheet.words is None:
        return np.zeros(len(columns), dtype=bool)
    text = (sheet.words.sum(0) > counts)[columns]
    for i in np.flatnonzero(text)[:200]:
        sample = [
            sheet.text(row, columns[i]) for row in np.flatnonzero(sheet.words[:, columns[i]])[:10]
        ]
        text[i] = not all(map(resembles_number, sample))
    return text


def is_identifier(sheet: Sheet, columns: np.ndarray) -> np.ndarray:
    """Which columns are named as identifiers and hold whole numbers, repeated or not."""
    found = np.zeros(len(columns), dtype=bool)
    for i, column in enumerate(columns if sheet.names else ()):
        name = re.sub(r"( \(\d+\)|[._ ]?\d+)$", "", sheet.names[column])  # type: ignore[index]
        spellings = name, re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
        if any(
            _IDENTIFIER.fullmatch(re.sub(r"[\W_]+", " ", each.replace("#", " no")).strip().lower())
            for each in spellings
        ):
            found[i] = not np.nan_to_num(sheet.numbers[:, column] % 1).any()
    return found


def is_row_number(sheet: Sheet, columns: np.ndarray) -> np.ndarray:
    """Which columns count up in ones, or have an index's name and distinct whole numbers."""
    found = np.zeros(len(columns), dtype=bool)
    if sheet.words is None:
        return found
    rows = np.flatnonzero(~sheet.blank_rows())
    head = sheet.numbers[np.ix_(rows[:5], columns)]
    for i in np.flatnonzero(((head == head.round()) & (np.abs(head) < 2**63)).all(0)):
        named = sheet.names is not None and _INDEX_NAME.fullmatch(sheet.names[columns[i]])
        if named or (len(head) == 5 and (np.diff(head[:, i]) == 1).all()):
            column = sheet.numbers[rows, columns[i]]
            if np.isfinite(column).all() and (column == column.round()).all():
                found[i] = (
                    len(np.unique(column)) == len(column) if named else (np.diff(column) == 1).all()
                )
    return found


def check_cells(sheet: Sheet, columns: np.ndarray) -> None:
    """Refuse the first word or infinite value in these columns."""
    chosen = np.isin(np.arange(sheet.numbers.shape[1]), columns)
    for block in blocks(*sheet.numbers.shape):
        wrong = np.isinf(sheet.numbers[block])
        if sheet.words is not None:
            wrong |= sheet.words[block]
        wrong &= chosen
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(_complaint(sheet, block.start + row, column))


def take_aside(sheet: Sheet, aside: dict[str, int], rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each column as float64, or as str if it holds labels: words, perhaps among whole numbers."""
    taken = {}
    for name, column in aside.items():
        numbers = sheet.numbers[:, column].astype(float)
        words = 0 if sheet.words is None else sheet.words[:, column].sum()
        present = numbers[~np.isnan(numbers)]
        if words > len(present) or (words and (present == present.round()).all()):
            taken[name] = np.array([sheet.text(row, column) for row in rows], dtype=str)
        else:
            check_cells(sheet, np.array([column]))
            taken[name] = numbers[rows]
    return taken


def _complaint(sheet: Sheet, row: int, column: int) -> str:
    place = sheet.place(row, column)
    if np.isinf(sheet.numbers[row, column]):
        return (
            f"The value in {place} is infinite. "
            "Make it a number or a gap, or put the column in data.exclude."
        )
    cell = sheet.text(row, column)
    cure = "Make it a plain number or a gap, or put the column in data.exclude."
    if is_number(cell):
        cure = (
            "It has another decimal mark than the rest: "
            "use one mark throughout, or set data.decimal."
        )
    elif sheet.grid and row < 50 and not np.isfinite(sheet.numbers[row]).any():
        cure += " If this line holds the names, set data.header to its number."
    elif sheet.grid and row == 0 and not sheet.names:
        cure += " If this line holds the names, set data.header=true."
    return f"{quote(cell)} in {place} is not a number. {cure}"
