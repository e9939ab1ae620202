"""Running Lightning quietly, on one device, with honest exits."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lowdiff.config.settings import TrainerSettings
from lowdiff.errors import DivergedError, InputError
from lowdiff.training.callbacks import Bar, Checkpoints, Observer, Progress, Validation
from lowdiff.training.score_module import ScoreModule
from lowdiff.training.task import Task


def train(
    task: Task,
    options: TrainerSettings,
    settings: dict[str, Any],
    checkpoint: Path | None,
    observe: Observer,
    log: Callable[[dict[str, float]], None],
    bar: bool,
) -> tuple[ScoreModule, Progress]:
    """Train under the `trainer` section's options, from the checkpoint if it was made under these settings."""
    module, progress = ScoreModule(task), Progress()
    callbacks: list[pl.Callback] = [Validation(progress, options.checks, observe, log)]
    if checkpoint:
        callbacks.append(Checkpoints(checkpoint, progress, options.checkpoint_seconds, settings))
    for row in progress.history:
        log(row)
    if bar:
        callbacks.append(Bar(progress, task.steps))
    torch.set_flush_denormal(True)  # the optimiser's state for a dead unit would slow every step
    try:
        with trainer(options.accelerator, callbacks) as lightning, torch.enable_grad():
            lightning.fit(module, range(progress.step, task.steps))
    except torch.linalg.LinAlgError as error:
        raise DivergedError(
            "Training diverged: the weights are not finite. Lower trainer.lr."
        ) from error
    finally:
        torch.set_flush_denormal(False)
    return module.cpu(), progress


@contextmanager
def trainer(accelerator: str, callbacks: list[pl.Callback]) -> Iterator[pl.Trainer]:
    """A one-device Trainer that writes nothing and prints nothing.

    Left alone, Lightning exits with 0 on SIGTERM, and on Ctrl-C ignores the signal from then on and exits.
    Here the first gives exit code 143, and the second stays a KeyboardInterrupt.
    """
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels, on_interrupt = [logger.level for logger in loggers], signal.getsignal(signal.SIGINT)
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield _build(accelerator, callbacks)
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)


def _build(accelerator: str, callbacks: list[pl.Callback]) -> pl.Trainer:
    try:
        return pl.Trainer(
            accelerator=accelerator,
            devices=1,
            plugins=[LightningEnvironment()],
            callbacks=callbacks,
            max_epochs=1,
            barebones=True,
        )
    except MisconfigurationException as error:
        raise InputError(
            f"trainer.accelerator={accelerator} cannot be used here: {error}"
        ) from error
