"""What a network must offer."""

from torch import Tensor, nn


class Network(nn.Module):
    """A subclass gives `forward(u, t)`, which estimates alpha E[z | u] in float32.

    u is (..., d). t is (..., 1) and broadcasts against it. A network that takes `conditions`, the width of
    the encoded labels, also gets y, of shape (..., conditions), as a third argument.
    """

    def calibrate(self, z: Tensor, y: Tensor | None) -> None:
        """Set buffers from the training latents z (n, d). Called again whenever the basis has moved."""

    def constrain(self) -> None:
        """Put the weights back into their class. Called after each step, without gradients."""

    def lipschitz_bounds(self) -> tuple[float, float] | None:
        """Upper bounds on the Lipschitz constants in z and in t, if the network has them."""
        return None


class Trained(nn.Module):
    """A finished network as a denoiser for inputs of any float type."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)

    def forward(self, u: Tensor, t: Tensor, y: Tensor | None = None) -> Tensor:
        labels = () if y is None else (y.to(u.device).float(),)
        return self.network(u.float(), t.float(), *labels).to(u.dtype)
