"""The forward process x_t = alpha(t) x + sqrt(h(t)) noise. Time 0 is data.

This is the Ornstein-Uhlenbeck process of eq. (1), with g = 1, in Chen et al. 2023
(arXiv:2302.07194). Throughout the package, "the paper" and bare numbers of equations, lemmas and
theorems mean that paper, and ' is the transpose.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


def alpha(t: Tensor) -> Tensor:
    """The scale of the signal, exp(-t / 2), for each entry of t."""
    return torch.exp(-t / 2)


def h(t: Tensor) -> Tensor:
    """The variance of the noise, 1 - exp(-t), for each entry of t."""
    return -torch.expm1(-t)


def diffuse(x: Tensor, t: Tensor, generator: torch.Generator) -> Tensor:
    """Draw x_t ~ N(alpha(t) x, h(t) I).

    Args:
        x: Clean points, (..., D).
        t: Times, (..., 1) or a scalar.
        generator: The source of the noise.
    """
    return alpha(t) * x + h(t).sqrt() * normal_like(x, generator)


def normal_like(x: Tensor, generator: torch.Generator) -> Tensor:
    """Standard normal noise with the shape, type and device of x."""
    return torch.randn(x.shape, generator=generator, dtype=x.dtype, device=x.device)


@dataclass(frozen=True)
class Schedule:
    """The interval of times [t0, T] over which a score is trained and sampled.

    Args:
        t0: The early-stopping time, at which sampling ends.
        T: The horizon, at which sampling starts.
        eta: The sampler's mean step, or None to leave that to the sampler.
    """

    t0: float
    T: float
    eta: float | None = None

    @property
    def levels(self) -> tuple[float, float]:
        """The noise level l = log(h / alpha^2) = log(e^t - 1), or -log SNR, at t0 and at T."""
        return math.log(math.expm1(self.t0)), math.log(math.expm1(self.T))

    def time_at(self, fraction: Tensor) -> Tensor:
        """The time whose noise level lies at this fraction of the way from t0 to T."""
        low, high = self.levels
        level = low + (high - low) * fraction
        return torch.logaddexp(level, torch.zeros_like(level))

    def grid(self, count: int) -> Tensor:
        """Times (count,) from t0 to T, evenly spaced in the noise level."""
        return self.time_at(torch.linspace(0, 1, count, dtype=torch.float64))

    def quadrature(self, count: int) -> tuple[Tensor, Tensor]:
        """Times t and weights w, each (count,), with mean(w g(t)) ~ the mean of g over [t0, T].

        This is the midpoint rule in the noise level, where dt = h dl.
        """
        low, high = self.levels
        t = self.time_at((torch.arange(count, dtype=torch.float64) + 0.5) / count)
        return t, h(t) * (high - low) / (self.T - self.t0)
