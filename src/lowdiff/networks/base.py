"""What a network must offer."""

from torch import Tensor, nn


class Network(nn.Module):
    """A latent denoiser. A subclass gives `forward(u, t)`, which estimates alpha E[z | u].

    All is float32. u and the output are (..., d), and t is (..., 1) and broadcasts against u. A
    network that takes `conditions`, the width of the encoded labels, also gets the labels y,
    (..., conditions), as a third argument.
    """

    def calibrate(self, z: Tensor, y: Tensor | None) -> None:
        """Set buffers from the training rows. Called again whenever the basis has moved.

        Args:
            z: Their latents, (n, d).
            y: Their encoded and centred labels, (n, conditions), if there are any.
        """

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
