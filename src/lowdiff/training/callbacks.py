"""What happens between steps: validation, checkpoints and the progress bar."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from tqdm.auto import tqdm

from lowdiff.errors import DivergedError, InputError, require_same
from lowdiff.networks import Network
from lowdiff.storage import FORMAT_VERSION, atomic, require_known_format
from lowdiff.training.score_module import ScoreModule

Observer = Callable[[Network, Tensor], dict[str, float]]
"""Figures to log for a network and a basis. They are only logged: nothing in training reads them."""


@dataclass
class Progress:
    """How far a fit has come. `seconds` leaves out the observer."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


class Validation(pl.Callback):
    """Counts steps and time. At ever longer intervals it measures the EMA and offers it for keeping."""

    def __init__(
        self,
        progress: Progress,
        checks: int,
        observe: Observer,
        log: Callable[[dict[str, float]], None],
    ) -> None:
        self.progress, self.checks, self.observe, self.record = progress, checks, observe, log

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        self.due = {
            math.ceil(module.task.steps * (k / self.checks) ** 2) for k in range(1, self.checks + 1)
        }
        self.clock = time.perf_counter()
        if not self.progress.step:
            module.begin()

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: Any, outputs: Any, step: int, index: int
    ) -> None:
        self.progress.step = done = step + 1
        if done in self.due:
            self._check(module, done)

    def _check(self, module: ScoreModule, done: int) -> None:
        network = module.candidate()
        row = {"step": done, "train_loss": module.recent_loss.item()}
        losses = module.validation_losses(network) if len(module.validation_rows) else None
        if losses is not None:
            row["held_out_loss"] = losses.mean().item()
        finite = all(x.isfinite().all() for x in (module.basis, *network.parameters()))
        if not (finite and all(map(math.isfinite, row.values()))):
            raise DivergedError(
                f"Training diverged by step {done}: the loss is not finite. Lower trainer.lr."
            )
        module.keep(network, done, losses)
        self.progress.seconds += time.perf_counter() - self.clock
        row |= {"seconds": self.progress.seconds, **self.observe(network.cpu(), module.basis.cpu())}
        self.progress.history.append(row)
        self.record(row)
        self.clock = time.perf_counter()


class Checkpoints(pl.Callback):
    """Saves all that the next step depends on: every few seconds, and when SIGTERM asks the run to stop."""

    def __init__(
        self, path: Path, progress: Progress, seconds: float, settings: dict[str, Any]
    ) -> None:
        self.path, self.progress, self.seconds, self.settings = path, progress, seconds, settings
        self.saved_at = time.monotonic()
        self.state = self._read() if path.exists() else None
        if self.state:
            vars(progress).update(self.state["progress"])

    def _read(self) -> dict[str, Any]:
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            version, settings = state["format_version"], dict(state["settings"])
        except Exception as error:
            raise InputError(
                f"{self.path} is cut off or is not a lowdiff checkpoint. Delete it to train from the start."
            ) from error
        require_known_format(version, self.path)
        require_same(settings, self.settings, str(self.path))
        return state

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        if self.state:
            module.load_state_dict(self.state["module"])
            module.optimizer.load_state_dict(self.state["optimizer"])

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        due = trainer.received_sigterm or time.monotonic() - self.saved_at >= self.seconds
        if due and self.progress.step < module.task.steps:
            state = {
                "format_version": FORMAT_VERSION,
                "settings": self.settings,
                "progress": asdict(self.progress),
                "module": module.state_dict(),
                "optimizer": module.optimizer.state_dict(),
            }
            content = (
                BytesIO()
            )  # torch would report a full disk as a RuntimeError about its archive
            torch.save(state, content)
            with atomic(self.path) as scratch:
                scratch.write_bytes(content.getbuffer())
            self.saved_at = time.monotonic()


class Bar(pl.Callback):
    """Steps done and time left. Lightning's own bar costs a tenth of a step."""

    def __init__(self, progress: Progress, steps: int) -> None:
        interval = 0.3 if sys.stderr.isatty() else 10  # a log file keeps every redraw
        self.bar = tqdm(
            desc="training", total=steps, initial=progress.step, leave=False, mininterval=interval
        )

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.bar.close()
