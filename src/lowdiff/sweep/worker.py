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
from lowdiff.config import Config, check
from lowdiff.storage import write_text
from lowdiff.sweep.job_config import config_of, continued, in_sweep, own_config_dir, require_alike


@dataclass(frozen=True)
class Worker:
    """The launcher's task. It leaves metrics.json or error.txt, and does nothing in a finished folder."""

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
            config = self._config(composed, launch, folder)
            from lowdiff.run import job

            import_module(
                "lowdiff.training.trainer"
            )  # so that a process's first job is not charged for it
            wall, cpu = time.perf_counter(), time.process_time()
            job.complete(config, folder, bar=False)
            spent = {
                "job_seconds": time.perf_counter() - wall,
                "job_cpu_seconds": time.process_time() - cpu,
            }
            storage.write_json(folder / storage.TIMING, spent)

    def _config(self, composed: DictConfig, launch: Any, folder: Path) -> Config:
        saved = storage.read_config(folder)
        if self.resumed:
            config = continued(folder, self.overrides, own_config_dir(launch)) | {
                "reuse": composed.reuse
            }
        else:
            config = config_of(composed, launch)
            check(config)
            require_alike(saved, config, folder)
        in_sweep(config, self.group, saved.get("study", {}).get("grid", "").split())
        return config


@cache
def _end_with_parent() -> None:
    """A pool's worker would outlive a parent that is killed outright, and keep its folder locked."""
    if parent_process() is None:
        return
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
