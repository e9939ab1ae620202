"""A distribution whose score is known: x = Az + sigma e (Assumption 1, with optional noise)."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lowdiff.latents import Latent
from lowdiff.linalg import block_rows, jacobians, largest_norm
from lowdiff.process import Schedule, alpha, diffuse, h, normal_like
from lowdiff.rng import stream
from lowdiff.score import Remainder, Score


@dataclass(frozen=True)
class Truth:
    basis: Tensor  # A, (D, d)
    latent: Latent
    noise_std: float = 0.0

    def rows(
        self, n: int, generator: torch.Generator, dtype: torch.dtype = torch.float64
    ) -> Tensor:
        """Draws of x, (n, D)."""
        x = self.latent.sample(n, generator).to(dtype) @ self.basis.to(dtype).T
        if self.noise_std:
            for block in x.split(block_rows(x.shape[1])):
                block.add_(normal_like(block, generator), alpha=self.noise_std)
        return x

    def latents(self, n: int, generator: torch.Generator) -> Tensor:
        """Draws of A'x, (n, d): z with its share of the noise."""
        z = self.latent.sample(n, generator)
        return z + self.noise_std * normal_like(z, generator)

    def denoiser(self, u: Tensor, t: Tensor) -> Tensor:
        """The paper's g(u, t) = alpha E[A'x | u] = u + h grad log p_t(u)."""
        flat = u.double().reshape(-1, u.shape[-1])
        t = t.double().expand(*u.shape[:-1], 1).reshape(-1, 1)
        variance = (alpha(t) * self.noise_std) ** 2 + h(t)
        clean = alpha(t) * self.latent.posterior_mean(flat, alpha(t), variance)
        return torch.lerp(flat, clean, h(t) / variance).reshape(u.shape).to(u.dtype)

    @property
    def score(self) -> Score:
        mean, covariance = self.latent.moments()
        noise = self.noise_std**2
        remainder = Remainder.isotropic(noise, len(self.basis)) if noise else None
        return Score(
            self.basis, self.denoiser, mean, covariance + noise * torch.eye(len(mean)), remainder
        )

    def within(self, Q: Tensor) -> "Truth":
        """The distribution of Q'x, for orthonormal columns Q whose span holds A."""
        return replace(self, basis=Q.T @ self.basis)

    def radius(self, schedule: Schedule, epsilon: float) -> float:
        """The half-width of the box over which Theorem 1 takes tau, for an error epsilon."""
        d = self.latent.dim
        return math.sqrt(d * max(1.0, math.log(d / (schedule.t0 * epsilon))))

    def constants(self, schedule: Schedule, epsilon: float) -> dict[str, float]:
        """c0, beta and tau. One with no closed form is named NAME_measured: its value over draws of P_t.

        A measured beta or tau is a lower bound on the supremum that the paper means.
        """
        exact = self.latent.exact_constants(
            schedule, self.radius(schedule, epsilon), self.noise_std**2
        )
        generator = stream(0, "constants")
        t = schedule.quadrature(2048)[0][:, None]
        in_u, in_t = jacobians(
            self.denoiser, diffuse(self.latents(len(t), generator), t, generator), t
        )
        score = self.score
        measured = {
            "c0": torch.linalg.eigvalsh(score.covariance + score.mean.outer(score.mean))[0].item(),
            "beta": largest_norm((in_u - torch.eye(self.latent.dim)) / h(t)[..., None]),
            "tau": in_t.norm(dim=1).max().item(),
        }
        return exact | {
            f"{name}_measured": value for name, value in measured.items() if name not in exact
        }
