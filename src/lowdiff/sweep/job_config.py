"""A job's settings: from what Hydra composed, or from the folder of a run that goes on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from lowdiff import storage
from lowdiff.config import Config, Settings, plain, restore
from lowdiff.config.keys import changes_results, requested
from lowdiff.errors import require_same
from lowdiff.parts import use_config_dir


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
        own = [
            each for each in launch.overrides.task if not each.startswith(("experiment=", "~study"))
        ]
        config = restore(
            storage.read_config(Path(str(config["rerun"]))), own, config_dir, rederive=True
        )
    return Settings.of(config)


def continued(folder: Path, overrides: Sequence[str], config_dir: str | None) -> Settings:
    """With which the run in this folder goes on. Overrides may not change its results."""
    saved = storage.read_config(folder)
    settings = before = Settings.of(restore(saved, [], config_dir, rederive=True))
    if overrides:
        settings = Settings.of(restore(saved, overrides, config_dir, rederive=True))
        require_alike(before.config(), settings, folder)
    kept = {"options.experiment": saved["options"].get("experiment")}
    return settings.with_values(kept | ({"study": saved["study"]} if "study" in saved else {}))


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
        changes["logger.group"] = settings.logger.group or group
    return settings.with_values(changes)
