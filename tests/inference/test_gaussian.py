"""Interval cells under a Gaussian, against SciPy and the dense formulas."""

import math

import numpy as np
import pytest
import torch
from cases import rng
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal, truncnorm

from lowdiff.inference.gaussian import Cells, Gaussian, condition, log_mass, truncated


def gaussian(seed, m=4, k=2):
    x = torch.randn(m, k + 1, generator=rng(seed), dtype=torch.float64)
    prior = Gaussian(x[:, 0], x[:, 1:], torch.linspace(0.2, 1, m).double())
    return prior, (prior.loadings @ prior.loadings.T + prior.noise.diag()).numpy()


def cells(*intervals):
    return Cells(*torch.tensor([intervals], dtype=torch.float64).unbind(2))


@settings(max_examples=20)
@given(st.integers(0, 99), st.floats(-3, 3), st.floats(-2, 2))
def test_one_half_line_beside_exact_and_missing_cells_is_exact(seed, value, bound):
    prior, S = gaussian(seed)
    mean = prior.mean.numpy()
    whole = (-math.inf, math.inf)
    posterior, log_p = condition(prior, cells((value, value), (-math.inf, bound), whole, whole))
    centre = mean + S[0] / S[0, 0] * (value - mean[0])
    rest = S - np.outer(S[0], S[0]) / S[0, 0]
    second = multivariate_normal(centre[1], rest[1, 1])
    expected = multivariate_normal(mean[0], S[0, 0]).logpdf(value) + second.logcdf(bound)
    assert log_p.item() == pytest.approx(expected, abs=1e-3)
    sd = rest[1, 1] ** 0.5
    shift = truncnorm(-np.inf, (bound - centre[1]) / sd).mean() * sd
    assert posterior.mean[0].numpy() == pytest.approx(centre + rest[1] / sd**2 * shift, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_box_has_nearly_its_probability(seed):
    prior, S = gaussian(seed)
    low, high = np.array([-np.inf, 0, -1, 0.5]), np.array([0.3, np.inf, 1, 0.6])
    expected = multivariate_normal(prior.mean, S, seed=0, abseps=1e-8).cdf(high, lower_limit=low)
    log_p = condition(prior, cells(*zip(low, high, strict=True)))[1]
    assert log_p.item() == pytest.approx(math.log(expected), abs=0.03)


@pytest.mark.parametrize(("low", "high"), [(-math.inf, -9), (6, 7), (-0.5, 2), (3, math.inf)])
def test_truncated_draws_and_masses_hold_far_out(low, high):
    ends = torch.tensor([low, high], dtype=torch.float64)[:, None].expand(2, 20_000)
    zero, one = torch.tensor([0.0, 1.0]).double()
    drawn, law = truncated(zero, one, *ends, rng()), truncnorm(low, high)
    assert drawn.mean().item() == pytest.approx(law.mean(), abs=0.03 * law.std())
    inside = law.median()
    expected = multivariate_normal(0, 1).logpdf(inside) - law.logpdf(inside)
    assert log_mass(zero, one, *ends)[0].item() == pytest.approx(expected)
