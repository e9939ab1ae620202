"""The one form that every score here has, learned or exact (Lemma 1 and the class S_NN)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lowdiff.linalg import complement
from lowdiff.process import alpha, h

Denoiser = Callable[[Tensor, Tensor], Tensor]
"""f(u, t), which estimates alpha E[z | u]. u is (..., d), and t is (..., 1) and broadcasts against it."""


@dataclass(frozen=True)
class Remainder:
    """A Gaussian off the subspace, with covariance P: `variances` along `axes`, `noise` in the rest."""

    noise: float
    axes: Tensor  # (D, r), orthonormal and orthogonal to the basis
    variances: Tensor  # (r,)

    @classmethod
    def isotropic(cls, noise: float, ambient_dim: int) -> "Remainder":
        axes = torch.zeros(ambient_dim, 0, dtype=torch.float64)
        return cls(noise, axes, axes.sum(0))

    def apply(self, function: Callable[[Tensor], Tensor], r: Tensor) -> Tensor:
        """function(P) r, for rows r that lie off the subspace."""
        rest = function(r.new_tensor(self.noise))
        return (
            rest * r
            + ((function(self.variances.to(r)) - rest) * (r @ self.axes.to(r))) @ self.axes.to(r).T
        )


@dataclass(frozen=True)
class Score:
    """s(x, t) = V (f(V'x, t) - V'x) / h - (alpha^2 P + h I)^-1 (I - VV') x.

    With no remainder, P = 0 and this is the paper's (V f(V'x, t) - x) / h.
    """

    basis: Tensor  # V, (D, d)
    denoiser: Denoiser  # f
    mean: Tensor  # of V'x, (d,)
    covariance: Tensor  # of V'x, (d, d)
    remainder: Remainder | None = None

    def __call__(self, x: Tensor, t: Tensor) -> Tensor:
        """The score (n, D) at x (n, D) and t (n,)."""
        on_support, orthogonal = self.parts(x, t)
        return on_support + orthogonal

    def parts(self, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        """The on-support and the orthogonal score of Lemma 1."""
        V, t = self.basis.to(x), t[:, None]
        u = x @ V
        on_support = ((self.denoiser(u, t) - u) / h(t)) @ V.T
        r = complement(x, V)
        if self.remainder is None:
            return on_support, -r / h(t)
        return on_support, -self.remainder.apply(lambda p: 1 / (alpha(t) ** 2 * p + h(t)), r)

    @property
    def noise(self) -> float:
        """The variance in the directions that neither the basis nor the remainder's axes span."""
        return self.remainder.noise if self.remainder else 0.0

    @property
    def axes(self) -> Tensor:
        """The basis and the remainder's axes, side by side."""
        return torch.cat([self.basis, self.remainder.axes], 1) if self.remainder else self.basis

    def within(self, Q: Tensor) -> "Score":
        """The same score in the coordinates Q'x, for orthonormal columns Q whose span holds `axes`."""
        remainder = self.remainder and replace(self.remainder, axes=Q.T @ self.remainder.axes)
        return replace(self, basis=Q.T @ self.basis, remainder=remainder)

    def lift(self, u: Tensor, variance: float, generator: torch.Generator) -> Tensor:
        """Rows Vu + r, with r drawn off the subspace: from the remainder, else with this variance."""
        V = self.basis.to(u)
        e = torch.empty(len(u), len(V), dtype=u.dtype, device=u.device)
        if self.remainder is None:
            e.normal_(std=variance**0.5, generator=generator)
            return e.addmm_(u - e @ V, V.T)
        r = self.remainder.apply(torch.sqrt, complement(e.normal_(generator=generator), V))
        return r.addmm_(u, V.T)
