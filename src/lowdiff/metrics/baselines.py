"""Classical fits to hold a model against.

They share its columns and remainder, and replace its latent law.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowdiff.inference.observations import LatentPosterior
from lowdiff.latents import GaussianMixture
from lowdiff.linalg import moments
from lowdiff.model.posterior import LogRatio

MIXED_COMPONENTS = 24


def mixture_by_bic(
    z: np.ndarray,
    sizes: Iterable[int],
    seed: int,
    starts: int = 1,
    ridge: float = 1e-6,
    iterations: int = 100,
    patience: int | None = None,
) -> Any:
    """scikit-learn's mixture with full covariances, of the size with the least BIC.

    Args:
        z: Rows (n, d).
        sizes: The numbers of components to try, in turn.
        seed: Of the starts.
        starts: The number of runs of EM for each size.
        ridge: Added to the diagonal of each covariance.
        iterations: The most that a run of EM takes.
        patience: Stop after so many sizes in a row that are no better. By default, try all.
    """
    from sklearn import mixture

    fits = []
    criteria = []
    for size in sizes:
        fit = mixture.GaussianMixture(
            size, n_init=starts, reg_covar=ridge, max_iter=iterations, random_state=seed
        )
        with warnings.catch_warnings(action="ignore"):
            fits.append(fit.fit(z))
        criteria.append(fit.bic(z))
        best = int(np.argmin(criteria))
        if len(fits) - 1 - best == patience:
            break
    return fits[best]


def classical_fits(z: Tensor, seed: int) -> dict[str, GaussianMixture]:
    """A Gaussian, and a mixture chosen by BIC on the 24 leading principal axes of z (n, d)."""
    mean, covariance = moments(z)
    variances, axes = torch.linalg.eigh(covariance)
    variances = variances.clamp_min(1e-12 * variances[-1].item() + 1e-30)
    root = (axes * variances.sqrt()).flip(1)
    k = min(MIXED_COMPONENTS, len(mean))
    white = ((z - mean) @ (axes / variances.sqrt()).flip(1)[:, :k]).numpy()
    sizes = [size for size in (1, 2, 4, 8, 16, 32) if size == 1 or size * 5 <= len(z)]
    best = mixture_by_bic(white, sizes, seed, ridge=1e-4, iterations=40, patience=2)
    covariances = torch.eye(len(mean), dtype=z.dtype).repeat(best.n_components, 1, 1)
    covariances[:, :k, :k] = torch.from_numpy(best.covariances_)
    own, turned = torch.linalg.eigh(root @ covariances @ root.T)
    means = mean + torch.from_numpy(best.means_) @ root[:, :k].T
    weights = torch.from_numpy(best.weights_)
    return {
        "gaussian": GaussianMixture(mean[None], variances[None], axes[None]),
        "mixture": GaussianMixture(means, own.clamp_min(1e-30), turned, weights),
    }


def log_ratio(mixture: GaussianMixture) -> LogRatio:
    """For a mixture, E exp(-|b - F'z|^2 / 2) has a closed form."""
    assert mixture.axes is not None
    roots = mixture.axes * mixture.variances.sqrt()[:, None]

    def ratio(latent: LatentPosterior, rows: slice) -> Tensor:
        F, b = latent.evidence
        terms = []
        for mean, root in zip(mixture.means, roots, strict=True):
            seen = F.mT @ root
            total = torch.linalg.cholesky(seen @ seen.mT + torch.eye(len(mean)))
            white = torch.linalg.solve_triangular(total, (b - mean @ F)[..., None], upper=False)
            terms.append(-white.square().sum((1, 2)) / 2 - total.diagonal(0, 1, 2).log().sum(1))
        return (torch.stack(terms, 1) + mixture.weights.log()).logsumexp(1) - latent.log_normalizer

    return ratio
