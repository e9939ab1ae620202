"""Data frames and Parquet files as sheets."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lowdiff.tables.extras import import_extra
from lowdiff.tables.grid import WORD, from_values
from lowdiff.tables.limits import check_bytes, check_size
from lowdiff.tables.sheet import Sheet, default_names, tidy_names

if TYPE_CHECKING:
    from pandas import DataFrame


def read_parquet(path: Path, decimal: str | None) -> Sheet:
    with import_extra("pyarrow.parquet").ParquetFile(path) as file:
        about = file.metadata
        check_size(about.num_rows, about.num_columns)
        check_bytes(
            sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        )
        table = file.read()
    units = {
        field.name: (field.metadata or {}).get(b"unit", b"").decode() for field in table.schema
    }
    frame = table.to_pandas()
    return from_frame(frame, decimal, [units.get(str(name), "") for name in frame.columns])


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
