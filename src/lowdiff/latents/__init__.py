"""Latent distributions P_z that can be sampled and have an exact denoiser."""

from lowdiff.latents.base import Latent
from lowdiff.latents.cube import Cube
from lowdiff.latents.mixtures import Gaussian, GaussianMixture, Mixture, Ring, Sheet, Union

__all__ = ["Cube", "Gaussian", "GaussianMixture", "Latent", "Mixture", "Ring", "Sheet", "Union"]
