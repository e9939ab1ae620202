import numpy as np
import pytest
import torch

import lowdiff
from lowdiff.networks.trapezoid import Trapezoids, multiplier, run_layers

RADIUS, T = 3.0, 2.0


def points(dim, reach=RADIUS, n=300):
    draws = torch.rand(n, dim + 1, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return reach * (2 * draws[:, :-1] - 1), T * draws[:, -1:]


def denoiser(dim):
    return lowdiff.problem("latent.min_std=0.5", latent_dim=dim, ambient_dim=3).truth.denoiser


@pytest.mark.parametrize("levels", [1, 3, 6])
def test_the_multiplier_keeps_its_bound_and_is_exact_at_zero(levels):
    x, y = (each.ravel() for each in np.meshgrid(*[np.linspace(0, 1, 101)] * 2))
    units = np.stack([x, y], 1)
    for W, b in multiplier(levels):
        units = np.maximum(units @ W.T + b, 0)
    assert np.abs(units[:, 0] - x * y).max() <= 4.0 ** -(levels + 1) + 1e-12
    assert units[x * y == 0].max() < 1e-15


@pytest.mark.parametrize("dim", [1, 2])
def test_it_is_a_plain_stack_of_relu_layers(dim):
    network, (u, t) = Trapezoids(denoiser(dim), dim, RADIUS, T, 5), points(dim, 1.5 * RADIUS)
    torch.testing.assert_close(
        run_layers(network.layers(), u, t), network(u, t), rtol=0, atol=1e-10
    )


@pytest.mark.parametrize("dim", [1, 2])
def test_the_trapezoids_sum_to_one_on_the_whole_box_and_to_zero_beyond(dim):
    network, (u, t) = Trapezoids(lambda z, t: z, dim, RADIUS, T, 4), points(dim)
    network.values = torch.ones_like(network.values)
    u[0], t[0], u[1], t[1] = RADIUS, T, -RADIUS, 0
    assert (network(u, t) - 1).abs().max() <= 2 ** (dim + 1) * dim * 4.0 ** -(network.levels + 1)
    u[:, 0] = RADIUS * (1 + 2 / 4 * 2 / 3) + 1e-9
    assert network(u, t).abs().max() < 1e-12


@pytest.mark.parametrize("dim", [1, 2])
def test_its_error_falls_in_proportion_to_the_cell(dim):
    g, (u, t) = denoiser(dim), points(dim, n=2000)
    coarse, fine = (
        (Trapezoids(g, dim, RADIUS, T, cells)(u, t) - g(u, t)).square().mean().sqrt()
        for cells in (8, 32)
    )
    assert 3.3 < coarse / fine < 4.7
