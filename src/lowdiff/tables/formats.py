"""The formats that are read: any file, or an object in memory, opens as a sheet."""

import math
import os
import pickle
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lowdiff.errors import InputError, require
from lowdiff.tables.cells import listing
from lowdiff.tables.grid import SEPARATORS, Grid, from_values, read_grid
from lowdiff.tables.header import find_parts, line_with
from lowdiff.tables.limits import check_bytes, check_size, import_extra
from lowdiff.tables.sheet import Sheet, from_frame, from_grid

TEXT_FORMATS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
FORMATS = (*TEXT_FORMATS, ".parquet", ".xlsx", ".npy", ".npz", ".pt")
_DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}


@dataclass(frozen=True)
class Options:
    """How to open a source. None leaves a setting to be found from the file."""

    header: bool | int | None
    separator: str | None
    decimal: str | None
    key: str | None

    @classmethod
    def checked(cls, header: object, separator: object, decimal: object, key: object) -> "Options":
        """The options from a user's settings, which `read_table` describes."""
        if header in ("auto", None):
            header = None
        elif not isinstance(header, int) or (header < 1 and header is not False):
            raise InputError(
                f"data.header={header} must be auto, true, false or a line number from 1."
            )
        spelled = {**SEPARATORS, r"\t": "\t"}
        mark = None if separator is None else spelled.get(str(separator), str(separator))
        require(
            mark is None or (len(mark) == 1 and mark not in '"\r\n\0'),
            f"data.separator={separator!r} must be one character, or one of {listing(SEPARATORS)}.",
        )
        require(
            decimal is None or str(decimal) in _DECIMALS,
            f"data.decimal={decimal!r} must be point or comma.",
        )
        return cls(header, mark, _DECIMALS.get(str(decimal)), None if key is None else str(key))


@contextmanager
def open_sheet(source: object, options: Options, names: list[str] | None = None) -> Iterator[Sheet]:
    """Yield the source's sheet, and put its path before the message of any refusal in the block.

    If the columns' `names` are known, the line that holds them is the header.
    """
    if not isinstance(source, str | os.PathLike):
        yield _from_object(source, options, owned=False)
        return
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    try:
        yield _from_file(path, options, names)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _from_file(path: Path, options: Options, names: list[str] | None) -> Sheet:
    suffix = next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), "")
    notes: list[str] = []
    with _library_errors(suffix):
        require(
            path.is_file(),
            "This is a folder, not a file." if path.is_dir() else "There is no such file.",
        )
        require(suffix, f"The name must end in one of {', '.join(FORMATS)}.")
        require(path.stat().st_size, "The file is empty.")
        require(
            options.key is None or suffix in (".xlsx", ".npz", ".pt"),
            "data.key is only for .xlsx, .npz and .pt files.",
        )
        if suffix == ".parquet":
            return _read_parquet(path, options.decimal)
        if suffix in TEXT_FORMATS:
            grid = read_grid(path, options.separator, options.decimal)
        elif suffix == ".xlsx":
            grid = _read_workbook(path, options, notes)
        else:
            load = {".npy": _load_npy, ".npz": _load_npz, ".pt": _load_pt}[suffix]
            return _from_object(load(path, options.key), options, owned=True)
    header = line_with(grid, names) if names and options.header is None else options.header
    return from_grid(grid, find_parts(grid, header), notes)


@contextmanager
def _library_errors(kind: str) -> Iterator[None]:
    """Parsers raise all kinds of exception for damaged input."""
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError("The table does not fit in memory. Use a part of it.") from None
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"This cannot be read as {kind or 'a table'} ({reason}).") from None


def _from_object(source: Any, options: Options, owned: bool) -> Sheet:
    with _library_errors("rows of numbers"):
        if hasattr(source, "iloc") and source.ndim == 2:
            return from_frame(source, options.decimal)
        if hasattr(source, "detach"):
            check_size(math.prod(source.shape[:1]), math.prod(source.shape[1:]))
            tensor = source.detach().cpu()
            # NumPy has no bfloat16.
            narrow = tensor.is_floating_point() and tensor.element_size() < 4
            source = (tensor.double() if narrow else tensor).numpy()
        rows = np.asanyarray(source)
        require(
            rows.ndim > 1,
            f"Expected rows of numbers, with two or more axes, but the shape is {rows.shape}.",
        )
        require(
            rows.dtype.kind in "biufOU", f"Expected real numbers, but the type is {rows.dtype}."
        )
        shape = len(rows), math.prod(rows.shape[1:])
        check_size(*shape)
        numbers = rows.astype(np.float32 if rows.dtype == np.float32 else np.float64, copy=False)
        numbers = np.asarray(np.ma.filled(numbers, np.nan)).reshape(shape)
    return Sheet(numbers, list(rows.shape[1:]), owned=owned)


def _load_npy(path: Path, key: str | None) -> np.ndarray:
    shape = np.lib.format.open_memmap(path, mode="r").shape
    check_size(math.prod(shape[:1]), math.prod(shape[1:]))
    return np.load(path, allow_pickle=False)


def _load_npz(path: Path, key: str | None) -> np.ndarray:
    _check_archive(path)
    with np.load(path, allow_pickle=False) as arrays:
        return arrays[_pick(arrays, key, "arrays")]


def _load_pt(path: Path, key: str | None) -> object:
    import torch

    _check_archive(path)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            "The file holds more than tensors, and loading it could run code."
        ) from None
    if not isinstance(content, dict):
        return content
    tensors = {str(name): tensor for name, tensor in content.items()}
    return tensors[_pick(tensors, key, "tensors")]


def _read_workbook(path: Path, options: Options, notes: list[str]) -> Grid:
    openpyxl = import_extra("openpyxl")
    _check_archive(path, text=True)
    rows: list[tuple[object, ...]] = []
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and other things that hold no data
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        titles = [page.title for page in book.worksheets]
        title = _pick(titles, options.key or titles[0], "sheets")
        if options.key is None and len(titles) > 1:
            notes.append(
                f"Read the sheet {title!r}; data.key picks one of {listing(map(repr, titles[1:]))}."
            )
        book[title].reset_dimensions()  # some programs state a wrong size
        width = 0
        for row in book[title].iter_rows(values_only=True):
            rows.append(row)
            width = max(width, len(row))
            check_size(len(rows), width, text=True)
    while rows and all(cell is None for cell in rows[-1]):
        rows.pop()
    return from_values(
        [(*row, *[None] * (width - len(row))) for row in rows], options.decimal, first_line=1
    )


def _check_archive(path: Path, text: bool = False) -> None:
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), text)


def _pick(names: Iterable[str], key: str | None, what: str) -> str:
    names = list(names)
    if key is None and len(names) == 1:
        return names[0]
    choices = listing(map(repr, names)) or "it has none"
    require(key in names, f"Set data.key to one of the file's {what}: {choices}.")
    return str(key)


def _read_parquet(path: Path, decimal: str | None) -> Sheet:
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
