"""Linear observations of a row, as a Gaussian likelihood of its latent, and the way back to whole rows.

In standardised columns a row is Qc + sigma (I - QQ')e. Q holds the basis and the remainder's axes, and c holds
the stretched latent and the remainder's coordinates w. An observation has the precision Lambda and the
information eta about c. Integrating w out leaves the likelihood of the latent.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from lowdiff.conditioning.posterior import Evidence
from lowdiff.linalg import complement
from lowdiff.process import normal_like

JITTER = 1e-10
"""Exact observations get this share of the leading variance as noise, which keeps the algebra finite."""
PROOF = 5.0
"""The nats by which noise of its own must explain a row better, before the row is given any."""


@dataclass(frozen=True)
class Factors:
    Q: Tensor  # (D, d + r)
    scales: Tensor  # (d + r,), such that c = scales [z, standard normals]
    d: int
    noise: float  # sigma^2
    variances: Tensor | None  # of c, (d + r,), where a row may be rougher than the model allows

    @property
    def jitter(self) -> float:
        return JITTER * self.scales.max().item() ** 2


class Observation(ABC):
    """Of a block of rows. A subclass gives B (rows, k, k) and b (rows, k), where b = B'c + N(0, I)."""

    def __init__(self, factors: Factors, B: Tensor, b: Tensor) -> None:
        self.factors, self.b, d = factors, b, factors.d
        B = factors.scales[:, None] * B
        self.of_z, self.of_w = B[:, :d], B[:, d:]
        # A QR of the stacked square roots eliminates w without squaring a precision of 1e10.
        r = self.of_w.shape[1]
        prior = torch.eye(r, r + d + 1, dtype=b.dtype).expand(len(b), -1, -1)
        stacked = torch.cat([self.of_w.mT.expand(len(b), -1, -1), self.of_z.mT.expand(len(b), -1, -1), b[..., None]], 2)
        self.R = torch.linalg.qr(torch.cat([stacked, prior], 1), mode="r")[1]
        self.evidence = Evidence(self.R[:, r : r + d, r:-1].mT, self.R[:, r : r + d, -1])

    def rows(self, z: Tensor, generator: torch.Generator) -> Tensor:
        """Whole rows (rows, draws, D), given the observation and the latents z (rows, draws, d)."""
        Q, r = self.factors.Q, self.of_w.shape[1]
        known = self.R[:, :r, -1:] - self.R[:, :r, r:-1] @ z.mT
        w = torch.linalg.solve_triangular(self.R[:, :r, :r], known + normal_like(known, generator), upper=True)
        inside = (torch.cat([z, w.mT], 2) * self.factors.scales) @ Q.T
        guess = inside + self.factors.noise**0.5 * complement(normal_like(inside, generator), Q)
        return guess + self.correction(guess, generator)

    @abstractmethod
    def correction(self, guess: Tensor, generator: torch.Generator) -> Tensor:
        """What turns a prior draw of the part outside Q into a posterior one (Matheron's rule)."""


def roughness(values: Tensor, covariance: Tensor, largest: Tensor) -> Tensor:
    """The white noise (rows, 1) that best explains each row's values (rows, k) beside this covariance, or 0.

    A row that is noisier than the training rows, or rounded, lies far out along the smallest components. Taken at
    its word, it would throw the hidden cells far off.
    """
    variances, axes = torch.linalg.eigh(covariance)
    tried = largest * torch.cat([torch.zeros(1), torch.logspace(-10, -1, 19)]).double()
    total = variances[..., None] + tried
    cost = (total.log() + (axes.mT @ values[..., None]) ** 2 / total).sum(1) / 2 + PROOF * (tried > 0)
    return tried[cost.argmin(1), None]


class Cells(Observation):
    """Rows (rows, D) with NaN for hidden cells.

    On an eigenvector of Q_o'Q_o with eigenvalue g, the seen cells measure c with variance sigma^2 (1 - g) / g.
    """

    def __init__(self, factors: Factors, x: Tensor) -> None:
        Q, self.x = factors.Q, x
        g, self.turn = torch.linalg.eigh((~x.isnan()[:, None] * Q.T) @ Q)
        seen, self.variance = g > 1e-12, factors.noise * (1 - g).clamp_min(0) + factors.jitter
        sums = ((x.nan_to_num() @ Q)[:, None] @ self.turn)[:, 0]
        values = torch.where(seen, sums / g.sqrt(), 0)
        if factors.variances is not None:
            loadings = factors.variances.sqrt()[:, None] * self.turn * (seen * g).sqrt()[:, None]
            own = torch.where(seen, self.variance, 1000 * factors.variances.max())  # so the unseen have no say
            self.variance += roughness(values, loadings.mT @ loadings + own.diag_embed(), factors.variances.max())
        b = values / self.variance.sqrt()
        super().__init__(factors, self.turn * (seen * g / self.variance).sqrt()[:, None], b)

    def correction(self, guess: Tensor, generator: torch.Generator) -> Tensor:
        Q, miss = self.factors.Q, self.x[:, None] - guess
        along = (miss.nan_to_num() @ Q @ self.turn) * (self.factors.noise / self.variance[:, None])
        return torch.where(miss.isnan(), -(along @ self.turn.mT) @ Q.T, miss)


class Measurements(Observation):
    """values (rows, m) = M x + noise_std N(0, I), for one M (m, D) whose rows have unit length."""

    def __init__(self, factors: Factors, M: Tensor, values: Tensor, noise_std: Tensor) -> None:
        self.M, self.values, self.noise_std = M, values, noise_std
        self.outside = factors.noise * complement(M, factors.Q)
        self.root = torch.linalg.cholesky(self.outside @ M.T + torch.diag(noise_std**2 + factors.jitter))
        white = torch.linalg.solve_triangular(self.root, torch.cat([M @ factors.Q, values.T], 1), upper=False)
        k = factors.Q.shape[1]
        white = torch.nn.functional.pad(white, (0, 0, 0, max(0, k - len(M))))
        turn, R = torch.linalg.qr(white[:, :k])
        super().__init__(factors, R.T[None], white[:, k:].T @ turn)

    def correction(self, guess: Tensor, generator: torch.Generator) -> Tensor:
        miss = self.values[:, None] - guess @ self.M.T
        miss += self.noise_std * normal_like(miss, generator)
        return torch.cholesky_solve(miss.flatten(0, 1).T, self.root).T.reshape(miss.shape) @ self.outside
