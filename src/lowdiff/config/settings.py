"""Checks that stop a bad config before any work starts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from lowdiff.config.targets import named
from lowdiff.config.tree import BOOKKEEPING, Config, leaves, override_key, under
from lowdiff.errors import require

Auto = Literal["auto"]
Time = Annotated[
    float, Field(ge=1e-6, le=60)
]  # beyond these, float32 holds neither (f - u) / h nor alpha^2


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)


class Top(Section):
    seed: int
    threads: Annotated[int, Field(ge=1, le=1024)]
    report: bool


class Model(Section):
    latent_dim: PositiveInt | Literal["auto", "all"]
    init: Literal["random", "pca"]
    basis_steps: PositiveInt


class Trainer(Section):
    max_steps: PositiveInt | Auto
    batch_size: Annotated[int, Field(ge=32, multiple_of=32)] | Auto
    lr: PositiveFloat
    weight_decay: NonNegativeFloat | Auto
    held_out: Annotated[float, Field(ge=0, le=0.5)] | Auto
    keep: Literal["best", "last"]
    checks: Annotated[int, Field(ge=1, le=10_000)]
    checkpoint_seconds: NonNegativeFloat
    accelerator: Literal["cpu", "cuda", "gpu", "auto"]


class Lipschitz(Section):
    strength: NonNegativeFloat
    gamma: NonNegativeFloat
    gamma_t: NonNegativeFloat
    in_z: NonNegativeFloat | Auto
    in_t: NonNegativeFloat
    curvature: NonNegativeFloat


class Samples(Section):
    n: PositiveInt


class SizeTheory(Section):
    beta: PositiveFloat
    tau: PositiveFloat
    width_constant: PositiveFloat
    max_width: PositiveInt


class Size(Section):
    L: Annotated[int, Field(ge=2, le=200)] | Auto
    M: PositiveInt | Auto
    J: PositiveInt | Auto | None
    K: PositiveFloat | Auto | None
    kappa: PositiveFloat | Auto | None
    gamma: PositiveFloat | Auto | None
    gamma_t: PositiveFloat | Auto | None
    theory: SizeTheory | None = None


class ScheduleTheory(Section):
    t0_constant: PositiveFloat
    T_constant: PositiveFloat
    eta_constant: PositiveFloat


class Schedule(Section):
    t0: Time | Auto
    T: Time | Auto
    eta: PositiveFloat | Auto | None
    theory: ScheduleTheory | None = None


class Logger(Section):
    wandb: bool
    project: str = "lowdiff"
    entity: str | None = None
    group: str | None = None
    upload_data: bool = False


SECTIONS: dict[str, type[Section]] = {
    section.__name__.lower(): section
    for section in (Model, Trainer, Lipschitz, Samples, Size, Schedule, Logger)
}
BUILT = ("data", "latent", "network", "loss", "sampler", "metrics")
"""These name a `_target_`, whose signature checks their values when it is built."""


def check(config: Config) -> None:
    """Check the values, and put them in their proper types."""
    for key, value in leaves(config).items():
        require(
            not isinstance(value, float) or math.isfinite(value),
            f"{key} must be finite, not {value}.",
        )
    with named(""):
        top = {
            key: value
            for key, value in config.items()
            if key not in (*SECTIONS, *BUILT, *BOOKKEEPING)
        }
        config |= Top(**top).model_dump()
    for name in (*SECTIONS, *BUILT):
        require(
            isinstance(config.get(name), dict),
            f"{name} is a section: set its keys, as in {name}.KEY=VALUE.",
        )
    for name, section in SECTIONS.items():
        with named(name):
            config[name] = section(**config[name]).model_dump(exclude_unset=True)
    for group in ("size", "schedule"):
        for key, value in config[group].items():
            derivable = "theory" in config[group] or key == "M"
            require(value != "auto" or derivable, f"{group}.{key}=auto needs {group}=theory.")
    if config["data"].get("path") is not None:  # so that resuming works from any folder
        config["data"]["path"] = str(Path(str(config["data"]["path"])).expanduser().absolute())
    require(
        "project" in config["logger"] or not config["logger"]["wandb"],
        "To mirror a run, choose logger=wandb.",
    )
    t0, T, eta = (config["schedule"][key] for key in ("t0", "T", "eta"))
    if "auto" not in (t0, T):
        require(t0 < T, f"schedule.t0={t0:g} must be below schedule.T={T:g}.")
        fits = eta in (None, "auto") or eta <= (T - t0) * (1 + 1e-12)
        require(fits, f"schedule.eta={eta} must not exceed T - t0 = {T - t0:g}.")


def check_overrides(configs: Sequence[Config], overrides: Sequence[str]) -> None:
    """Refuse an override that has no effect on any of these configs: one run's, or those of a sweep's jobs."""
    for key in map(override_key, overrides):
        require(
            "_target_" not in key,
            f"{key} cannot be overridden. Give the class a YAML file of its own.",
        )
        reasons = [_why_ignored(config, key) for config in configs]
        require(not all(reasons), f"{key} would be ignored: {reasons[0]}.")


def _why_ignored(config: Config, key: str) -> str | None:
    data, model = config["data"], config["model"]
    steps = ("lr", "weight_decay", "batch_size", "max_steps", "keep", "checks")
    fitting = ("model", "size", "loss", "lipschitz", *(f"trainer.{name}" for name in steps))
    penalty = [f"lipschitz.{name}" for name in Lipschitz.model_fields if name != "strength"]
    rules = [
        (
            "latent_dim" not in data,
            ["latent"],
            f"data={config['options']['data']} has no latent to choose",
        ),
        (config["network"]["_target_"] is None, fitting, "network=exact is not trained"),
        (
            model["latent_dim"] == "all",
            ["model.init", "model.basis_steps"],
            "with all columns there is no V",
        ),
        (model["init"] == "pca", ["model.basis_steps"], "model.init=pca keeps V fixed"),
        (
            config["lipschitz"]["strength"] == 0,
            penalty,
            "lipschitz.strength=0 turns the penalty off",
        ),
        (
            config["schedule"]["eta"] is not None,
            ["sampler.steps"],
            "schedule.eta sets the number of steps",
        ),
    ]
    return next((reason for applies, keys, reason in rules if applies and under(key, *keys)), None)
