"""The sampler as a Lightning module."""

from typing import cast

import pytorch_lightning as pl
from torch import Tensor, nn

from lowdiff.model.draws import Draws
from lowdiff.training.trainer import TERMINATED, trainer


class SamplerModule(pl.LightningModule):
    """Runs the backward process on the trainer's device, under `Trainer.predict`.

    Its batches are the numbers `range(draws.batches)`. Each gives latents (b, d), and `draws.rows`
    turns those into rows.

    Args:
        draws: The sample to make, from `Model.draws`.
    """

    def __init__(self, draws: Draws) -> None:
        super().__init__()
        self.draws = draws
        denoiser = draws.law.form.denoiser
        self.network = denoiser if isinstance(denoiser, nn.Module) else None

    def predict_step(self, batch: int) -> Tensor:
        if self.trainer.received_sigterm:  # Lightning's loop of predictions would go on
            raise SystemExit(TERMINATED)
        return self.draws.latents(batch, self.device).cpu()


def sample_latents(draws: Draws, accelerator: str) -> list[Tensor]:
    """Every batch of latents (b, d). The rows (b, D) are made from them as they are written."""
    with trainer(accelerator) as lightning:
        return cast(list[Tensor], lightning.predict(SamplerModule(draws), range(draws.batches)))
