"""What `fit` and `load` return."""

import math
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowdiff import runs
from lowdiff.columns import Columns
from lowdiff.errors import InputError, require
from lowdiff.labels import Conditions
from lowdiff.limits import require_memory
from lowdiff.linalg import block_rows, orthonormalize
from lowdiff.margins import Margins
from lowdiff.process import Schedule
from lowdiff.record import Record
from lowdiff.samplers import Sampler, Step, orthogonal_variance
from lowdiff.score import Score
from lowdiff.streams import stream
from lowdiff.tables import Layout

BATCH = 2048


@dataclass(frozen=True, repr=False)
class Model:
    """A fitted model. Its methods take arrays or tensors, work in the data's own units, and return tensors."""

    form: Score  # in the model's coordinates
    columns: Columns | None  # None for the paper's model, whose coordinates are the data's
    margins: Margins | None
    conditions: Conditions | None
    schedule: Schedule
    sampler: Sampler
    layout: Layout
    record: Record

    def __repr__(self) -> str:
        return f"Model(columns={self.width}, latent_dim={self.form.basis.shape[1]}, {self.schedule})"

    @property
    def width(self) -> int:
        return math.prod(self.layout.shape)

    @property
    def dtype(self) -> torch.dtype:
        """Of samples. Data in their own units may need float64: a mean of 1e6 hides 1e-3 in float32."""
        return torch.float64 if self.columns else torch.float32

    @cached_property
    def basis(self) -> Tensor:
        """Orthonormal columns (D, d) that span the subspace, in the data's own units."""
        if self.columns is None:
            return self.form.basis.clone()
        return orthonormalize((self.columns.widen(self.form.basis.T) * self.columns.scale).T)

    @torch.no_grad()
    def score(self, x: Any, t: Any, y: Any = None) -> Tensor:
        """The score at x (n, D) and t (n,) or one time. On normalised data it is pulled back to their units."""
        rows, t = self.rows(x), as_tensor(t, "t").reshape(-1)
        require(len(t) in (1, len(rows)), f"t has {len(t)} times for {len(rows)} rows.")
        require(((t > 0) & t.isfinite()).all(), "t must be positive and finite.")
        labels, t = self.labels(y, len(rows)), t.expand(len(rows))
        result = torch.empty_like(rows, dtype=torch.float32 if _is_single(x) else torch.float64)
        size = min(BATCH, block_rows(self.width))
        for block in (slice(start, start + size) for start in range(0, len(rows), size)):
            form = self.given(None if labels is None else labels[block])
            score = form(self.encode(rows[block]), t[block])
            result[block] = self.columns.pull_back(score) if self.columns else score
        return result.reshape(len(rows), *self.layout.shape) if np.ndim(x) > 2 else result

    def sample(self, n: int, seed: int | None = None, y: Any = None) -> Tensor:
        """n new rows, in the data's shape. A conditional model with no `y` draws labels like the training rows'."""
        draws = self.draws(n, seed, y)
        require_memory(n * self.width * self.dtype.itemsize, f"A sample of n={n:,} rows")
        result = torch.empty(n, self.width, dtype=self.dtype)
        start = 0
        for block in draws.rows():
            result[start : start + len(block)] = block
            start += len(block)
        return result.reshape(n, *self.layout.shape)

    def draws(self, n: int, seed: int | None = None, y: Any = None) -> "Draws":
        """The rows of `sample`, to be made a batch at a time."""
        require(isinstance(n, Integral) and n >= 0, f"n must be a whole number of rows, not {n!r}.")
        seed = secrets.randbits(63) if seed is None else int(seed)
        if self.conditions and y is None:
            seen = self.conditions.seen
            return Draws(self, n, seed, seen[torch.randint(len(seen), (n,), generator=stream(seed, "labels"))])
        return Draws(self, n, seed, self.labels(y, n))

    def save(self, folder: str | Path) -> None:
        """Write a new folder that `lowdiff.load` and `lowdiff-sample` read. It holds none of the rows."""
        runs.require_empty(Path(folder), "save")
        with runs.locked(Path(folder)):
            self.record.write(Path(folder))

    def rows(self, x: Any, gaps: bool = False) -> Tensor:
        """x as float64 rows (n, D). A data frame's columns are found by name."""
        if self.layout.names and hasattr(x, "columns"):
            present = {str(name): name for name in x.columns}
            missing = [name for name in self.layout.names if name not in present]
            require(not missing, f"x lacks the columns {', '.join(missing[:5])}.")
            x = x[[present[name] for name in self.layout.names]]
        rows = as_tensor(x, "x")
        fits = list(rows.shape[1:]) in (self.layout.shape, [self.width])
        require(fits, f"x must have shape (n, {self.width}), not {tuple(rows.shape)}.")
        require(not rows.isinf().any(), "x has infinite values.")
        require(gaps or not rows.isnan().any(), "x has gaps (NaN). Fill them with `impute` first.")
        return rows.flatten(1)

    def labels(self, y: Any, n: int) -> Tensor | None:
        """y encoded for n rows."""
        require(self.conditions or y is None, "y was given, but this model was fitted with no condition.")
        return self.conditions.encode(y, n) if self.conditions else None

    def given(self, labels: Tensor | None) -> Score:
        """The score for these encoded labels, which broadcast against the denoiser's input."""
        if labels is None:
            return self.form
        return replace(self.form, denoiser=partial(self.form.denoiser, y=labels))  # type: ignore[call-arg]

    def standardize(self, rows: Tensor) -> Tensor:
        """Rows with their columns centred and scaled, if the model does that, in float64."""
        return self.columns.standardize(rows) if self.columns else rows.double()

    def encode(self, rows: Tensor) -> Tensor:
        """Rows in the data's units as rows in the model's coordinates."""
        return self.columns.encode(rows) if self.columns else rows.double()

    def decode(self, rows: Tensor) -> Tensor:
        """Rows in the model's coordinates as valid rows in the data's units."""
        rows = self.columns.decode(rows) if self.columns else rows
        return self.margins.apply(rows) if self.margins else rows


@dataclass(frozen=True)
class Draws:
    """A sample in batches, each a function of the seed and its number. Only `rows` touches D."""

    model: Model
    n: int
    seed: int
    labels: Tensor | None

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
        generator = stream(self.seed, "latents", batch, device=device)
        return self.model.sampler.latents(form, self.plan, stop - start, generator, self.model.dtype)

    def rows(self, latents: Iterable[Tensor] | None = None) -> Iterator[Tensor]:
        """Blocks of rows (b, D), from these batches of latents or from its own."""
        variance, generator = orthogonal_variance(self.plan), stream(self.seed, "orthogonal")
        for batch in map(self.latents, range(self.batches)) if latents is None else latents:
            for u in batch.split(block_rows(8 * self.model.width)):
                yield self.model.decode(self.model.form.lift(u, variance, generator))


def as_tensor(x: Any, name: str) -> Tensor:
    """x in float64 on the CPU."""
    if isinstance(x, Tensor):
        return x.detach().to("cpu", torch.float64)
    try:
        return torch.from_numpy(np.array(x, dtype=np.float64, order="C"))
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from None


def _is_single(x: Any) -> bool:
    return getattr(getattr(x, "dtype", None), "itemsize", 8) < 8
