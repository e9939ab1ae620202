import dataclasses
import datetime
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

from lowdiff.errors import InputError
from lowdiff.tables import Layout, limits, read_table

ROWS = np.random.default_rng(0).normal(size=(8, 4)).round(3)


def test_a_float32_array_is_not_copied_and_keeps_its_shape():
    images = ROWS.astype(np.float32).reshape(8, 2, 2)
    table = read_table(images)
    assert np.shares_memory(table.values, images)
    assert table.values.shape == (8, 4)
    assert Layout(**json.loads(json.dumps(dataclasses.asdict(table.layout)))) == Layout(
        None, None, [2, 2]
    )


def test_arrays_lose_only_empty_rows_and_columns_and_are_left_untouched():
    rows = np.column_stack([np.arange(8), np.full(8, np.nan), ROWS])
    rows[2] = np.nan
    before = rows.copy()
    table = read_table(rows, aside=[5])
    assert np.array_equal(table.values, np.delete(rows, 2, axis=0)[:, [0, 2, 3, 4]])
    assert np.array_equal(table.aside["5"], np.delete(ROWS[:, 3], 2))
    np.testing.assert_array_equal(rows, before)


def test_an_npy_file_loads_within_its_own_size(tmp_path):
    rows = np.random.default_rng(0).random((20_000, 256), dtype=np.float32)
    rows[3] = rows[:, 7] = np.nan
    np.save(tmp_path / "rows.npy", rows)
    tracemalloc.start()
    values = read_table(tmp_path / "rows.npy").values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(values, np.delete(np.delete(rows, 3, axis=0), 7, axis=1))
    assert peak < 1.3 * rows.nbytes


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_tensors_of_any_float_type(dtype):
    tensor = torch.tensor(ROWS, dtype=dtype, requires_grad=True)
    assert read_table(tensor).values.tolist() == tensor.tolist()


def test_none_and_masks_are_gaps():
    for rows in ([[1, None], [3, 4]], np.ma.masked_equal([[1, 2], [3, 4]], 2)):
        np.testing.assert_array_equal(read_table(rows).values, [[1, np.nan], [3, 4]])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([[1, 2], [3, np.inf]], "row 1, column 1 is infinite"),
        ([[1, 2], [3]], "rows of numbers"),
        ([["a", "b"]], "rows of numbers"),
        (np.ones(3), "two or more axes"),
        (None, "two or more axes"),
        (np.ones((2, 2), dtype=complex), "real numbers"),
        (np.ones((0, 2)), "no rows"),
        (np.ones((2, 0)), "No column"),
        (pd.DataFrame(), "no rows"),
        (np.broadcast_to(1.0, (10**6, 10**5)), "100,000,000,000 cells"),
        ("no/such/file.csv", "no such file"),
    ],
)
def test_unusable_sources_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_table(source)


def test_a_data_frame_is_read_by_the_rules_for_files(tmp_path):
    frame = pd.DataFrame(
        {
            "n": range(8),
            "day": pd.date_range("2020-01-01", periods=8),
            "kind": pd.Categorical([*"abababa", None]),
            "spelled": [*map(str, ROWS[:7, 0]), "n/a"],
            "count": pd.array([5, None, 1, 1, 0, 2, 9, 3], dtype="Int64"),
            1960: ROWS[:, 1],
        }
    )
    frame.rename(columns=str).to_parquet(tmp_path / "frame.parquet")
    for source in (frame, tmp_path / "frame.parquet"):
        table = read_table(source, aside=["kind"])
        assert table.layout.names == ["spelled", "count", "1960"]
        np.testing.assert_array_equal(table.values[[1, 7], :2], [[ROWS[1, 0], np.nan], [np.nan, 3]])
        assert table.aside["kind"].tolist() == [*"abababa", ""]
    with pytest.raises(InputError, match="'oops' in row 7, column 'spelled'"):
        read_table(frame.replace({"spelled": {"n/a": "oops"}}))
    assert read_table(pd.DataFrame(ROWS)).layout.names is None


def test_a_workbook_with_a_title_dates_and_numbers_typed_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    page = book.create_sheet("spectra")
    for row in (["Title"], [], ["day", 850, 852, 854, 856]):
        page.append(row)
    for first, *rest in ROWS.tolist():
        page.append([datetime.date(2020, 1, 2), str(first).replace(".", ","), *rest])
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", key="spectra")
    assert np.array_equal(table.values, ROWS)
    assert table.layout.names == ["850", "852", "854", "856"]
    with pytest.raises(InputError, match=r"data\.key.*'spectra'"):
        read_table(tmp_path / "book.xlsx")


def test_the_key_picks_an_array(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "both.npz", x=ROWS, y=ROWS[:, 0])
    torch.save({"x": torch.tensor(ROWS), "y": torch.ones(2)}, tmp_path / "both.pt")
    for name in ("both.npz", "both.pt"):
        assert np.array_equal(read_table(tmp_path / name, key="x").values, ROWS)
        with pytest.raises(InputError, match=r"data\.key.*'x', 'y'"):
            read_table(tmp_path / name)
    monkeypatch.setattr(limits, "MAX_BINARY_BYTES", 100)
    with pytest.raises(InputError, match="bytes unpacked"):
        read_table(tmp_path / "both.npz", key="x")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pt"])
def test_loading_runs_no_code(tmp_path, suffix):
    save = {".npy": np.save, ".npz": np.savez, ".pt": lambda path, rows: torch.save(rows, path)}[
        suffix
    ]
    save(tmp_path / f"trap{suffix}", np.array([[Trap(tmp_path / "sprung")]]))
    with pytest.raises(InputError):
        read_table(tmp_path / f"trap{suffix}")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pt", ".xlsx", ".parquet", ".csv.gz", ".xls"])
def test_a_damaged_or_unknown_file_gets_a_message(tmp_path, suffix):
    (tmp_path / f"rows{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=f"rows{suffix}: "):
        read_table(tmp_path / f"rows{suffix}")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "book.xlsx").write_text("anything")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"openpyxl.*lowdiff\[tables\]"):
        read_table(tmp_path / "book.xlsx")


def test_csv_and_npy_need_no_heavy_library(tmp_path):
    script = """
import sys
from lowdiff.tables import Layout, read_table, write_rows
for name in ("rows.csv", "rows.npy"):
    write_rows(name, [[[1.5, 2.5], [4.5, 0.5]]], 2, Layout(["a", "b"], None, [2]))
    read_table(name)
print({"pandas", "pyarrow", "openpyxl", "torch"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
        == "set()\n"
    )


def test_a_styled_empty_cell_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in [list("abcd"), *np.tile(ROWS, (25, 1)).tolist()]:
        book.active.append(row)
    for far in ("XFD1", "A20000"):
        book.active[far].number_format = "0.00"
    book.save(tmp_path / "book.xlsx")
    tracemalloc.start()
    table = read_table(tmp_path / "book.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.values.shape == (200, 4)
    assert peak < 5e6
