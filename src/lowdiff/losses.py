"""Training objectives, in d dimensions.

Each is a weighted mean over time of |s(x_t, t) - target score|^2. For s = (V f(V'x, t) - x) / h and a
target (m - x_t) / h, one term is (|f(V'x_t, t) - V'm|^2 + |(I - VV')m|^2) / h^2.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lowdiff.errors import require
from lowdiff.latents.truth import Truth
from lowdiff.linalg import orthonormalize
from lowdiff.process import alpha, h, normal_like


class Examples(NamedTuple):
    """Rows come in pairs with opposite noise: the shapes are (2, times, rows, ...)."""

    u: Tensor  # V'x_t
    target: Tensor  # V'm
    outside: Tensor  # |(I - VV')m|^2


class Denoising:
    """Eq. (6), where m = alpha x, with each time weighted by h^power alpha^(-2 signal_power).

    Both powers are 0 in the paper.
    """

    def __init__(self, power: float = 0.0, signal_power: float = 0.0) -> None:
        self.power, self.signal_power = power, signal_power

    def weight(self, t: Tensor) -> Tensor:
        return h(t) ** self.power * torch.exp(self.signal_power * t)

    def encode(self, x: Tensor, V: Tensor) -> Tensor:
        """All that the loss needs of each row: V'x, then |(I - VV')x|^2. Only this step touches D."""
        z = x @ V
        outside = torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2 - z.square().sum(
            -1, keepdim=True
        )
        return torch.cat([z, outside], -1)

    def examples(self, code: Tensor, V: Tensor, t: Tensor, generator: torch.Generator) -> Examples:
        """Noisy inputs and their targets, for encoded rows (times, rows, ...) at t (times, 1, 1)."""
        a = alpha(t)
        target = a * code[..., :-1]
        return Examples(
            _pair(target, h(t).sqrt() * normal_like(target, generator)),
            target,
            a**2 * code[..., -1:],
        )


class ExactRegression(Denoising):
    """Theorem 2's error itself, where m = A g(A'x_t, t). The truth steers training, so this is for studies."""

    def __init__(self, truth: Truth | None) -> None:
        require(truth, "loss=exact needs the true score, which only synthetic data have.")
        assert truth
        super().__init__()
        self.truth = truth

    def encode(self, x: Tensor, V: Tensor) -> Tensor:
        return torch.cat([x @ V, x @ self.truth.basis.to(x)], -1)

    def examples(self, code: Tensor, V: Tensor, t: Tensor, generator: torch.Generator) -> Examples:
        """V'e and A'e are jointly Gaussian: V'e = V'A (A'e) + R'e, with R = (I - AA')V."""
        A, width = self.truth.basis.to(V), V.shape[1]
        M = A.T @ V
        R = V - A @ M
        noise = normal_like(code, generator)
        own, shared = noise[..., :width], noise[..., width:]
        noise = torch.cat([shared @ M + own @ (orthonormalize(R.detach()).T @ R), shared], -1)
        noisy = _pair(alpha(t) * code, h(t).sqrt() * noise)
        g = self.truth.denoiser(noisy[..., width:].detach(), t)
        target = g @ M
        outside = g.square().sum(-1, keepdim=True) - target.square().sum(-1, keepdim=True)
        return Examples(noisy[..., :width], target, outside)


def _pair(centre: Tensor, offset: Tensor) -> Tensor:
    return torch.stack([centre + offset, centre - offset])


def squared_errors(f: Tensor, examples: Examples) -> Tensor:
    """h^2 times each example's term, (2, times, rows, 1), given the denoiser's output f at `examples.u`."""
    return (f - examples.target).square().sum(-1, keepdim=True) + examples.outside
