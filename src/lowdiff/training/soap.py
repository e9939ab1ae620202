"""SOAP (Vyas et al. 2024): Adam in the eigenbases of Shampoo's two factors."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, SQUARES, FACTORS = 0.95, 0.99, 0.97
REFRESH_EVERY = 20
LARGEST_SIDE = 512


class Soap(torch.optim.Optimizer):
    """The last two axes of a parameter are a matrix, and leading axes stack matrices.

    Vectors get plain Adam and no weight decay; a side longer than 512 is not rotated. The eigenbases follow
    by one QR iteration every 20 steps, which needs no synchronisation with the host.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(
            [p for p in parameters if p.numel()], {"lr": lr, "weight_decay": weight_decay}
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is None:
                    continue
                state = self.state[p] or self._start(p)
                state["count"] = count = state["count"] + 1
                self._follow_eigenbases(state, p.grad, count)
                momentum = state["momentum"].lerp_(p.grad, 1 - MOMENTUM)
                left, right = state.get("left"), state.get("right")
                into = (None if left is None else left.mT, right)
                squares = state["squares"].lerp_(_rotate(p.grad, *into).square(), 1 - SQUARES)
                direction = _rotate(momentum, *into) / squares.sqrt().add_(1e-12)
                correction = (1 - SQUARES**count) ** 0.5 / (1 - MOMENTUM**count)
                direction.clamp_(
                    -1 / correction, 1 / correction
                )  # just after a rotation, `squares` is stale
                if p.ndim > 1:
                    p.mul_(1 - group["lr"] * group["weight_decay"])
                size = group["lr"] * correction
                p.sub_(_rotate(direction, left, None if right is None else right.mT), alpha=size)
                p.grad = None

    def _start(self, p: Tensor) -> dict[str, Any]:
        state = self.state[p]
        state.update(count=0, momentum=torch.zeros_like(p), squares=torch.zeros_like(p))
        for side, length in zip(
            ("left", "right"), p.shape[-2:] if p.ndim > 1 else (), strict=False
        ):
            if length <= LARGEST_SIDE:
                state[side] = torch.eye(length, device=p.device).repeat(*p.shape[:-2], 1, 1)
                state[f"{side}_factor"] = torch.zeros_like(state[side])
        return state

    def _follow_eigenbases(self, state: dict[str, Any], gradient: Tensor, count: int) -> None:
        early = count < REFRESH_EVERY
        if count % 2 and not early:
            return
        for side in ("left", "right"):
            if side in state:
                G = gradient if side == "left" else gradient.mT
                factor = state[f"{side}_factor"].lerp_(G @ G.mT, 1 - FACTORS)
                if early or count % REFRESH_EVERY == 0:
                    # The shift keeps the directions that no gradient has touched, and the QR from underflow.
                    scaled = factor / factor.amax((-2, -1), keepdim=True).clamp_min(1e-30)
                    state[side] = torch.linalg.qr(scaled @ state[side] + 1e-6 * state[side])[
                        0
                    ].contiguous()


def _rotate(x: Tensor, left: Tensor | None, right: Tensor | None) -> Tensor:
    x = x if left is None else left @ x
    return x if right is None else x @ right
