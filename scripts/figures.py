"""Redraw the pictures of the README, docs/tables.md and docs/questions.md, with default fits.

    python scripts/figures.py

It takes two minutes. With --tiny it only sees that it runs, and draws into outputs/tiny-figures.
"""

import argparse
import base64
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import lowdiff
from lowdiff.cli.train import main as train

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
TINY = ["trainer.max_steps=4", "trainer.checks=1", "size.M=8", "samples.n=64"]


def strips(path, rows):
    """A labelled strip of 8 x 8 images for each entry."""
    count = len(next(iter(rows.values())))
    figure, axes = plt.subplots(
        len(rows), figsize=(1.2 + 0.45 * count, 0.5 * len(rows)), layout="constrained"
    )
    for panel, (label, images) in zip(axes, rows.items(), strict=True):
        padded = np.pad(np.asarray(images), [(0, 0), (0, 0), (1, 1)])
        panel.imshow(
            np.hstack(list(padded)),
            cmap=plt.get_cmap("gray_r").with_extremes(bad="#cfe0f2"),
            vmin=0,
            vmax=16,
        )
        panel.set_ylabel(label, rotation=0, ha="right", va="center")
        panel.set(xticks=[], yticks=[], frame_on=False)
    figure.savefig(path, dpi=110)
    plt.close(figure)


def from_report(run, path):
    """Copy the picture of this name out of a run's page."""
    image = re.search(rf'base64,([^"]*)" alt="{path.stem}"', (run / "report.html").read_text())[1]
    path.write_bytes(base64.b64decode(image))


def ring(scratch, out, overrides):
    settings = ["latent=ring", "data.latent_dim=2", "logger=csv", *overrides]
    train([*settings, f"hydra.run.dir={scratch / 'ring'}"])
    from_report(scratch / "ring", out / "samples.png")


def digits(scratch, out, overrides, n):
    """Models of the first n digits, and their answers about others."""
    data = load_digits()
    seen, unseen = data.images[:n], data.images[n : 2 * n]
    model = lowdiff.fit(seen, *overrides, out=scratch / "digits")
    from_report(scratch / "digits", out / "evidence.png")
    from_report(scratch / "digits", out / "rows.png")

    gappy = unseen[:14].copy()
    gappy[:, 4:] = np.nan
    draws = model.impute(gappy, seed=0, draws=2)
    filled = {"given": gappy, "a draw": draws[0], "another": draws[1], "true": unseen[:14]}
    strips(out / "gaps.png", filled)

    order = model.log_prob(unseen).argsort()
    ranked = {"least likely": unseen[order[:14]], "most likely": unseen[order[-14:]]}
    strips(out / "likelihood.png", ranked)

    steered = {
        f"strength {strength}": model.sample(14, 0, reward=lambda x: x.sum(1), strength=strength)
        for strength in (-0.05, 0, 0.05)
    }
    strips(out / "reward.png", steered)

    by_digit = lowdiff.fit(seen, *overrides, y=data.target[:n])
    labelled = {f"seed {seed}": by_digit.sample(10, seed, y=np.arange(10)) for seed in range(3)}
    strips(out / "labels.png", labelled)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tiny", action="store_true")
    tiny = parser.parse_args().tiny
    out = Path("outputs/tiny-figures") if tiny else FIGURES
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        ring(Path(scratch), out, [*TINY, "data.n=128", "metrics=fast"] if tiny else [])
        digits(Path(scratch), out, TINY if tiny else [], 120 if tiny else 1500)


if __name__ == "__main__":
    main()
