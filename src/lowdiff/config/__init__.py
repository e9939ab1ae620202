"""Composing, checking and instantiating conf/. A config is a plain nested dict; nothing here imports torch."""

from lowdiff.config.composition import CONF, GROUPS, compose, plain, restore, use_config_dir
from lowdiff.config.settings import check, check_overrides
from lowdiff.config.targets import bind, build
from lowdiff.config.tree import Config, leaves, training_settings

__all__ = [
    "CONF",
    "GROUPS",
    "Config",
    "bind",
    "build",
    "check",
    "check_overrides",
    "compose",
    "leaves",
    "plain",
    "restore",
    "training_settings",
    "use_config_dir",
]
