"""Draws of the latent z under a Gaussian likelihood, by twisted sequential Monte Carlo (after Wu et al. 2023).

The prior is the ancestral chain, whose step takes z given u_t as Gaussian, with the denoiser's mean and the
average covariance C_t. The same Gaussian gives each particle a likelihood, whose gradient steers it. Weights
undo what the steering gets wrong, so draws converge to the posterior as particles and steps grow. For a
Gaussian prior the weights are constant, and one particle is enough.

Particles are resampled within small groups, which give one draw for each `particles` of them. So however uneven
the weights become, the draws cannot collapse onto a few ancestors.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from lowdiff.errors import DivergedError, require
from lowdiff.process import Schedule, alpha, h, normal_like
from lowdiff.samplers import Ancestral, Step, matched_start, path
from lowdiff.score import Denoiser, Score


class Evidence(NamedTuple):
    """For each row, b = F'z + N(0, I)."""

    F: Tensor  # (rows, d, d)
    b: Tensor  # (rows, d)


@dataclass(frozen=True)
class Effort:
    seed: int
    draws: int
    particles: int | None = None  # for each draw; by default 128 / d, between 2 and 32
    steps: int = 48

    def __post_init__(self) -> None:
        for name, most in (("draws", 10**7), ("particles", 4096), ("steps", 10_000)):
            value = getattr(self, name)
            valid = value is None or (isinstance(value, Integral) and 1 <= int(value) <= most)
            require(valid, f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")

    def particles_for(self, d: int) -> int:
        return self.particles or max(2, min(32, 128 // d))


def rebased(f: Denoiser, t0: float) -> Denoiser:
    """The denoiser of P_t0, with time counted from t0. The score is the same, so only Tweedie's h changes."""
    return lambda u, t: torch.lerp(u, f(u, t + t0), h(t) / h(t + t0))


@dataclass(frozen=True)
class Chain:
    """What all rows share: the steps, and C_t at the start of each."""

    t0: float
    plan: list[Step]
    covariances: Tensor

    @classmethod
    @torch.no_grad()
    def of(
        cls, score: Score, z: Tensor, schedule: Schedule, steps: int, generator: torch.Generator
    ) -> "Chain":
        """C_t is the denoiser's mean squared error on the model's own samples z, with whitened, paired noise."""
        t0 = schedule.t0
        plan = Ancestral(steps).plan(Schedule(min(t0, schedule.T - t0) / 2, schedule.T - t0))
        plan.append(Step(plan[-1].s, 0.0, 0.0, math.exp(plan[-1].s / 2), 0.0, 0.0))
        f, noise, covariances = rebased(score.denoiser, t0), normal_like(z, generator), []
        noise = torch.linalg.solve_triangular(
            torch.linalg.cholesky(noise.T @ noise / len(z)).T, noise, upper=True, left=False
        )
        for step in plan:
            t = z.new_full((1, 1), step.t)
            error = (
                f(alpha(t) * z + h(t).sqrt() * torch.stack([noise, -noise]), t) / alpha(t) - z
            ).flatten(0, 1)
            covariances.append(error.T @ error / len(error))
        return cls(t0, plan, torch.stack(covariances))


def draw(
    score: Score,
    chain: Chain,
    evidence: Evidence,
    draws: int,
    particles: int,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """Latents (rows, draws, d), and an estimate of log E exp(-|b - F'z|^2 / 2) under the prior, (rows,)."""
    rows, d = evidence.b.shape
    noise = torch.randn(rows, draws * particles, d, generator=generator, dtype=torch.float64)
    start = matched_start(score, chain.plan[0].t + chain.t0, noise)
    pooled = max(k for k in range(1, max(1, particles // 4) + 1) if draws % k == 0)
    twisted = _Twisted(
        rebased(score.denoiser, chain.t0), chain, evidence, particles, pooled, generator
    )
    for u in path(twisted, start, chain.plan, generator):
        twisted.arrived(u)
    if not u.isfinite().all():
        raise DivergedError(
            "Posterior sampling diverged. Are the given values in the data's own units?"
        )
    return u[:, ::particles], twisted.log_normalizer


class _Twisted:
    """Stands in for the denoiser: it weights and resamples the particles, and returns a draw of alpha z."""

    def __init__(
        self,
        f: Denoiser,
        chain: Chain,
        evidence: Evidence,
        particles: int,
        pooled: int,
        generator: torch.Generator,
    ) -> None:
        self.pooled = pooled  # the draws of one group
        self.f, self.evidence, self.particles, self.generator = f, evidence, particles, generator
        self.steps = zip(chain.plan, chain.covariances, strict=True)
        self.log_weights: Tensor | float = 0.0  # without the current likelihood
        self.log_normalizer = torch.zeros(len(evidence.b))

    def __call__(self, u: Tensor, t: Tensor) -> Tensor:
        step, C = next(self.steps)
        F, b = self.evidence
        identity = torch.eye(len(C), dtype=C.dtype)
        root = torch.linalg.cholesky(identity + F.mT @ C @ F)
        G = torch.linalg.solve_triangular(root, torch.cat([F.mT, b[..., None]], 2), upper=False)
        G, target = G[..., :-1], G[:, None, :, -1]  # target - G z is the whitened residual
        with torch.enable_grad():
            moving = u.detach().requires_grad_()
            z = self.f(moving, t) / alpha(t)
        residual = target - z.detach() @ G.mT
        pull, log_likelihood = residual @ G, -residual.square().sum(-1) / 2
        shift = h(t) / alpha(t) * torch.autograd.grad(z, moving, pull)[0] if step.s else pull @ C
        z = z.detach()
        # Tweedie's formula gives the particle's own covariance along its residual, to correct C with.
        excess = ((shift - pull @ C) * pull).sum(-1) / (-2 * log_likelihood).clamp_min(1e-30)
        spread = (1 + excess).clamp_min(0.5)
        shift, log_likelihood = (
            shift / spread[..., None],
            log_likelihood / spread - spread.log() / 2,
        )
        if self.particles > 1:
            total = (self.log_weights + log_likelihood).logsumexp(1) - math.log(u.shape[1])
            self.log_normalizer = total - root.diagonal(0, 1, 2).log().sum(1)
            order, weights = self._resample(self.log_weights + log_likelihood, forced=not step.s)
            z, shift, resampled = (
                x.gather(1, order[..., None].expand_as(x)) for x in (z, shift, u)
            )
            u.copy_(resampled)
            self.log_weights = weights - log_likelihood.gather(1, order)
        narrowed = C - (G @ C).mT @ (G @ C) + 1e-13 * C.trace() * identity
        gain = step.current * alpha(t).item()
        self.prior = step.keep * u + gain * z, step.noise**2 * identity + gain**2 * C
        self.proposal = self.prior[0] + gain * shift, step.noise**2 * identity + gain**2 * narrowed
        return alpha(t) * (
            z + shift + normal_like(z, self.generator) @ torch.linalg.cholesky(narrowed).mT
        )

    def arrived(self, u: Tensor) -> None:
        """Weight the step by its density under the prior over that under the proposal."""
        if self.particles > 1:
            self.log_weights = (
                self.log_weights + _log_density(u, *self.prior) - _log_density(u, *self.proposal)
            )

    def _resample(self, log_weights: Tensor, forced: bool) -> tuple[Tensor, Tensor]:
        """Systematic resampling of each group that has under half its effective size: ancestors and new weights.

        The last resampling takes one ancestor for each draw.
        """
        P = self.particles * self.pooled
        grouped = log_weights.unflatten(1, (-1, P))
        weights, own = grouped.softmax(-1), torch.arange(P)
        points = torch.rand((*grouped.shape[:2], 1), generator=self.generator, dtype=weights.dtype)
        points = (points + own // self.particles) / self.pooled if forced else (points + own) / P
        due = (weights.square().sum(-1, keepdim=True) * P > 2) | forced
        ancestors = torch.where(
            due, torch.searchsorted(weights.cumsum(-1), points).clamp_max(P - 1), own
        )
        order = ancestors + P * torch.arange(grouped.shape[1])[:, None]
        return order.flatten(1), torch.where(
            due, grouped.logsumexp(-1, True) - math.log(P), grouped
        ).flatten(1)


def _log_density(u: Tensor, mean: Tensor, covariance: Tensor) -> Tensor:
    """The log density of a Gaussian, but for the term in 2 pi."""
    root = torch.linalg.cholesky(covariance)
    inverse = torch.linalg.solve_triangular(
        root, torch.eye(u.shape[-1], dtype=u.dtype), upper=False
    )
    return -((u - mean) @ inverse.mT).square().sum(-1) / 2 - root.diagonal(0, -2, -1).log().sum(
        -1, keepdim=True
    )
