"""Putting a number in the place of each `auto` in a config."""

import math
from typing import Any

from lowdiff import theory
from lowdiff.config import Config, check, leaves
from lowdiff.config.tree import put
from lowdiff.run.parts import schedule_of


def settle(config: Config, values: dict[str, Any]) -> None:
    """Give these keys their values where they are `auto`, and list those under `requested`."""
    current = leaves(config)
    for key, value in values.items():
        if current.get(key) == "auto":
            put(config, key, value)
            config["requested"] = [*config.get("requested", ()), key]


def derive(config: Config, n: int, d: int, floorless: bool = False) -> None:
    """Settle all that follows from the number of rows, the latent dimension and the kind of spectrum."""
    schedule, size = config["schedule"], config["size"]
    if "theory" in schedule:
        t0, T, eta = (
            None if schedule[key] == "auto" else schedule[key] for key in ("t0", "T", "eta")
        )
        times = theory.times(n, d, t0, T, eta, **schedule["theory"])
        settle(config, {f"schedule.{key}": value for key, value in times.items()})
        check(config)
    if "theory" in config["size"]:
        sizes = theory.network_size(n, d, schedule_of(config), **size["theory"])
        settle(config, {f"size.{key}": value for key, value in sizes.items()})
    defaults = {
        "model.latent_dim": d,
        "size.M": 64 if d <= 16 else 128 if d <= 64 else 256,
        "trainer.max_steps": round(min(8000, max(1000, 40 * math.sqrt(n))) * (2 if d > 16 else 1)),
        "trainer.batch_size": 256 if d > 16 else 512,
        "lipschitz.in_z": min(150.0, max(20.0, 20 * (512 / n) ** 1.5)),
        "loss.power": 0.75 if floorless else 0.0,
        "trainer.weight_decay": 4 / math.sqrt(n),
    }
    settle(config, defaults)
