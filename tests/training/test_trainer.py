import os
import signal

import pytest
import pytorch_lightning as pl
import torch
from cases import TINY, exact, settings_of

from lowdiff.errors import InputError
from lowdiff.model.draws import BATCH, Draws
from lowdiff.run.fit import Fit, source_of
from lowdiff.training.sampler_module import sample_latents
from lowdiff.training.trainer import trainer


def test_mps_is_never_picked(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(pl.accelerators.MPSAccelerator, "is_available", staticmethod(lambda: True))
    with trainer("auto") as lightning:
        assert lightning.strategy.root_device.type == "cpu"
    with pytest.raises(InputError, match="needs a CUDA device"), trainer("gpu"):
        pass


@pytest.mark.parametrize("during", [0, 2], ids=["first batch", "last batch"])
def test_sigterm_while_sampling_exits_with_143_after_that_batch(during, monkeypatch):
    def latents(self, batch, device):
        made.append(batch)
        if batch == during:
            os.kill(os.getpid(), signal.SIGTERM)
        return torch.zeros(1)

    made = []
    draws = exact("data.ambient_dim=6").model.draws(3 * BATCH)
    monkeypatch.setattr(Draws, "latents", latents)
    with pytest.raises(SystemExit) as stop:
        sample_latents(draws, "cpu")
    assert stop.value.code == 143
    assert made[-1] == during


def test_training_that_is_stopped_between_checks_keeps_its_last_weights():
    class Stop(pl.Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = trainer.global_step == 7

    settings = settings_of(*TINY, "data.n=64", "data.ambient_dim=6", "trainer.keep=last")
    fit = Fit.prepare(settings, source_of(settings))
    fit.callbacks.append(Stop())
    record = fit.run(bar=False).record
    assert [row["step"] for row in record.history] == [7]
    assert record.facts["training"]["kept_step"] == 7
