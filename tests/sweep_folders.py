"""Running tiny sweeps, and planting folders whose numbers a test chooses."""

import csv
import json
import sys
import time
from unittest import mock

from lowdiff import storage
from lowdiff.cli import train
from lowdiff.config.composition import quoted
from lowdiff.config.keys import updated
from lowdiff.sweep.manifest import Job, Manifest

SMALL = [
    "data.n=64",
    "data.ambient_dim=6",
    "data.latent_dim=2",
    "samples.n=8",
    "report=false",
    "logger=csv",
]
FAST = [*SMALL, "metrics=fast", "metrics.score_error.draws=256", "metrics.lipschitz=null"]
TRAINED = [*FAST, "trainer.max_steps=4", "trainer.checks=2", "size.M=8"]
EXACT = [*FAST, "network=exact"]
COMMAND = [sys.executable, "-c", "from lowdiff.cli.train import main; main()"]


def lowdiff_train(*arguments):
    """Run the command in this process. Return None, or what it exited with."""
    with mock.patch.object(sys, "argv", ["lowdiff-train"]), mock.patch.dict("os.environ"):
        try:
            train.main([str(each) for each in arguments])
        except SystemExit as stop:
            return stop.code
    return None


def sweep(folder, *arguments):
    return lowdiff_train("-m", *arguments, f"hydra.sweep.dir={quoted(folder)}")


def skip_drawing(monkeypatch):
    """Figures take longer than a tiny sweep's jobs."""
    monkeypatch.setattr("lowdiff.sweep.analysis.overview.figures", lambda results: [])


def table(folder, name="results.csv"):
    with (folder / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def numbers(run):
    """A run's metrics, but for its times."""
    return {
        name: value
        for name, value in storage.read_json(run / storage.METRICS).items()
        if "seconds" not in name
    }


def plant(folder, jobs, study=None):
    """A sweep of (settings, outcome) pairs. An outcome is metrics, an error's text, or None."""
    for number, (settings, outcome) in enumerate(jobs):
        config = {
            "format_version": storage.FORMAT_VERSION,
            "options": {"latent": "mixture"},
            "seed": 0,
        }
        for key, value in settings.items():
            config = updated(config, {key: value})
        (job := folder / str(number)).mkdir(parents=True)
        storage.write_config(job, config)
        if isinstance(outcome, dict):
            (job / storage.METRICS).write_text(json.dumps(outcome))
        elif outcome:
            (job / storage.ERROR).write_text(outcome)
    Manifest(study=study or {}, jobs=[Job(name=str(number)) for number in range(len(jobs))]).write(
        folder
    )
    return folder


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
