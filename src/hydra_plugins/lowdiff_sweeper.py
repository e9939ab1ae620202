"""Hydra's way into `lowdiff.sweep`. Every Hydra app imports this module, so it imports the rest only when used."""

from collections.abc import Mapping, Sequence
from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """Joins a study's grids, runs the jobs that are missing, and reports. Its jobs are always lowdiff runs."""

    def __init__(
        self, params: Mapping[str, Any] | None, arguments: Sequence[str], resume: bool
    ) -> None:
        self.params = [f"{key}={value}" for key, value in (params or {}).items()]
        self.arguments, self.resume = list(arguments), resume

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config

    def sweep(self, arguments: list[str]) -> None:
        from lowdiff.sweep import sweeper

        assert self.hydra_context and self.config
        if self.resume:
            sweeper.resume(self.hydra_context, self.config, self.arguments)
        else:
            others = [
                each for each in arguments if each not in self.arguments
            ]  # experiment= comes both ways
            sweeper.start(self.hydra_context, self.config, [*self.params, *others, *self.arguments])
