"""What reading a table gives."""

from dataclasses import dataclass

import numpy as np

from lowdiff.tables.spelling import quote


@dataclass(frozen=True)
class Layout:
    """How a row is presented, in plain values that JSON can hold.

    Attributes:
        names: A name for each column, or None for arrays and files with no header.
        units: A unit for each column, or None.
        shape: The shape of one row: [D], or such as [8, 8] for images.
    """

    names: list[str] | None
    units: list[str] | None
    shape: list[int]

    def label(self, column: int) -> str:
        """A column as a message names it."""
        return quote(self.names[column]) if self.names else str(column)


@dataclass(frozen=True)
class Table:
    """The numbers of a table.

    Attributes:
        values: (n, D), with NaN for gaps. It may share memory with an array that was passed in.
        layout: The columns' names and units, and the shape of a row.
        aside: The columns that were set aside, each (n,), as float64 or str.
        notes: Sentences that say what was left out or assumed.
    """

    values: np.ndarray
    layout: Layout
    aside: dict[str, np.ndarray]
    notes: list[str]
