"""Diffusion models for data near a low-dimensional linear subspace."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowdiff.errors import FitError, InputError, LowdiffError

if TYPE_CHECKING:
    from lowdiff.api import fit, load, problem
    from lowdiff.model import Model

__all__ = ["FitError", "InputError", "LowdiffError", "Model", "fit", "load", "problem"]
_HOMES = {"fit": "api", "load": "api", "Model": "model", "problem": "api"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the commands start without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lowdiff' has no attribute {name!r}")
    return getattr(import_module(f"lowdiff.{_HOMES[name]}"), name)
