"""The Lipschitz penalty, for any network, from a few more inputs in the same forward pass."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lowdiff.process import h, normal_like

PROBED_SHARE = 4


@dataclass(frozen=True)
class Penalty:
    """A penalty on difference quotients of f, which fades as training rows accumulate.

        strength / n (in_z (|df/dz| - gamma)_+^2 + in_t h (|df/dt| - gamma_t)_+^2
                      + curvature n^(1/3) |f(u + e) + f(u - e) - 2 f(u)| / sqrt(h))

    It is a soft form of the limits gamma and gamma_t in the paper's class. u +- e is an antithetic
    pair.

    Args:
        strength: The factor on the whole. 0 turns the penalty off.
        gamma: The norm of the Jacobian in z that is free.
        gamma_t: The same in t.
        in_z: The weight of the first term.
        in_t: The weight of the second.
        curvature: The weight of the third, the second difference in z.
        n: The number of training rows.
    """

    strength: float
    gamma: float
    gamma_t: float
    in_z: float
    in_t: float
    curvature: float
    n: int

    def probes(self, u: Tensor, t: Tensor, generator: torch.Generator) -> list[Tensor]:
        """Three more inputs, each (times, some rows, d), for the pairs u (2, times, rows, d).

        They are a nearby point, the point of the time before, and the pair's midpoint.
        """
        plus, minus = map(_probed, u.detach())
        nearby = plus + h(t).sqrt() / 2 * normal_like(plus, generator)
        return [nearby, plus.roll(1, 0), (plus + minus) / 2]

    def probe_labels(self, y: Tensor) -> list[Tensor]:
        """The labels that go with the `probes`, given those of the pairs, (times, rows, c)."""
        own = _probed(y)
        return [own, own.roll(1, 0), own]

    def __call__(
        self, u: Tensor, f: Tensor, probes: list[Tensor], values: list[Tensor], t: Tensor
    ) -> Tensor:
        """The penalty at each time, (times, 1, 1), on the scale of `squared_errors`.

        Args:
            u: The antithetic pairs, (2, times, rows, d).
            f: The network's output there.
            probes: From `probes`.
            values: The network's output at each of those.
            t: (times, 1, 1).
        """
        nearby, later, middle = values
        rows = nearby.shape[1]
        plus, minus = f[:, :, :rows]
        in_z = _norm(nearby - plus) / _norm(probes[0] - u[0, :, :rows].detach()).clamp_min(1e-12)
        in_t = _norm(later - plus.roll(1, 0)) / (t - t.roll(1, 0)).abs().clamp_min(1e-12)
        terms = (
            self.in_z * (in_z - self.gamma).relu().square()
            + self.in_t * h(t) * (in_t - self.gamma_t).relu().square()
            + self.curvature * self.n ** (1 / 3) * h(t).rsqrt() * _norm(plus + minus - 2 * middle)
        )
        return self.strength / self.n * terms.mean(1, keepdim=True)


def _probed(x: Tensor) -> Tensor:
    return x[:, : max(1, x.shape[1] // PROBED_SHARE)]


def _norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True)
