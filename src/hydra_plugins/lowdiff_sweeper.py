"""Hydra's way into `lowdiff.sweep`. Every Hydra app imports this, so it imports the rest on use."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """Joins a study's grids, runs the lowdiff jobs that are missing, and reports."""

    def __init__(
        self,
        params: Mapping[str, Any] | None,
        arguments: Sequence[str],
        resume: bool,
        dry_run: bool,
    ) -> None:
        self.params = [f"{key}={value}" for key, value in (params or {}).items()]
        self.arguments = list(map(unquote, arguments))
        self.resume = resume
        self.dry_run = dry_run

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context = hydra_context
        self.config = config

    def sweep(self, arguments: list[str]) -> None:
        from lowdiff.sweep import sweeper

        assert self.hydra_context and self.config
        if self.resume:
            sweeper.resume(self.hydra_context, self.config, self.arguments)
            return
        # experiment= comes both ways.
        others = [each for each in arguments if each not in self.arguments]
        act = sweeper.list_jobs if self.dry_run else sweeper.start
        act(self.hydra_context, self.config, [*self.params, *others, *self.arguments])
