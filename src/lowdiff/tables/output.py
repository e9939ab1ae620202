"""Output files, which appear whole or not at all."""

import csv
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from lowdiff.errors import InputError, require
from lowdiff.storage import atomic
from lowdiff.tables.cells import protect, spell_numbers
from lowdiff.tables.limits import import_extra
from lowdiff.tables.sheet import default_names, tidy_names
from lowdiff.tables.table import Layout

DELIMITERS = {".csv": ",", ".tsv": "\t"}
FORMATS = (*DELIMITERS, ".parquet", ".npy")


def check_output(path: str | Path, overwrite: bool = False, workbook: bool = False) -> None:
    """Refuse a path that cannot be written, so that no long work is done for it.

    Args:
        path: The file to write.
        overwrite: Whether it may exist.
        workbook: Whether it is one filled copy of a workbook, and so may be a workbook too.
    """
    path = Path(path)
    formats = (*FORMATS, ".xlsx") if workbook else FORMATS
    aside = " Only one filled copy of a workbook can be .xlsx." * (path.suffix.lower() == ".xlsx")
    require(
        path.suffix.lower() in formats,
        f"{path}: The name must end in one of {', '.join(formats)}.{aside}",
    )
    require(path.parent.is_dir(), f"{path}: The folder {path.parent} does not exist.")
    require(
        os.access(path.parent, os.W_OK), f"{path}: The folder {path.parent} cannot be written to."
    )
    require(not path.is_dir(), f"{path}: This is a folder, not a file.")
    require(
        overwrite or not path.exists(),
        f"{path}: The file exists. Pass overwrite=true to replace it.",
    )
    if path.suffix.lower() == ".parquet":
        import_extra("pyarrow.parquet")


@contextmanager
def output(path: Path, overwrite: bool, workbook: bool = False) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds."""
    try:
        check_output(path, overwrite, workbook)
        with atomic(path) as scratch:
            yield scratch
            check_output(path, overwrite, workbook)  # another program may have made it by now
    except OSError as error:
        raise InputError(
            f"{path}: The file cannot be written ({error.strerror or error})."
        ) from None


def write_rows(
    path: str | Path,
    batches: Iterable[np.ndarray],
    n: int,
    layout: Layout,
    overwrite: bool = False,
    labels: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write rows in the format that the extension names, a batch at a time.

    Args:
        path: A .csv, .tsv, .parquet or .npy file.
        batches: Arrays (b, D).
        n: The number of rows in all batches together.
        layout: The columns' names and units, and the shape of a row.
        overwrite: Whether to replace a file that exists.
        labels: Columns (n,) of text or numbers to write after the others. An .npy file has none.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    labels = {name: np.asarray(column) for name, column in (labels or {}).items()}
    require(all(len(column) == n for column in labels.values()), f"Expected {n:,} of each label.")
    with output(path, overwrite) as scratch:
        rows = _counted(batches, n, math.prod(layout.shape))
        if suffix == ".npy":
            _write_npy(scratch, rows, n, layout)
        elif suffix == ".parquet":
            _write_parquet(scratch, rows, layout, labels)
        else:
            _write_text(scratch, rows, layout, labels, DELIMITERS[suffix])


def _counted(batches: Iterable[np.ndarray], n: int, width: int) -> Iterator[np.ndarray]:
    """At least one batch, all of one float type, which must come to (n, width)."""
    count = 0
    dtype = None
    for batch in map(np.asarray, batches):
        require(
            batch.shape[1:] == (width,),
            f"Expected rows of {width} numbers, but a batch is {batch.shape}.",
        )
        dtype = dtype or (np.float32 if batch.dtype == np.float32 else np.float64)
        count += len(batch)
        require(count <= n, f"Expected {n:,} rows to write, but got more.")
        yield batch.astype(dtype, copy=False)
    require(count == n, f"Expected {n:,} rows to write, but got {count:,}.")
    if dtype is None:
        yield np.empty((0, width))


def _write_npy(path: Path, batches: Iterator[np.ndarray], n: int, layout: Layout) -> None:
    first = next(batches)
    about = {
        "descr": first.dtype.str,
        "fortran_order": False,
        "shape": tuple(map(int, (n, *layout.shape))),
    }
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, about)
        for batch in chain([first], batches):
            file.write(batch.tobytes())


def _heading(layout: Layout, labels: Mapping[str, np.ndarray]) -> tuple[list[str], list[str]]:
    """The names and the units of all columns."""
    names = layout.names or default_names(math.prod(layout.shape))
    units = layout.units or [""] * len(names)
    return tidy_names([*names, *labels]), units + [""] * len(labels)


def _write_text(
    path: Path,
    batches: Iterator[np.ndarray],
    layout: Layout,
    labels: Mapping[str, np.ndarray],
    separator: str,
) -> None:
    texts = [
        map(protect, column.tolist()) if column.dtype.kind == "U" else iter(column.tolist())
        for column in labels.values()
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        if layout.names or labels:
            writer.writerows(
                map(protect, cells) for cells in _heading(layout, labels) if any(cells)
            )
        for row in chain.from_iterable(batches):
            file.write(spell_numbers(row, separator))
            writer.writerow(["", *map(next, texts)] if texts else [])


def _write_parquet(
    path: Path, batches: Iterator[np.ndarray], layout: Layout, labels: Mapping[str, np.ndarray]
) -> None:
    arrow = import_extra("pyarrow")
    parquet = import_extra("pyarrow.parquet")
    first = next(batches)
    dtypes = [first.dtype] * first.shape[1] + [column.dtype for column in labels.values()]
    schema = arrow.schema(
        arrow.field(name, arrow.from_numpy_dtype(dtype), metadata={"unit": unit} if unit else None)
        for name, unit, dtype in zip(*_heading(layout, labels), dtypes, strict=True)
    )
    start = 0
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for batch in chain([first], batches):
            extra = [column[start : start + len(batch)] for column in labels.values()]
            writer.write_table(arrow.table([*np.ascontiguousarray(batch.T), *extra], schema=schema))
            start += len(batch)
