"""The log density of a score's model."""

import math

import torch
from torch import Tensor

from lowdiff.linalg import divergence
from lowdiff.process import Schedule, alpha, h
from lowdiff.samplers import forward_flow, path
from lowdiff.score import Denoiser, Score

SUBSTEPS = 8


def latent_log_density(score: Score, z: Tensor, schedule: Schedule, nodes: int) -> Tensor:
    """log p_t0(z) for z (n, d), by the probability-flow ODE, which ends in the Gaussian with P_T's moments.

    log p_t0(z) = log p_T(u_T) + the integral over the noise level of (d alpha^2 - tr df/du) / 2. The exact trace
    takes d backward passes, so Simpson's rule reads it at every eighth step only, on `nodes` intervals.
    """
    f: Denoiser = score.denoiser
    nodes += nodes % 2
    plan, (low, high), d = forward_flow(schedule, SUBSTEPS * nodes), schedule.levels, z.shape[1]
    traces = [divergence(f, z, z.new_full((1, 1), schedule.t0))]
    with torch.no_grad():
        for k, (step, u) in enumerate(
            zip(plan, path(f, z, plan, torch.Generator()), strict=True), 1
        ):
            if k % SUBSTEPS == 0:
                traces.append(divergence(f, u, z.new_full((1, 1), step.s)))
    simpson = z.new_tensor([1, *[4, 2] * (nodes // 2 - 1), 4, 1]) * (high - low) / nodes / 3
    T = z.new_tensor(schedule.T)
    end = torch.distributions.MultivariateNormal(
        alpha(T) * score.mean,
        alpha(T) ** 2 * score.covariance + h(T) * torch.eye(d),
        validate_args=False,
    )
    signal = math.log(math.expm1(-schedule.T) / math.expm1(-schedule.t0))  # the integral of alpha^2
    return end.log_prob(u) + (d * signal - simpson @ torch.stack(traces)) / 2
