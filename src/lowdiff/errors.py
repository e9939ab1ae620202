"""The failures that users can mend. The commands print them as one line, with no traceback."""

import shutil
from pathlib import Path
from typing import Any


class LowdiffError(Exception):
    """A failure whose message names its cause."""


class InputError(LowdiffError, ValueError):
    """A setting, a file or an array cannot be used."""


class DivergedError(LowdiffError, ArithmeticError):
    """Training or sampling left the finite numbers."""


class FitError(LowdiffError, RuntimeError):
    """A finished model failed its check on validation rows."""


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)


def require_same(before: dict[str, Any], now: dict[str, Any], what: str) -> None:
    """Refuse to go on with `what` if its settings differ, and say how."""
    changes = [
        "the data are not the same"
        if key == "the data"
        else f"{key} was {before.get(key)} and is {now.get(key)}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    require(not changes, f"{what} was made under other settings: {'; '.join(changes[:6])}.")


def require_memory(size: float, what: str) -> None:
    """`size` is in bytes. `what` names the request and the keys that set it."""
    import psutil

    total = psutil.virtual_memory().total
    require(
        size <= total,
        f"{what} needs about {size / 1e9:,.1f} GB of memory; there is {total / 1e9:,.1f} GB.",
    )


def require_disk(size: float, folder: Path, what: str) -> None:
    free = shutil.disk_usage(folder).free
    require(
        size <= free,
        f"{what} needs up to {size / 1e9:,.1f} GB of disk; {free / 1e9:,.1f} GB is free.",
    )
