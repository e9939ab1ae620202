"""The Lipschitz penalty. It works on any network, from a few more inputs in the same forward pass."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lowdiff.process import h, normal_like

PROBED_SHARE = 4


@dataclass(frozen=True)
class Penalty:
    """Three terms that fade as the n training rows accumulate: the first two as 1 / n, the last as n^(-2/3).

    With weight `in_z`, the excess over `gamma` of f's difference quotient in z. With weight `in_t`, that over
    `gamma_t` in t. With weight `curvature`, f's second difference in z: the change of its slope.
    """

    strength: float
    gamma: float
    gamma_t: float
    in_z: float
    in_t: float
    curvature: float
    n: int

    def probes(self, u: Tensor, t: Tensor, generator: torch.Generator) -> list[Tensor]:
        """Inputs (times, some rows, d) beside the first of the pairs u, (2, times, rows, d).

        They are a nearby point, the point of the time before, and the pair's midpoint.
        """
        plus, minus = u.detach()[:, :, : max(1, u.shape[2] // PROBED_SHARE)]
        return [
            plus + h(t).sqrt() / 2 * normal_like(plus, generator),
            plus.roll(1, 0),
            (plus + minus) / 2,
        ]

    def __call__(
        self, u: Tensor, f: Tensor, probes: list[Tensor], values: list[Tensor], t: Tensor
    ) -> Tensor:
        """h^2 times the penalty at each time, (times, 1, 1), from f at u and its `values` at the `probes`."""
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


def _norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True)
