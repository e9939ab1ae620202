"""A job's settings: from what Hydra composed, or from the folder of a run that goes on."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from lowdiff import storage
from lowdiff.config import Config, Settings, plain, restore
from lowdiff.config.composition import PERSONAL, as_overrides
from lowdiff.config.keys import changes_results, leaves, requested
from lowdiff.errors import require_same
from lowdiff.parts import use_config_dir

OF_ONE_RUN = ("group", "name", "notes")
"""The logger's keys that place or describe one run in W&B, and so not a rerun of it."""


def own_config_dir(launch: Any) -> str | None:
    """The folder that --config-dir named, made importable in this process."""
    sources = launch.runtime.config_sources
    own = [source.path for source in sources if source.provider == "command-line"]
    return str(use_config_dir(own[0])) if own else None


def composed_settings(composed: DictConfig, launch: Any) -> Settings:
    """Of what Hydra composed. `launch` is its `hydra` section."""
    config = plain(composed, launch.runtime.choices)
    config_dir = own_config_dir(launch)
    if config["rerun"]:
        of_study = ("experiment=", "~study")
        own = [each for each in launch.overrides.task if not each.startswith(of_study)]
        saved = storage.read_config(Path(str(config["rerun"])))
        for key in OF_ONE_RUN:
            saved.get("logger", {}).pop(key, None)
        config = restore(saved, own, config_dir, rederive=True)
        _name_what_is_left(saved, config)
    return Settings.of(config)


def continued(folder: Path, overrides: Sequence[str], config_dir: str | None) -> Settings:
    """With which the run in this folder goes on. Overrides may not change its results."""
    saved = storage.read_config(folder)
    settings = before = Settings.of(restore(saved, [], config_dir, rederive=True))
    if overrides:
        settings = Settings.of(restore(saved, overrides, config_dir, rederive=True))
        require_alike(before.config(), settings, folder)
    _name_what_is_left(saved, settings.config())
    kept = {"options.experiment": saved["options"].get("experiment")}
    return settings.with_values(kept | ({"study": saved["study"]} if "study" in saved else {}))


def personal_overrides(settings: Settings) -> list[str]:
    """What a command that resumes this run must say again."""
    return as_overrides(_personal(settings.config()))


def _personal(config: Config) -> dict[str, Any]:
    return {key: value for key, value in leaves(config).items() if key in PERSONAL and value}


def _name_what_is_left(saved: Config, config: Config) -> None:
    for key, value in _personal(saved).items():
        if config["logger"]["wandb"] and key not in _personal(config):
            _say_once(f"{key}={value!r} is not taken from a folder. If you want it, set it again.")


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


def require_alike(before: Config, now: Settings, folder: Path) -> None:
    old, new = (
        {key: value for key, value in requested(each).items() if changes_results(key)}
        for each in (before, now.config())
    )
    require_same(old, new, f"The run in {folder}")


def in_sweep(settings: Settings, group: str, grids: Sequence[str]) -> Settings:
    """The settings, marked as those of a job in these grids of a sweep."""
    changes: dict[str, Any] = {"study": {"grid": " ".join(grids)}}
    if settings.logger.wandb:
        chosen = settings.logger.group or os.environ.get("WANDB_RUN_GROUP")
        changes["logger.group"] = chosen or group
    return settings.with_values(changes)
