"""A stack of ReLU layers that keeps to a `Size` and can bound its own slopes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from lowdiff.networks.size import Size


class Layers(nn.Module):
    """W_L relu(... relu(W_1 x + b_1) ...) + b_L. Like weights are stacked, so the optimiser batches them."""

    def __init__(self, inputs: int, outputs: int, size: Size) -> None:
        super().__init__()
        self.size = size

        def uniform(*shape: int, fan_in: int) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(shape) - 1) / fan_in**0.5)

        L, M = size.L, size.M
        self.first = uniform(M, inputs, fan_in=inputs)
        self.middle = uniform(L - 2, M, M, fan_in=M)
        self.biases = uniform((L - 1) * M, fan_in=M)
        self.last = nn.Parameter(torch.zeros(outputs, M))
        self.last_bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, gains: tuple[Tensor, ...] = ()) -> Tensor:
        """`gains`, one for each hidden layer, multiply that layer's output."""
        weights = (self.first, *self.middle.unbind())
        for i, (W, b) in enumerate(zip(weights, self.biases.split(self.size.M), strict=True)):
            x = linear(x, W, b).relu_()
            if gains:
                x = x * gains[i]
        return linear(x, self.last, self.last_bias)

    def bounds(
        self, size: Tensor, in_z: Tensor, in_t: Tensor, gains: Tensor, gain_rates: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Carry bounds on the norm and on the slopes in z and t from W_1 x to the output.

        Each is (times,). `gains` and `gain_rates`, (L - 1, times), bound |gain| and |d gain / dt|.
        """
        norms = [*torch.linalg.matrix_norm(self.middle, 2), torch.linalg.matrix_norm(self.last, 2)]
        biases = self.biases.view(-1, self.size.M).norm(dim=1)
        for norm, bias, gain, rate in zip(norms, biases, gains, gain_rates, strict=True):
            size = size + bias
            size, in_z, in_t = (
                norm * gain * size,
                norm * gain * in_z,
                norm * (gain * in_t + rate * size),
            )
        return size + self.last_bias.norm(), in_z, in_t


def enforce(parameters: list[Tensor], size: Size) -> None:
    """Clip every entry to kappa, and keep the J largest."""
    if size.kappa is not None:
        for p in parameters:
            p.clamp_(-size.kappa, size.kappa)
    counts = [p.numel() for p in parameters]
    if size.J is not None and sum(counts) > size.J:
        # Ranking within each tensor spreads J over the layers, where one threshold could cut a whole layer.
        shares = _spread(size.J, counts)
        for p, share in zip(parameters, shares, strict=True):
            flat = p.view(-1)
            flat.index_fill_(
                0, flat.abs().topk(len(flat) - share, largest=False, sorted=False).indices, 0
            )


def _spread(total: int, capacities: list[int]) -> list[int]:
    """Split `total` as evenly as the capacities allow."""
    shares = [0] * len(capacities)
    for done, i in enumerate(sorted(range(len(capacities)), key=capacities.__getitem__)):
        shares[i] = min(capacities[i], total // (len(capacities) - done))
        total -= shares[i]
    return shares


def within_ball(x: Tensor, radius: float | Tensor | None) -> Tensor:
    """The nearest point of norm at most `radius`. This map is 1-Lipschitz."""
    if radius is None:
        return x
    return x * (radius / x.norm(dim=-1, keepdim=True).clamp(min=radius))


def shrink(bounds: Tensor, room: Tensor) -> Tensor:
    """The largest factor up to 1 that brings each of `bounds` within its `room`, which may be infinite."""
    return 1 / (bounds / room.clamp_min(1e-12)).max().clamp_min(1)


def limits(size: Size, like: Tensor) -> Tensor:
    """(gamma, gamma_t), infinite where open."""
    return torch.stack(
        [like.new_full((), limit or torch.inf) for limit in (size.gamma, size.gamma_t)]
    )
