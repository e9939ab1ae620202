"""Refusing, at once, a request that cannot fit."""

from lowdiff.errors import require


def require_memory(size: float, what: str) -> None:
    """`size` is in bytes. `what` names the request and the keys that set it."""
    import psutil

    total = psutil.virtual_memory().total
    require(size <= total, f"{what} needs about {size / 1e9:,.1f} GB of memory; there is {total / 1e9:,.1f} GB.")
