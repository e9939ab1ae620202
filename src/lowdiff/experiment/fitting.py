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
from lowdiff.data.coordinates import Coordinates, as_given, blocks, isotropic_remainder, normalized, survey
from lowdiff.data.gaps import fill_gaps
from lowdiff.data.split import split
from lowdiff.encoding.columns import Columns
from lowdiff.encoding.labels import Conditions
from lowdiff.encoding.margins import Margins
from lowdiff.errors import require
from lowdiff.experiment.assembly import assemble, is_exact, network_of, sampler_of, schedule_of
from lowdiff.experiment.planning import derive, settle
from lowdiff.linalg import block_rows, by_blocks, complement, moments, orthonormalize
from lowdiff.metrics.score import true_errors
from lowdiff.model.record import Record, prefixed
from lowdiff.networks import Network, Trained
from lowdiff.score import Remainder, Score
from lowdiff.streams import stream
from lowdiff.training.lipschitz import Penalty
from lowdiff.training.task import Task
from lowdiff.truth import Truth

LIBRARIES = ("lowdiff", "torch", "pytorch-lightning", "hydra-core", "omegaconf", "numpy", "scikit-learn")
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
    rows: Tensor  # with the gaps filled
    train: Tensor
    held: Tensor
    coordinates: Coordinates
    conditions: Conditions | None

    @classmethod
    def prepare(cls, config: Config, source: Source, data: Dataset) -> "Fit":
        seed, model, rows = config["seed"], config["model"], data.rows
        require(source.truth or not is_exact(config), "network=exact needs synthetic data, whose score is known.")
        settle(config, {"trainer.held_out": 0.1 if data.normalize and len(rows) < 4096 else 0.05})
        train, held = split(data, config["trainer"]["held_out"], stream(seed, "split"))
        if any(block.isnan().any() for block in rows.split(block_rows(rows.shape[1]))):
            require(data.normalize, "The rows have gaps, which data.normalize=false cannot take.")
            rows = fill_gaps(rows, survey(rows, train), stream(seed, "gaps"))
        if source.truth is None:
            config["data_fingerprint"] = data.fingerprint()
        conditions = Conditions.fit(data.labels) if data.labels else None
        if data.normalize:
            require(model["init"] == "pca", "model.init=random needs data.normalize=false: whitening fixes V.")
            require(
                len(rows) >= FEWEST_ROWS,
                f"{len(rows)} rows are too few to learn from; give {FEWEST_ROWS} or more.",
            )
            coordinates = normalized(rows, train, model["latent_dim"], seed, conditions.seen if conditions else None)
        else:
            coordinates = as_given(rows, train, model["latent_dim"], model["init"], seed)
        derive(config, len(rows), coordinates.basis.shape[1], coordinates.floorless)
        sampler_of(config)
        fit = cls(config, data, source.truth, rows, train, held, coordinates, conditions)
        if not is_exact(config):
            _ = fit.task  # building it refuses a bad network or loss
        return fit

    def reference(self) -> dict[str, Tensor]:
        """Rows to evaluate against, up to a bounded size."""
        most = max(64, 2**23 // self.rows.shape[1])
        train, held = self.train[: min(4096, most)], self.held[: min(1024, most)]
        rows = {"train": self.rows[train], "held": self.rows[held], "held_given": self.data.rows[held]}
        return rows | ({"held_labels": self.conditions.seen[held]} if self.conditions else {})

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the weights."""
        return training_settings(self.config) | {"the data": self.config.get("data_fingerprint")}

    @cached_property
    def task(self) -> Task:
        config, trainer, columns = self.config, self.config["trainer"], self.coordinates.columns
        rows, basis = self.rows, self.coordinates.basis
        D, d = basis.shape
        if columns:
            rows, basis = by_blocks(lambda x: columns.latents(x).float(), rows), torch.eye(d)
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

    def run(self, checkpoint: Path | None = None, log: Log = lambda row: None, bar: bool = True) -> Record:
        facts = self._facts()
        if is_exact(self.config):
            return Record(self.config, facts | {"training": {"train_seconds": 0.0}}, {}, [])
        task = self.task
        from lowdiff.training.loop import train

        trainer = self.config["trainer"]
        module, progress = train(task, trainer, self.settings, checkpoint, self._observe, log, bar)
        figures = {"train_seconds": progress.seconds, "kept_step": module.kept_step.item()}
        if len(self.held):
            figures["held_out_loss"] = module.kept_loss.item()
        tensors = self._tensors(task, module.kept, orthonormalize(module.kept_basis.double()))
        record = Record(self.config, facts | {"training": figures}, tensors, progress.history)
        return self._with_margins(record, self.coordinates.columns) if self.coordinates.columns else record

    def _facts(self) -> dict[str, Any]:
        spectrum, reason = self.coordinates.spectrum, self.coordinates.reason
        notes = [*self.data.notes]
        if reason:
            notes.append(f"Chose d = {self.coordinates.basis.shape[1]}: {reason}.")
        if self.data.normalize and len(self.rows) < 200:
            notes.append(f"With only {len(self.rows)} rows, the model and the evidence for it are both rough.")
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
        return isotropic_remainder(self.rows, index, V) if self.data.noisy else self.coordinates.remainder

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
            **prefixed("network", network.state_dict()),
        }
        if columns := self.coordinates.columns:
            parts = {"centre": columns.centre, "scale": columns.scale, "spread": columns.spread}
            tensors |= {"basis": columns.basis, **prefixed("columns", parts)}
        if remainder := self._remainder(V, self.train):
            noise = torch.tensor(remainder.noise, dtype=torch.float64)
            tensors |= prefixed("remainder", vars(remainder) | {"noise": noise})
        if self.conditions:  # sorted, so that the model does not tell which row had which label
            seen = self.conditions.seen[self.train[:8192]]
            tensors["labels"] = seen[seen[:, 0].argsort()]
        return tensors

    def _with_margins(self, record: Record, columns: Columns) -> Record:
        given = self.data.rows
        drawn = assemble(record).sample(max(128, min(4096, 2**23 // given.shape[1])), seed=record.config["seed"])
        some = given[self.train[: len(drawn)]].double()
        y = columns.standardize(drawn.flatten(1))
        loose = columns.widen(complement(y, columns.basis).var(0) / y.var(0)) > 0.5
        margins = Margins.fit(blocks(given, torch.arange(len(given))), some, drawn.flatten(1), loose)
        return replace(record, tensors=record.tensors | prefixed("margins", vars(margins)))
