"""From a config to objects, and from a record to a model. Fitting and loading share this one way."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch

from lowdiff.config import Config, build, check, check_overrides, restore
from lowdiff.data import Source
from lowdiff.errors import InputError, require, require_memory
from lowdiff.latents import Latent
from lowdiff.model import Model
from lowdiff.model.record import Record
from lowdiff.model.tensors import part, rebuilt
from lowdiff.networks import Network, Size, Trained
from lowdiff.preprocessing.labels import Conditions
from lowdiff.preprocessing.transform import ColumnTransform, Transform
from lowdiff.process import Schedule
from lowdiff.rng import global_stream
from lowdiff.samplers import Sampler
from lowdiff.score import Remainder, Score
from lowdiff.tables import Layout


def source_of(config: Config, **in_memory: Any) -> Source:
    def latent(dim: int, generator: torch.Generator) -> Latent:
        return build(config["latent"], "latent", dim=dim, generator=generator)

    return build(config["data"], "data", seed=config["seed"], latent=latent, **in_memory)


def schedule_of(config: Config) -> Schedule:
    return Schedule(**{field.name: config["schedule"][field.name] for field in fields(Schedule)})


def sampler_of(config: Config) -> Sampler:
    sampler = build(config["sampler"], "sampler")
    sampler.count(schedule_of(config))  # refuses an endless plan now, not after training
    return sampler


def is_exact(config: Config) -> bool:
    return config["network"]["_target_"] is None


def network_of(config: Config, dim: int, conditions: int) -> Network:
    size = Size(**{field.name: config["size"][field.name] for field in fields(Size)})
    cells = size.L * size.M * (16 * size.M + 12 * config["trainer"]["batch_size"])
    require_memory(4 * cells, f"size.L={size.L}, size.M={size.M:,} and trainer.batch_size")
    offered = {"dim": dim, "size": size, "schedule": schedule_of(config), "conditions": conditions}
    with global_stream(config["seed"], "network"):
        return build(config["network"], "network", **offered)


def assemble(record: Record) -> Model:
    config, tensors = record.config, record.tensors
    conditions = (
        Conditions(record.facts["conditions"], tensors["labels"]) if "labels" in tensors else None
    )
    if is_exact(config):
        truth = source_of(config).truth
        assert truth
        form = truth.score
    else:
        network = network_of(
            config, len(tensors["mean"]), conditions.seen.shape[1] if conditions else 0
        )
        try:
            network.load_state_dict(part(tensors, "network"))
        except RuntimeError as error:
            raise InputError(
                "The saved weights do not fit the network that config.yaml describes."
            ) from error
        remainder = rebuilt(Remainder, tensors, "remainder") if part(tensors, "remainder") else None
        form = Score(
            tensors["basis"], Trained(network), tensors["mean"], tensors["covariance"], remainder
        )
    transform = (
        rebuilt(ColumnTransform, tensors, "transform")
        if part(tensors, "transform")
        else Transform()
    )
    spread = tensors.get("spread", torch.ones_like(form.mean))
    layout = Layout(**record.facts["layout"])
    return Model(
        form, transform, spread, conditions, schedule_of(config), sampler_of(config), layout, record
    )


def load(
    folder: Path,
    overrides: Sequence[str] = (),
    config_dir: str | Path | None = None,
    evaluating: bool = False,
) -> Model:
    """The model in a run folder. Overrides may change how it is sampled and, if `evaluating`, measured."""
    allowed = ("sampler", "schedule.eta", "threads", *(("metrics",) if evaluating else ()))
    for override in overrides:
        key = override.partition("=")[0].lstrip("+~")
        require(
            key.startswith(allowed),
            f"{key} cannot be set on a trained model. These can: {', '.join(allowed)}.",
        )
    record = Record.read(folder)
    exact = record.config["options"].get("network") == "exact"
    needed = ["network", "sampler", *(["data", "latent"] if exact or evaluating else [])]
    config = restore(
        record.config, overrides, config_dir, needed=[*needed, *(["metrics"] if evaluating else [])]
    )
    check(config)
    check_overrides([config], overrides)
    return assemble(replace(record, config=config))
