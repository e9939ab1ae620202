"""Nested dataclasses of tensors as one flat dict, which is what a safetensors file holds."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from lowdiff.errors import InputError
from lowdiff.storage import atomic

T = TypeVar("T")


def flattened(name: str, value: Any) -> dict[str, Tensor]:
    """Each tensor or float under its dotted name. None is left out."""
    if value is None:
        return {}
    if isinstance(value, Tensor | float):
        return {
            name: value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64)
        }
    parts = (
        value
        if isinstance(value, dict)
        else {field.name: getattr(value, field.name) for field in fields(value)}
    )
    return {
        key: x for own, each in parts.items() for key, x in flattened(f"{name}.{own}", each).items()
    }


def rebuilt(kind: type[T], tensors: dict[str, Tensor], name: str) -> T:
    """The inverse of `flattened`. The class comes from the caller, and never from the file."""
    if not is_dataclass(kind):
        return tensors[name].item() if kind is float else tensors[name]  # type: ignore[return-value]
    hints = get_type_hints(kind)
    return kind(
        **{
            field.name: rebuilt(hints[field.name], tensors, f"{name}.{field.name}")
            for field in fields(kind)
        }
    )


def part(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    return {
        key.removeprefix(f"{name}."): x for key, x in tensors.items() if key.startswith(f"{name}.")
    }


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    content = save({key: x.detach().contiguous().clone() for key, x in tensors.items()})
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return {key: x.clone() for key, x in load(path.read_bytes()).items()}
    except (OSError, SafetensorError, ValueError) as error:
        problem = "is missing, cut off or not a safetensors file"
        raise InputError(f"{path} {problem} ({error}).") from error
