"""Nested dicts by dotted keys."""

from typing import Any

from lowdiff.errors import require

Config = dict[str, Any]

AFTER_TRAINING = (
    "sampler",
    "samples",
    "metrics",
    "logger",
    "report",
    "schedule.eta",
    "schedule.theory.eta_constant",
    "trainer.checkpoint_seconds",
)
BOOKKEEPING = (
    "options",
    "requested",
    "format_version",
    "data_fingerprint",
    "rerun",
    "reuse",
    "study",
)


def leaves(tree: Config, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            leaves(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat


def put(tree: Config, key: str, value: Any) -> None:
    *parents, name = key.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    tree[name] = value


def under(key: str, *prefixes: str) -> bool:
    return any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes)


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~").strip()


def values(config: Config) -> dict[str, Any]:
    """The settings as plain values: no bookkeeping, and no `_target_` or other key that names code."""
    return {
        key: value
        for key, value in leaves(config).items()
        if not under(key, *BOOKKEEPING) and not any(part.startswith("_") for part in key.split("."))
    }


def requested(config: Config) -> dict[str, Any]:
    """`values`, with `auto` back in place of each value that a run derived."""
    return values(config) | dict.fromkeys(config.get("requested", ()), "auto")


def require_same(before: dict[str, Any], now: dict[str, Any], what: str) -> None:
    """Refuse to go on with `what` if the settings differ, and say how."""
    changes = [
        "the data are not the same"
        if key == "the data"
        else f"{key} was {before.get(key)} and is {now.get(key)}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    require(not changes, f"{what} was made under other settings: {'; '.join(changes[:6])}.")


def training_settings(config: Config) -> dict[str, Any]:
    """All that decides the trained weights, but for the rows of a file."""
    options = {group: config["options"][group] for group in ("data", "latent", "network", "loss")}
    return options | {
        key: value
        for key, value in requested(config).items()
        if not under(key, *AFTER_TRAINING, "data.path")
    }
