"""The jobs of one or more sweeps as one table, and the keys in which they differ."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lowdiff import storage
from lowdiff.config.keys import Affects, affects, requested, values
from lowdiff.errors import InputError
from lowdiff.sweep.manifest import Job, Manifest, read_manifest, status
from lowdiff.sweep.study import Study, read_study

OWN_COLUMNS = ("sweep", "job", "grid", "status", "error")


@dataclass(frozen=True)
class Results:
    """`jobs` has a row a job: OWN_COLUMNS, each setting with its value as used, and each metric."""

    jobs: pd.DataFrame
    asked: pd.DataFrame  # the settings as asked for, so with `auto` in place of what a run derived
    folders: list[Path]
    keys: list[str]  # the settings that were varied, but for the seed
    metrics: list[str]
    study: Study
    manifests: list[Manifest]

    @property
    def finished(self) -> pd.DataFrame:
        return self.jobs[self.jobs["status"] == "finished"]

    def curves(self, row: Any) -> dict[str, Any]:
        path = self.folders[row] / storage.CURVES
        return storage.read_json(path) if path.exists() else {}


def read_results(sweeps: Sequence[Path], study: Study | None = None) -> Results:
    """Several sweeps keep a study only if they are all of the same experiment."""
    manifests = [read_manifest(sweep) for sweep in sweeps]
    pairs = [
        (sweep, job)
        for sweep, manifest in zip(sweeps, manifests, strict=True)
        for job in manifest.jobs
    ]
    own, used, asked, measured = map(
        _frame, zip(*(_read_job(*pair) for pair in pairs), strict=True)
    )
    if "seed" not in used:
        raise InputError(f"No job in {sweeps[0]} has a {storage.CONFIG} that can be read.")
    asked["sweep"] = own["sweep"]
    measured = measured.drop(columns=[*own, *used], errors="ignore").astype(float)
    jobs = pd.concat([own, used, measured], axis=1)
    if study is None:
        study = read_study(
            manifests[0].study if len({each.experiment for each in manifests}) == 1 else None
        )
    for name, constants in study.constants.items():
        known = dict(zip(map(cell, constants.at), constants.values, strict=True))
        jobs[name] = (
            jobs[constants.key].map(known.get).astype(float)
            if constants.key in jobs
            else float("nan")
        )
    readable = asked[asked["seed"].notna()]
    swept = [
        key for manifest in manifests for key in manifest.swept if key in asked and key != "seed"
    ]
    keys = [key for key in dict.fromkeys(swept) if len(set(map(repr, readable[key].dropna()))) > 1]
    keys += telling(readable, asked.columns, ["seed", *keys])
    return Results(
        jobs,
        asked,
        [sweep / job.name for sweep, job in pairs],
        keys,
        list(measured),
        study,
        manifests,
    )


def telling(rows: pd.DataFrame, candidates: Iterable[str], given: Sequence[str]) -> list[str]:
    """Those of the candidates, in turn, that tell apart rows which the columns so far do not.

    So a value that only follows another key, or belongs to a chosen option, is passed over.
    """
    marks = [tuple(map(repr, row)) for row in rows[list(given)].to_numpy()]
    found = []
    for key in candidates:
        finer = [(*mark, repr(value)) for mark, value in zip(marks, rows[key], strict=True)]
        if len(set(finer)) > len(set(marks)):
            marks = finer
            found.append(key)
    return found


def _read_job(sweep: Path, job: Job) -> tuple[dict[str, Any], ...]:
    """Its own columns, its settings as used and as asked for, and its metrics. A damaged job counts as failed."""
    folder = sweep / job.name
    own = {
        "sweep": str(sweep),
        "job": job.name,
        "grid": " ".join(job.grids),
        "status": status(folder),
        "error": "",
    }
    used, asked, measured = {}, {}, {}
    try:
        config = storage.read_config(folder)
        options = {
            group: name for group, name in config["options"].items() if group != "experiment"
        }
        used, asked = (
            {
                key: cell(value)
                for key, value in (options | each).items()
                if affects(key) != Affects.NOTHING
            }
            for each in (values(config), requested(config))
        )
        if own["status"] == "finished":
            timing = (
                storage.read_json(folder / storage.TIMING)
                if (folder / storage.TIMING).exists()
                else {}
            )
            measured = {
                name: float(value)
                for name, value in (storage.read_json(folder / storage.METRICS) | timing).items()
            }
        elif own["status"] == "failed":
            own["error"] = (
                (folder / storage.ERROR).read_text(encoding="utf-8", errors="replace").strip()
            )
    except (OSError, ValueError, TypeError, AttributeError) as error:
        own |= {"status": "failed", "error": f"Its files cannot be read: {error}"}
    return own, used, asked, measured


def cell(value: Any) -> Any:
    """A setting as a number or as text."""
    plain = isinstance(value, str | int | float) and not isinstance(value, bool)
    return value if plain else json.dumps(value, default=str, ensure_ascii=False)


def _frame(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    columns = dict.fromkeys(key for row in rows for key in row)
    return pd.DataFrame(
        {key: [row.get(key) for row in rows] for key in columns}, range(len(rows)), dtype=object
    )
