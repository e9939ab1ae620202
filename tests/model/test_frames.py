"""A model's methods take whatever `fit` took, and give a frame back as it came."""

import numpy as np
import pandas as pd
import pytest
import torch
from cases import TINY, low_rank

import lowdiff
from lowdiff.cli import sample


def fit(rows, *overrides, **options):
    return lowdiff.fit(rows, *TINY, "trainer.max_steps=3", *overrides, progress=False, **options)


def gappy():
    rows = low_rank(80, 4, 2).round(2)
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    return pd.DataFrame(rows, columns=list("abcd"), index=[f"r{i}" for i in range(80)])


FORMS = {
    "nullable": lambda x: x.convert_dtypes(),
    "arrow": lambda x: x.convert_dtypes(dtype_backend="pyarrow"),
    "sparse": lambda x: x.astype(pd.SparseDtype(float)),
    "float32": lambda x: x.astype("float32"),
    "other columns": lambda x: x.assign(note="text", empty=np.nan, patient_id=7),
    "repeated and padded names": lambda x: x.set_axis(["a", "a", " b ", "c"], axis=1),
    "numeric names": lambda x: x.set_axis([400, 402.5, 405, 1], axis=1),
    "two levels": lambda x: x.set_axis(
        pd.MultiIndex.from_product([["x", "y"], ["a", "b"]]), axis=1
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_comes_back_as_it_was_but_for_its_missing_cells(form):
    frame = FORMS[form](gappy())
    model = fit(frame)
    filled = model.impute(frame)
    pd.testing.assert_frame_equal(filled.mask(frame.isna().to_numpy()), frame)
    error = filled.iloc[:, :4].to_numpy(float) - low_rank(80, 4, 2)
    assert np.median(np.abs(error[gappy().isna()])) < 0.2
    assert model.log_prob(frame, nodes=2).shape == (80,)


def test_columns_keep_the_frames_order_and_arrays_their_width():
    frame = gappy()
    model = fit(frame)
    pd.testing.assert_frame_equal(
        model.impute(frame[list("dcba")]), model.impute(frame)[list("dcba")]
    )
    wider = frame.assign(empty=np.nan).to_numpy()
    for rows in (wider, np.ma.masked_invalid(wider)):
        model = fit(rows)
        assert model.impute(rows)[:, :4].isfinite().all()
        assert model.impute(rows, draws=2, steps=4).shape == (2, 80, 5)


def test_samples_carry_their_labels_and_a_missing_label_is_no_obstacle(tmp_path):
    rng = np.random.default_rng(0)
    dose = rng.choice(np.array(["None", "High", None]), 300)
    size = np.where(rng.random(300) < 0.1, -999, rng.uniform(0, 10, 300))
    frame = pd.DataFrame(low_rank(300, 4, 2) / 9, columns=list("abcd")).assign(dose=dose, size=size)
    frame["a"] += 5 * (dose == "High")
    model = fit(frame, "data.condition=[dose,size]", "data.missing=-999")
    drawn = model.sample(600, seed=0, as_frame=True)
    assert list(drawn) == list(frame)
    assert drawn.groupby("dose").a.mean().to_dict() == pytest.approx(
        {"": 0, "None": 0, "High": 5}, abs=0.3
    )
    assert drawn["size"].isna().mean() == pytest.approx(0.1, abs=0.05)
    assert drawn["size"].dropna().between(0, 10).all()
    assert (model.impute(frame.assign(a=np.nan)).a - frame.a).abs().median() < 0.2

    model.save(tmp_path / "model")
    sample.main(
        [
            f"run={tmp_path / 'model'}",
            "n=3",
            "y.dose=High",
            "y.size=2.5",
            f"out={tmp_path / 'new.csv'}",
        ]
    )
    assert (
        pd.read_csv(tmp_path / "new.csv")[["dose", "size"]].to_numpy().tolist()
        == [["High", 2.5]] * 3
    )


def test_every_method_works_under_inference_mode(tmp_path):
    with torch.inference_mode():
        rows = torch.tensor(gappy().to_numpy())
        fit(rows).save(tmp_path)
        model = lowdiff.load(tmp_path)
        results = [
            model.impute(rows),
            model.log_prob(rows[:4], nodes=2),
            model.score(model.sample(2, reward=lambda x: x.sum(1)), 0.5),
            model.given_measurements(torch.ones(1, 4), [[1.0]]),
        ]
    assert all(each.isfinite().all() for each in results)


@pytest.mark.parametrize(
    "kinds", [["1.1", "1.10"], ["01", "02"], ["None", "2", "5"], [False, True]]
)
def test_classes_keep_their_spelling(kinds):
    frame = gappy().assign(k=np.resize(kinds, 80))
    model = fit(frame, y="k")
    assert set(model.sample(60, seed=0, as_frame=True).k) == set(kinds)
    assert model.log_prob(frame, nodes=2).isfinite().all()


def test_samples_of_numbered_columns_keep_their_numbers():
    frame = pd.DataFrame(low_rank(80, 4, 2) + 100 * np.arange(4))
    frame[1] = np.nan
    means = fit(frame).sample(50, seed=0, as_frame=True).mean().to_dict()
    assert means == pytest.approx({0: 0, 2: 200, 3: 300}, abs=2)
