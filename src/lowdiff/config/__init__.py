"""From conf/ and overrides to typed settings. Nothing here imports torch.

composition   Hydra composes a `Config`, of plain values, or restores a saved one
settings      `Settings` is its checked and frozen form, which the rest of the code is given
keys          dotted keys, and the one table of what each affects
"""

from lowdiff.config.composition import GROUPS, compose, plain, restore, settings_of
from lowdiff.config.keys import Config, leaves
from lowdiff.config.settings import Settings, require_effects

__all__ = [
    "GROUPS",
    "Config",
    "Settings",
    "compose",
    "leaves",
    "plain",
    "require_effects",
    "restore",
    "settings_of",
]
