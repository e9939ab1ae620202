"""The run folder's files. This module reads and writes plain values only, and does not import torch."""

import csv
import json
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from lowdiff.errors import InputError, LowdiffError, require

FORMAT_VERSION = 2

CONFIG = "config.yaml"
FACTS = "run.json"
WEIGHTS = "weights.safetensors"
REFERENCE = "reference_rows.safetensors"
CHECKPOINT = "checkpoint.pt"
HISTORY = "history.csv"
SAMPLES = "samples.npy"
CURVES = "curves.json"
REPORT = "report.html"
METRICS = "metrics.json"
ERROR = "error.txt"
LOCK = ".lock"
TIMING = "timing.json"  # in a sweep's job, from the moment that a worker takes it up
SWEEP = "sweep.json"  # in a sweep's folder


def require_known_format(version: Any, path: Path) -> None:
    require(
        isinstance(version, int) and version <= FORMAT_VERSION,
        f"{path} has format version {version}, and this lowdiff reads up to {FORMAT_VERSION}. Upgrade lowdiff.",
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder against other processes. The system frees the lock if this one dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} is in use by another process.") from None
    with lock:
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        yield


def require_empty(folder: Path, key: str) -> None:
    used = folder.exists() and (
        not folder.is_dir() or any(p.name != LOCK for p in folder.iterdir())
    )
    advice = ", or continue what is there with resume=DIR" if key.startswith("hydra") else ""
    require(not used, f"{key}: {folder} is already in use. Choose a new folder{advice}.")


@contextmanager
def claimed(folder: Path, config: dict[str, Any], key: str | None) -> Iterator[None]:
    """Hold a run's folder while the block works in it, and leave word of a failure in error.txt.

    With `key`, the setting that named it, the folder must be new, and a refusal of bad input leaves no trace.
    With None, what is there is continued.
    """
    if key:
        require_empty(folder, key)
    with locked(folder):
        if key:
            require_empty(folder, key)  # another run may have come and gone since
        if not (folder / CONFIG).exists():
            write_config(folder, config)
        (folder / ERROR).unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            with suppress(OSError):  # a full disk must not hide the first error
                if (
                    key
                    and isinstance(error, InputError)
                    and {p.name for p in folder.iterdir()} <= {CONFIG, LOCK}
                ):
                    (folder / CONFIG).unlink()
                    (folder / LOCK).unlink()
                else:
                    known = isinstance(error, LowdiffError)
                    write_text(folder / ERROR, f"{error}\n" if known else traceback.format_exc())
            raise


def is_finished(folder: Path) -> bool:
    return (folder / METRICS).exists()


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    require(path.is_file(), f"{folder} is not a run folder: it has no {CONFIG}.")
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    require(
        isinstance(config, dict) and "options" in config,
        f"{path} is not the config of a lowdiff run.",
    )
    require_known_format(config.get("format_version"), path)
    return config


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def write_history(folder: Path, history: list[dict[str, float]]) -> None:
    with atomic(folder / HISTORY) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(history[0]) if history else ["step"])
        writer.writeheader()
        writer.writerows(history)


def read_history(folder: Path) -> list[dict[str, float]]:
    with (folder / HISTORY).open(newline="") as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, which replaces `path` if the block succeeds.

    The scratch file lies beside `path`, because a rename is atomic only within one file system.
    """
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
