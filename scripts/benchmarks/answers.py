"""How right the answers of learned models are, with defaults, over three seeds.

python scripts/benchmarks/answers.py [--write]

It takes about 3 minutes.
"""

import numpy as np
import pages
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from torch.distributions import MultivariateNormal

import lowdiff


def labels(seed, tiny):
    """How often an SVM, trained on the same real digits, sees the class that was asked for."""
    images, targets = (each[: 200 if tiny else None] for each in load_digits(return_X_y=True))
    rows, unseen, digits, unseen_digits = train_test_split(images, targets, random_state=seed)
    judge = SVC().fit(rows, digits)
    wanted = np.arange(20 if tiny else 2000) % 10
    model = lowdiff.fit(rows, *pages.TINY_FIT * tiny, y=digits, seed=seed, progress=False)
    samples = model.sample(len(wanted), seed, y=wanted).numpy()
    return {
        "Samples in which the SVM sees the requested class, %": 100 * judge.score(samples, wanted),
        "Unseen real digits that it gets right, %": 100 * judge.score(unseen, unseen_digits),
    }


def density(seed, tiny, noise=0.1, D=32):
    """The mean log_prob of 2,048 fresh rows against the true one, on the default mixture."""
    n = 128 if tiny else 8192
    problem = lowdiff.problem(n=n, ambient_dim=D, latent_dim=4, noise_std=noise, seed=seed)
    x = problem.truth.rows(n // 4, torch.Generator().manual_seed(1000 + seed))

    latent = problem.truth.latent
    A = problem.truth.basis
    loadings = A @ latent.axes * latent.variances.sqrt()[:, None]
    parts = MultivariateNormal(latent.means @ A.T, loadings @ loadings.mT + noise**2 * torch.eye(D))
    true = (parts.log_prob(x[:, None]) + latent.weights.log()).logsumexp(1)

    model = lowdiff.fit(problem.rows, *pages.TINY_FIT * tiny, seed=seed, progress=False)
    return {"The true log density less `log_prob`, nats": (true - model.log_prob(x)).mean().item()}


def main():
    parser = pages.parser_of(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    rows = {}
    for seed in arguments.seeds:
        for name, value in (labels(seed, arguments.tiny) | density(seed, arguments.tiny)).items():
            rows.setdefault(name, {"Measure": name})[f"Seed {seed}"] = pages.significant(value, 3)
    pages.publish("questions.md", "answers", list(rows.values()), arguments.write)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
