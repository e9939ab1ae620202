"""Theorem 2's error against seconds of training, for lowdiff and its rivals, on one thread each.

    python scripts/benchmarks/accuracy.py [PART ...] [--write] [--seeds 0 1 2] [--out FOLDER]

The parts are the problems: mixture takes 6 minutes, and sheet, ring and gaussian 3 to 4 each. Each
fills its own column of the table. The plot is redrawn in the docs once FOLDER holds all four.
The rivals need azula: pip install --no-deps azula einops
"""

import shutil
import time
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pages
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
"""For PCA + azula: the learning rate with the least true error, in a trial on another seed."""
ROWS = {
    "**lowdiff**": ("lowdiff", "auto"),
    "PCA + azula, 15,000 steps": ("PCA + azula", "15000"),
    "PCA + a Gaussian mixture": ("PCA + mixture", "64"),
    "The textbook method, 4,000 steps": ("textbook", "4000"),
    "azula on all columns, 500 steps": ("azula", "500"),
}
"""The points of the plot that the table shows."""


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


def budgets(problem, seed):
    """Steps, or for the mixture its largest size. The two slow rivals run long only once."""
    methods = {
        "lowdiff": (partial(ours, seed=seed), [180, 600, "auto"]),
        "PCA + azula": (partial(rivals.pca_azula, lr=RATES[problem]), [1500, 15_000]),
        "PCA + mixture": (rivals.pca_mixture, [8, 64]),
        "textbook": (rivals.textbook, [4000, 40_000] if problem == "mixture" else [4000]),
        "azula": (rivals.azula, [500]),
    }
    return {name: way for name, way in methods.items() if rivals.HAVE_AZULA or "azula" not in name}


def measure(name, seed, tiny):
    """Each point is a fit of its own."""
    problem = lowdiff.problem(n=128 if tiny else 8192, seed=seed, **PROBLEMS[name])
    given = (problem.rows, PROBLEMS[name]["latent_dim"], problem.schedule.t0, problem.schedule.T)
    for method, (fit, sizes) in budgets(name, seed).items():
        for steps in sizes:
            torch.manual_seed(seed)
            start = time.process_time()
            score = fit(*given, 2 if tiny else steps)
            seconds = time.process_time() - start
            with torch.no_grad():
                error = problem.score_error(score, 256) if tiny else problem.score_error(score)
            yield {"method": method, "steps": str(steps), "seconds": seconds, "error": error}


def column(name, means):
    """A problem's cells of the table."""
    shown = {label: means.loc[point] for label, point in ROWS.items() if point in means.index}
    least = min(point["error"] for point in shown.values())
    cells = {"d, D": "{latent_dim}, {ambient_dim}".format(**PROBLEMS[name])}
    for label, point in shown.items():
        error = pages.bold_if(point["error"] == least, pages.significant(point["error"]))
        cells[label] = f"{error} ({pages.significant(point['seconds'])})"
    if rivals.HAVE_AZULA:
        ratio = means["error"]["lowdiff", "auto"] / means["error"]["PCA + azula", "15000"]
        cells["lowdiff over PCA + azula"] = f"{ratio:.2f}"
    return [{"": label, name: cell} for label, cell in cells.items()]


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
    parser = pages.parser_of(__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("outputs/accuracy"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    names = pages.chosen_parts(parser, arguments.parts, PROBLEMS)
    if not (rivals.HAVE_AZULA or arguments.tiny):
        parser.error(rivals.NEEDS_AZULA)
    out = arguments.out / "tiny" if arguments.tiny else arguments.out
    out.mkdir(parents=True, exist_ok=True)

    ours(torch.randn(64, 4), 2, 0.01, 5.0, 2, 0)  # imports are no part of a fit
    for name in names:
        points = [each for seed in arguments.seeds for each in measure(name, seed, arguments.tiny)]
        means = pd.DataFrame(points).groupby(["method", "steps"], sort=False).mean()
        means.to_csv(out / f"{name}.csv")
        print(name, means.to_string(float_format="{:.4g}".format), sep="\n", end="\n\n")
        pages.publish("speed.md", "accuracy", column(name, means), arguments.write, part=True)

    files = {name: out / f"{name}.csv" for name in PROBLEMS}
    measured = {name: pd.read_csv(file) for name, file in files.items() if file.exists()}
    draw(pd.concat(measured, names=["problem"]), out / "accuracy.png")
    if arguments.write and len(measured) == len(PROBLEMS):
        shutil.copy(out / "accuracy.png", pages.DOCS / "figures")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
