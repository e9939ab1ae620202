"""Theorem 1's own network against its bounds. It is built from the truth, so the run's model plays no part."""

import math

import numpy as np
import torch

from lowdiff import theory
from lowdiff.errors import require, require_memory
from lowdiff.linalg import jacobians, largest_norm
from lowdiff.metrics.case import Case, Values
from lowdiff.networks.trapezoid import Trapezoids, run_layers
from lowdiff.process import diffuse

TIMES = 32
MOST_NODES_IN_FULL = 40_000


def construction(case: Case, cells: int, radius_constant: float, draws: int) -> Values:
    """The worst over t of |f - g| in L2(P_t), which is h(t) times Theorem 1's error, and its bound.

    The bound is (sqrt(d) + 1) epsilon, where epsilon is the error within the box that the slopes 1 + beta and tau
    allow at two thirds of a cell from a node. Both are measured over the box. The box has Lemma 2's radius for an
    error of 1 / cells.
    """
    assert case.truth
    truth, schedule, generator = case.truth, case.model.schedule, case.stream("construction")
    d, g = truth.latent.dim, truth.denoiser
    require(d <= 2, f"The trapezoid construction is for data.latent_dim up to 2, not {d}.")
    require(
        cells >= 1 and radius_constant > 0,
        "metrics.construction needs cells and a radius_constant above 0.",
    )
    require_memory(80 * (cells + 1) ** (d + 1), f"metrics.construction.cells={cells}")
    radius = radius_constant * theory.radius(d, schedule.t0, cells ** (-1 / d))
    f = Trapezoids(g, d, radius, schedule.T, cells)

    times = schedule.time_at(torch.linspace(0, 1, TIMES, dtype=torch.float64))
    t = times.repeat_interleave(draws)[:, None]
    u = diffuse(truth.latents(len(t), generator), t, generator)
    exact = g(u, t)
    error, cut = (
        x.square().sum(1).view(TIMES, draws).mean(1).sqrt().max().item()
        for x in (f(u, t) - exact, exact * (u.abs().amax(1, keepdim=True) > radius))
    )

    t = times.repeat(128)[:, None]
    box = radius * (2 * torch.rand(len(t), d, generator=generator, dtype=torch.float64) - 1)
    beta, tau = truth.smoothness(box, t)
    epsilon = 2 / 3 * ((1 + beta) * math.sqrt(d) * 2 * radius + tau * schedule.T) / cells
    edge = torch.cat([torch.full_like(t, radius * (1 + 1 / cells)), box[:, 1:]], 1)
    values = {
        "construction": error,
        "construction_bound": (math.sqrt(d) + 1) * epsilon,
        "construction_radius": radius,
        "construction_truncation": cut,
        "construction_gamma": 10 * d * (1 + beta),
        "construction_slope_inside": largest_norm(jacobians(f, box, t)[0]),
        "construction_slope_at_edge": largest_norm(jacobians(f, edge, t)[0]),
    }
    if len(f.values) <= MOST_NODES_IN_FULL:
        layers, some = f.layers(), slice(None, None, len(t) // 15)
        values |= {
            "construction_L": len(layers),
            "construction_M": max(len(b) for _, b in layers),
            "construction_J": sum(int(W.count_nonzero() + np.count_nonzero(b)) for W, b in layers),
            "construction_gap": (run_layers(layers, box[some], t[some]) - f(box[some], t[some]))
            .abs()
            .max()
            .item(),
        }
    return values
