"""The forward process, eq. (1) with g = 1: x_t = alpha(t) x + sqrt(h(t)) noise. Time 0 is data."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


def alpha(t: Tensor) -> Tensor:
    return torch.exp(-t / 2)


def h(t: Tensor) -> Tensor:
    return -torch.expm1(-t)


def diffuse(x: Tensor, t: Tensor, generator: torch.Generator) -> Tensor:
    """Draw x_t given x."""
    return alpha(t) * x + h(t).sqrt() * normal_like(x, generator)


def normal_like(x: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(x.shape, generator=generator, dtype=x.dtype, device=x.device)


@dataclass(frozen=True)
class Schedule:
    """Times run over [t0, T]. `eta` is the sampler's mean step, or None to leave that to the sampler."""

    t0: float
    T: float
    eta: float | None = None

    @property
    def levels(self) -> tuple[float, float]:
        """The noise level l = log(h / alpha^2) = log(e^t - 1), minus the log-SNR, at t0 and at T."""
        return math.log(math.expm1(self.t0)), math.log(math.expm1(self.T))

    def time_at(self, fraction: Tensor) -> Tensor:
        """The time whose noise level lies at this fraction of the way from t0 to T."""
        low, high = self.levels
        level = low + (high - low) * fraction
        return torch.logaddexp(level, torch.zeros_like(level))

    def quadrature(self, count: int) -> tuple[Tensor, Tensor]:
        """Times t and weights w, each (count,), with mean(w g(t)) ~ the mean of g over [t0, T].

        This is the midpoint rule in the noise level, where dt = h dl.
        """
        low, high = self.levels
        t = self.time_at((torch.arange(count, dtype=torch.float64) + 0.5) / count)
        return t, h(t) * (high - low) / (self.T - self.t0)
