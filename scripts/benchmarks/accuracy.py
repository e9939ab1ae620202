"""Theorem 2's error against seconds of training, for lowdiff and its rivals, on one thread each.

    python scripts/benchmarks/accuracy.py [--out FOLDER] [--seeds 0 1 2] [--problems mixture ring]

Each point is a fit of its own. The rivals need azula: pip install --no-deps azula einops
"""

import argparse
import time
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import rivals
import torch
from threadpoolctl import threadpool_limits

import lowdiff

PROBLEMS = {
    "mixture": {"latent": "mixture", "latent_dim": 4, "ambient_dim": 256},
    "sheet": {"latent": "sheet", "latent_dim": 4, "ambient_dim": 256},
    "ring": {"latent": "ring", "latent_dim": 2, "ambient_dim": 64, "T": 10.0},
    "gaussian": {"latent": "gaussian", "latent_dim": 16, "ambient_dim": 64},
}
RATES = {"mixture": 1e-2, "sheet": 1e-2, "ring": 5e-3, "gaussian": 5e-4}
"""For PCA + azula: the learning rate with the least true error on each problem, in a trial on another seed."""


def ours(rows, d, t0, T, steps, seed):
    """From a random V, with the defaults. The time is all of `fit`."""
    settings = {
        "model": {"latent_dim": d, "init": "random"},
        "schedule": {"t0": t0, "T": T},
        "seed": seed,
    }
    return lowdiff.fit(
        rows, "data.normalize=false", f"trainer.max_steps={steps}", progress=False, **settings
    ).score


def budgets(problem):
    """Steps, or for the mixture its largest size. The two slow rivals are far behind, and run long only once."""
    return {
        "lowdiff": (ours, [180, 600, "auto"]),
        "PCA + azula": (partial(rivals.pca_azula, lr=RATES[problem]), [1500, 15_000]),
        "PCA + mixture": (rivals.pca_mixture, [8, 64]),
        "textbook": (rivals.textbook, [4000, 40_000] if problem == "mixture" else [4000]),
        "azula": (rivals.azula, [500]),
    }


def measure(name, seed):
    problem = lowdiff.problem(n=8192, seed=seed, **PROBLEMS[name])
    arguments = (
        problem.rows,
        PROBLEMS[name]["latent_dim"],
        problem.schedule.t0,
        problem.schedule.T,
    )
    for method, (fit, sizes) in budgets(name).items():
        for steps in sizes:
            torch.manual_seed(seed)
            start = time.process_time()
            score = fit(*arguments, steps, *([seed] if fit is ours else []))
            seconds = time.process_time() - start
            with torch.no_grad():
                error = problem.score_error(score)
            yield {
                "problem": name,
                "method": method,
                "steps": str(steps),
                "seconds": seconds,
                "error": error,
            }


def draw(means, path):
    problems = means.index.unique("problem")
    figure, axes = plt.subplots(
        1, len(problems), figsize=(2.9 * len(problems), 3.2), layout="constrained", squeeze=False
    )
    for panel, name in zip(axes[0], problems, strict=True):
        for method, points in means.loc[name].groupby("method", sort=False):
            panel.loglog(
                points["seconds"],
                points["error"],
                "o-",
                label=method,
                lw=2.5 if method == "lowdiff" else 1.2,
            )
        panel.set(title=name, xlabel="seconds of training")
    axes[0, 0].set_ylabel("score error")
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("outputs/accuracy"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    ours(torch.randn(64, 4), 2, 0.01, 5.0, 2, 0)  # imports are no part of a fit
    rows = []
    for name in arguments.problems:
        for seed in arguments.seeds:
            rows += measure(name, seed)
            pd.DataFrame(rows).to_csv(arguments.out / "results.csv", index=False)
    means = pd.DataFrame(rows).groupby(["problem", "method", "steps"], sort=False).mean()
    print(means.to_string(float_format="{:.4g}".format))
    ratios = means.xs(("lowdiff", "auto"), level=(1, 2)) / means.xs(
        ("PCA + azula", "15000"), level=(1, 2)
    )
    print(f"\nlowdiff over PCA + azula\n{ratios.round(2)}")
    print(f"geometric mean {ratios['error'].prod() ** (1 / len(ratios)):.2f}")
    draw(means, arguments.out / "accuracy.png")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
