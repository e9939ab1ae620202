"""Choosing d where the spectrum has no floor."""

import warnings

from torch import Tensor

CANDIDATES = (2, 4, 8, 16, 24, 32, 48, 64)
MOST_ROWS = 3000


def best_dimension(white: Tensor, seed: int) -> int:
    """The number of leading whitened components (n, k) that are worth a non-Gaussian model.

    A Gaussian mixture stands in for the network, which would take too long to train for each candidate. The
    winner has the best likelihood on rows that it has not seen, with the other components standard normal.
    """
    from sklearn.mixture import GaussianMixture

    z = white[:MOST_ROWS].numpy()
    fitted, unseen = z[len(z) // 4 :], z[: len(z) // 4].clip(-5, 5)
    components = max(1, min(12, len(fitted) // 40))

    def likelihood(d: int) -> float:
        mixture = GaussianMixture(components, reg_covar=0.1, max_iter=15, random_state=seed)
        with warnings.catch_warnings(action="ignore"):
            mixture.fit(fitted[:, :d])
        return mixture.score(unseen[:, :d]) + (unseen[:, :d] ** 2 + 1.8378770664).sum(1).mean() / 2

    return max(sorted({min(d, z.shape[1]) for d in CANDIDATES}), key=likelihood)
