"""A key that a message recommends is accepted by the command that printed it, and it helps."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from cases import TINY, low_rank

import lowdiff
from lowdiff import tables
from lowdiff.cli import impute, sample

KEY = re.compile(r"\b(?:data|matrix|sampler|schedule)\.[a-z_]+|\boverwrite(?==)")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice") / "run"
    frame = pd.DataFrame(low_rank(60, 3, 1), columns=list("abc"))
    lowdiff.fit(frame, *TINY, "data.missing=-999", progress=False).save(folder)
    return folder


def keys_in(*modules):
    """The keys in the strings of these source files."""
    nodes = (node for module in modules for node in ast.walk(ast.parse(module.read_text())))
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {key for text in texts if isinstance(text, str) for key in KEY.findall(text)}


def refusal(main, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(arguments))
    return str(stopped.value)


def test_train_has_every_key_that_the_reader_recommends():
    conf = Path(__file__).parents[2] / "conf" / "data" / "file.yaml"
    known = {f"data.{key}" for key in yaml.safe_load(conf.read_text())["data"]}
    recommended = keys_in(*Path(tables.__file__).parent.glob("*.py")) - {"overwrite"}
    assert "data.columns" in recommended
    assert recommended <= known


def test_impute_takes_every_key_that_its_reader_recommends(run, tmp_path):
    modules = set(Path(tables.__file__).parent.glob("*.py"))
    keys = keys_in(*(module for module in modules if module.name != "table.py"))  # only for fits
    assert {"data.columns", "overwrite"} <= keys
    for key in keys:
        arguments = f"run={run}", f"path={tmp_path}/absent.csv", f"out={tmp_path}/out.csv"
        assert "not a setting" not in refusal(impute.main, *arguments, f"{key}=true")


@pytest.mark.parametrize("role", ["data", "matrix"])
@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("9.5,1.5,2.5,0.5\n8.5,0.5,3.5,1.5\n", "columns=[1, 2,3]"),
        ("a\tb\tc\n1.008\t2\t3\n1\t2\t4\n", "decimal=point"),
        ("a:b:c\n1,5:2,5:0,5\n1,5:2:3\n", "separator=:"),
        ("907,311,555\n" + "0.1,0.3,0.2\n0.4,0.2,0.3\n" * 6, "header=false"),
    ],
)
def test_following_imputes_advice_helps(run, tmp_path, role, text, setting):
    (tmp_path / "in.csv").write_text(text)
    arguments = [f"run={run}", f"out={tmp_path}/out.csv", "particles=2", "steps=4"]
    if role == "matrix":
        count = sum(line[0].isdigit() for line in text.splitlines())
        np.save(tmp_path / "values.npy", np.zeros((1, count)))
        arguments += [f"path={tmp_path}/values.npy", f"matrix={tmp_path}/in.csv", "noise_std=1"]
    else:
        arguments += [f"path={tmp_path}/in.csv"]
    assert f"{role}.{setting.partition('=')[0]}" in refusal(impute.main, *arguments)
    impute.main([*arguments, f"{role}.{setting}"])
    assert (tmp_path / "out.csv").exists()


def test_impute_does_not_advise_excluding_one_of_the_models_columns(run, tmp_path):
    (tmp_path / "in.csv").write_text("a,b,c\n1.5,2.5,0.5\n1.5,oops,\n")
    message = refusal(impute.main, f"run={run}", f"path={tmp_path}/in.csv", f"out={tmp_path}/o.csv")
    assert "'oops'" in message
    assert not KEY.search(message)


def test_impute_fills_the_codes_of_a_workbook_and_its_intervals(run, tmp_path):
    frame = pd.DataFrame({"zip": ["01234"], "a": -999, "b": 0.5, "c": np.nan})
    frame.to_excel(tmp_path / "in.xlsx", index=False)
    impute.main(
        [f"run={run}", f"path={tmp_path}/in.xlsx", f"out={tmp_path}/o.xlsx", "interval=0.5"]
    )
    low, high = (pd.read_excel(tmp_path / f"o.{end}.xlsx", dtype=object) for end in ("low", "high"))
    assert low["zip"][0] == "01234"
    assert -999 < low["a"][0] < high["a"][0]
    assert low["c"][0] < high["c"][0]


def test_sample_takes_the_keys_that_it_and_the_samplers_recommend(run, tmp_path):
    (tmp_path / "out.csv").touch()
    arguments = [f"run={run}", f"out={tmp_path}/out.csv", "n=2"]
    keys = set(KEY.findall(refusal(sample.main, *arguments)))
    keys |= keys_in(Path(lowdiff.__file__).parent / "samplers.py")
    settings = {
        "overwrite": ["overwrite=true"],
        "schedule.eta": ["sampler=euler", "schedule.eta=0.5"],
        "sampler.steps": ["sampler.steps=8"],
    }
    assert "overwrite" in keys
    for key in keys:
        sample.main([*arguments, "overwrite=true", *settings[key]])
