"""Reading W&B's offline runs: a 7-byte header, then LevelDB log blocks of protobuf records."""

import json
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7
FULL, LAST = 1, 4


@dataclass
class OfflineRun:
    folder: Path
    entity: str = ""
    project: str = ""
    group: str = ""
    name: str = ""
    tags: list[str] = field(default_factory=list)
    notes: str = ""
    job_type: str = ""
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    history: list[dict] = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # to upload, relative to the folder's files/
    artifacts: list[list[Path]] = field(default_factory=list)  # where each one's files are read

    @property
    def figures(self):
        return {
            key.split("/")[1] for row in self.history for key in row if key.startswith("figures/")
        }

    def table(self, name):
        (path,) = self.folder.glob(f"files/media/table/{name}_*.json")
        content = json.loads(path.read_text())
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


def records(content):
    at, pending = HEADER, b""
    while at + HEADER <= len(content):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pending += content[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (FULL, LAST):
            yield Record.FromString(pending)
            pending = b""


def _items(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_runs(folder):
    """The W&B runs that were written directly in a run's or a sweep's folder."""
    found = []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime):
        found.append(run := OfflineRun(path.parent))
        for record in records(path.read_bytes()):
            match record.WhichOneof("record_type"):
                case "run":
                    run.entity = record.run.entity
                    run.project = record.run.project
                    run.group = record.run.run_group
                    run.name = record.run.display_name
                    run.tags = list(record.run.tags)
                    run.notes = record.run.notes
                    run.job_type = record.run.job_type
                    run.config |= _items(record.run.config.update)
                case "history":
                    run.history.append(_items(record.history.item))
                case "summary":
                    run.summary |= _items(record.summary.update)
                case "files":
                    run.files |= {each.path for each in record.files.files}
                case "artifact":
                    entries = record.artifact.manifest.contents
                    run.artifacts.append([Path(each.local_path) for each in entries])
                case "exit":
                    run.exit_code = record.exit.exit_code
    return found
