"""How right the answers of learned models are, with defaults, over three seeds.

python scripts/benchmarks/answers.py
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
from torch.distributions import MultivariateNormal

import lowdiff


def labels(seed):
    """The share of 2,000 samples in which an SVM, trained on the same real digits, sees the requested class."""
    rows, unseen, digits, unseen_digits = train_test_split(
        *load_digits(return_X_y=True), random_state=seed
    )
    judge, wanted = SVC().fit(rows, digits), np.arange(2000) % 10
    samples = lowdiff.fit(rows, y=digits, seed=seed, progress=False).sample(
        len(wanted), seed, y=wanted
    )
    return {
        "samples": judge.score(samples.numpy(), wanted),
        "real digits": judge.score(unseen, unseen_digits),
    }


def density(seed, noise=0.1, D=32):
    """The mean log_prob of 2,048 fresh rows less the true one, on the default mixture."""
    problem = lowdiff.problem(n=8192, ambient_dim=D, latent_dim=4, noise_std=noise, seed=seed)
    latent, A = problem.truth.latent, problem.truth.basis
    x = problem.truth.rows(2048, torch.Generator().manual_seed(1000 + seed))
    loadings = A @ latent.axes * latent.variances.sqrt()[:, None]
    parts = MultivariateNormal(latent.means @ A.T, loadings @ loadings.mT + noise**2 * torch.eye(D))
    true = (parts.log_prob(x[:, None]) + latent.weights.log()).logsumexp(1)
    return {
        "nats": (lowdiff.fit(problem.rows, seed=seed, progress=False).log_prob(x) - true)
        .mean()
        .item()
    }


if __name__ == "__main__":
    for measure in (labels, density):
        for seed in range(3):
            print(
                measure.__name__,
                seed,
                {name: round(value, 3) for name, value in measure(seed).items()},
                flush=True,
            )
