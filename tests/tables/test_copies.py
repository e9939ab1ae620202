"""A table comes back as it went in, but for its missing values."""

import datetime
import gzip
import zipfile
from dataclasses import replace
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.formula import ArrayFormula

from lowdiff.errors import InputError
from lowdiff.tables import Layout, read_for_filling, read_table

MODEL = Layout(["a", "b"], None, [2])
KEY = 4111111111111111111


def fill(source, out, layout=MODEL, draws=1, value=0.5):
    table = read_for_filling(source, layout)
    table.write(out, np.full((draws, *table.values.shape), value))
    return out


def complete(source, value=0.5, layout=MODEL):
    table = read_for_filling(source, layout)
    return table.complete(np.full(table.values.shape, value))


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return book


# @ marks the cell that is missing.
TEXTS = {
    "mark and LF": "\ufeffid,a,b\n007,1.50,@\n008,@,2e0\n",
    "CRLF and no last line end": "id,a,b\r\n007,1.50,@\r\n008,@,2e0",
    "CR": "id,a,b\r007,1.50,@\r",
    "quotes": '"id","a","b"\n"0,""7\r\nx","1.5",@\n"",@,2.5\n',
    "padding": "id, a, b\n x , 1.5 , @\n y, @, 2.5 \n",
    "pipes": "id|a|b\nx|1.5|@\n",
    "tabs": "a\tid\tb\n@\tx\t1.5\n",
    "formulas": "id,a,b\n=1+1,1.5,@\n",
    "subtotal": "id,a,b\nx,1.5,@\nSubtotal,1.5,\ny,@,2.5\n\nSource: us\n",
}


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
@pytest.mark.parametrize("case", TEXTS)
def test_text_keeps_every_other_byte(tmp_path, case, name):
    content = TEXTS[case].replace("@", "").encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    out = fill(tmp_path / name, tmp_path / "out.csv")
    assert out.read_bytes() == TEXTS[case].replace("@", "0.5").encode()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("in.csv", 'a,b\n"1,25",NA\n', 'a,b\n"1,25","0,5"\n'),
        ("in.csv", "# a   b\n1.25   NA\n", "# a   b\n1.25   0.5\n"),
        ("in.tsv", "\ufeffid\ta\tb\nx,y\t1.25\t\n", '\ufeffid,a,b\n"x,y",1.25,0.5\n'),
    ],
)
def test_a_filled_cell_fits_the_separator(tmp_path, name, text, expected):
    (tmp_path / name).write_bytes(text.encode())
    assert fill(tmp_path / name, tmp_path / "out.csv").read_bytes() == expected.encode()


def test_cells_with_a_code_are_filled_in_every_format(tmp_path):
    frame = pd.DataFrame({"a": [-999, 3], "b": [1.25, 2.5]})
    frame.to_csv(tmp_path / "in.csv", index=False)
    frame.to_parquet(tmp_path / "in.parquet")
    frame.to_excel(tmp_path / "in.xlsx", index=False)
    for suffix in (".csv", ".parquet", ".xlsx"):
        table = read_for_filling(tmp_path / f"in{suffix}", MODEL)
        table = replace(table, values=np.where(table.values == -999, np.nan, table.values))
        assert table.write(tmp_path / f"out{suffix}", np.full((1, 2, 2), 0.5)) == 1
        assert read_table(tmp_path / f"out{suffix}").values.tolist() == [[0.5, 1.25], [3, 2.5]]


def test_text_to_parquet_keeps_codes_keys_and_units(tmp_path):
    text = f"zip,key,x,a,b\n,,,kW,kW\n01234,{KEY},1.5,1.5,\n00501,,2,,2.5\n9,{KEY + 1},,1.5,2.5\n"
    (tmp_path / "in.csv").write_text(text)
    out = fill(tmp_path / "in.csv", tmp_path / "out.parquet")
    assert pq.read_table(out).to_pydict() == {
        "zip": ["01234", "00501", "9"],
        "key": [KEY, None, KEY + 1],
        "x": [1.5, 2, None],
        "a": [1.5, 0.5, 1.5],
        "b": [0.5, 2.5, 2.5],
    }
    assert read_table(out, columns=["a"]).layout.units == ["kW"]


@pytest.mark.parametrize("draws", [1, 2])
def test_parquet_keeps_its_schema(tmp_path, draws):
    columns = {
        "key": pa.array([KEY, None]),
        "price": pa.array([Decimal("1.10"), None]),
        "day": pa.array([datetime.date(2020, 1, 2), None]),
        "tags": pa.array([["x"], None]),
        "a": pa.array([None, 1.25], pa.float32()),
        "b": pa.array([3, None], pa.int8()),
    }
    table = pa.table(columns, metadata={"owner": "us"})
    pq.write_table(table, tmp_path / "in.parquet")
    result = pq.read_table(fill(tmp_path / "in.parquet", tmp_path / "out.parquet", MODEL, draws, 2))
    columns["a"] = pa.array([2, 1.25], pa.float32())
    columns["b"] = pa.array([3, 2], pa.int8())
    assert result.select(list(columns)).equals(pa.concat_tables([pa.table(columns)] * draws))
    assert result.schema.metadata[b"owner"] == b"us"
    assert str(KEY) in fill(tmp_path / "in.parquet", tmp_path / "out.csv").read_text()


def test_parquet_from_pandas_keeps_its_index_and_widens_whole_numbers(tmp_path):
    frame = pd.DataFrame({"a": pd.array([None, 3]), "b": [1.5, 2.5]}, index=["x", "y"])
    frame.to_parquet(tmp_path / "in.parquet")
    result = pd.read_parquet(fill(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    pd.testing.assert_frame_equal(result, frame.assign(a=[0.5, 3]))


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.float64())])
def test_list_columns_are_read_and_filled(tmp_path, kind):
    def table(cells):
        return pa.table({"id": ["x", "y", "z"], "e": pa.array(cells, kind), "w": [1.5, 2.5, 4]})

    source = tmp_path / "in.parquet"
    pq.write_table(table([[1.5, None], None, [3, 4]]), source)
    layout = read_table(source).layout
    assert layout.names == ["e[0]", "e[1]", "w"]
    assert read_table(source, exclude="e").layout.names == ["w"]
    expected = [[1.5, 0.5], [0.5, 0.5], [3, 4]]
    assert pq.read_table(fill(source, tmp_path / "out.parquet", layout)).equals(table(expected))
    for frame in (pd.read_parquet(source), pd.read_parquet(source, dtype_backend="pyarrow")):
        result = complete(frame, layout=layout)
        assert [list(cell) for cell in result["e"]] == expected
        assert result.dtypes.equals(frame.dtypes)
    pq.write_table(table([[1, 2], [1], [3, 4]]), source)
    with pytest.raises(InputError, match=r"row 1, column 'e\[0\]' is not a list of 2 numbers"):
        read_table(source)


def test_a_workbook_is_filled_as_a_workbook(tmp_path):
    day = datetime.datetime(2026, 1, 2)
    rows = [
        ["note", "a", "b", "day"],
        ["=1+1", None, 2.5, day],
        [],
        ["x", "=B2*2", "NA"],
        ["y", ArrayFormula("B5:C5", "=B2:C2"), None],
        ["z", 1.5, 3.5],
    ]
    book = workbook(tmp_path / "in.xlsx", rows)
    page = book.active
    page["A2"].data_type = "s"
    page["B2"].font = Font(bold=True)
    chart = BarChart()
    chart.add_data(Reference(page, 2, 1, 2, 6))
    page.add_chart(chart, "G1")
    book.create_sheet("other").append(["=Sheet!B2"])
    book.save(tmp_path / "in.xlsx")

    with pytest.warns(UserWarning, match="unfilled: B4, B5, C5"):
        out = fill(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    page = openpyxl.load_workbook(out).active
    assert list(page.values)[1:4] == [
        ("=1+1", 0.5, 2.5, day),
        (None, 0.5, 0.5, None),
        ("x", "=B2*2", 0.5, None),
    ]
    assert (page["A2"].data_type, page["B2"].font.b, page["C5"].value) == ("s", True, None)
    with zipfile.ZipFile(tmp_path / "in.xlsx") as before, zipfile.ZipFile(out) as after:
        changed = {name for name in before.namelist() if before.read(name) != after.read(name)}
    assert changed <= {"xl/workbook.xml", "xl/worksheets/sheet1.xml"}

    assert "\n'=1+1,0.5," in fill(tmp_path / "in.xlsx", tmp_path / "out.csv").read_text()
    with pytest.raises(InputError, match="one filled copy"):
        fill(tmp_path / "in.xlsx", tmp_path / "two.xlsx", draws=2)


def test_a_workbook_keeps_its_types_in_parquet(tmp_path):
    day = datetime.datetime(2026, 1, 2)
    rows = [["zip", "day", "ok", "n", "a", "b"], ["1234", day, True, 7, 1.5, None]]
    workbook(tmp_path / "in.xlsx", [*rows, ["501", None, None, None, 2.5, 1.5]])
    result = pq.read_table(fill(tmp_path / "in.xlsx", tmp_path / "out.parquet")).to_pylist()[0]
    expected = dict(zip(rows[0], [*rows[1][:5], 0.5], strict=True))
    assert list(result.items()) == list(expected.items())
    assert all(isinstance(result[name], type(value)) for name, value in expected.items())


def test_a_frames_text_is_no_formula_in_csv(tmp_path):
    frame = pd.DataFrame({"note": ["=1+1"], "a": [np.nan], "b": [-1.5]})
    assert fill(frame, tmp_path / "out.csv").read_text() == "note,a,b\n'=1+1,0.5,-1.5\n"


@pytest.mark.parametrize(
    ("dtype", "value", "widened"),
    [
        *((kind, 0.5, kind) for kind in ("float32", "Float32", "float[pyarrow]", "object")),
        *((kind, 2, kind) for kind in ("Int8", "int64[pyarrow]", "category")),
        ("Int8", 0.5, "Float64"),
        ("Int8", 300, "Float64"),
        ("int64[pyarrow]", 0.5, "double[pyarrow]"),
        ("float16", 1e6, "float64"),
        ("category", 0.5, "float64"),
    ],
)
def test_a_frame_keeps_its_types_where_they_hold_the_value(dtype, value, widened):
    def table(cells, dtype):
        frame = pd.DataFrame({"b": [1, 5, 3], "key": KEY, "a": pd.Series(cells, dtype=dtype)})
        return frame.assign(other=np.nan, text="x").set_axis(["r", "r", "q"])

    frame = table([2, None, 3], dtype)
    pd.testing.assert_frame_equal(complete(frame, value), table([2, value, 3], widened))
    pd.testing.assert_frame_equal(frame, table([2, None, 3], dtype))


@pytest.mark.parametrize("dtype", ["object", "string", "category"])
def test_numbers_held_as_text_stay_text(dtype):
    result = complete(pd.DataFrame({"a": pd.Series(["1.50", "NA", None], dtype=dtype), "b": 1.5}))
    assert result["a"].tolist() == ["1.50", "0.5", "0.5"]
    assert result["a"].dtype == dtype


CELLS = ["", "NA", "1.5", "2", " 3.25", '"4.5"', "x", '"y,;\n""z"', "Total"]


@settings(max_examples=300)
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), min_size=3, max_size=3), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_filled_text_differs_only_in_missing_cells(tmp_path_factory, rows, separator, newline):
    source = tmp_path_factory.getbasetemp() / "any.csv"
    out = source.with_name("any.out.csv")
    rows = [["b", "other", "a"], ["7.5", "w", ""], *rows]
    source.write_bytes(newline.join(map(separator.join, rows)).encode())
    try:
        table = read_for_filling(source, MODEL, separator=separator)
    except InputError:
        return
    table.write(out, np.full((1, *table.values.shape), 0.125), overwrite=True)
    result = read_for_filling(out, MODEL, separator=separator)
    np.testing.assert_array_equal(result.values, np.nan_to_num(table.values, nan=0.125))
    rest = out.read_bytes().replace(b"0.125", b"")
    assert rest.replace(b"NA", b"") == source.read_bytes().replace(b"NA", b"")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([Decimal("1.10"), None]), pa.array([Decimal("1.10"), Decimal("0.50")])),
        (pa.array([None, None], pa.bool_()), pa.array([0.5, 0.5])),
        (pa.array([None, None]), pa.array([0.5, 0.5])),
    ],
)
def test_parquet_types_other_than_floats_hold_the_filled_value(tmp_path, column, expected):
    pq.write_table(pa.table({"a": column, "b": [1.5, 2.5]}), tmp_path / "in.parquet")
    result = pq.read_table(fill(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert result["a"].combine_chunks().equals(expected)


def test_a_workbook_filled_with_nan_still_opens(tmp_path):
    workbook(tmp_path / "in.xlsx", [["a", "b"], [1.5, None]])
    out = fill(tmp_path / "in.xlsx", tmp_path / "out.xlsx", value=np.nan)
    assert list(openpyxl.load_workbook(out).active.values)[1] == (1.5, None)


def test_parquet_keeps_a_range_index_and_nested_integers_and_widens_decimals(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    frame = pd.DataFrame({"a": [Decimal("0.25"), None]}, index=pd.RangeIndex(10, 12, name="r"))
    keys = pa.array([{"key": 1234567890123456789}, {"key": None}])
    pq.write_table(pa.Table.from_pandas(frame).append_column("k", keys), tmp_path / "in.parquet")
    table = read_for_filling(tmp_path / "in.parquet", Layout(["a"], None, [1]))
    table.write(tmp_path / "out.parquet", np.full((2, 2, 1), 0.123))
    out = pd.read_parquet(tmp_path / "out.parquet")
    assert (out.index.name, out.index.tolist()) == ("r", [10, 11, 10, 11])
    assert out.a.tolist() == [0.25, 0.123] * 2
    table.write(tmp_path / "out.csv", np.full((1, 2, 1), 0.123))
    assert "1234567890123456789" in (tmp_path / "out.csv").read_text()
