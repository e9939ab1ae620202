"""Refusing, at once, a request that cannot fit."""

import shutil
from pathlib import Path

from lowdiff.errors import require


def require_memory(size: float, what: str) -> None:
    """`size` is in bytes. `what` names the request and the keys that set it."""
    import psutil

    total = psutil.virtual_memory().total
    require(size <= total, f"{what} needs about {size / 1e9:,.1f} GB of memory; there is {total / 1e9:,.1f} GB.")


def require_disk(size: float, folder: Path, what: str) -> None:
    free = shutil.disk_usage(folder).free
    require(size <= free, f"{what} needs up to {size / 1e9:,.1f} GB of disk; {free / 1e9:,.1f} GB is free.")
