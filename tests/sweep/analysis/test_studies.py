import math
from itertools import product

import pandas as pd
import pytest
import torch
from sweep_folders import lowdiff_train, skip_drawing, sweep

import lowdiff
from lowdiff.config import compose
from lowdiff.metrics import Case
from lowdiff.metrics.closed_form import gaussian_error
from lowdiff.sweep.analysis.figures import draw
from lowdiff.sweep.analysis.findings import judge
from lowdiff.sweep.analysis.results import Results, read_results
from lowdiff.sweep.formulas import names
from lowdiff.sweep.study import read_study

DISTANCES = "metrics.tv.draws=64 metrics.w2.draws=32"
TINY = {
    "decomposition": "network=scaled,exact metrics.parts.draws=8 metrics.paths.draws=4",
    "approximation": "data.latent_dim=1 size.M=4"
    " metrics.construction.cells=4 metrics.construction.draws=8",
    "sample_size": f"data.latent_dim=1 hydra/launcher=basic {DISTANCES}",
    "ambient_dim": "metrics.tv.draws=64",
    "subspace": "latent.min_std=0.3 model.basis_steps=2 model.latent_dim=4",
    "early_stopping": f"schedule.t0=0.1 {DISTANCES}",
    "discretization": "sampler=euler sampler.steps=8 schedule.T=2 schedule.t0=0.1"
    " metrics.tv.draws=64",
    "lipschitz": "network=relu,exact lipschitz.strength=0 size.gamma=2"
    " metrics.memorisation.draws=32",
    "guidance": "data.latent_dim=2 metrics.guidance.strength=1 metrics.guidance.draws=16",
    "factor_model": "data.n=512 data.columns=12 data.factors=2 metrics.covariance.draws=64",
}

# What each study should claim, written from the paper and not from the study files, at SETTING.
d, T, t0, eta, c0, beta, cells, draws = 3, 5.0, 0.04, 0.02, 0.25, 7.0, 8, 100
SETTING = {
    "data.latent_dim": d,
    "schedule.T": T,
    "schedule.t0": t0,
    "latent.min_std": c0**0.5,
    "beta_measured": beta,
    "metrics.construction.cells": cells,
    "metrics.guidance.draws": draws,
    "size.gamma": 2.0,
    "score_error": 0.3,
    "construction_bound": 0.7,
    "construction_gamma": 10 * d * (1 + beta),
    "orthogonal_variance_bound": math.e * (t0 + eta),
    "size.M": 16,
    "tv": 0.1,
    "w2_bias": 0.1,
    "tv_floor": 0,
    "w2_floor": 0,
}
EPSILON = -1 / (d + 5)  # Theorem 2's exponent of n in epsilon, and Theorem 3's in t0
SCORE = 2 * EPSILON  # Theorem 2: the squared error is epsilon^2 / t0
TV = EPSILON  # Theorem 3.2: TV is epsilon / sqrt(t0)
BIAS = EPSILON / 2  # Theorem 3.2: W2(P_t0, P_z) is sqrt(t0)
# For each quantity that a slope is taken in: the key that varies, and its value at the quantity x.
n, D, M, N, STEPS, STOP = (
    (key, lambda x: x)
    for key in (
        "data.n",
        "data.ambient_dim",
        "size.M",
        "metrics.construction.cells",
        "trainer.max_steps",
        "schedule.t0",
    )
)
H_PART, H_PATH = ((key, lambda h: -math.log1p(-h)) for key in ("part_t", "path_t"))
ETA = ("sampler.steps", lambda eta: (T - t0) / eta)
EXP_MINUS_T = ("schedule.T", lambda x: -math.log(x))
C0 = ("latent.min_std", math.sqrt)
# For each finding in turn: y, x if it is about a slope, and the lower and upper limits.
EXPECTED = {
    "ambient_dim": [
        ("score_error", D, None, 1),
        ("score_error", D, None, 0.1),
        ("tv", D, None, 0.1),
        ("score_error", D, 0.5, None),
    ],
    "approximation": [
        ("score_error", M, None, 2 * -1 / (d + 1)),  # Theorem 1: M is epsilon^-(d + 1)
        ("score_error", D, None, 0.1),
        ("construction", None, None, 0.7),
        ("construction_truncation", None, None, 1 / cells),
        ("construction_slope_inside", None, None, 10 * d * (1 + beta)),
        ("construction_slope_at_edge", N, None, 0.1),
    ],
    "decomposition": [
        ("lemma_1_gap", None, None, 1e-9),
        ("orthogonal_part", H_PART, -1 / 2, -1 / 2),  # a residual of sqrt(h), over h
        ("path_distance", H_PATH, 1 / 2, None),
        ("on_support_slope_in_z", None, None, 1 / c0),
        ("on_support_slope_in_t", None, None, 1 / c0),
    ],
    "discretization": [
        ("tv_closed_form", ETA, 1 / 2, None),
        ("tv", ETA, 1 / 2, None),
        ("tv_closed_form", EXP_MINUS_T, 1, None),
        ("orthogonal_variance", None, None, math.e * (t0 + eta)),
        ("orthogonal_variance", None, None, math.e * t0),
    ],
    "early_stopping": [
        ("score_error", STOP, -1, 0),
        ("tv", STOP, -1 / 2, 0),
        ("w2_bias", STOP, 1 / 2, None),
        ("schedule.t0", n, None, EPSILON),
    ],
    "factor_model": [],
    "guidance": [  # four standard errors of a mean of draws with the variance t0
        ("drift", None, None, 4 * (t0 / draws) ** 0.5),
        ("drift_plain", None, 4 * (t0 / draws) ** 0.5, None),
    ],
    "lipschitz": [
        ("lipschitz_z", None, None, 2.0),
        ("lipschitz_z", None, None, 1 + beta),
        ("lipschitz_z", None, None, 10 * d * (1 + beta)),
        ("nearness", None, 0.8, None),
    ],
    "sample_size": [
        ("score_error", n, None, SCORE),
        ("score_error", n, None, SCORE - EPSILON),
        ("tv", n, None, TV),
        ("tv", n, None, TV - EPSILON / 2),
        ("w2_bias", n, None, BIAS),
        ("w2", n, None, BIAS),
        ("score_error", STEPS, -0.25, 0.25),
    ],
    "subspace": [
        ("subspace_error", n, None, SCORE),
        ("subspace_error", C0, -1, None),
        ("subspace_error", None, None, 4 * t0 / c0 * (T - t0) * 0.3),
    ],
}


@pytest.mark.parametrize("name", TINY)
def test_a_study_has_numbers_for_every_panel_and_finding(tmp_path, monkeypatch, name):
    skip_drawing(monkeypatch)
    tiny = "seed=0 trainer.max_steps=2 logger=csv"
    tiny += " data.n=48 data.ambient_dim=6" * (name != "factor_model")
    tiny += " metrics.score_error.draws=64" * (name not in ("guidance", "factor_model"))
    assert sweep(tmp_path, f"experiment={name}", *tiny.split(), *TINY[name].split()) is None
    results = read_results([tmp_path])
    for figure in results.study.figures:
        assert not [axes.get_title() for axes in draw(results, figure).axes if axes.texts]
    for claim in results.study.findings:
        assert judge(results, claim).lines, claim.claim
        known = {
            *results.jobs,
            *(name for row in results.finished.index for name in results.curves(row)),
        }
        assert {name for formula in formulas_of(claim) for name in names(formula)} <= known


def formulas_of(claim):
    keys = ("x", "y", "floor", "best", "at_most", "at_least", "slope_at_most", "slope_at_least")
    return [getattr(claim, key) for key in keys if getattr(claim, key)]


def verdict(claim, y, x, value):
    """On jobs that the claim chooses, in which y has this value or, with x, this slope in x."""
    fixed = SETTING | {"status": "finished", "grid": " ".join(claim.grid)}
    for key, wanted in claim.where.items():
        fixed[key] = wanted[0] if isinstance(wanted, list) else wanted
    varied, setting_at = x or ("setting", float)
    jobs = pd.DataFrame(
        fixed | {varied: setting_at(at), "seed": seed, y: at**value if x else value}
        for at, seed in product((0.1, 0.2, 0.4), range(3))
    )
    return judge(Results(jobs, jobs, [], [varied], [y], read_study(None), []), claim).verdict


@pytest.mark.parametrize("name", TINY)
def test_each_verdict_turns_at_the_papers_own_limit(name):
    """A slope has a tolerance of 0.02, so it must turn between 0.019 and 0.021 past its limit."""
    claims = read_study(compose([f"experiment={name}"])["study"]).findings
    for claim, (y, x, low, high) in zip(claims, EXPECTED[name], strict=True):
        for limit, outwards in ((low, -1), (high, 1)):
            if limit is not None:
                kept, broken = (0.019, 0.021) if x else (-1e-9 * limit, 1e-3 * limit)
                assert verdict(claim, y, x, limit + outwards * kept) == "consistent", claim
                assert verdict(claim, y, x, limit + outwards * broken) == "contradicted", claim


@pytest.mark.parametrize("sampler", ["sampler=euler", "sampler=ddpm", "sampler=multistep"])
def test_the_closed_form_error_is_that_of_real_samples(tmp_path, sampler):
    settings = ["latent=gaussian", "data.latent_dim=2", "data.ambient_dim=3", "data.n=8"]
    run = [
        "network=exact",
        "metrics=closed_form",
        "logger=csv",
        "report=false",
        f"hydra.run.dir={tmp_path}",
    ]
    assert lowdiff_train(*settings, *run, sampler, "sampler.steps=4") is None
    model, truth = lowdiff.load(tmp_path), lowdiff.problem(*settings).truth
    case = Case(model, 0, truth, dict)
    true = 1 + (truth.score.covariance.diagonal() - 1) * torch.tensor(-model.schedule.t0).exp()
    ratio = true / case.aligned_latents(100_000).var(0)
    measured = ((ratio - 1 - ratio.log()).sum() / 4).sqrt().item()
    assert gaussian_error(case)["tv_closed_form"] == pytest.approx(measured, rel=0.03)
