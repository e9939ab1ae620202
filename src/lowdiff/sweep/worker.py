"""One job of a sweep, in whichever process the launcher puts it."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from lowdiff import storage
from lowdiff.config import Settings
from lowdiff.storage import write_text
from lowdiff.sweep.job_config import (
    composed_settings,
    continued,
    in_sweep,
    own_config_dir,
    require_alike,
)


@dataclass(frozen=True)
class Worker:
    """The launcher's task. It leaves metrics.json or error.txt, and skips a finished folder."""

    group: str
    resumed: bool  # the config then comes from the job's folder, with `overrides` on top
    overrides: Sequence[str] = ()

    def __call__(self, composed: DictConfig) -> None:
        launch = HydraConfig.get()
        folder = Path(launch.runtime.output_dir)
        if storage.is_finished(folder):
            return
        _end_with_parent()
        with storage.claimed(folder, {}, None):
            write_text(folder / storage.TIMING, "{}\n")
            settings = self._settings(composed, launch, folder)
            from lowdiff.run import job

            import_module("lowdiff.training.trainer")  # so that no job is charged for it
            wall = time.perf_counter()
            cpu = time.process_time()
            job.complete(settings, folder, bar=False)
            spent = {
                "job_seconds": time.perf_counter() - wall,
                "job_cpu_seconds": time.process_time() - cpu,
            }
            storage.write_json(folder / storage.TIMING, spent)

    def _settings(self, composed: DictConfig, launch: Any, folder: Path) -> Settings:
        saved = storage.read_config(folder)
        if self.resumed:
            settings = continued(folder, self.overrides, own_config_dir(launch))
            settings = settings.with_values({"reuse": composed.reuse})
        else:
            settings = composed_settings(composed, launch)
            require_alike(saved, settings, folder)
        return in_sweep(settings, self.group, saved.get("study", {}).get("grid", "").split())


@cache
def _end_with_parent() -> None:
    """A pool's worker would outlive a parent that is killed, and keep its folder locked."""
    if parent_process() is None:
        return
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
