"""Nested dataclasses of tensors as one flat dict, which is what a safetensors file holds."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_type_hints

import torch
from torch import Tensor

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
