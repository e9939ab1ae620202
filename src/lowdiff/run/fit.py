"""The one training path: from a config and its rows to a record."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from lowdiff.config import Config, build, training_settings
from lowdiff.data import Dataset, Source
from lowdiff.data.split import split
from lowdiff.errors import require
from lowdiff.latents.truth import Truth
from lowdiff.linalg import block_rows, by_blocks, moments, orthonormalize
from lowdiff.metrics import Case
from lowdiff.metrics.score import true_errors
from lowdiff.metrics.self_check import require_sound
from lowdiff.model.record import Record
from lowdiff.model.tensors import flattened
from lowdiff.networks import Network, Trained
from lowdiff.preprocessing.calibration import calibrate
from lowdiff.preprocessing.coordinates import (
    Coordinates,
    as_given,
    isotropic_remainder,
    principal,
    survey,
)
from lowdiff.preprocessing.labels import Conditions
from lowdiff.preprocessing.prepared import Prepared, prepare
from lowdiff.rng import stream
from lowdiff.run.auto import derive, settle
from lowdiff.run.parts import assemble, is_exact, network_of, sampler_of, schedule_of
from lowdiff.score import Remainder, Score
from lowdiff.training.lipschitz import Penalty
from lowdiff.training.task import Task

LIBRARIES = (
    "lowdiff",
    "torch",
    "pytorch-lightning",
    "hydra-core",
    "omegaconf",
    "numpy",
    "scikit-learn",
)
FEWEST_ROWS = 20
Log = Callable[[dict[str, float]], None]


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class Fit:
    """All that is settled before training. Making one completes the config, and refuses what cannot work."""

    config: Config
    data: Dataset
    truth: Truth | None
    rows: Tensor  # with NaN for missing values and their codes
    train: Tensor
    held: Tensor
    coordinates: Coordinates
    conditions: Conditions | None
    table: Prepared | None  # None under the paper's model

    @classmethod
    def prepare(cls, config: Config, source: Source, data: Dataset) -> "Fit":
        seed, model, rows = config["seed"], config["model"], data.codes.hide(data.rows)
        require(
            source.truth or not is_exact(config),
            "network=exact needs synthetic data, whose score is known.",
        )
        settle(config, {"trainer.held_out": 0.1 if data.normalize and len(rows) < 4096 else 0.05})
        train, held = split(data, config["trainer"]["held_out"], stream(seed, "split"))
        gappy = any(block.isnan().any() for block in rows.split(block_rows(rows.shape[1])))
        require(
            data.normalize or not gappy,
            "The rows have gaps, which data.normalize=false cannot take.",
        )
        if source.truth is None:
            config["data_fingerprint"] = data.fingerprint()
        conditions = Conditions.fit(data.labels) if data.labels else None
        table = None
        if data.normalize:
            require(
                model["init"] == "pca",
                "model.init=random needs data.normalize=false: whitening fixes V.",
            )
            require(
                len(rows) >= FEWEST_ROWS,
                f"{len(rows)} rows are too few to learn from; give {FEWEST_ROWS} or more.",
            )
            labels = (
                conditions.seen.double()
                if conditions
                else torch.zeros(len(rows), 0, dtype=torch.float64)
            )
            table = prepare(rows, train, labels, data.codes, seed)
            coordinates, table = principal(table, train, model["latent_dim"], seed)
        else:
            coordinates = as_given(rows, train, model["latent_dim"], model["init"], seed)
        derive(config, len(rows), coordinates.basis.shape[1], coordinates.floorless)
        sampler_of(config)
        fit = cls(config, data, source.truth, rows, train, held, coordinates, conditions, table)
        if not is_exact(config):
            _ = fit.task  # building it refuses a bad network or loss
        return fit

    def reference(self) -> dict[str, Tensor]:
        """Rows to evaluate against, up to a bounded size."""
        most = max(64, 2**23 // self.rows.shape[1])
        train, held = self.train[: min(4096, most)], self.held[: min(1024, most)]
        rows = {"train": self.rows[train], "held": self.rows[held]}
        if self.conditions:
            rows |= {
                "train_labels": self.conditions.seen[train],
                "held_labels": self.conditions.seen[held],
            }
        return rows | ({"train_latents": self.task.rows[train]} if self.table else {})

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the weights."""
        return training_settings(self.config) | {"the data": self.config.get("data_fingerprint")}

    @cached_property
    def task(self) -> Task:
        config, trainer = self.config, self.config["trainer"]
        rows, basis = self.rows, self.coordinates.basis
        D, d = basis.shape
        if self.table:
            encoder = (basis / self.coordinates.spread).contiguous()
            rows, basis = (
                by_blocks(lambda y: (y.double() @ encoder).float(), self.table.y),
                torch.eye(d),
            )
        learned = config["model"]["init"] == "random" and d < D
        labels = self.conditions.seen if self.conditions else None
        return Task(
            rows=rows,
            labels=labels,
            train=self.train,
            held=self.held,
            basis=basis,
            network=network_of(config, d, 0 if labels is None else labels.shape[1]),
            loss=build(config["loss"], "loss", truth=self.truth),
            penalty=Penalty(**config["lipschitz"], n=len(self.train)),
            schedule=schedule_of(config),
            seed=config["seed"],
            steps=trainer["max_steps"],
            basis_steps=min(config["model"]["basis_steps"], trainer["max_steps"]) if learned else 0,
            batch_size=trainer["batch_size"],
            lr=trainer["lr"],
            weight_decay=trainer["weight_decay"],
            keep_best=trainer["keep"] == "best",
        )

    def run(
        self, checkpoint: Path | None = None, log: Log = lambda row: None, bar: bool = True
    ) -> Record:
        facts = self._facts()
        if is_exact(self.config):
            return Record(self.config, facts | {"training": {"train_seconds": 0.0}}, {}, [])
        task = self.task
        from lowdiff.training.trainer import train

        trainer = self.config["trainer"]
        module, progress = train(task, trainer, self.settings, checkpoint, self._observe, log, bar)
        figures = {"train_seconds": progress.seconds, "kept_step": module.kept_step.item()}
        if len(self.held):
            figures["held_out_loss"] = module.kept_loss.item()
        tensors = self._tensors(task, module.kept, orthonormalize(module.kept_basis.double()))
        record = Record(self.config, facts | {"training": figures}, tensors, progress.history)
        return self._calibrated(record, self.table) if self.table else record

    def _facts(self) -> dict[str, Any]:
        spectrum, reason = self.coordinates.spectrum, self.coordinates.reason
        notes = [*self.data.notes]
        if reason:
            notes.append(f"Chose d = {self.coordinates.basis.shape[1]}: {reason}.")
        if self.data.normalize and len(self.rows) < 200:
            notes.append(
                f"With only {len(self.rows)} rows, the model and the evidence for it are both rough."
            )
        return {
            "versions": {"python": python_version()} | {name: version(name) for name in LIBRARIES},
            "settings": self.settings,
            "rows": {"training": len(self.train), "held_out": len(self.held)},
            "layout": asdict(self.data.layout),
            "conditions": self.conditions.columns if self.conditions else None,
            "spectrum": None if spectrum is None else spectrum.tolist(),
            "notes": notes,
        }

    def _remainder(self, V: Tensor, index: Tensor) -> Remainder | None:
        return (
            isotropic_remainder(self.rows, index, V)
            if self.data.noisy
            else self.coordinates.remainder
        )

    def _observe(self, network: Network, V: Tensor) -> dict[str, float]:
        if self.truth is None:
            return {}
        V = orthonormalize(V.double())
        remainder = self._remainder(V, survey(self.rows, self.train))
        unused = V.new_empty(0)  # only samplers need the moments
        score = Score(V, Trained(network), unused, unused, remainder)
        return true_errors(score, self.truth, schedule_of(self.config), self.config["seed"])

    def _tensors(self, task: Task, network: Network, V: Tensor) -> dict[str, Tensor]:
        mean, covariance = moments(by_blocks(lambda x: x.double() @ V, task.rows)[self.train])
        tensors = {
            "basis": V,
            "mean": mean,
            "covariance": covariance,
            **flattened("network", network.state_dict()),
        }
        if self.table:
            tensors |= {
                "basis": self.coordinates.basis,
                **flattened("spread", self.coordinates.spread),
            }
            tensors |= flattened("transform", self.table.transform)
        tensors |= flattened("remainder", self._remainder(V, self.train))
        if self.conditions:
            tensors["labels"] = self.conditions.lookalikes(stream(self.config["seed"], "labels"))
        return tensors

    def _calibrated(self, record: Record, table: Prepared) -> Record:
        model = assemble(record)
        draws = model.draws(max(512, min(8192, 2**23 // model.width)), record.config["seed"])
        transform = calibrate(
            table, torch.cat(list(draws.standard_rows())), model.reference.gaussian
        )
        record = replace(record, tensors=record.tensors | flattened("transform", transform))
        require_sound(Case(assemble(record), record.config["seed"], None, self.reference))
        return record
