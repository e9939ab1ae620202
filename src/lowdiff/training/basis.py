"""Learning V from the gradient of the training loss."""

import torch
from torch import Tensor

from lowdiff.linalg import orthonormalize


def basis_step(
    V: Tensor, gradient: Tensor, f: Tensor, target: Tensor, weights: Tensor, rate: float
) -> Tensor:
    """One Gauss-Newton step on the Grassmann manifold, which returns orthonormal columns (D, d).

    As a decoder, V enters the loss as the mean of weights |V f - m|^2, whose curvature is
    2 mean(weights ff'). Dividing by it makes the speed independent of D and of the latent's
    conditioning.

    Args:
        V: The basis, (D, d).
        gradient: The loss's gradient in V, (D, d).
        f: The denoiser's outputs, (2, times, rows, d).
        target: Their targets V'm, which damp the step while f is still near zero.
        weights: Of the times, (times, 1, 1).
        rate: The length of the step, as a share of the full one.
    """
    f, target = ((weights.sqrt() * x).reshape(-1, V.shape[1]).double() for x in (f, target))
    curvature = 2 * (f.T @ f / len(f) + 0.05 * target.T @ target / len(target))
    curvature.diagonal().add_(1e-7 * curvature.trace() + 1e-30)
    across = (gradient - V @ (V.T @ gradient)).double()
    step = torch.linalg.solve_ex(curvature, across, left=False)[0]
    return orthonormalize(V - rate * step).to(V.dtype)


def basis_rate(step: int, steps: int) -> float:
    """Constant for the first half, then 1 / k, which averages out the noise of the batches."""
    return 1 / (1.6 + max(0, step - steps // 2) / 2)
