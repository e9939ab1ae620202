"""From overrides, or from a saved config, to a config."""

import difflib
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lowdiff.config.tree import Config, leaves, override_key, put, requested, under, values
from lowdiff.errors import InputError, require
from lowdiff.storage import FORMAT_VERSION

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
GROUPS = ("data", "latent", "size", "network", "loss", "schedule", "sampler", "metrics", "logger")


def use_config_dir(config_dir: str | Path) -> Path:
    """Make the Python files in a user's config folder importable, and refuse options that would be hidden."""
    folder = Path(config_dir).resolve()
    require(folder.is_dir(), f"The config folder {folder} does not exist.")
    for path in folder.glob("*/*.yaml"):
        hidden = (CONF / path.relative_to(folder)).exists()
        require(
            not hidden, f"{path} has the name of a built-in option and would be ignored. Rename it."
        )
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    return folder


def quoted(text: str | Path) -> str:
    """Text as one value in Hydra's override grammar."""
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), str(text))
    return "'" + escaped.replace("${", "\\${") + "'"


def plain(config: DictConfig, choices: Mapping[str, str | None]) -> Config:
    """The task's config as plain values, with the name of each chosen option."""
    task = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    options = {group: choices.get(group) for group in (*GROUPS, "experiment")}
    with explained():
        tree: Config = OmegaConf.to_container(task, resolve=True, throw_on_missing=True)  # type: ignore[assignment]
    return {"format_version": FORMAT_VERSION, "options": options, **tree}


def compose(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Config:
    """The config for these overrides. This also works inside another Hydra app."""
    search = (
        [f"hydra.searchpath=[{quoted(f'file://{use_config_dir(config_dir)}')}]"]
        if config_dir
        else []
    )
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with explained(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose("config", [*search, *overrides], return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = outer
    return plain(config, config.hydra.runtime.choices)


def saved_options(
    saved: Config, config_dir: str | Path | None, needed: Sequence[str] = GROUPS
) -> list[str]:
    """Overrides that choose a saved run's options. An unknown option outside `needed` is passed over."""
    chosen = []
    for group in GROUPS:
        name = str(saved["options"].get(group))
        require(
            re.fullmatch(r"\w[\w-]*", name),
            f"The run names a {group} option {name!r}, which is no name.",
        )
        if any(
            (Path(root) / group / f"{name}.yaml").is_file() for root in (CONF, config_dir) if root
        ):
            chosen.append(f"{group}={name}")
        else:
            advice = "Name its config folder with --config-dir, or config_dir= in Python."
            require(
                group not in needed, f"The run uses {group}={name}, which is not built in. {advice}"
            )
    return chosen


def restore(
    saved: Config,
    overrides: Sequence[str] = (),
    config_dir: str | Path | None = None,
    *,
    needed: Sequence[str] = GROUPS,
    rederive: bool = False,
) -> Config:
    """A saved config under today's conf/, with overrides on top.

    Only option names and plain values are taken from `saved`; every `_target_` comes from the config folders.
    With `rederive`, values that the run derived are `auto` again.
    """
    keys = [override_key(override) for override in overrides]
    options = saved_options(saved, config_dir, [group for group in needed if group not in keys])
    config = compose([*options, *overrides], config_dir)
    replaced = [group for group in GROUPS if config["options"][group] != saved["options"][group]]
    defaults = leaves(compose(options, config_dir)) if set(keys) & set(replaced) else {}
    kept = requested(saved) if rederive else values(saved)
    if "data.latent_dim" in keys and kept["model.latent_dim"] == kept.get("data.latent_dim"):
        del kept["model.latent_dim"]  # it follows the data's
    for key, value in kept.items():
        untouched = key in defaults and defaults[key] == value  # so a new option may set it
        if not untouched and not under(key, *replaced, *(k for k in keys if k not in GROUPS)):
            put(config, key, value)
    if not rederive:
        config |= {
            key: saved[key] for key in ("requested", "data_fingerprint", "study") if key in saved
        }
        config["options"]["experiment"] = saved["options"].get("experiment")
    return config


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors into one line that says what to type."""
    try:
        yield
    except OverrideParseException as error:
        key = override_key(error.override)
        raise InputError(
            f"Cannot read the setting {error.override!r}. Write key=value, and quote a value with spaces, "
            f"commas, accents or = twice, like this: \"{key}='a, b'\""
        ) from error
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise InputError(
            f"{group}={name} is not an option. Choose from: {', '.join(error.options or [])}."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise unknown_key(unknown[1]) from error
        if ambiguous := re.match(r"Ambiguous value for argument '([^=]+)=", str(error)):
            raise InputError(
                f"{ambiguous[1]} has commas. Write [a,b] for a list, add -m to sweep over the values, or quote "
                f"text twice, like this: \"{ambiguous[1]}='a, b'\""
            ) from error
        raise InputError(" ".join(str(error).split())) from error


def unknown_key(key: str) -> InputError:
    """The error for a key that the chosen options lack, naming the options that have it, or a near key."""
    owners: dict[str, list[str]] = {name: [] for name in (*GROUPS, "experiment")}
    for path in [
        CONF / "config.yaml",
        *(path for group in GROUPS for path in sorted((CONF / group).glob("*.yaml"))),
    ]:
        group = path.parent.name
        is_global = path.parent == CONF or path.read_text().startswith("# @package _global_")
        tree: Config = OmegaConf.to_container(OmegaConf.load(path))  # type: ignore[assignment]
        for name in leaves(tree, "" if is_global else f"{group}."):
            owners.setdefault(name, []).append(f"{group}={path.stem}")
    if owners.get(key):
        return InputError(f"{key} would be ignored: it applies only to {', '.join(owners[key])}.")
    near = [name for name in owners if name.endswith(f".{key}")] or difflib.get_close_matches(
        key, owners, 1
    )
    return InputError(
        f"{key} is not a setting." + (f" Did you mean {' or '.join(near)}?" if near else "")
    )


def as_overrides(settings: Mapping[str, Any]) -> list[str]:
    """Python values, perhaps in nested dicts, in Hydra's override grammar."""

    def spelt(value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{','.join(map(spelt, value))}]"
        return (
            "null"
            if value is None
            else quoted(value)
            if isinstance(value, str | Path)
            else str(value)
        )

    return [f"{key}={spelt(value)}" for key, value in leaves(dict(settings)).items()]
