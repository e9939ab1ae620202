"""The map, fixed before training, between the data's own units and the model's coordinates."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Columns:
    """Centre and scale each column, drop the constant ones, and even out the latent coordinates. In float64."""

    centre: Tensor  # (D,)
    scale: Tensor  # (D,), 0 for a constant column
    basis: Tensor  # V, (varying columns, d)
    spread: Tensor  # (d,), what each latent coordinate is divided by

    @cached_property
    def varying(self) -> Tensor:
        """The numbers of the columns that are not constant."""
        return self.scale.nonzero()[:, 0]

    def standardize(self, x: Tensor) -> Tensor:
        """The varying columns, centred and scaled."""
        return ((x.double() - self.centre) / self.scale)[..., self.varying]

    def restore(self, y: Tensor) -> Tensor:
        """The inverse of `standardize`."""
        return torch.addcmul(self.centre, self.scale, self.widen(y))

    def stretch(self, y: Tensor, factors: Tensor) -> Tensor:
        """Multiply the latent coordinates of y by `factors`, and leave the rest."""
        return y + ((y @ self.basis) * (factors - 1)) @ self.basis.T

    def latents(self, x: Tensor) -> Tensor:
        return self.standardize(x) @ self.basis / self.spread

    def encode(self, x: Tensor) -> Tensor:
        return self.stretch(self.standardize(x), 1 / self.spread)

    def decode(self, y: Tensor) -> Tensor:
        return self.restore(self.stretch(y, self.spread))

    def pull_back(self, gradient: Tensor) -> Tensor:
        """A gradient in the model's coordinates, as one in the data's units. It is 0 in constant columns."""
        return self.widen(self.stretch(gradient, 1 / self.spread) / self.scale[self.varying])

    def widen(self, y: Tensor) -> Tensor:
        """Put zeros in the place of the constant columns."""
        if len(self.varying) == len(self.scale):
            return y
        return y.new_zeros(*y.shape[:-1], len(self.scale)).index_copy(-1, self.varying, y)
