"""Measuring how fast a denoiser changes with its input and with time."""

import torch
from torch import Tensor

from lowdiff.score import Denoiser


@torch.enable_grad()
def jacobians(f: Denoiser, u: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """df/du (n, d, d) and df/dt (n, d), by autograd, at u (n, d) and t (n, 1)."""
    u, t = u.detach().requires_grad_(), t.detach().requires_grad_()
    outputs = f(u, t).sum(0)
    rows = [torch.autograd.grad(each, (u, t), retain_graph=True, materialize_grads=True) for each in outputs]
    return torch.stack([in_u for in_u, _ in rows], 1), torch.cat([in_t for _, in_t in rows], 1)


def largest_norm(matrices: Tensor) -> float:
    return torch.linalg.matrix_norm(matrices, 2).max().item()


@torch.enable_grad()
def divergence(f: Denoiser, u: Tensor, t: Tensor) -> Tensor:
    """The trace of df/du, (n,)."""
    u = u.detach().requires_grad_()
    outputs = f(u, t).sum(0)
    return sum(
        (torch.autograd.grad(each, u, retain_graph=True)[0][:, i] for i, each in enumerate(outputs)),
        0 * u.detach()[:, 0],
    )
