"""Steering samples towards a reward (the look-ahead gradient of Guo et al. 2024)."""

from collections.abc import Callable

import torch
from torch import Tensor

from lowdiff.errors import require
from lowdiff.process import alpha, h
from lowdiff.score import Denoiser

Reward = Callable[[Tensor], Tensor]


def guided(f: Denoiser, reward: Reward, strength: float) -> Denoiser:
    """Add to the score `strength` times the gradient of reward(E[z | u]). It lies in the subspace.

    The gradient is damped by the reward's own curvature along it, as one implicit step would be. Without that,
    a steep reward makes the sampler overshoot while the noise is large.
    """

    def leaning(u: Tensor, t: Tensor) -> Tensor:
        with torch.enable_grad():
            u = u.detach().requires_grad_()
            estimate = f(u, t)
            z = (estimate / alpha(t)).detach()
            slope = _gradient(reward, z)
            push = strength * h(t) / alpha(t) ** 2 * torch.autograd.grad(estimate, u, slope)[0]
            probe = 1e-3 / push.norm(dim=-1, keepdim=True).clamp_min(1e-30)
            fall = ((slope - _gradient(reward, z + probe * push)) * push).sum(
                -1, keepdim=True
            ) / probe
        rise = (slope * push).sum(-1, keepdim=True)
        return estimate.detach() + alpha(t) * push / (
            1 + (fall / rise).nan_to_num(0, 0, 0).clamp_min(0)
        )

    return leaning


def _gradient(reward: Reward, z: Tensor) -> Tensor:
    z = z.detach().requires_grad_()
    value = reward(z)
    usable = isinstance(value, Tensor) and value.requires_grad and value.numel() == len(z)
    require(
        usable, "The reward must return one number for each row, computed from the rows with torch."
    )
    return torch.autograd.grad(value.sum(), z)[0]
