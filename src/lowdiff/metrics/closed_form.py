"""A sampler's own error, free of sampling noise: under a Gaussian's score each step is linear."""

import math

import torch

from lowdiff.latents import Gaussian
from lowdiff.metrics.case import Case, Values
from lowdiff.networks import Trained
from lowdiff.samplers import Step


def gaussian_error(case: Case) -> Values:
    """Pinsker's bound sqrt(KL / 2) on the TV between P_t0 and the sampler's latents.

    It has the TV's own order, which Lemma 4 bounds. It needs `latent=gaussian` and the exact score.
    """
    assert case.truth
    model = case.model
    if not isinstance(case.truth.latent, Gaussian) or isinstance(model.form.denoiser, Trained):
        return {}
    own = model.form.covariance.diagonal()
    start = model.sampler.start(model.form, model.schedule.T, torch.eye(len(own), dtype=own.dtype))
    plan = model.sampler.plan(model.schedule)
    divergence = 0.0
    for variance, first in zip(own.tolist(), start.square().sum(0).tolist(), strict=True):
        true = 1 + math.exp(-model.schedule.t0) * (variance - 1)
        excess = true / _final_variance(plan, variance, first) - 1
        divergence += (excess - math.log1p(excess)) / 2
    return {"tv_closed_form": math.sqrt(divergence / 2)}


def _final_variance(plan: list[Step], variance: float, uu: float) -> float:
    """Of a coordinate u whose variance is `variance` in the data and `uu` before the first step."""
    uf = ff = 0.0  # with uu, the second moments of u and of the last step's f
    for step in plan:
        gain = variance / (variance + math.expm1(step.t))  # f = gain u
        a = step.keep + step.current * gain
        b = step.previous
        after = a * a * uu + 2 * a * b * uf + b * b * ff + step.noise**2
        uf = gain * (a * uu + b * uf)
        ff = gain**2 * uu
        uu = after
    return uu
