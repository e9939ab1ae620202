"""A sampler's own error, with no sampling noise: on a Gaussian with its exact score, each step is linear."""

import math

import torch

from lowdiff.latents import Gaussian
from lowdiff.metrics.case import Case, Values
from lowdiff.networks import Trained


def gaussian_error(case: Case) -> Values:
    """Pinsker's bound sqrt(KL / 2) on the TV between P_t0 and the sampler's latents. It has the TV's own order."""
    assert case.truth
    model = case.model
    if not isinstance(case.truth.latent, Gaussian) or isinstance(model.form.denoiser, Trained):
        return {}
    own = model.form.covariance.diagonal()
    start = model.sampler.start(model.form, model.schedule.T, torch.eye(len(own), dtype=own.dtype))
    divergence = 0.0
    for variance, uu in zip(own.tolist(), start.square().sum(0).tolist(), strict=True):
        uf = ff = 0.0  # with uu, the second moments of u and of the last step's f
        for step in model.sampler.plan(model.schedule):
            gain = variance / (variance + math.expm1(step.t))  # f = gain u
            a, b = step.keep + step.current * gain, step.previous
            uu, uf, ff = (
                a * a * uu + 2 * a * b * uf + b * b * ff + step.noise**2,
                gain * (a * uu + b * uf),
                gain**2 * uu,
            )
        excess = (1 + math.exp(-model.schedule.t0) * (variance - 1)) / uu - 1
        divergence += (excess - math.log1p(excess)) / 2
    return {"tv_closed_form": math.sqrt(divergence / 2)}
