import math

import pytest
import torch
from cases import components, mixture_log_density, rng, truth_of
from hypothesis import given, settings
from hypothesis import strategies as st

from lowdiff.process import Schedule

LATENTS = {"gaussian": 1, "mixture": 3, "ring": 2, "sheet": 3, "union": 3, "cube": 2}


def problem(latent, noise=0.0, d=None):
    d = d or LATENTS[latent]
    return truth_of(
        f"latent={latent}", f"data.latent_dim={d}", "data.ambient_dim=5", f"data.noise_std={noise}"
    )


def cube_log_density(truth, x, t):
    signal, variance = math.exp(-t / 2), math.exp(-t) * truth.noise_std**2 - math.expm1(-t)
    z, edge = x @ truth.basis, signal * truth.latent.half_width
    inside = torch.special.ndtr((edge - z.abs()) / variance**0.5) - torch.special.ndtr(
        (-edge - z.abs()) / variance**0.5
    )
    return inside.log().sum(1) - (x.square().sum(1) - z.square().sum(1)) / variance / 2


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize("latent", LATENTS)
def test_exact_score_is_the_gradient_of_the_ambient_log_density(latent, noise):
    truth = problem(latent, noise)
    for t in (0.01, 0.4, 4.0):
        x = math.exp(-t / 2) * truth.rows(7, rng()) + t**0.5 / 2 * torch.randn(
            7, 5, generator=rng(1)
        )
        x.requires_grad_()
        density = (
            cube_log_density(truth, x, t)
            if latent == "cube"
            else mixture_log_density(x, *components(truth, t))
        )
        expected = torch.autograd.grad(density.sum(), x)[0]
        torch.testing.assert_close(
            truth.score(x.detach(), x.new_full((7,), t)), expected, rtol=1e-6, atol=1e-7
        )


@pytest.mark.parametrize("latent", LATENTS)
def test_samples_have_the_stated_moments_and_fit_the_denoiser(latent):
    latent = problem(latent).latent
    z, (mean, covariance) = latent.sample(40_000, rng()), latent.moments()
    size = covariance.trace().item()
    torch.testing.assert_close(z.mean(0), mean, atol=0.02 * size**0.5, rtol=0)
    torch.testing.assert_close(torch.atleast_2d(z.T.cov()), covariance, atol=0.03 * size, rtol=0)
    u, one = z + 0.3 * torch.randn(z.shape, generator=rng(1)), z.new_ones(1, 1)
    estimate = latent.posterior_mean(u, one, 0.09 * one)
    assert (
        (z - estimate) * (u - estimate)
    ).mean().abs() < 0.002  # the error is orthogonal to functions of u


TRUTHS = {latent: problem(latent) for latent in LATENTS}


@settings(max_examples=60)
@given(st.sampled_from(list(LATENTS)), st.floats(-8, 1.5), st.floats(-2, 4), st.integers(0, 99))
def test_score_is_finite_far_from_the_data_at_any_time(latent, log_t, log_distance, seed):
    x = 10**log_distance * torch.randn(1, 5, generator=rng(seed), dtype=torch.float64)
    assert TRUTHS[latent].score(x, x.new_full((1,), 10**log_t)).isfinite().all()


def test_example_1_constants_agree_with_their_measured_values():
    truth, schedule = problem("gaussian", d=3), Schedule(1e-5, 5.0)
    exact = truth.constants(schedule, 0.3)
    truth.latent.exact_constants = lambda *_: {}
    measured = truth.constants(schedule, 0.3)
    assert exact["c0"] == pytest.approx(0.04) == measured["c0_measured"]
    assert exact["beta"] == pytest.approx(25) == pytest.approx(measured["beta_measured"], rel=0.01)
    assert 0.05 * exact["tau"] < measured["tau_measured"] <= exact["tau"]


def test_assumptions_are_marked():
    marks = {
        name: (truth.latent.assumption_2, truth.latent.assumption_3)
        for name, truth in TRUTHS.items()
    }
    assert marks["gaussian"] == marks["ring"] == (True, True)
    assert marks["mixture"] == (True, False)
    assert marks["cube"] == (False, False)


def test_the_problem_depends_on_the_seed_and_not_on_the_network():
    assert torch.equal(truth_of("network=relu").basis, truth_of().basis)
    assert not torch.equal(truth_of("seed=1").basis, truth_of("seed=0").basis)
