"""Redraw the pictures of the README, docs/tables.md and docs/questions.md, with default fits. Takes two minutes.

python scripts/figures.py
"""

import base64
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import lowdiff
from lowdiff.cli.train import main as train

OUT = Path(__file__).parents[1] / "docs" / "figures"


def strips(name, rows):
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
    figure.savefig(OUT / f"{name}.png", dpi=110)


def from_report(folder, name):
    """Copy a picture out of a run's page."""
    image = re.search(rf'base64,([^"]*)" alt="{name}"', Path(folder, "report.html").read_text())[1]
    (OUT / f"{name}.png").write_bytes(base64.b64decode(image))


def main(folder):
    train(["latent=ring", "data.latent_dim=2", "logger=csv", f"hydra.run.dir={folder}/ring"])
    from_report(f"{folder}/ring", "samples")

    digits = load_digits()
    seen, unseen = digits.images[:1500], digits.images[1500:]
    model = lowdiff.fit(seen, out=f"{folder}/digits")
    from_report(f"{folder}/digits", "evidence")
    from_report(f"{folder}/digits", "rows")
    gappy = unseen[:14].copy()
    gappy[:, 4:] = np.nan
    draws = model.impute(gappy, seed=0, draws=2)
    strips("gaps", {"given": gappy, "a draw": draws[0], "another": draws[1], "true": unseen[:14]})
    order = model.log_prob(unseen).argsort()
    strips("likelihood", {"least likely": unseen[order[:14]], "most likely": unseen[order[-14:]]})
    strips(
        "reward",
        {
            f"strength {strength}": model.sample(
                14, seed=0, reward=lambda x: x.sum(1), strength=strength
            )
            for strength in (-0.05, 0, 0.05)
        },
    )

    by_digit = lowdiff.fit(seen, y=digits.target[:1500])
    strips(
        "labels",
        {f"seed {seed}": by_digit.sample(10, seed=seed, y=np.arange(10)) for seed in range(3)},
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(scratch)
