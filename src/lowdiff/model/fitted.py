"""What `fit` and `load` return."""

import math
import secrets
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowdiff import runs
from lowdiff.conditioning.guidance import Reward
from lowdiff.conditioning.posterior import Chain, Effort
from lowdiff.encoding.columns import Columns
from lowdiff.encoding.labels import Conditions
from lowdiff.encoding.margins import Margins
from lowdiff.errors import InputError, require
from lowdiff.limits import require_memory
from lowdiff.linalg import block_rows, large_empty, orthonormalize
from lowdiff.model import questions
from lowdiff.model.draws import BATCH, Draws
from lowdiff.model.record import Record
from lowdiff.process import Schedule
from lowdiff.samplers import Multistep, Sampler
from lowdiff.score import Score
from lowdiff.streams import stream
from lowdiff.tables import Layout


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
    _chains: dict[int, Chain] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"Model(columns={self.width}, latent_dim={self.form.basis.shape[1]}, {self.schedule})"

    @property
    def width(self) -> int:
        return math.prod(self.layout.shape)

    @property
    def names(self) -> list[str] | None:
        """Of the columns that are modelled, in the order of a sample's."""
        return self.layout.names

    @property
    def notes(self) -> list[str]:
        """What the fit left out and chose."""
        return self.record.facts["notes"]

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
        labels, t = self.labels(y, len(rows), x), t.expand(len(rows))
        result = torch.empty_like(rows, dtype=_float_type(x))
        size = min(BATCH, block_rows(self.width))
        for block in (slice(start, start + size) for start in range(0, len(rows), size)):
            form = self.given(None if labels is None else labels[block])
            score = form(self.encode(rows[block]), t[block])
            result[block] = self.columns.pull_back(score) if self.columns else score
        return result.reshape(len(rows), *self.layout.shape) if np.ndim(x) > 2 else result

    def sample(self, n: int, seed: int | None = None, y: Any = None, **guidance: Any) -> Tensor:
        """n new rows, in the data's shape. The arguments are those of `draws`."""
        draws = self.draws(n, seed, y, **guidance)
        require_memory(n * self.width * self.dtype.itemsize, f"A sample of n={n:,} rows")
        result = large_empty(n, self.width, self.dtype)
        start = 0
        for block in draws.rows():
            result[start : start + len(block)] = block
            start += len(block)
        return result.reshape(n, *self.layout.shape)

    def draws(
        self,
        n: int,
        seed: int | None = None,
        y: Any = None,
        reward: Reward | None = None,
        strength: float = 1.0,
        features: Any = None,
    ) -> Draws:
        """The rows of `sample`, to be made a batch at a time.

        Args:
            n: How many.
            seed: With None, each call draws other rows.
            y: The labels of a conditional model. With None, they are drawn like those of the training rows.
            reward: A torch function from rows (b, D) to rewards (b,), which the sample is steered towards.
            strength: How hard it is steered.
            features: A matrix (D, k). The reward then gets rows @ features, and a step's cost is free of D.
        """
        require(isinstance(n, Integral) and n >= 0, f"n must be a whole number of rows, not {n!r}.")
        require(math.isfinite(strength), f"strength must be finite, not {strength}.")
        require(reward or (features is None and strength == 1), "strength and features need a reward.")
        seed = _seed(seed)
        if self.conditions and y is None:
            seen = self.conditions.seen
            labels: Tensor | None = seen[torch.randint(len(seen), (n,), generator=stream(seed, "labels"))]
        else:
            labels = self.labels(y, n)
        return Draws(self, n, seed, labels, self._on_latents(reward, features) if reward else None, strength)

    def _on_latents(self, reward: Reward, features: Any) -> Reward:
        origin, directions = torch.zeros(self.width, dtype=torch.float64), self.form.basis.T
        if columns := self.columns:
            origin, directions = columns.centre, columns.widen(columns.spread[:, None] * directions) * columns.scale
        if features is not None:
            W = as_tensor(features, "features")
            require(W.ndim in (1, 2) and len(W) == self.width, f"features must have shape ({self.width}, k).")
            origin, directions = origin @ W, directions @ W
        return lambda z: reward((origin + z @ directions).to(self.dtype))

    def impute(self, x: Any, seed: int | None = None, draws: int | None = None, y: Any = None, **effort: int) -> Tensor:
        """x with its NaN cells drawn given the others: (n, ...), or (draws, n, ...) if `draws` is given.

        More `particles` and `steps` bring the draws nearer to the model's exact posterior.
        """
        rows = self.rows(x, gaps=True)
        settings = Effort(_seed(seed), 1 if draws is None else draws, **effort)
        filled = questions.fill(self, rows, self.labels(y, len(rows), x), settings).to(_float_type(x))
        filled = filled.unflatten(2, self.layout.shape) if np.ndim(x) > 2 else filled
        return filled[0] if draws is None else filled

    def given_measurements(
        self,
        matrix: Any,
        values: Any,
        noise_std: Any = 0.0,
        seed: int | None = None,
        draws: int | None = None,
        y: Any = None,
        **effort: int,
    ) -> Tensor:
        """Rows x given values = matrix @ x + noise, for a matrix (m, D) and values (n, m), shaped as in `impute`."""
        M, values, noise = (torch.atleast_2d(as_tensor(a, "A measurement")) for a in (matrix, values, noise_std))
        require(M.shape[1:] == (self.width,), f"The matrix must have shape (m, {self.width}), not {tuple(M.shape)}.")
        require(values.shape[1:] == (len(M),), f"The values must have shape (n, {len(M)}), not {tuple(values.shape)}.")
        require(noise.shape in ((1, 1), (1, len(M))) and (noise >= 0).all(), "noise_std must be 1 or m numbers >= 0.")
        require(all(a.isfinite().all() for a in (M, values, noise)), "Measurements must be finite.")
        settings = Effort(_seed(seed), 1 if draws is None else draws, **effort)
        rows = questions.measure(self, M, values, noise[0], self.labels(y, len(values)), settings)
        return rows.unflatten(2, self.layout.shape)[0 if draws is None else slice(None)]

    def log_prob(self, x: Any, y: Any = None, nodes: int = 48) -> Tensor:
        """The log density of each row, (n,), in nats and in the data's units.

        The latent is taken at t0. Off the subspace it is the remainder's density; a model with none gives that of
        P_t0, since rows exactly on a subspace have no density.
        """
        require(isinstance(nodes, Integral) and 2 <= nodes <= 10_000, "nodes must be between 2 and 10,000.")
        rows = self.rows(x)
        return questions.log_density(self, rows, self.labels(y, len(rows), x), nodes)

    def chain(self, steps: int) -> Chain:
        """What posterior sampling needs of the prior. It is worked out once for each number of steps."""
        if steps not in self._chains:
            draws = replace(self, sampler=Multistep(24, False), schedule=replace(self.schedule, eta=None)).draws(
                1024, 0
            )
            z, generator = draws.latents(0).double(), stream(0, "chain")
            self._chains[steps] = Chain.of(self.given(draws.labels), z, self.schedule, steps, generator)
        return self._chains[steps]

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

    def labels(self, y: Any, n: int, x: Any = None) -> Tensor | None:
        """y encoded for n rows. With no y, a data frame x may have the labels among its columns."""
        if y is None and self.conditions:
            present = {str(name): name for name in getattr(x, "columns", ())}
            y = {name: x[present[name]] for name in self.conditions.columns if name in present} or None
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
        return self.margins.clip(self.margins.match(rows)) if self.margins else rows


def as_tensor(x: Any, name: str) -> Tensor:
    """x in float64 on the CPU."""
    if isinstance(x, Tensor):
        return x.detach().to("cpu", torch.float64)
    try:
        return torch.from_numpy(np.array(x, dtype=np.float64, order="C"))
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from None


def _float_type(x: Any) -> torch.dtype:
    """Of a result for the input x: float32 for floats of up to that size, else float64."""
    name = str(getattr(x, "dtype", ""))
    return torch.float32 if name.endswith(("float16", "float32")) else torch.float64


def _seed(seed: int | None) -> int:
    require(seed is None or isinstance(seed, Integral), f"seed must be a whole number, not {seed!r}.")
    return secrets.randbits(63) if seed is None else int(seed)
