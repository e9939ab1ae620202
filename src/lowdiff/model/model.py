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

from lowdiff import storage
from lowdiff.errors import InputError, require, require_memory
from lowdiff.inference.guidance import Reward
from lowdiff.inference.observations import Reference
from lowdiff.inference.smc import Chain, Effort
from lowdiff.linalg import block_rows, large_empty, orthonormalize
from lowdiff.model import posterior
from lowdiff.model.draws import BATCH, Draws
from lowdiff.model.record import Record
from lowdiff.preprocessing.equations import Equations
from lowdiff.preprocessing.labels import Conditions
from lowdiff.preprocessing.transform import ColumnTransform, Transform
from lowdiff.process import Schedule
from lowdiff.rng import stream
from lowdiff.samplers import Multistep, Sampler
from lowdiff.score import Score
from lowdiff.tables import Layout

MOST_LATENTS = 512
BEST_GUESS = {"draws": 32, "steps": 16}


@dataclass(frozen=True, repr=False)
class Model:
    """A fitted model. Its methods take arrays or tensors, work in the data's own units, and return tensors."""

    form: Score  # in the model's coordinates
    transform: Transform  # between the data's units and the standard rows y
    spread: Tensor  # (d,): the latent is V'y / spread
    conditions: Conditions | None
    schedule: Schedule
    sampler: Sampler
    layout: Layout
    record: Record
    _chains: dict[int, Chain] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return (
            f"Model(columns={self.width}, latent_dim={self.form.basis.shape[1]}, {self.schedule})"
        )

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
        """Of samples."""
        return self.transform.dtype

    @cached_property
    def basis(self) -> Tensor:
        """Orthonormal columns (D, d) that span the subspace, in the data's units. Bent columns count by their size."""
        table = self.transform.uncalibrated()
        if not isinstance(table, ColumnTransform):
            return self.form.basis.clone()
        variances = self._reference(self.form.noise).gaussian.variances
        directions = self.form.basis.T * table.spread(variances) / variances.sqrt()
        return orthonormalize(table.widen(directions, offset=False).T)

    @cached_property
    def reference(self) -> Reference:
        """The Gaussian with the model's moments. With no remainder, rows lie on the subspace."""
        d = len(self.spread)
        require(
            d <= MOST_LATENTS,
            f"impute and log_prob take up to {MOST_LATENTS} latent dimensions, not {d:,}.",
        )
        return self._reference(self.form.noise)

    @cached_property
    def density_reference(self) -> Reference:
        """Rows on a subspace have no density, so a model with no remainder gets that of P_t0."""
        reference = self.reference
        return reference if self.form.remainder else self._reference(-math.expm1(-self.schedule.t0))

    def _reference(self, noise: float) -> Reference:
        return Reference.of(self.form, self.spread, self.schedule, noise)

    @torch.no_grad()
    def score(self, x: Any, t: Any, y: Any = None) -> Tensor:
        """The score at x (n, D) and t (n,) or one time. That of a table is pulled back to its units."""
        rows, t = self.rows(x), as_tensor(t, "t").reshape(-1)
        require(len(t) in (1, len(rows)), f"t has {len(t)} times for {len(rows)} rows.")
        require(((t > 0) & t.isfinite()).all(), "t must be positive and finite.")
        labels, t = self.labels(y, len(rows), x), t.expand(len(rows))
        result = torch.empty_like(rows, dtype=_float_type(x))
        size, transform = min(BATCH, block_rows(self.width)), self.transform.uncalibrated()
        for block in (slice(start, start + size) for start in range(0, len(rows), size)):
            form = self.given(None if labels is None else labels[block])
            score = form(self._whiten(transform.points(rows[block])), t[block])
            result[block] = transform.pull_back(self._whiten(score), rows[block])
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
            features: A matrix (D, k). The reward then gets rows @ features, which
                is free of D where the columns in it are not bent.
        """
        require(isinstance(n, Integral) and n >= 0, f"n must be a whole number of rows, not {n!r}.")
        require(math.isfinite(strength), f"strength must be finite, not {strength}.")
        require(
            reward or (features is None and strength == 1), "strength and features need a reward."
        )
        seed = _seed(seed)
        if self.conditions and y is None:
            seen = self.conditions.seen
            labels: Tensor | None = seen[
                torch.randint(len(seen), (n,), generator=stream(seed, "labels"))
            ]
        else:
            labels = self.labels(y, n)
        return Draws(
            self, n, seed, labels, self._on_latents(reward, features) if reward else None, strength
        )

    def _on_latents(self, reward: Reward, features: Any) -> Reward:
        directions = self.spread[:, None] * self.form.basis.T
        if features is None:
            return lambda z: reward(self.transform.smooth(z @ directions).to(self.dtype))
        W = as_tensor(features, "features")
        require(
            W.ndim in (1, 2) and len(W) == self.width,
            f"features must have shape ({self.width}, k).",
        )

        def of_latents(z: Tensor) -> Tensor:
            return self.transform.smooth(z @ directions) @ W

        matrix = W.reshape(len(W), -1).T
        if not Equations.of(
            self.transform, matrix, 0 * matrix[:, 0], torch.ones_like(directions[0])
        ).is_linear:
            return lambda z: reward(of_latents(z).to(self.dtype))
        origin = of_latents(0 * self.spread[None])
        slopes = of_latents(torch.eye(len(self.spread), dtype=W.dtype)) - origin
        return lambda z: reward((origin + z @ slopes).to(self.dtype))

    def impute(
        self,
        x: Any,
        seed: int | None = None,
        draws: int | None = None,
        y: Any = None,
        **effort: int,
    ) -> Tensor:
        """x with its missing cells filled: with the best guess, (n, ...), or with `draws` draws, (draws, n, ...).

        The best guess is the valid row nearest to the posterior mean. More `particles` and `steps` bring both
        nearer to the model's exact posterior.
        """
        rows = self.rows(x, gaps=True)
        labels = self.labels(y, len(rows), x)
        if draws is None:
            settings = Effort(_seed(seed or 0), **BEST_GUESS | effort)
            filled = posterior.best_guess(self, rows, labels, settings)
        else:
            filled = posterior.fill(self, rows, labels, Effort(_seed(seed), draws, **effort))
        filled = filled.to(_float_type(x))
        return filled.unflatten(-1, self.layout.shape) if np.ndim(x) > 2 else filled

    def interval(
        self, x: Any, level: float = 0.9, seed: int | None = None, y: Any = None, **effort: int
    ) -> Tensor:
        """x twice, (2, n, ...): with the lower and the upper end of each missing cell's central interval."""
        require(0 < level <= 0.99, f"level must be above 0 and at most 0.99, not {level}.")
        rows = self.rows(x, gaps=True)
        rank = max(
            1, round(32 * (1 - level))
        )  # the k-th smallest of m draws has k / (m + 1) below it, on average
        settings = Effort(
            _seed(seed or 0),
            **BEST_GUESS | {"draws": math.ceil(2 * rank / (1 - level) - 1.001)} | effort,
        )
        ends = posterior.extremes(self, rows, self.labels(y, len(rows), x), settings, rank).to(
            _float_type(x)
        )
        return ends.unflatten(-1, self.layout.shape) if np.ndim(x) > 2 else ends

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
        M, values, noise = (
            torch.atleast_2d(as_tensor(a, "A measurement")) for a in (matrix, values, noise_std)
        )
        require(
            M.shape[1:] == (self.width,),
            f"The matrix must have shape (m, {self.width}), not {tuple(M.shape)}.",
        )
        require(
            values.shape[1:] == (len(M),),
            f"The values must have shape (n, {len(M)}), not {tuple(values.shape)}.",
        )
        require(
            noise.shape in ((1, 1), (1, len(M))) and (noise >= 0).all(),
            "noise_std must be 1 or m numbers >= 0.",
        )
        require(all(a.isfinite().all() for a in (M, values, noise)), "Measurements must be finite.")
        settings = Effort(_seed(seed), 1 if draws is None else draws, **effort)
        rows = posterior.measure(self, M, values, noise[0], self.labels(y, len(values)), settings)
        return rows.unflatten(2, self.layout.shape)[0 if draws is None else slice(None)]

    def log_prob(self, x: Any, y: Any = None, nodes: int = 48) -> Tensor:
        """The log density of each row under the law of `sample`, (n,), in nats and in the data's units.

        It is a probability in discrete and rounded cells. Missing cells are integrated out.
        The latent is taken at t0. Off the subspace it is the remainder's density; a model with none gives that of
        P_t0, since rows exactly on a subspace have no density.
        """
        require(
            isinstance(nodes, Integral) and 2 <= nodes <= 10_000,
            "nodes must be between 2 and 10,000.",
        )
        rows = self.rows(x, gaps=True)
        law = posterior.model_log_ratio(self, self.labels(y, len(rows), x), nodes)
        return posterior.log_probabilities(self, rows, [law])[0]

    def chain(self, steps: int) -> Chain:
        """What posterior sampling needs of the prior. It is worked out once for each number of steps."""
        if steps not in self._chains:
            draws = replace(
                self, sampler=Multistep(24, False), schedule=replace(self.schedule, eta=None)
            ).draws(1024, 0)
            z, generator = draws.latents(0).double(), stream(0, "chain")
            self._chains[steps] = Chain.of(
                self.given(draws.labels), z, self.schedule, steps, generator
            )
        return self._chains[steps]

    def save(self, folder: str | Path) -> None:
        """Write a new folder that `lowdiff.load` and `lowdiff-sample` read. It holds none of the rows."""
        storage.require_empty(Path(folder), "save")
        with storage.locked(Path(folder)):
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
        rows = self.transform.without_codes(rows.flatten(1))
        require(
            gaps or not rows.isnan().any(), "x has missing values. Fill them with `impute` first."
        )
        return rows

    def labels(self, y: Any, n: int, x: Any = None) -> Tensor | None:
        """y encoded for n rows. With no y, a data frame x may have the labels among its columns."""
        if y is None and self.conditions:
            present = {str(name): name for name in getattr(x, "columns", ())}
            y = {
                name: x[present[name]] for name in self.conditions.columns if name in present
            } or None
        require(
            self.conditions or y is None,
            "y was given, but this model was fitted with no condition.",
        )
        return self.conditions.encode(y, n) if self.conditions else None

    def given(self, labels: Tensor | None) -> Score:
        """The score for these encoded labels, which broadcast against the denoiser's input."""
        if labels is None:
            return self.form
        return replace(self.form, denoiser=partial(self.form.denoiser, y=labels))  # type: ignore[call-arg]

    def _whiten(self, y: Tensor) -> Tensor:
        """y with its part in the subspace divided by the spread. This map is symmetric."""
        return y + ((y @ self.form.basis) * (1 / self.spread - 1)) @ self.form.basis.T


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
    require(
        seed is None or isinstance(seed, Integral), f"seed must be a whole number, not {seed!r}."
    )
    return secrets.randbits(63) if seed is None else int(seed)
