"""The failures that users can mend. The commands print them as one line, with no traceback."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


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
    limit, owner = min(_memory_limits())
    require(
        size <= limit,
        f"{what} needs about {size / 1e9:,.1f} GB of memory; {owner} has {limit / 1e9:,.1f} GB.",
    )


def _memory_limits() -> Iterator[tuple[int, str]]:
    """Each limit on this process's memory, in bytes, and whose it is."""
    import psutil

    yield psutil.virtual_memory().total, "this machine"
    for path in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # no such file, or "max"
            yield int(path.read_text()), "this container or job"

    def slurm(name: str) -> int:
        value = os.environ.get(f"SLURM_{name}", "")
        return int(value) if value.isdigit() else 0

    if megabytes := slurm("MEM_PER_NODE") or slurm("MEM_PER_CPU") * slurm("CPUS_ON_NODE"):
        yield megabytes * 2**20, "this Slurm job"
    if sys.platform == "linux":
        limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit, "this process (ulimit -v)"


def _cgroup_limit_files() -> Iterator[Path]:
    """Those of this process's control group and of each above it, in versions 2 and 1."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for each in (group, *group.parents):
            if not controllers:
                yield CGROUPS / each / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUPS / "memory" / each / "memory.limit_in_bytes"


def require_disk(size: float, folder: Path, what: str) -> None:
    free = shutil.disk_usage(folder).free
    require(
        size <= free,
        f"{what} needs up to {size / 1e9:,.1f} GB of disk; {free / 1e9:,.1f} GB is free.",
    )
