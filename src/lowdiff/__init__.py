"""Diffusion models for data near a low-dimensional linear subspace."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowdiff.errors import FitError, InputError, LowdiffError

if TYPE_CHECKING:
    from lowdiff.api import fit, load, problem
    from lowdiff.estimators import DiffusionDensity, DiffusionImputer
    from lowdiff.model import Model
    from lowdiff.run.job import trial

__all__ = [
    "DiffusionDensity",
    "DiffusionImputer",
    "FitError",
    "InputError",
    "LowdiffError",
    "Model",
    "fit",
    "load",
    "problem",
    "trial",
]
_HOMES = {
    "DiffusionDensity": "estimators",
    "DiffusionImputer": "estimators",
    "Model": "model",
    "fit": "api",
    "load": "api",
    "problem": "api",
    "trial": "run.job",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the commands start without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lowdiff' has no attribute {name!r}")
    return getattr(import_module(f"lowdiff.{_HOMES[name]}"), name)
