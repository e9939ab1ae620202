"""Samples and filled cells on real tables, beside the classical methods.

    python scripts/benchmarks/real.py digits demand.npy poses.npy [--seeds 0 1 2] [--set key=value ...]

Every method is fitted to three quarters of the distinct rows, and judged on the rest (at most 800).
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import lowdiff
from lowdiff.metrics.diagnostics import accuracy
from lowdiff.metrics.distances import nearest

FILLED_ROWS, DRAWS = 160, 100


def classical_samples(train, n, seed):
    """A full Gaussian, and a mixture chosen by BIC on 24 whitened components with a Gaussian for the rest."""
    left, singular, axes = np.linalg.svd(train - train.mean(0), full_matrices=False)
    white = left[:, :24] * len(train) ** 0.5
    fits = [GaussianMixture(2**k, random_state=seed).fit(white) for k in range(6)]
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(n, len(singular)))
    mixed = np.c_[
        rng.permutation(min(fits, key=lambda fit: fit.bic(white)).sample(n)[0]), plain[:, 24:]
    ]
    return {
        name: train.mean(0) + z * singular / len(train) ** 0.5 @ axes
        for name, z in (("Gaussian", plain), ("PCA + mixture", mixed))
    }


def judge_samples(model, train, test, seed):
    axes, n = np.linalg.svd(train - train.mean(0), full_matrices=False)[2][:32].T, len(train) + 2000
    for method, rows in (
        classical_samples(train, n, seed) | {"lowdiff": model.sample(n, seed).numpy()}
    ).items():
        near = [nearest(torch.tensor(x), torch.tensor(train)).median() for x in (rows[:2000], test)]
        score = accuracy(*(torch.tensor(x @ axes) for x in (train, test, rows)), seed)
        yield {"method": method, "accuracy": score, "nearness": float(near[0] / near[1])}


def conditional_mean(fit, x):
    filled = x.copy()
    for row in filled:
        seen = ~np.isnan(row)
        S, offset = fit.covariances_[:, seen][:, :, seen], row[seen] - fit.means_[:, seen]
        pull = np.linalg.solve(S, offset[..., None])
        logits = (
            np.log(fit.weights_) - ((offset * pull[..., 0]).sum(1) + np.linalg.slogdet(S)[1]) / 2
        )
        share = np.exp(logits - logits.max())
        row[~seen] = (
            share / share.sum() @ (fit.means_ + (fit.covariances_[:, :, seen] @ pull)[..., 0])
        )[~seen]
    return filled


def hide(shape, pattern, rng):
    """Half of each row: at random, or as one block that starts at a random column."""
    n, D = shape
    if pattern == "random":
        return rng.random(shape).argsort(1) < D // 2
    return (np.arange(D) - rng.integers(D - D // 2 + 1, size=(n, 1))) % D < D // 2


def judge_filling(model, train, test, seed):
    """The mixture gets the size and the ridge that fill other held-out rows best."""
    mean, std, rng = train.mean(0), train.std(0), np.random.default_rng(seed)
    counted = std > 1e-6
    std = np.where(counted, std, 1)
    fitted, true, tuning = (
        (train - mean) / std,
        test[:FILLED_ROWS],
        (test[-FILLED_ROWS:] - mean) / std,
    )
    gaussian = GaussianMixture(1).fit(fitted)
    mixtures = [
        GaussianMixture(k, reg_covar=r, random_state=seed).fit(fitted)
        for k in (4, 8, 16)
        for r in (1e-5, 1e-2)
    ]
    for pattern in ("random", "block"):
        hidden = hide(true.shape, pattern, rng)
        practice = np.where(hide(tuning.shape, pattern, rng), np.nan, tuning)
        mixture = min(
            mixtures, key=lambda fit: ((conditional_mean(fit, practice) - tuning) ** 2).mean()
        )
        x = np.where(hidden, np.nan, true)
        start = time.process_time()
        draws = model.impute(x, seed, DRAWS).numpy()
        low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
        own = {
            "coverage": ((low <= true) & (true <= high))[hidden & counted].mean(),
            "seconds": time.process_time() - start,
        }
        for method, filled in {
            "KNNImputer": KNNImputer().fit(train).transform(x),
            "Gaussian": mean + std * conditional_mean(gaussian, (x - mean) / std),
            "mixture": mean + std * conditional_mean(mixture, (x - mean) / std),
            "lowdiff": draws.mean(0),
        }.items():
            errors = {
                "rmse": (filled - true)[hidden],
                "standardised": ((filled - true) / std)[hidden & counted],
            }
            figures = {name: np.sqrt((error**2).mean()) for name, error in errors.items()}
            yield {
                "hidden": pattern,
                "method": method,
                **figures,
                **(own if method == "lowdiff" else {}),
            }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="+", help=".npy files, or digits")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[])
    arguments = parser.parse_args()
    samples, fillings = [], []
    for name in arguments.tables:
        table = np.unique(
            load_digits().data if name == "digits" else np.load(name).astype(float), axis=0
        )
        for seed in arguments.seeds:
            test, train = np.split(
                np.random.default_rng([1, seed]).permutation(table), [min(800, len(table) // 4)]
            )
            start = time.process_time()
            model = lowdiff.fit(train, *arguments.set, seed=seed, progress=False)
            about = {"table": Path(name).stem, "fit_seconds": time.process_time() - start}
            samples += [about | row for row in judge_samples(model, train, test, seed)]
            if name != "digits":
                fillings += [
                    {"table": about["table"]} | row
                    for row in judge_filling(model, train, test, seed)
                ]
    for rows, keys in ((samples, ["table", "method"]), (fillings, ["table", "hidden", "method"])):
        if rows:
            print(
                pd.DataFrame(rows).groupby(keys, sort=False).mean().round(3).to_string(), flush=True
            )


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
