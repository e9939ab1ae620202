"""Running Lightning quietly, on one device, with honest exits."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pytorch_lightning as pl
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lowdiff.errors import InputError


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
        with warnings.catch_warnings():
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
        raise InputError(f"trainer.accelerator={accelerator} cannot be used here: {error}") from error
