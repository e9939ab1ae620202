"""Running Lightning quietly, on one device, with honest exits."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lowdiff.errors import DivergedError, InputError, require
from lowdiff.parts import Part
from lowdiff.training.callbacks import Validation, validation_steps
from lowdiff.training.score_module import ScoreModule

TERMINATED = 128 + signal.SIGTERM
"""The exit code after SIGTERM."""


class Steps(pl.LightningDataModule):
    """Step numbers as batches. An epoch ends at each validation, for callbacks that monitor it.

    Args:
        start: The number of steps done before.
        ends: The number of steps done at each validation.
    """

    def __init__(self, start: int, ends: Sequence[int]) -> None:
        super().__init__()
        self.epochs = [range(*pair) for pair in pairwise([start, *(n for n in ends if n > start)])]

    def train_dataloader(self) -> range:
        assert self.trainer
        return self.epochs[self.trainer.current_epoch]


def train(
    module: ScoreModule,
    validation: Validation,
    callbacks: Sequence[pl.Callback],
    accelerator: str,
    folder: Path | None,
) -> None:
    """Train the module for the steps that its task has left.

    Args:
        module: What to train.
        validation: It also holds how far training has come.
        callbacks: Any others.
        accelerator: As `trainer.accelerator` names it.
        folder: Where callbacks write by default.
    """
    steps = Steps(validation.progress.step, validation_steps(module.task.steps, validation.checks))
    running = trainer(accelerator, [validation, *callbacks], len(steps.epochs), folder)
    torch.set_flush_denormal(True)  # the optimiser's state for a dead unit would slow every step
    try:
        with running as lightning, torch.enable_grad():
            lightning.fit(module, datamodule=steps)
    except torch.linalg.LinAlgError as error:
        raise DivergedError(
            "Training diverged: the weights are not finite. Lower trainer.lr."
        ) from error
    finally:
        torch.set_flush_denormal(False)


def build_callback(part: Part) -> pl.Callback:
    """An entry of the `callbacks` group."""
    try:
        callback = part.build()
    except (MisconfigurationException, TypeError) as error:
        raise InputError(f"{part.key} cannot be built: {error}") from error
    require(isinstance(callback, pl.Callback), f"{part.key} is no pytorch_lightning.Callback.")
    return callback


def lightning_accelerator(name: str) -> str:
    """CUDA or the CPU. Lightning's `auto` and `gpu` would take Apple's MPS, which lacks float64."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return "cpu"
    missing = f"trainer.accelerator={name} needs a CUDA device, and torch finds none. Use cpu."
    require(torch.cuda.is_available(), missing)
    return "cuda"


@contextmanager
def trainer(
    accelerator: str,
    callbacks: Sequence[pl.Callback] = (),
    epochs: int = 1,
    folder: Path | None = None,
) -> Iterator[pl.Trainer]:
    """A one-device Trainer that writes and prints only what its callbacks do."""
    with _quiet(), _honest_exits(), torch.random.fork_rng(devices=[]):
        try:
            lightning = pl.Trainer(
                accelerator=lightning_accelerator(accelerator),
                devices=1,
                plugins=[LightningEnvironment()],
                callbacks=list(callbacks),
                max_epochs=epochs,
                reload_dataloaders_every_n_epochs=1,
                default_root_dir=folder,
                logger=False,
                enable_model_summary=False,
                enable_checkpointing=any(isinstance(each, Checkpoint) for each in callbacks),
                enable_progress_bar=any(isinstance(each, ProgressBar) for each in callbacks),
            )
            yield lightning
        except MisconfigurationException as error:
            raise InputError(f"Lightning refuses its settings or callbacks: {error}") from error
        if lightning.received_sigterm:  # too late for Lightning to act on it
            raise SystemExit(TERMINATED)


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _honest_exits() -> Iterator[None]:
    """SIGTERM gives exit code 143, and Ctrl-C stays a KeyboardInterrupt.

    Left alone, Lightning exits with 0 on the first. On the second it exits, and ignores the signal
    from then on.
    """
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        raise SystemExit(TERMINATED) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
