"""A synthetic problem for a notebook: rows to train on, and the true error of any score function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from lowdiff.data import Source
from lowdiff.errors import require
from lowdiff.latents.truth import Truth
from lowdiff.metrics.score import squared_errors, summary
from lowdiff.metrics.subspace import distance
from lowdiff.model.given import as_tensor
from lowdiff.process import Schedule
from lowdiff.rng import stream


@dataclass(frozen=True, repr=False)
class Problem:
    """The data of `lowdiff-train` under the same settings and seed, and their truth."""

    source: Source
    truth: Truth
    schedule: Schedule
    seed: int

    def __repr__(self) -> str:
        return f"Problem(ambient_dim={len(self.basis)}, latent_dim={self.truth.latent.dim}, {self.schedule})"

    @cached_property
    def rows(self) -> Tensor:
        """The rows to train on, (n, D)."""
        return self.source.load().rows

    @property
    def basis(self) -> Tensor:
        """A, (D, d)."""
        return self.truth.basis

    def score(self, x: Any, t: Any) -> Tensor:
        """The exact score at x (n, D) and t (n,) or one time, in float64."""
        rows = as_tensor(x, "x")
        return self.truth.score(rows, as_tensor(t, "t").reshape(-1).expand(len(rows)))

    def score_error(
        self, score: Callable[[Tensor, Tensor], Any], draws: int = 16384, **options: Any
    ) -> float:
        """Theorem 2's error of `score(x, t)`: the mean over [t0, T] of its squared distance from the exact score."""
        return self.errors(score, draws, **options)["score_error"]

    def errors(
        self,
        score: Callable[[Tensor, Tensor], Any],
        draws: int = 16384,
        dtype: torch.dtype = torch.float32,
    ) -> dict[str, Any]:
        """The error, its standard error, its parts on and off the subspace, and their curves over t.

        `score` gets tensors x (n, D) and t (n,) of this dtype, and returns an array or a tensor (n, D).
        """
        require(draws >= 2, f"draws must be at least 2, not {draws}.")

        def checked(x: Tensor, t: Tensor) -> Tensor:
            result = as_tensor(score(x.to(dtype, copy=True), t.to(dtype, copy=True)), "The score")
            require(
                result.shape == x.shape,
                f"The score has shape {tuple(result.shape)} for x of {tuple(x.shape)}.",
            )
            require(result.isfinite().all(), "The score has values that are not finite.")
            return result

        t, weights = self.schedule.quadrature(draws)
        return summary(
            squared_errors(checked, self.truth, t, stream(self.seed, "evaluation", "score")),
            t,
            weights,
        )

    def subspace_error(self, basis: Any) -> float:
        """|VV' - AA'|_F^2, where V is an orthonormal basis of these columns (D, k)."""
        V = as_tensor(basis, "basis")
        require(
            V.ndim == 2 and len(V) == len(self.basis),
            f"basis must have shape ({len(self.basis)}, k).",
        )
        return distance(torch.linalg.qr(V).Q, self.basis)
