import json
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import wandb
from offline_runs import offline_runs
from sweep_folders import EXACT, TRAINED, lowdiff_train, sweep, table

from lowdiff import storage
from lowdiff.cli import dashboard
from lowdiff.config import leaves
from lowdiff.run import tracker

MIRRORED = [*TRAINED, "logger=wandb"]


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    grid = [
        "data.n=48,64,96",
        "latent=mixture,union",
        "data.latent_dim=1",
    ]  # a union needs d above 1, and fails
    assert "3 of 6 jobs failed" in sweep(folder, *MIRRORED, *grid)
    return folder


def test_each_job_is_its_own_run_in_the_sweeps_group(mirrored):
    group = storage.read_json(mirrored / storage.SWEEP)["group"]
    for job in (mirrored / name for name in "024"):
        (run,) = offline_runs(job)
        assert (run.group, run.job_type, run.exit_code) == (group, "fit", 0)
        assert storage.read_config(job).items() <= run.config.items()
        curve = [(row["step"], row["score_error"]) for row in run.history if "score_error" in row]
        assert curve == [(row["step"], row["score_error"]) for row in storage.read_history(job)]
        assert storage.read_json(job / storage.METRICS).items() <= run.summary.items()


def test_the_summary_run_holds_the_table_the_slopes_and_the_figures(mirrored):
    (run,) = offline_runs(mirrored)
    assert (run.group, run.job_type) == (
        storage.read_json(mirrored / storage.SWEEP)["group"],
        "summary",
    )
    logged = [(row["data.n"], row["status"]) for row in run.table("results")]
    assert logged == [(int(row["data.n"]), row["status"]) for row in table(mirrored)]
    slopes = [float(row["slope"]) for row in table(mirrored, "slopes.csv")]
    assert slopes and [row["slope"] for row in run.table("slopes")] == slopes
    assert run.figures == {"by-data.n"}


def test_every_name_on_the_dashboard_is_really_logged(mirrored, tmp_path):
    dashboard.main([str(mirrored), f"out={tmp_path / 'view.json'}"])
    section = json.loads((tmp_path / "view.json").read_text())["spec"]["section"]
    panels = [panel for part in section["panelBankConfig"]["sections"] for panel in part["panels"]]
    (run,), (run_set,) = offline_runs(mirrored / "0"), section["runSets"]
    config = {re.sub(r"^(\w+)", r"\1.value", key) for key in leaves(run.config)}
    logged = (
        {f"config:{key}" for key in config} | config | {name for row in run.history for name in row}
    )
    logged |= {
        f"{prefix}{name}" for name in run.summary for prefix in ("summary:", "summary_metrics.")
    }

    assert {panel["viewType"] for panel in panels} == {
        "Scatter Plot",
        "Bar Chart",
        "Run History Line Plot",
    }
    for panel in (each["config"] for each in panels):
        named = {
            *panel.get("metrics", ()),
            *(panel[key] for key in ("xAxis", "yAxis", "groupBy") if key in panel),
        }
        assert len(named) >= 2 and named <= logged
    assert ("config:data.value.n", "summary:score_error") in {
        (panel["config"].get("xAxis"), panel["config"].get("yAxis")) for panel in panels
    }
    assert [key["name"] for key in run_set["grouping"]] == ["data.value.n", "options.value.latent"]
    assert run.group in json.dumps(run_set["filters"])


def test_a_dashboard_is_saved_only_when_online(mirrored, monkeypatch, capsys):
    with pytest.raises(SystemExit, match="wandb login"):
        dashboard.main([str(mirrored)])
    monkeypatch.setattr(tracker, "logged_in", lambda: True)
    monkeypatch.setattr(tracker, "mode", lambda: "online")
    saved = lambda view: SimpleNamespace(url=f"{view.entity}/{view.project}")  # noqa: E731
    monkeypatch.setattr("wandb_workspaces.workspaces.Workspace.save", saved)
    dashboard.main([str(mirrored), "entity=team"])
    assert capsys.readouterr().out == "team/lowdiff\n"


def test_a_run_mirrors_its_figures(tmp_path):
    assert lowdiff_train(*MIRRORED, "report=true", f"hydra.run.dir={tmp_path}") is None
    assert offline_runs(tmp_path)[0].figures == {"samples", "curves"}


@pytest.mark.parametrize("upload", [False, True])
def test_pictures_of_a_users_rows_go_up_only_when_asked(tmp_path, upload):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "rows.npy", rng.normal(size=(60, 2)) @ rng.normal(size=(2, 5)))
    own = [
        "data=file",
        f"data.path={tmp_path}/rows.npy",
        "trainer.max_steps=2",
        "metrics=fast",
        "samples.n=8",
    ]
    assert (
        lowdiff_train(*own, f"logger.upload_data={upload}", f"hydra.run.dir={tmp_path}/run") is None
    )
    (run,) = offline_runs(tmp_path / "run")
    files = list((run.folder / "files").rglob("*.*"))
    pictures = (tmp_path / "run" / storage.REPORT).read_text().count("<img")
    assert sum(path.suffix == ".png" for path in files) == len(run.figures)
    assert not [path for path in files if path.suffix in (".npy", ".safetensors", ".html")]
    assert len(run.figures) == pictures if upload else run.figures <= {"curves", "evidence"}


@pytest.mark.parametrize(("given", "expected"), [(None, ["offline"]), ("online", [])])
def test_without_credentials_nothing_prompts_or_goes_online(tmp_path, monkeypatch, given, expected):
    modes = []
    for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_MODE"):
        monkeypatch.delenv(name, raising=False)
    if given:
        monkeypatch.setenv("WANDB_MODE", given)
    monkeypatch.setenv("NETRC", str(tmp_path / "none"))
    monkeypatch.setattr(sys, "stdin", None)
    monkeypatch.setattr(wandb, "init", lambda **options: modes.append(options["mode"]))
    assert lowdiff_train(*EXACT, "logger=wandb", f"hydra.run.dir={tmp_path}/run") is None
    assert modes == expected


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Run.log", "wandb.Run.finish"])
def test_a_failure_of_wandb_costs_neither_run_nor_record(tmp_path, monkeypatch, capsys, broken):
    def fail(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(broken, fail)
    assert lowdiff_train(*MIRRORED, f"hydra.run.dir={tmp_path}") is None
    assert storage.is_finished(tmp_path) and len(storage.read_history(tmp_path)) == 2
    assert capsys.readouterr().err.count("W&B failed (no route)") == 1


def test_a_job_that_fails_midway_closes_its_run(tmp_path):
    assert "1 of 2 jobs failed" in sweep(tmp_path, *MIRRORED, "trainer.lr=1e30,0.01")
    assert [[run.exit_code for run in offline_runs(tmp_path / job)] for job in "01"] == [[1], [0]]
