"""Whatever `read_table` took is found again in the model's columns."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from cases import TINY

import lowdiff
from lowdiff.errors import InputError
from lowdiff.tables import Layout, as_label_column, is_missing, read_for_filling, read_table

ROWS = np.random.default_rng(0).normal(size=(8, 4)).round(3)
ROWS[1, 2] = np.nan
FRAME = pd.DataFrame(ROWS, columns=list("abcd"), index=list("stuvwxyz"))
WIDE = np.insert(ROWS, 1, np.nan, axis=1)
SOURCES = {
    "floats": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "Arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "repeated": FRAME.set_axis(list("aabb"), axis=1),
    "padded": FRAME.set_axis([" a", "b ", "", "d"], axis=1),
    "numeric": FRAME.set_axis([3, 1, 0, 2], axis=1),
    "two levels": FRAME.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]]), axis=1),
    "extras": FRAME.assign(id=range(8), who="x", void=np.nan),
    "unnamed": pd.DataFrame(WIDE),
    "array": WIDE,
    "images": ROWS.reshape(8, 2, 2),
    "masked": np.ma.masked_equal(np.nan_to_num(WIDE, nan=9), 9),
    "tensor": torch.tensor(WIDE),
    "list": np.where(np.isnan(WIDE), None, WIDE).tolist(),
}


@pytest.mark.parametrize("name", SOURCES)
def test_what_was_fitted_is_read_and_completed(name):
    source = SOURCES[name]
    layout = Layout(**json.loads(json.dumps(asdict(read_table(source).layout))))
    table = read_for_filling(source, layout)
    np.testing.assert_array_equal(table.values, ROWS)

    result = table.complete(np.full(ROWS.shape, 0.5))
    np.testing.assert_array_equal(read_table(result).values, np.nan_to_num(ROWS, nan=0.5))
    assert np.shape(result) == np.shape(source)
    if isinstance(source, pd.DataFrame):
        assert result.index.equals(source.index)
        assert result.dtypes.equals(source.dtypes)
    assert np.isnan(read_for_filling(source, layout).values[1, 2])


def test_an_array_as_wide_as_the_fitted_one_loses_the_same_columns():
    rows = np.column_stack([ROWS[:, 0] + 1, WIDE])
    layout = read_table(rows, exclude=[0]).layout
    rows[:, 2] = 7.5
    rows[:, 3] = np.nan
    table = read_for_filling(rows, layout)
    np.testing.assert_array_equal(table.values, rows[:, [1, 3, 4, 5]])
    assert table.complete(np.zeros((8, 4)))[0].tolist() == np.nan_to_num(rows[0]).tolist()
    assert np.shares_memory(read_for_filling(ROWS, layout).values, ROWS)


def test_columns_labelled_by_position_are_followed_when_they_move():
    frame = pd.DataFrame(ROWS)
    moved = frame[[2, 0, 3, 1]]
    np.testing.assert_array_equal(read_for_filling(moved, read_table(frame).layout).values, ROWS)
    np.testing.assert_array_equal(read_for_filling(frame, read_table(moved).layout).values, moved)


def test_images_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"shape \(2, 2\), not \(1, 4\)"):
        read_for_filling(ROWS.reshape(8, 1, 4), Layout(None, None, [2, 2]))


def test_other_units_are_refused(tmp_path):
    (tmp_path / "in.csv").write_text("b,a\nW,m\n1.5,2.5\n")
    with pytest.raises(InputError, match="'b' is in 'W', but the model was fitted in 'kW'"):
        read_for_filling(tmp_path / "in.csv", Layout(["a", "b"], ["m", "kW"], [2]))
    for units in (["m", "W"], ["m", ""], None):
        read_for_filling(tmp_path / "in.csv", Layout(["a", "b"], units, [2]))


def test_none_is_a_label_and_an_empty_cell_is_not(tmp_path):
    (tmp_path / "in.csv").write_text("dose,only,n,a\nNone,None,1,1.5\nLow,NA,None,2.5\n,,,0.5\n")
    frame = pd.read_csv(tmp_path / "in.csv", keep_default_na=False, na_values="")
    for source in (tmp_path / "in.csv", frame):
        table = read_for_filling(source, Layout(["a"], None, [1]))
        labels = table.labels(["dose", "only", "n", "absent"])
        assert labels["dose"].tolist() == ["None", "Low", ""]
        assert labels["only"].tolist() == ["None", "NA", ""]
        # A frame says that the column is text. A file cannot, so None is a missing number there.
        expected = ["1", "None", ""] if source is frame else [1, np.nan, np.nan]
        np.testing.assert_array_equal(labels["n"], expected)
        assert table.labels("n", classes="n")["n"].tolist() == ["1", "None", ""]
        assert "absent" not in labels


@pytest.mark.parametrize(
    ("column", "first"),
    [
        (["None", None, "x"], "None"),
        (["nan", np.nan, "x"], "nan"),
        (pd.Series(["None", None, "x"], dtype="category"), "None"),
        (pd.array([3, None, 4]), 3),
        (np.ma.masked_equal([3, 0, 4], 0), 3),
        (torch.tensor([3, np.nan, 4]), 3),
    ],
)
def test_labels_in_memory(column, first):
    labels = as_label_column(column)
    assert labels[0] == first
    assert is_missing(labels).tolist() == [False, True, False]


def test_a_fit_takes_the_class_none_and_follows_rows_that_are_left_out():
    frame = pd.DataFrame(np.tile(ROWS, (6, 1)) + np.arange(48)[:, None] % 7, columns=list("abcd"))
    frame.iloc[0] = np.nan
    y = pd.Series(["Gone"] + ["None", "Low"] * 23 + ["None"], name="dose")
    model = lowdiff.fit(frame, *TINY, y=y, progress=False)
    assert model.conditions.columns["dose"]["classes"] == ["Low", "None"]
