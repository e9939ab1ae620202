"""The parts of a grid: titles, the header, units, the data and what follows them."""

import re
from dataclasses import dataclass

import numpy as np

from lowdiff.errors import InputError, require
from lowdiff.tables.cells import listing, quote, unprotect
from lowdiff.tables.grid import EMPTY, NUMBER, WORD, Grid

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Parts:
    """The rows of a grid that hold the names, the units and the data."""

    names: int | None
    units: int | None
    data: np.ndarray
    notes: list[str]


def find_parts(grid: Grid, header: bool | int | None) -> Parts:
    """Find the table in a grid.

    Args:
        grid: All cells of a file.
        header: Whether the table has a header, or the header's line, or None to find out.
    """
    used = (grid.kinds != EMPTY).any(1)
    require(used.any(), "The file is empty.")
    numeric, full = _survey(grid)
    first_full = int(full.argmax()) if full.any() else len(full)

    names = _find_names(grid, header, numeric, first_full)
    top = 0 if names is None else names + 1
    captions = []
    for row in (np.flatnonzero(used[top:]) + top).tolist():
        if full[row] or not _is_caption(grid, row, numeric, names is None):
            break
        captions.append(row)
    units = captions[0] if captions and names is not None else None
    start = captions[-1] + 1 if captions else top

    stop = len(used)
    for row in np.flatnonzero(used[start:])[:0:-1][:50] + start:
        if not _is_footnote(grid, row, numeric, first_full) and not _is_summary(grid, start, row):
            break
        stop = row

    width = _check_widths(grid, names, np.flatnonzero(used[start:stop]) + start)
    data = np.flatnonzero((used | (grid.widths >= max(width, 2)))[start:stop]) + start

    notes = _header_notes(grid, names, data, first_full) if header is None else []
    if units is not None:
        notes.append(f"Took {_show(grid, units)} as units.")
    taken = [*data, *(row for row in (names, units) if row is not None)]
    if skipped := [_show(grid, row) for row in np.setdiff1d(np.flatnonzero(used), taken)]:
        notes.append(f"Left out as titles, totals or footnotes: {listing(skipped, 4)}.")
    return Parts(names, units, data, notes)


def line_with(grid: Grid, names: list[str]) -> int | None:
    """The first line that holds most of these names."""
    wanted = set(names)
    for row in range(min(len(grid.rows), 500)):
        if 2 * len(wanted.intersection(map(unprotect, grid.cells(row)))) > len(wanted):
            return int(grid.lines[row])
    return None


def _survey(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the columns that seem numeric, and of the rows that are well filled with numbers."""
    counts = (grid.kinds == NUMBER).sum(1)
    full = 2 * counts > counts.max()
    if not full.any():
        return (grid.kinds == WORD).sum(0) == 1, full
    numbers, words = ((grid.kinds[full] == kind).sum(0) for kind in (NUMBER, WORD))
    return (numbers > 0) & (numbers >= words), full


def _find_names(
    grid: Grid, header: bool | int | None, numeric: np.ndarray, first_full: int
) -> int | None:
    if header is False:
        return None
    if header is not None and header is not True:
        rows = np.flatnonzero((grid.lines == header) & (grid.kinds != EMPTY).any(1))
        require(len(rows), f"data.header={header} names a line that is empty or not in the file.")
        return int(rows[0])

    above = grid.kinds[:first_full, numeric]
    wordy = np.flatnonzero((above == WORD).any(1) & (2 * (above != EMPTY).sum(1) > numeric.sum()))
    in_table = (grid.kinds[first_full:] != EMPTY).any(0) | numeric
    # Titles, group names and units are sparser than names, or repeat themselves.
    names = max(map(int, wordy[:500]), key=lambda row: _distinct(grid, row, in_table), default=None)
    if first_full == len(grid.rows):
        return int((grid.kinds != EMPTY).any(1).argmax()) if names is None else names
    if header:
        return first_full if names is None else names

    ordered, signs = _signs_of_header(grid, first_full, numeric)
    if names is not None:
        require(
            not (ordered and "far" in signs and len(signs) > 2),
            f"Both {_show(grid, names)} and {_show(grid, first_full)} look like headers. "
            "Set data.header to the line of the names; all numbers below it are then data.",
        )
        return names
    if ordered and len(signs) > 1:
        return first_full
    last = first_full - 1
    if last >= 0 and not grid.cell(last, 0).startswith("#"):
        words = (grid.kinds[last] == WORD) & (
            numeric if grid.widths[last] >= grid.widths[first_full] else True
        )
        if words.sum() >= min(2, numeric.sum() / 2):
            return last
    require(
        not signs,
        f"It is unclear whether {_show(grid, first_full)} holds names or data. "
        "Set data.header=true or data.header=false.",
    )
    return None


def _distinct(grid: Grid, row: int, in_table: np.ndarray) -> tuple[int, int]:
    """How many different cells a row has above the table, less how many it has beside it."""
    cells = np.array(grid.cells(row), dtype=object)
    beside = (
        (grid.kinds[row] != EMPTY)[~in_table].sum() if grid.widths[row] != grid.widths[-1] else 0
    )
    return len(set(cells[in_table]) - {""}), -int(beside)


def _signs_of_header(grid: Grid, row: int, numeric: np.ndarray) -> tuple[bool, set[str]]:
    """Whether a row's numbers rise or fall throughout, and how it is unlike the next rows."""
    columns = np.flatnonzero(numeric & np.isfinite(grid.numbers[row]))[:2000]
    block = grid.numbers[row : row + 501, columns]
    block = block[np.isfinite(block).any(1)]
    if len(columns) < 2:
        return False, set()
    with np.errstate(all="ignore"):
        steps = np.diff(block)
        ordered = (steps > 0).all(1) | (steps < 0).all(1)
        even = ordered & (np.abs(steps / steps[:, :1] - 1) < 0.01).all(1)
        whole = 4 * (block % 1 == 0).sum(1) >= 3 * np.isfinite(block).sum(1)
        signs = {
            sign
            for sign, holds, least in (
                ("ordered", ordered, 5),
                ("even", even, 3),
                ("whole", whole, 2),
            )
            if holds[0]
            and len(set(block[0])) == len(columns) >= least
            and 10 * holds[1:].sum() < len(block)
        }
        if len(block) > 3:
            low = np.fmin.reduce(block[1:])
            high = np.fmax.reduce(block[1:])
            if (np.abs(block[0] - (low + high) / 2) > 4 * (high - low)).mean() > 0.5:
                signs.add("far")
    if ordered[0] and (grid.kinds[row, numeric] == WORD).any():
        signs.add("words")
    return bool(ordered[0]), signs


def _is_caption(grid: Grid, row: int, numeric: np.ndarray, is_title: bool) -> bool:
    """Whether a row before the data is a title or, under a header, units."""
    words = grid.kinds[row] == WORD
    if is_title:
        return bool(words[numeric].any() or (words.any() and numeric[grid.widths[row] :].any()))
    numbers = grid.numbers[row, grid.kinds[row] == NUMBER]
    return bool(words[numeric].any() and (numbers == 1).all())  # 1 is the unit of a pure number


def _is_summary(grid: Grid, start: int, row: int) -> bool:
    """Whether a row is labelled as a total or a mean, or holds the sums of the rows above."""
    cells = grid.cells(row)
    for column in np.flatnonzero(grid.kinds[row] == WORD).tolist():
        if _SUMMARY.fullmatch(cells[column]):
            return all(grid.cell(other, column) != cells[column] for other in range(start, row))
    last = grid.numbers[row]
    present = np.isfinite(last)
    if row - start < 4 or np.count_nonzero(last[present]) < 3:
        return False
    above = grid.numbers[start:row]
    with np.errstate(all="ignore"):
        return np.allclose(
            above.sum(0, where=np.isfinite(above))[present], last[present], rtol=1e-4, atol=0
        )


def _check_widths(grid: Grid, names: int | None, data: np.ndarray) -> int:
    """The width of the table, which every row must have but for empty cells at its end."""
    extents = grid.kinds.shape[1] - (grid.kinds != EMPTY)[:, ::-1].argmax(1)
    if not len(data):
        return 0 if names is None else int(extents[names])
    rows = data if names is None else np.append(names, data)
    usual = np.bincount(grid.widths[data]).argmax()
    if grid.separator is None:
        return int(extents[rows].max())
    witnesses = rows[(grid.widths[rows] == usual) | (rows == names)]
    witness = witnesses[extents[witnesses].argmax()]
    width = int(extents[witness])
    for row in rows[(grid.widths[rows] < width) | (extents[rows] > width)][:1]:
        other = (
            "data.header=false if it holds no names"
            if row == names
            else "data.header if the table starts later"
        )
        raise InputError(
            f"Split at {grid.separator!r}, {_show(grid, row)} has {grid.widths[row]} cells, "
            f"but line {grid.lines[witness]} has {width}. "
            f"Mend the line, or set data.separator, or {other}."
        )
    return width


def _show(grid: Grid, row: int) -> str:
    text = (grid.separator or ",").join(grid.cells(row)[:40]).rstrip(grid.separator or ",")
    return f"line {grid.lines[row]} ({quote(text)})"


def _is_footnote(grid: Grid, row: int, numeric: np.ndarray, first_full: int) -> bool:
    """Whether a row is one cell of prose, in a numeric column or on a short line."""
    words = grid.kinds[row] == WORD
    if words.sum() != 1 or (grid.kinds[row] == NUMBER).any():
        return False
    return words[numeric].any() or grid.widths[row] < grid.widths[first_full % len(grid.rows)]


def _header_notes(grid: Grid, names: int | None, data: np.ndarray, first_full: int) -> list[str]:
    """What was assumed about a header that the user did not name."""
    if names is None and len(data):
        line = grid.lines[data[0]]
        return [f"Found no header, so line {line} is data; data.header=true makes it names."]
    if names == first_full:
        line = grid.lines[first_full]
        return [f"Took the numbers on line {line} as names; data.header=false makes them data."]
    return []
