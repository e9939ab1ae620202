from itertools import product

import pandas as pd
import pytest
import torch
from sweep_folders import lowdiff_train, skip_drawing, sweep

import lowdiff
from lowdiff.config import compose
from lowdiff.metrics import Case
from lowdiff.metrics.closed_form import gaussian_error
from lowdiff.parts import CONF
from lowdiff.sweep.analysis.figures import draw
from lowdiff.sweep.analysis.findings import judge
from lowdiff.sweep.analysis.results import Results, read_results
from lowdiff.sweep.formulas import names, numbers
from lowdiff.sweep.study import read_study

DISTANCES = "metrics.tv.draws=64 metrics.w2.draws=32"
TINY = {
    "decomposition": "network=scaled,exact metrics.parts.draws=8 metrics.paths.draws=4",
    "approximation": "data.latent_dim=1 size.M=4 metrics.construction.cells=4 metrics.construction.draws=8",
    "sample_size": f"data.latent_dim=1 hydra/launcher=basic {DISTANCES}",
    "ambient_dim": "metrics.tv.draws=64",
    "subspace": "latent.min_std=0.3 model.basis_steps=2 model.latent_dim=4",
    "early_stopping": f"schedule.t0=0.1 {DISTANCES}",
    "discretization": "sampler=euler sampler.steps=8 schedule.T=2 schedule.t0=0.1 metrics.tv.draws=64",
    "lipschitz": "network=relu,exact lipschitz.strength=0 size.gamma=2 metrics.memorisation.draws=32",
    "guidance": "data.latent_dim=2 metrics.guidance.strength=1 metrics.guidance.draws=16",
    "factor_model": "data.n=512 data.columns=12 data.factors=2 metrics.covariance.draws=64",
}
CLAIMS = [
    pytest.param(claim, id=f"{path.stem}-{number}")
    for path in sorted((CONF / "experiment").glob("*.yaml"))
    if path.stem in TINY
    for number, claim in enumerate(
        read_study(compose([f"experiment={path.stem}"])["study"]).findings
    )
]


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


def planted(claim, miss):
    """Jobs that the claim chooses, whose y passes its limit by `miss`."""
    fixed = dict.fromkeys((name for formula in formulas_of(claim) for name in names(formula)), 0.5)
    fixed |= {
        "schedule.T": 5.0,
        "tv_floor": 0,
        "w2_floor": 0,
        "status": "finished",
        "grid": " ".join(claim.grid),
    }
    fixed |= {
        key: value[0] if isinstance(value, list) else value for key, value in claim.where.items()
    }
    varied = names(claim.x)[-1] if claim.x else "setting"
    jobs = pd.DataFrame(
        [fixed | {varied: x, "seed": seed} for x, seed in product((0.1, 0.2, 0.4), range(3))]
    )
    upper = claim.slope_at_most or claim.at_most
    limit = numbers(upper or claim.slope_at_least or claim.at_least, jobs) + (
        miss if upper else -miss
    )
    jobs[claim.y] = numbers(claim.x, jobs) ** limit if claim.x else limit
    return Results(jobs, jobs, [], [varied], [claim.y], read_study(None), [])


@pytest.mark.parametrize("claim", CLAIMS)
def test_planted_bad_numbers_contradict_each_claim(claim):
    assert judge(planted(claim, 0.0), claim).verdict == "consistent"
    assert judge(planted(claim, 0.3), claim).verdict == "contradicted"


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
