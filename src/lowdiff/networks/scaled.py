"""The default network: a ReLU net with time-dependent scaling and a Gaussian skip path."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lowdiff.linalg import moments
from lowdiff.networks.base import Network
from lowdiff.networks.layers import Layers, enforce, limits, shrink, within_ball
from lowdiff.networks.size import Size
from lowdiff.process import Schedule, alpha, h

FINE = 0.1
"""Below this share of the data's variance, noise is taken to no longer change the score much."""


class Scales(NamedTuple):
    """Functions of time. The first three have an entry for each principal axis."""

    inner: Tensor
    skip: Tensor
    outer: Tensor
    clock: Tensor


class ScaledNet(Network):
    """f = alpha mu + skip(t) v + outer(t) net(inner(t) v, clock(t)), for v = u - alpha mu on the principal axes.

    At the start, the first two terms are the exact denoiser of the Gaussian with the training latents' moments.
    `skip` then learns a correction for each axis, which would otherwise take up two units of every layer.
    `inner` whitens the input, and `outer` makes the net's output a correction to the score at small t, so that
    small times share what they learn. Each hidden unit has a gain that is affine in `clock`.

    With `rotate=false` the axes are the coordinates: the net then learns any correlation itself.
    """

    mean: Tensor
    axes: Tensor
    variances: Tensor
    effects: Tensor
    radius: Tensor

    def __init__(
        self, dim: int, size: Size, schedule: Schedule, rotate: bool, conditions: int = 0
    ) -> None:
        super().__init__()
        self.dim, self.size, self.schedule, self.rotate = dim, size, schedule, rotate
        self.layers = Layers(dim + 2 + conditions, dim, size)
        self.gains = nn.Parameter(torch.zeros(size.L - 1, size.M, 3))
        self.bypass = nn.Parameter(torch.zeros(3 * dim))
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("axes", torch.eye(dim if rotate else 0))
        self.register_buffer("variances", torch.ones(dim))
        self.register_buffer("effects", torch.zeros(conditions, dim))
        self.register_buffer("radius", torch.ones(()))

    def calibrate(self, z: Tensor, y: Tensor | None) -> None:
        """Labels, which arrive centred, move the Gaussian's mean by a ridge regression."""
        z = z.double()
        self.radius.copy_(z.norm(dim=1).max() + self.dim**0.5 + 4)
        self.mean.copy_(z.mean(0))
        if y is not None:
            y = y.double()
            gram = y.T @ y + torch.eye(y.shape[1], device=y.device)
            self.effects.copy_(torch.linalg.solve(gram, y.T @ (z - self.mean)))
            z = z - y @ self.effects.double()
        if self.rotate:
            variances, axes = torch.linalg.eigh(moments(z)[1])
            self.axes.copy_(axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign())
        else:
            variances = z.var(0, correction=0)
        self.variances.copy_(variances.clamp_min(1e-12))

    def scales(self, t: Tensor) -> Scales:
        signal, noise = alpha(t) ** 2 * self.variances, h(t)
        total, level = signal + noise, signal.mean(-1, keepdim=True)
        coarse, fine = noise / (level + noise), noise / (FINE * level + noise)
        skip = signal / total
        clock = torch.cat([2 * coarse - 1, 2 * fine - 1], -1)
        inner, outer, bypass = (
            total.rsqrt(),
            (skip * (noise * fine)).sqrt(),
            3 * self.bypass.view(3, -1),
        )
        return Scales(
            inner, torch.addcmul(skip, inner * outer, clock @ bypass[:2] + bypass[2]), outer, clock
        )

    def forward(self, u: Tensor, t: Tensor, y: Tensor | None = None) -> Tensor:
        if self.size.gamma_t:  # the skip path's slope in t grows with |u|, as the true score's does
            u = within_ball(u, self.radius)
        scales = self.scales(t)
        centre = alpha(t) * (self.mean if y is None else self.mean + y @ self.effects)
        v = (u - centre) @ self.axes if self.rotate else u - centre
        inputs = [
            x.expand(*u.shape[:-1], -1)
            for x in (v * scales.inner, scales.clock, y)
            if x is not None
        ]
        gains = self._gains(scales.clock).split(self.size.M, -1)
        net, skip = self.layers(torch.cat(inputs, -1), gains) * scales.outer, v * scales.skip
        if self.size.gamma or self.size.gamma_t:
            on_skip, on_net = self._factors(*self._free_bounds())
            centre, skip, net = on_skip * centre, on_skip * skip, on_net * net
        f = centre + ((skip + net) @ self.axes.T if self.rotate else skip + net)
        return within_ball(f, self.size.K)

    def _gains(self, clock: Tensor) -> Tensor:
        weights = self.gains.flatten(0, 1)
        return nn.functional.linear(clock, weights[:, :2], 1 + weights[:, 2])

    def _free_bounds(self) -> tuple[Tensor, Tensor]:
        """Bounds on the slopes (in z, in t) of the skip path and of the net, for |u| <= radius and y = 0.

        They follow from the product and chain rules, on 256 cells of [t0, T]: a function of time is bounded
        on a cell by its values at both ends, and its rate by 1.05 times its mean rate there.
        """
        t = self.schedule.time_at(torch.linspace(0, 1, 257, device=self.mean.device))[:, None]

        def bound(x: Tensor, order: float = torch.inf) -> tuple[Tensor, Tensor]:
            norm = torch.linalg.vector_norm(x, order, -1)
            rate = 1.05 * torch.linalg.vector_norm(x.diff(dim=0), order, -1) / t.diff(dim=0)[:, 0]
            return torch.maximum(norm[1:], norm[:-1]), rate

        scales, W = self.scales(t), self.layers.first
        (inner, inner_rate), (skip, skip_rate), (outer, outer_rate) = map(bound, scales[:3])
        centre, centre_rate = bound(alpha(t) * self.mean, 2)
        clock, clock_rate = bound(scales.clock @ W[:, self.dim : self.dim + 2].T, 2)
        gains = [bound(gain) for gain in self._gains(scales.clock).split(self.size.M, -1)]
        first, reach = torch.linalg.matrix_norm(W[:, : self.dim], 2), self.radius + centre
        size, in_z, in_t = self.layers.bounds(
            first * inner * reach + clock,
            first * inner,
            first * (inner_rate * reach + inner * centre_rate) + clock_rate,
            *map(torch.stack, zip(*gains, strict=True)),
        )
        of_skip = torch.stack([skip, skip_rate * reach + centre_rate])
        return of_skip, torch.stack([outer * in_z, outer * in_t + outer_rate * size])

    def _factors(self, of_skip: Tensor, of_net: Tensor) -> tuple[Tensor, Tensor]:
        """Factors on the skip path and on the net that meet gamma and gamma_t. The skip path comes first."""
        room = limits(self.size, of_skip)[:, None]
        on_skip = shrink(of_skip, room)
        return on_skip, shrink(of_net, room - on_skip * of_skip)

    def constrain(self) -> None:
        enforce(list(self.parameters()), self.size)

    def lipschitz_bounds(self) -> tuple[float, float]:
        of_skip, of_net = self._free_bounds()
        on_skip, on_net = self._factors(of_skip, of_net)
        in_z, in_t = (on_skip * of_skip + on_net * of_net).amax(1).tolist()
        return in_z, in_t
