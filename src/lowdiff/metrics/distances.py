"""Distances between generated and true latents: Theorem 3 in Chen et al. 2023, arXiv:2302.07194.

Each stands beside its finite-sample baseline, NAME_floor: its value for a second sample of the
truth, of the same size.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from lowdiff.linalg import by_blocks, row_blocks
from lowdiff.metrics.case import Case, Count, SmallCount, Values
from lowdiff.process import Schedule, diffuse
from lowdiff.samplers import forward_flow, last, path


def _true_latents(case: Case, n: int, generator: torch.Generator, t: float = 0.0) -> Tensor:
    assert case.truth
    z = case.truth.latents(n, generator)
    return diffuse(z, z.new_tensor(t), generator)


def cell_distance(a: Tensor, b: Tensor, centres: Tensor) -> float:
    """The TV between two samples' histograms over the cells of the nearest centre."""

    def histogram(x: Tensor) -> Tensor:
        cells = by_blocks(lambda block: torch.cdist(block, centres).argmin(1), x, len(centres))
        return cells.bincount(minlength=len(centres)) / len(x)

    return (histogram(a) - histogram(b)).abs().sum().item() / 2


def total_variation(case: Case, draws: Count, cells: SmallCount) -> Values:
    """A histogram's TV between P_t0 and the aligned latents.

    Cells hide detail, and sampling noise adds about the finite-sample baseline.

    Args:
        case: A model and its truth.
        draws: The number of generated latents. The truth gives eight times as many.
        cells: The number of Voronoi cells, around draws of P_t0.
    """
    generator = case.stream("tv")
    t0 = case.model.schedule.t0
    centres = _true_latents(case, cells, generator, t0)
    true = _true_latents(case, 8 * draws, generator, t0)
    again = _true_latents(case, draws, generator, t0)
    return {
        "tv": cell_distance(case.aligned_latents(draws), true, centres),
        "tv_floor": cell_distance(again, true, centres),
    }


def w2(a: Tensor, b: Tensor) -> float:
    """The exact 2-Wasserstein distance between two samples of one shape, (n, d)."""
    if a.shape[1] == 1:
        return (a.sort(0).values - b.sort(0).values).square().mean().sqrt().item()
    from ot import emd2

    return math.sqrt(emd2([], [], torch.cdist(a, b).square().numpy(), numItermax=10**7))


def wasserstein(case: Case, draws: SmallCount) -> Values:
    """W2 from the aligned latents to P_z, and the bias W2(P_t0, P_z) of stopping early.

    Two samples would drown the bias in their finite-sample baseline, so it is the cost of one
    coupling: the probability flow that carries P_z to P_t0. That is an upper bound, and exact for a
    Gaussian and at d = 1.

    Args:
        case: A model and its truth.
        draws: The size of each sample.
    """
    assert case.truth
    generator = case.stream("w2")
    t0 = case.model.schedule.t0
    z, again = (case.truth.latent.sample(draws, generator) for _ in range(2))
    t = math.log(math.exp(t0) + case.truth.noise_std**2)  # the data's noise is a head start in time
    flow = forward_flow(Schedule(1e-6 * t, t), 48)
    g = replace(case.truth, noise_std=0.0).denoiser
    moved = last(path(g, z, flow, generator)) * math.exp((t - t0) / 2)
    bias = (moved - z).square().sum(1).mean().sqrt().item()
    return {"w2": w2(case.aligned_latents(draws), z), "w2_floor": w2(again, z), "w2_bias": bias}


def neighbours(x: Tensor, rows: Tensor, count: int) -> Tensor:
    """The distances (n, count) from each of x (n, D) to its nearest `rows` (m, D), in order."""
    blocks = row_blocks(len(x), x.shape[1], most=256)
    return torch.cat([torch.cdist(x[b], rows).topk(count, largest=False).values for b in blocks])


def nearest(x: Tensor, rows: Tensor) -> Tensor:
    """The distance from each of x to the nearest of the rows."""
    return neighbours(x, rows, 1)[:, 0]


def memorisation(case: Case, draws: Count) -> Values:
    """The median distance to the nearest training row: `draws` generated latents over fresh ones.

    Below 1 is copying.
    """
    assert case.truth
    train = case.rows["train"].double() @ case.truth.basis
    fresh = _true_latents(case, draws, case.stream("memorisation"), case.model.schedule.t0)
    generated = case.aligned_latents(draws)
    return {
        "nearness": (nearest(generated, train).median() / nearest(fresh, train).median()).item()
    }
