"""The map, fixed before training, between the data's own units and the model's coordinates."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Columns:
    """Centre and scale each column, drop the constant ones, and whiten the latent coordinates. In float64."""

    centre: Tensor  # (D,)
    scale: Tensor  # (D,), 0 for a constant column
    basis: Tensor  # V, (varying columns, d)
    spread: Tensor  # (d,), the standard deviation of each latent coordinate before whitening
    lower: Tensor  # (D,), the bounds that samples keep to, infinite where there is none
    upper: Tensor  # (D,)
    step: Tensor  # (D,), 1 for a column of whole numbers, else 0

    @property
    def varying(self) -> Tensor:
        return self.scale > 0

    def standardize(self, x: Tensor) -> Tensor:
        """Centred and scaled varying columns, not yet whitened."""
        return ((x.double() - self.centre) / self.scale)[..., self.varying]

    def stretch(self, y: Tensor, factors: Tensor) -> Tensor:
        """Multiply the latent coordinates of y by `factors`, and leave the rest."""
        return y + ((y @ self.basis) * (factors - 1)) @ self.basis.T

    def encode(self, x: Tensor) -> Tensor:
        return self.stretch(self.standardize(x), 1 / self.spread)

    def decode(self, y: Tensor) -> Tensor:
        return torch.addcmul(self.centre, self.scale, self.widen(self.stretch(y, self.spread)))

    def pull_back(self, gradient: Tensor) -> Tensor:
        """A gradient in the model's coordinates, as one in the data's units. It is 0 in constant columns."""
        return self.widen(self.stretch(gradient, 1 / self.spread) / self.scale[self.varying])

    def widen(self, y: Tensor) -> Tensor:
        """Put zeros in the place of the constant columns."""
        return y.new_zeros(*y.shape[:-1], len(self.scale)).index_copy(-1, self.varying.nonzero()[:, 0], y)

    def valid(self, x: Tensor) -> Tensor:
        """The nearest rows that keep to the columns' bounds and whole numbers."""
        return torch.where(self.step > 0, x.round() + 0.0, x).clamp(self.lower, self.upper)
