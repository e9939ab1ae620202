"""What a metric is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import torch
from annotated_types import Interval
from torch import Tensor

from lowdiff.data import Source
from lowdiff.latents import GaussianMixture
from lowdiff.latents.truth import Truth
from lowdiff.linalg import polar
from lowdiff.metrics.baselines import classical_fits
from lowdiff.metrics.plain_gaussian import PlainGaussian
from lowdiff.model import Model
from lowdiff.model.draws import BATCH
from lowdiff.rng import derive, stream

Values = dict[str, Any]
Count = Annotated[int, Interval(ge=2, le=1_000_000)]
SmallCount = Annotated[int, Interval(ge=2, le=10_000)]  # for what costs its square


class Skipped(Exception):
    """A metric raises this where it cannot be had. The run gives the reason and goes on."""


def skip_above(case: "Case", most: int) -> None:
    """For a metric whose cost grows fast with the latent dimension."""
    if (d := len(case.model.spread)) > most:
        raise Skipped(f"d = {d} exceeds {most}")


@dataclass(frozen=True)
class Case:
    """What a metric is given: a model, and what it can be held against.

    A metric is a function of a `Case` and of the values in its YAML file. It returns a dict, whose
    numbers go to metrics.json and whose lists go to curves.json.

    Args:
        model: The fitted model.
        seed: The run's seed, from which `stream` derives.
        truth: The true basis, latent and score of synthetic data. A file has None.
        reference: It gives `rows`, and is called only if a metric asks for them.
        source: Where the data came from.
    """

    model: Model
    seed: int
    truth: Truth | None
    reference: Callable[[], dict[str, Tensor]]
    source: Source | None = None
    _batches: list[Tensor] = field(default_factory=list, init=False)  # latents that metrics share

    def stream(self, name: str) -> torch.Generator:
        """A generator that depends only on the seed and this name."""
        return stream(self.seed, "evaluation", name)

    @cached_property
    def rows(self) -> dict[str, Tensor]:
        """The `train` and `held` (validation) rows, (b, D), with NaN for missing values.

        Labels are under `train_labels` and `held_labels`, and a table has `train_latents`.
        """
        return self.reference()

    @cached_property
    def classical(self) -> dict[str, GaussianMixture]:
        """A Gaussian and a mixture, fitted to the latents of the training rows."""
        return classical_fits(self.train_latents, derive(self.seed, "classical"))

    @cached_property
    def train_latents(self) -> Tensor:
        """The latents of the training rows, (b, d)."""
        if "train_latents" in self.rows:
            return self.rows["train_latents"].double()
        y = self.model.transform.uncalibrated().points(self.rows["train"].double())
        return y @ self.model.reference.encoder

    @cached_property
    def plain(self) -> PlainGaussian:
        """A Gaussian in the data's own units, fitted to the training rows."""
        return PlainGaussian.fit(self.rows["train"], self.stream("plain"))

    def sample(self, n: int) -> Tensor:
        """Rows (n, D) from the model."""
        return self.model.sample(n, derive(self.seed, "evaluation")).flatten(1).double()

    def aligned_latents(self, n: int) -> Tensor:
        """Theorem 3's `U'V'x` for n generated rows, (n, d). U is the polar factor of `V'A`."""
        assert self.truth
        draws = self.model.draws(n + -n % BATCH, derive(self.seed, "evaluation"))
        self._batches.extend(map(draws.latents, range(len(self._batches), draws.batches)))
        U = polar(self.model.form.basis.T @ self.truth.basis)
        return torch.cat(self._batches)[:n].double() @ U
