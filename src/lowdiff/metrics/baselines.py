"""Classical fits to hold a model against. They share its columns and remainder, and replace its latent law."""

import warnings
from typing import Any

import torch
from torch import Tensor

from lowdiff.inference.observations import LatentPosterior
from lowdiff.latents import GaussianMixture
from lowdiff.linalg import moments
from lowdiff.model.posterior import LogRatio

MIXED_COMPONENTS = 24


def classical_fits(z: Tensor, seed: int) -> dict[str, GaussianMixture]:
    """A Gaussian, and a mixture of a size chosen by BIC on the 24 leading principal components of z (n, d)."""
    from sklearn import mixture

    mean, covariance = moments(z)
    variances, axes = torch.linalg.eigh(covariance)
    variances = variances.clamp_min(1e-12 * variances[-1].item() + 1e-30)
    root = (axes * variances.sqrt()).flip(1)
    k = min(MIXED_COMPONENTS, len(mean))
    white = ((z - mean) @ (axes / variances.sqrt()).flip(1)[:, :k]).numpy()
    fits: list[tuple[float, Any]] = []
    for size in (1, 2, 4, 8, 16, 32):
        if size == 1 or (size * 5 <= len(z) and min(fits, key=lambda fit: fit[0]) in fits[-2:]):
            with warnings.catch_warnings(action="ignore"):
                fit = mixture.GaussianMixture(
                    size, reg_covar=1e-4, max_iter=40, random_state=seed
                ).fit(white)
            fits.append((fit.bic(white), fit))
    best = min(fits, key=lambda fit: fit[0])[1]
    covariances = torch.eye(len(mean), dtype=z.dtype).repeat(best.n_components, 1, 1)
    covariances[:, :k, :k] = torch.from_numpy(best.covariances_)
    own, turned = torch.linalg.eigh(root @ covariances @ root.T)
    means = mean + torch.from_numpy(best.means_) @ root[:, :k].T
    return {
        "gaussian": GaussianMixture(mean[None], variances[None], axes[None]),
        "mixture": GaussianMixture(
            means, own.clamp_min(1e-30), turned, torch.from_numpy(best.weights_)
        ),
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
