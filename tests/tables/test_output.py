import errno

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowdiff.errors import InputError
from lowdiff.tables import Layout, check_output, read_for_filling, read_table, write_rows

ROWS = np.random.default_rng(0).normal(size=(7, 4)) * [1e-9, 1, 1e9, 1e20]
MODEL = Layout(["a", "b"], None, [2])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".npy"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "layout",
    [
        Layout(["=1+1", "-5", 'é, "x"; y', "NA"], ["m", "", "+x", "%"], [4]),
        Layout(["850", "852.0", "854", "856"], None, [4]),
        Layout(None, None, [2, 2]),
    ],
)
def test_written_rows_read_back(tmp_path, suffix, dtype, layout):
    rows = ROWS.astype(dtype)
    rows[2, 1] = np.nan
    write_rows(tmp_path / f"rows{suffix}", np.array_split(rows, 3), 7, layout)
    table = read_table(tmp_path / f"rows{suffix}")
    np.testing.assert_array_equal(table.values, rows)
    if suffix == ".npy":
        assert table.layout.shape == layout.shape
        assert table.values.dtype == dtype
    else:
        assert table.layout == Layout(layout.names, layout.units, [4])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    names=st.lists(
        st.text("ab1'=-@\",;\t\r\n #é", min_size=1).map(str.strip).filter(bool),
        min_size=3,
        max_size=3,
        unique=True,
    ),
    row=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3),
    suffix=st.sampled_from([".csv", ".tsv"]),
)
def test_any_names_and_numbers_survive_text(tmp_path_factory, names, row, suffix):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    rows = np.array([row, [0.5, 0.25, 0.75], [1.5, 0.25, 2.5]])
    write_rows(path, [rows], 3, Layout(names, None, [3]), overwrite=True)
    table = read_table(path, header=1)
    assert table.layout.names == names
    assert np.array_equal(table.values, rows)


def test_csv_has_no_formulas_and_no_needless_decimals(tmp_path):
    write_rows(
        tmp_path / "rows.csv", [[[10.0, 0.05, -3.0]]], 1, Layout(["=A1", "-5", "-x"], None, [3])
    )
    assert (tmp_path / "rows.csv").read_text() == "'=A1,-5,'-x\n10,0.05,-3\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [("rows.xls", r"\.parquet"), ("no/rows.csv", "does not exist"), ("old.csv", "overwrite=true")],
)
def test_a_bad_output_path_is_refused(tmp_path, name, message):
    (tmp_path / "old.csv").touch()
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, overwrite=False)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def batches():
        yield ROWS[:, :2]
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "rows.npy"
    path.write_text("old")
    for rows, message in ((batches(), "No space left"), ([ROWS[:, :2]], "Expected 9 rows")):
        with pytest.raises(InputError, match=message):
            write_rows(path, rows, 9, MODEL, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def fill(tmp_path, source, layout=MODEL, draws=1, out="out.csv", **options):
    """Fill the gaps with 0.5, 1.5 and so on, a value for each draw."""
    if isinstance(source, str):
        (tmp_path / "in.csv").write_text(source)
        source = tmp_path / "in.csv"
    table = read_for_filling(source, layout, **options)
    table.write(
        tmp_path / out,
        np.zeros((draws, *table.values.shape)) + np.arange(draws)[:, None, None] + 0.5,
    )
    return table, tmp_path / out


def test_filling_changes_only_the_gaps(tmp_path):
    text = "Title\n\nb;id;a;other\nm;;s;\n1,50;007;NA;x\n\n;008;;NA\n2e0;009;3,25;\n;;;\n"
    table, out = fill(tmp_path, text, aside=["id"])
    np.testing.assert_array_equal(table.values, [[np.nan, 1.5], [np.nan, np.nan], [3.25, 2]])
    assert table.aside["id"].tolist() == [7, 8, 9]
    assert out.read_text() == text.replace("007;NA", "007;0,5").replace(";008;", "0,5;008;0,5")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n,\n1.0,\n,\n", "a,b\n0.5,0.5\n1.0,0.5\n0.5,0.5\n"),
        ("a,b\n,\n", "a,b\n0.5,0.5\n"),
        ("name,a,b\nx,,\ny,,\n", "name,a,b\nx,0.5,0.5\ny,0.5,0.5\n"),
        (",\n1.25,\n", "0.5,0.5\n1.25,0.5\n"),
        ("x,,\ny,1.25,4.25\nz,,3.25\n", "x,0.5,0.5\ny,1.25,4.25\nz,0.5,3.25\n"),
    ],
)
def test_empty_rows_and_columns_are_filled(tmp_path, text, expected):
    assert fill(tmp_path, text)[1].read_text() == expected


def test_the_models_names_settle_a_header_of_numbers(tmp_path):
    table, _ = fill(tmp_path, "7,3\n4,\n", Layout(["3", "7"], None, [2]))
    np.testing.assert_array_equal(table.values, [[np.nan, 4]])


def test_draws_repeat_the_table(tmp_path):
    text = "name,a,b\nx,1.25,\ny,,2\n"
    out = fill(tmp_path, text, draws=2)[1]
    assert out.read_text() == "draw,name,a,b\n0,x,1.25,0.5\n0,y,0.5,2\n1,x,1.25,1.5\n1,y,1.5,2\n"
    parquet = fill(tmp_path, text, draws=2, out="out.parquet")[1]
    assert pd.read_parquet(parquet).to_dict() == pd.read_csv(out).to_dict()
    assert np.load(fill(tmp_path, text, draws=2, out="out.npy")[1])[1].tolist() == [
        [1.25, 1.5],
        [1.5, 2],
    ]


def test_filling_an_array_keeps_its_shape_and_other_columns(tmp_path):
    images = ROWS.reshape(7, 2, 2).copy()
    images[1] = np.nan
    layout = Layout(None, None, [3])
    expected = images.copy()
    expected[1] = [[0.5, 0.5], [0.5, np.nan]]
    np.testing.assert_array_equal(
        np.load(fill(tmp_path, images, layout, out="one.npy", aside=[3])[1]), expected
    )
    assert np.load(fill(tmp_path, images, layout, 3, "three.npy", aside=[3])[1]).shape == (
        3,
        7,
        2,
        2,
    )
    text = fill(tmp_path, images, layout, aside=[3])[1]
    np.testing.assert_array_equal(np.genfromtxt(text, delimiter=","), expected.reshape(7, 4))


def test_filling_a_data_frame_keeps_its_index_and_types(tmp_path):
    days = pd.to_datetime(["2020-01-02", "2020-01-02"]).rename("day")
    frame = pd.DataFrame({"b": [1, 2], "big": [2**60 + 1, 3], "a": [np.nan, 4.25]}, index=days)
    result = pd.read_parquet(fill(tmp_path, frame, out="out.parquet")[1])
    pd.testing.assert_frame_equal(result, frame.fillna(0.5).reset_index())


def test_a_filled_workbook_is_written_as_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (["=x", "a", "b"], ["u", 1.25, None], ["v", None, 2]):
        book.active.append(row)
    book.active["A1"].data_type = "s"
    book.save(tmp_path / "in.xlsx")
    assert fill(tmp_path, tmp_path / "in.xlsx")[1].read_text() == "'=x,a,b\nu,1.25,0.5\nv,0.5,2\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,c\n1.5,2.5\n", "lacks the model's columns 'b'"),
        ("1.5,2.5,0.5\n", "2 columns and the table has 3"),
        ("a,b\n1.5,2.5\n0.5,oops\n", "'oops' in line 3"),
    ],
)
def test_a_table_that_does_not_match_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        fill(tmp_path, text)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("names", [["a", "b"], None])
def test_written_labels_read_back(tmp_path, suffix, names):
    labels = {"kind": np.array(["None", "=x", 'u,"v'] * 2 + ["w"]), "dose": np.arange(7) / 4}
    path = tmp_path / f"rows{suffix}"
    write_rows(path, np.array_split(ROWS[:, :2], 3), 7, Layout(names, None, [2]), labels=labels)
    table = read_table(path, aside=list(labels))
    assert np.array_equal(table.values, ROWS[:, :2])
    np.testing.assert_equal(table.aside, labels)
