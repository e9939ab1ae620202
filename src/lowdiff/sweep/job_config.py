"""A job's config: from what Hydra composed, or from the folder of a run that goes on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from lowdiff import storage
from lowdiff.config import Config, check, plain, restore, use_config_dir
from lowdiff.config.tree import requested, require_same, under

FREE_ON_RESUME = ("logger", "data.path", "trainer.checkpoint_seconds", "report")


def own_config_dir(launch: Any) -> str | None:
    """The folder that --config-dir named, made importable in this process."""
    own = [
        source.path for source in launch.runtime.config_sources if source.provider == "command-line"
    ]
    return str(use_config_dir(own[0])) if own else None


def config_of(composed: DictConfig, launch: Any) -> Config:
    """The plain config of what Hydra composed. `launch` is its `hydra` section."""
    config, config_dir = plain(composed, launch.runtime.choices), own_config_dir(launch)
    if config["rerun"]:
        overrides = [
            each for each in launch.overrides.task if not each.startswith(("experiment=", "~study"))
        ]
        config = restore(
            storage.read_config(Path(config["rerun"])), overrides, config_dir, rederive=True
        )
    return config


def continued(folder: Path, overrides: Sequence[str], config_dir: str | None) -> Config:
    """The config with which the run in this folder goes on. Overrides may not change its results."""
    saved = storage.read_config(folder)
    config = before = restore(saved, [], config_dir, rederive=True)
    check(before)
    if overrides:
        config = restore(saved, overrides, config_dir, rederive=True)
        check(config)
        require_alike(before, config, folder)
    config["options"]["experiment"] = saved["options"].get("experiment")
    return config | {key: saved[key] for key in ("study",) if key in saved}


def require_alike(before: Config, now: Config, folder: Path) -> None:
    old, new = (
        {key: value for key, value in requested(each).items() if not under(key, *FREE_ON_RESUME)}
        for each in (before, now)
    )
    require_same(old, new, f"The run in {folder}")


def in_sweep(config: Config, group: str, grids: Sequence[str]) -> None:
    """Mark the config as that of a job in these grids of a sweep."""
    config["study"] = {"grid": " ".join(grids)}
    if config["logger"]["wandb"]:
        config["logger"]["group"] = config["logger"].get("group") or group
