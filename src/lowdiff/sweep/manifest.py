"""sweep.json: which jobs a sweep has, and how it is to be reported."""

from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel, ValidationError, field_validator

from lowdiff import storage
from lowdiff.errors import InputError, require
from lowdiff.sweep.study import read_study


class Job(BaseModel):
    name: str  # of its folder
    grids: list[str] = []
    source: str | None = None  # the job whose weights it takes

    @field_validator("name", "source")
    @classmethod
    def _inside(cls, name: str | None) -> str | None:
        if name is not None and (
            PurePath(name).is_absolute() or ".." in PurePath(name).parts or name in ("", ".")
        ):
            raise ValueError(f"the job folder {name!r} lies outside the sweep's")
        return name


class Manifest(BaseModel):
    format_version: int = storage.FORMAT_VERSION
    experiment: str | None = None
    group: str = ""  # in W&B
    arguments: list[str] = []  # as typed; only shown and compared
    swept: list[str] = []
    study: dict[str, Any] = {}
    jobs: list[Job]

    def write(self, folder: Path) -> None:
        storage.write_json(folder / storage.SWEEP, self.model_dump())


def is_sweep(folder: Path) -> bool:
    return (folder / storage.SWEEP).is_file()


def read_manifest(folder: Path) -> Manifest:
    """A sweep's manifest. A run, or a plain folder of runs, counts as a sweep with no study."""
    if not is_sweep(folder):
        return Manifest(jobs=_runs_in(folder))
    path = folder / storage.SWEEP
    content = storage.read_json(path)
    if isinstance(content, dict):
        storage.require_known_format(content.get("format_version"), path)
    try:
        manifest = Manifest.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is not valid: {error.errors()[0]['msg']}.") from None
    read_study(manifest.study)
    return manifest


def _runs_in(folder: Path) -> list[Job]:
    if (folder / storage.CONFIG).is_file():
        return [Job.model_construct(name=".")]
    found = [path.parent.name for path in folder.glob(f"*/{storage.CONFIG}")]
    require(found, f"{folder} is not a sweep folder: it has no {storage.SWEEP} and holds no runs.")
    return [Job(name=name) for name in sorted(found, key=lambda name: (len(name), name))]


def status(folder: Path) -> str:
    """Whether the job in this folder is finished, failed or unfinished."""
    if storage.is_finished(folder):
        return "finished"
    return "failed" if (folder / storage.ERROR).exists() else "unfinished"
