"""What a capable user would write without lowdiff. Each takes rows and returns a score s(x, t)."""

import math
from importlib.util import find_spec

import torch
from torch import nn

from lowdiff.metrics.baselines import mixture_by_bic

HAVE_AZULA = find_spec("azula") is not None
NEEDS_AZULA = "The rivals need azula: pip install --no-deps azula einops"
BATCH = 256


def process(t):
    """alpha and sigma of the Ornstein-Uhlenbeck process."""
    return torch.exp(-t / 2), (-torch.expm1(-t)).sqrt()


class Perceptron(nn.Sequential):
    def __init__(self, dim, width, activation):
        hidden = [
            layer
            for size in (dim + 1, width, width)
            for layer in (nn.Linear(size, width), activation())
        ]
        super().__init__(*hidden, nn.Linear(width, dim))

    def forward(self, x, t):
        return super().forward(torch.cat([x, t.expand(len(x))[:, None]], 1))


def optimise(parameters, loss, rows, steps, lr):
    """Fused Adam, with warm-up and cosine decay."""
    optimizer = torch.optim.Adam(parameters, lr, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * min(
            (step + 1) / 100, (1 + math.cos(math.pi * step / steps)) / 2
        )
        optimizer.zero_grad()
        loss(rows[torch.randint(len(rows), (BATCH,))]).backward()
        optimizer.step()


def textbook(rows, d, t0, T, steps, lr=2e-3):
    """The paper read literally: ambient noise, uniform times, a ReLU net on [z, t], a random V."""
    f = Perceptron(d, 128, nn.ReLU)
    free = nn.Parameter(torch.randn(rows.shape[1], d) / math.sqrt(rows.shape[1]))

    def score(x, t):
        Q, R = torch.linalg.qr(free)
        V = Q * R.diagonal().sign()
        return (f(x @ V, t) @ V.T - x) / process(t)[1][:, None] ** 2

    def loss(x):
        t = t0 + (T - t0) * torch.rand(len(x))
        noise = torch.randn_like(x)
        alpha, sigma = process(t[:, None])
        return (score(alpha * x + sigma * noise, t) + noise / sigma).square().sum(1).mean()

    optimise([free, *f.parameters()], loss, rows, steps, lr)
    return score


def azula_denoiser(rows, t0, T, steps, width, lr):
    """azula's KarrasDenoiser and its loss, with times uniform in log-SNR."""
    from azula.denoise import KarrasDenoiser

    denoiser = KarrasDenoiser(Perceptron(rows.shape[1], width, nn.SiLU), process)
    low, high = math.log(math.expm1(t0)), math.log(math.expm1(T))

    def loss(x):
        return denoiser.loss(x, nn.functional.softplus(low + (high - low) * torch.rand(len(x))))

    optimise(denoiser.parameters(), loss, rows, steps, lr)
    return denoiser


def score_of(clean):
    """The score, from an estimate clean(x, t) of the row behind x."""

    def score(x, t):
        alpha, sigma = process(t[:, None])
        return (alpha * clean(x, t) - x) / sigma**2

    return score


def principal(rows, d):
    return torch.linalg.eigh(rows.T.double() @ rows.double())[1][:, -d:].float()


def azula(rows, d, t0, T, steps, lr=2e-3):
    denoiser = azula_denoiser(rows, t0, T, steps, 512, lr)
    return score_of(lambda x, t: denoiser(x, t).mean)


def pca_azula(rows, d, t0, T, steps, lr=5e-3):
    V = principal(rows, d)
    denoiser = azula_denoiser(rows @ V, t0, T, steps, 128, lr)
    return score_of(lambda x, t: denoiser(x @ V, t).mean @ V.T)


def pca_mixture(rows, d, t0, T, steps):
    """The exact score of a mixture, chosen by BIC from 1, 2, 4, ... `steps` components."""
    V = principal(rows, d)
    sizes = [2**k for k in range(steps.bit_length())]
    fit = mixture_by_bic((rows @ V).double().numpy(), sizes, seed=0, starts=4)
    weights, means, covariances = (
        torch.tensor(x).float() for x in (fit.weights_, fit.means_, fit.covariances_)
    )
    variances, axes = torch.linalg.eigh(covariances)

    def clean(x, t):
        alpha, sigma = process(t[:, None, None])
        offset = torch.einsum("nki,kij->nkj", (x @ V)[:, None] - alpha * means, axes)
        total = alpha**2 * variances + sigma**2
        share = (weights.log() - (offset**2 / total + total.log()).sum(2) / 2).softmax(1)
        return (
            share @ means
            + torch.einsum("nk,kij,nkj->ni", share, axes, alpha * variances * offset / total)
        ) @ V.T

    return score_of(clean)
