"""The exact law of a sampler's output, with no sampling noise."""

import math

import torch

from lowdiff.samplers import Multistep, last, path


def gaussian_law(sampler, schedule, own):
    """The variances for z ~ N(0, diag(own)). Each step is linear in u and the last f."""
    start = (
        math.exp(-schedule.T) * own - math.expm1(-schedule.T)
        if isinstance(sampler, Multistep)
        else 1 + 0 * own
    )
    uu, uf, ff = start, 0 * own, 0 * own
    for step in sampler.plan(schedule):
        gain = math.exp(-step.t) * own / (math.exp(-step.t) * own - math.expm1(-step.t))
        a, b = step.keep + step.current * gain, step.previous
        uu, uf, ff = (
            a * a * uu + 2 * a * b * uf + b * b * ff + step.noise**2,
            gain * (a * uu + b * uf),
            gain**2 * uu,
        )
    return uu


def gaussian_divergence(sampler, schedule, own):
    ratio = (math.exp(-schedule.t0) * own - math.expm1(-schedule.t0)) / gaussian_law(
        sampler, schedule, own
    )
    return (ratio - 1 - ratio.log()).sum().item() / 2


def mixture_tv(sampler, schedule, truth):
    """TV to P_t0 at d = 1, by quadrature of an ODE's map or of a first-order chain's kernels."""
    latent, plan, t0 = truth.latent, sampler.plan(schedule), schedule.t0
    std = (math.exp(-t0) * latent.variances - math.expm1(-t0)).sqrt().T
    grid = torch.linspace(-6, 6, 401 if plan[0].noise else 4001, dtype=torch.float64)[:, None]
    normal = torch.distributions.Normal(0.0, 1.0, validate_args=False)
    if not plan[0].noise:
        u = last(
            path(
                truth.denoiser,
                sampler.start(truth.score, schedule.T, grid),
                plan,
                torch.Generator(),
            )
        )
        true = normal.cdf((u - math.exp(-t0 / 2) * latent.means.T) / std) @ latent.weights
        return (true - normal.cdf(grid[:, 0])).diff().abs().sum().item() / 2
    mass = normal.log_prob(grid[:, 0]).softmax(0)
    for step in plan:
        centre = step.keep * grid + step.current * truth.denoiser(
            grid, grid.new_full((1, 1), step.t)
        )
        mass = mass @ (-((grid.T - centre) / step.noise).square() / 2).clamp_min(-60).softmax(1)
    true = (
        normal.log_prob((grid - math.exp(-t0 / 2) * latent.means.T) / std).exp() / std
    ) @ latent.weights
    return (mass - true / true.sum()).abs().sum().item() / 2
