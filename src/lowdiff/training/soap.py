"""A variant of SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in Shampoo's eigenbases."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

BETA_1 = 0.95
BETA_2 = 0.99
BETA_SHAMPOO = 0.97
REFRESH_EVERY = 20
LARGEST_SIDE = 512


class Soap(torch.optim.Optimizer):
    """AdamW on Q_L' G Q_R, where Q_L and Q_R are eigenvectors of the EMAs of GG' and of G'G.

    It differs from the published SOAP in these ways:

    - The eigenbases start at the identity, not from an eigendecomposition, and take one QR
      iteration in each of the first 20 steps, then in every 20th. Nothing waits for the host.
    - They are refreshed before a step's update, not after it.
    - After step 20, GG' and G'G take in every second gradient only.
    - The second moments are not reordered when the bases move. They are then stale, so each entry
      of the rotated update is clipped to the learning rate.
    - The last two axes of a parameter are a matrix, and leading axes stack matrices.

    Vectors, and sides longer than 512, are not rotated.

    Args:
        parameters: The tensors to optimise.
        lr: The learning rate.
        weight_decay: Decoupled, as in AdamW. Vectors get none.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        defaults = {"lr": lr, "weight_decay": weight_decay}
        super().__init__([p for p in parameters if p.numel()], defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        """Update each parameter that has a gradient. The gradients are left as they are."""
        if closure:
            closure()  # Lightning's, which calls `on_before_optimizer_step`
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    self._update(p, p.grad, group["lr"], group["weight_decay"])

    def _update(self, p: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[p] or self._start(p)
        state["count"] = count = state["count"] + 1
        self._refresh_eigenbases(state, gradient, count)
        left, right = (state.get(side) for side in ("left", "right"))

        momentum = state["momentum"].lerp_(gradient, 1 - BETA_1)
        into = (None if left is None else left.mT, right)
        squares = state["squares"].lerp_(_rotate(gradient, *into).square(), 1 - BETA_2)
        correction = (1 - BETA_2**count) ** 0.5 / (1 - BETA_1**count)
        direction = _rotate(momentum, *into) / squares.sqrt().add_(1e-12)
        direction.clamp_(-1 / correction, 1 / correction)

        if p.ndim > 1:
            p.mul_(1 - lr * weight_decay)
        p.sub_(_rotate(direction, left, None if right is None else right.mT), alpha=lr * correction)

    def _start(self, p: Tensor) -> dict[str, Any]:
        state = self.state[p]
        state.update(count=0, momentum=torch.zeros_like(p), squares=torch.zeros_like(p))
        for side, axis in (("left", -2), ("right", -1)):
            if p.ndim > 1 and p.shape[axis] <= LARGEST_SIDE:
                state[side] = torch.eye(p.shape[axis]).to(p).repeat(*p.shape[:-2], 1, 1)
                state[f"{side}_factor"] = torch.zeros_like(state[side])
        return state

    def _refresh_eigenbases(self, state: dict[str, Any], gradient: Tensor, count: int) -> None:
        early = count < REFRESH_EVERY
        if count % 2 and not early:
            return
        for side in ("left", "right"):
            if side in state:
                G = gradient if side == "left" else gradient.mT
                factor = state[f"{side}_factor"].lerp_(G @ G.mT, 1 - BETA_SHAMPOO)
                if early or count % REFRESH_EVERY == 0:
                    state[side] = _qr_iteration(factor, state[side])


def _qr_iteration(factor: Tensor, Q: Tensor) -> Tensor:
    """The shift keeps the directions that no gradient has touched, and the QR from underflow."""
    scaled = factor / factor.amax((-2, -1), keepdim=True).clamp_min(1e-30)
    return torch.linalg.qr(scaled @ Q + 1e-6 * Q)[0].contiguous()


def _rotate(x: Tensor, left: Tensor | None, right: Tensor | None) -> Tensor:
    x = x if left is None else left @ x
    return x if right is None else x @ right
