"""A trained model as plain values and tensors: what a run folder stores, and all that rebuilding it needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from lowdiff import storage
from lowdiff.errors import InputError, require
from lowdiff.model.migration import from_format_1
from lowdiff.storage import atomic


@dataclass(frozen=True)
class Record:
    config: dict[str, Any]  # with every derived value in place
    facts: dict[str, Any]  # library versions, layout, notes, and figures of the training
    tensors: dict[str, Tensor]
    history: list[dict[str, float]]

    def write(self, folder: Path) -> None:
        """The weights come last, so a folder that has them has the rest."""
        storage.write_config(folder, self.config)
        storage.write_json(folder / storage.FACTS, self.facts)
        storage.write_history(folder, self.history)
        write_tensors(folder / storage.WEIGHTS, self.tensors)

    @classmethod
    def read(cls, folder: Path) -> "Record":
        config = storage.read_config(folder)
        trained = (folder / storage.WEIGHTS).exists()
        require(
            trained,
            f"{folder} has no weights yet. Finish its training with: lowdiff-train resume={folder}",
        )
        facts, history = storage.read_json(folder / storage.FACTS), storage.read_history(folder)
        tensors = read_tensors(folder / storage.WEIGHTS)
        return cls(
            config,
            facts,
            from_format_1(tensors) if "columns.scale" in tensors else tensors,
            history,
        )


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(
            save({key: x.detach().contiguous().clone() for key, x in tensors.items()})
        )


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return {key: x.clone() for key, x in load(path.read_bytes()).items()}
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(
            f"{path} is missing, cut off or not a safetensors file ({error})."
        ) from error
