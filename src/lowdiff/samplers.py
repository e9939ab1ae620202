"""Discretisations of the backward process. They run in d dimensions, on learned and exact scores alike.

Off the subspace the score is linear, so that part stays Gaussian and only its variance is tracked.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from lowdiff.errors import DivergedError, require
from lowdiff.process import Schedule, alpha, h, normal_like
from lowdiff.score import Denoiser, Score

MAX_STEPS = 1_000_000


class Step(NamedTuple):
    """u <- keep u + current f(u, t) + previous (the last step's f) + noise xi, from time t to time s."""

    t: float
    s: float
    keep: float
    current: float
    previous: float
    noise: float


class Sampler(ABC):
    """A subclass gives the time grid and the coefficients of each step."""

    def __init__(self, steps: int) -> None:
        require(steps >= 1, f"sampler.steps must be at least 1, not {steps}.")
        self.steps = steps

    @abstractmethod
    def plan(self, schedule: Schedule) -> list[Step]:
        """The steps from T down to t0."""

    def count(self, schedule: Schedule) -> int:
        """The number of steps, which is the number of evaluations of f."""
        if schedule.eta is None:
            key, steps = "sampler.steps", float(self.steps)
        else:
            key, steps = "schedule.eta", (schedule.T - schedule.t0) / schedule.eta * (1 - 1e-12)
        require(
            steps <= MAX_STEPS,
            f"{key} asks for {steps:.3g} sampler steps; the limit is {MAX_STEPS:,}.",
        )
        return math.ceil(steps)

    def start(self, score: Score, T: float, noise: Tensor) -> Tensor:
        """The latents at time T, from standard normal noise (..., d). The paper starts from N(0, I)."""
        return noise

    def latents(
        self, score: Score, plan: list[Step], n: int, generator: torch.Generator, dtype: torch.dtype
    ) -> Tensor:
        """Draws of V'x at t0, (n, d)."""
        noise = torch.randn(
            n, len(score.mean), generator=generator, dtype=dtype, device=generator.device
        )
        u = last(path(score.denoiser, self.start(score, plan[0].t, noise), plan, generator))
        if not u.isfinite().all():
            raise DivergedError("Sampling diverged. Lower schedule.eta or raise sampler.steps.")
        return u


def path(f: Denoiser, u: Tensor, plan: list[Step], generator: torch.Generator) -> Iterator[Tensor]:
    """The state after each step. A caller may change a state in place before the next step."""
    before = u
    for step in plan:
        now = f(u, u.new_full((1,) * u.ndim, step.t))
        u = torch.add(step.keep * u, now, alpha=step.current)
        if step.previous:
            u.add_(before, alpha=step.previous)
        if step.noise:
            u.add_(normal_like(u, generator), alpha=step.noise)
        before = now
        yield u


def last(states: Iterator[Tensor]) -> Tensor:
    return deque(states, maxlen=1)[0]


def orthogonal_variance(plan: list[Step]) -> float:
    """The variance at t0 of each coordinate off the subspace, where f = 0 (Lemma 6's recursion)."""
    variance = 1.0
    for step in plan:
        variance = step.keep * step.keep * variance + step.noise**2
    return variance


class Euler(Sampler):
    """Eq. (4): u <- u + eta (u / 2 + (f - u) / h) + sqrt(eta) xi. The last step is cut to end at t0."""

    def plan(self, schedule: Schedule) -> list[Step]:
        count = self.count(schedule)
        eta = schedule.eta or (schedule.T - schedule.t0) / count
        times = [schedule.T - k * eta for k in range(count)] + [schedule.t0]
        steps = []
        for t, s in pairwise(times):
            pull = (t - s) / -math.expm1(-t)
            steps.append(Step(t, s, 1 + (t - s) / 2 - pull, pull, 0.0, math.sqrt(t - s)))
        return steps


class Ancestral(Sampler):
    """DDPM's step (Ho et al. 2020) on a grid uniform in log-SNR: draw u_s given u_t and z = f / alpha."""

    def plan(self, schedule: Schedule) -> list[Step]:
        return exponential_plan(schedule, self.count(schedule), stochastic=True, second_order=False)


class Multistep(Sampler):
    """A second-order multistep solver on a grid uniform in log-SNR, after DPM-Solver++ (Lu et al. 2022).

    It solves the probability-flow ODE, or the backward SDE if `stochastic`.
    """

    def __init__(self, steps: int, stochastic: bool) -> None:
        super().__init__(steps)
        self.stochastic = stochastic

    def plan(self, schedule: Schedule) -> list[Step]:
        return exponential_plan(schedule, self.count(schedule), self.stochastic, second_order=True)

    def start(self, score: Score, T: float, noise: Tensor) -> Tensor:
        """The ODE never forgets a wrong start."""
        return matched_start(score, T, noise)


def matched_start(score: Score, T: float, noise: Tensor) -> Tensor:
    """Draws of the Gaussian with the mean and covariance of P_T."""
    t = torch.tensor(T, dtype=torch.float64)
    variances, axes = torch.linalg.eigh(score.covariance)
    root = axes * (alpha(t) ** 2 * variances + h(t)).sqrt() @ axes.T
    return (alpha(t) * score.mean).to(noise) + noise @ root.to(noise)


def forward_flow(schedule: Schedule, count: int) -> list[Step]:
    """The probability-flow ODE the other way, from t0 up to T."""
    return exponential_plan(
        Schedule(schedule.T, schedule.t0), count, stochastic=False, second_order=True
    )


def exponential_plan(
    schedule: Schedule, count: int, stochastic: bool, second_order: bool
) -> list[Step]:
    """Steps that solve the linear part exactly, and take z = f / alpha as constant or as linear in log-SNR."""
    low, high = schedule.levels
    times = schedule.time_at(torch.linspace(1, 0, count + 1, dtype=torch.float64))
    t, a, sigma = times.tolist(), alpha(times).tolist(), h(times).sqrt().tolist()
    gain = (high - low) / count / 2  # in log(alpha / sigma), for each step
    rate = 2 * gain if stochastic else gain
    pull = -math.expm1(-rate)
    steps = []
    for k in range(count):
        slope = (1 - pull / rate) if second_order and k else 0.0
        keep = sigma[k + 1] / sigma[k] * math.exp(gain - rate)
        current, previous = a[k + 1] * (pull + slope) / a[k], -a[k + 1] * slope / a[k - 1]
        noise = sigma[k + 1] * math.sqrt(pull) if stochastic else 0.0
        steps.append(Step(t[k], t[k + 1], keep, current, previous, noise))
    return steps
