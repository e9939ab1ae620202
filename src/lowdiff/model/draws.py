"""A model's sample, made a batch at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from lowdiff.inference.guidance import Reward, guided
from lowdiff.linalg import block_rows
from lowdiff.rng import stream
from lowdiff.samplers import Step, orthogonal_variance

if TYPE_CHECKING:
    from lowdiff.model.model import Model

BATCH = 2048


@dataclass(frozen=True)
class Draws:
    """Each batch of latents is a function of the seed and its number. Only `rows` touches D."""

    model: "Model"
    n: int
    seed: int
    labels: Tensor | None
    reward: Reward | None = None  # of the latents
    strength: float = 1.0

    @property
    def batches(self) -> int:
        return math.ceil(self.n / BATCH)

    @cached_property
    def plan(self) -> list[Step]:
        return self.model.sampler.plan(self.model.schedule)

    @torch.no_grad()
    def latents(self, batch: int, device: torch.device | str = "cpu") -> Tensor:
        start, stop = batch * BATCH, min(self.n, (batch + 1) * BATCH)
        form = self.model.given(None if self.labels is None else self.labels[start:stop].to(device))
        if self.reward:
            form = replace(form, denoiser=guided(form.denoiser, self.reward, self.strength))
        generator = stream(self.seed, "latents", batch, device=device)
        dtype = torch.float64 if self.reward else torch.float32
        return self.model.sampler.latents(form, self.plan, stop - start, generator, dtype)

    def standard_rows(self, latents: Iterable[Tensor] | None = None) -> Iterator[Tensor]:
        """Blocks of rows y (b, m) in the model's units, from these batches of latents or from its own."""
        variance, generator = orthogonal_variance(self.plan), stream(self.seed, "orthogonal")
        for batch in map(self.latents, range(self.batches)) if latents is None else latents:
            for u in batch.to(self.model.dtype).split(block_rows(8 * self.model.width)):
                yield self.model.form.lift(u * self.model.spread.to(u), variance, generator)

    def rows(self, latents: Iterable[Tensor] | None = None) -> Iterator[Tensor]:
        """The same blocks as rows x (b, D) in the data's units."""
        return map(self.model.transform.decode, self.standard_rows(latents))
