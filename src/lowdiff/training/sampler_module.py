"""The sampler as a Lightning module."""

import pytorch_lightning as pl
from torch import Tensor, nn

from lowdiff.model.draws import Draws
from lowdiff.training.trainer import trainer


class SamplerModule(pl.LightningModule):
    """Runs the backward process on the trainer's device. Its batches are batch numbers."""

    def __init__(self, draws: Draws) -> None:
        super().__init__()
        self.draws = draws
        denoiser = draws.law.form.denoiser
        self.network = denoiser if isinstance(denoiser, nn.Module) else None

    def predict_step(self, batch: int) -> Tensor:
        return self.draws.latents(batch, self.device).cpu()


def sample_latents(draws: Draws, accelerator: str) -> list[Tensor]:
    """Every batch of latents. They are d wide; the D-wide rows are made from them as they are written."""
    with trainer(accelerator, []) as lightning:
        return lightning.predict(SamplerModule(draws), range(draws.batches))  # type: ignore[return-value]
