"""The libraries that only some formats need."""

import importlib
from types import ModuleType

from lowdiff.errors import InputError


def import_extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        raise InputError(f"This format needs {package}: pip install 'lowdiff[tables]'.") from None
