"""From a case to named numbers and curves, by the metrics that a config chooses."""

import math
from collections.abc import Callable
from numbers import Real

from lowdiff.config import Config, bind
from lowdiff.errors import DivergedError, require
from lowdiff.metrics import Case, Values

Metric = Callable[[Case], Values]


def metrics_of(config: Config, has_truth: bool) -> list[Metric]:
    """The metrics that apply. One that `needs: truth` is for synthetic data, and `needs: rows` for the rest."""
    chosen = []
    for name, node in config["metrics"].items():
        if node is None:
            continue
        require(
            isinstance(node, dict),
            f"metrics.{name} must be a section with a _target_, or null to leave it out.",
        )
        needs = node.get("needs")
        require(
            needs in (None, "truth", "rows"), f"metrics.{name}.needs must be truth, rows or null."
        )
        metric = bind(
            {key: value for key, value in node.items() if key != "needs"}, f"metrics.{name}"
        )
        if needs in (None, "truth" if has_truth else "rows"):
            chosen.append(metric)
    return chosen


def evaluate(case: Case, metrics: list[Metric]) -> tuple[dict[str, float], Values]:
    """The numbers, led by those of the training, and the curves."""
    values = dict(case.model.record.facts["training"])
    for metric in metrics:
        values |= metric(case)
    numbers = {
        name: value if isinstance(value, int) else float(value)
        for name, value in values.items()
        if isinstance(value, Real)
    }
    for name, value in numbers.items():
        if not math.isfinite(value):
            raise DivergedError(f"{name} is {value}, so the model or its sampler diverged.")
    return numbers, {name: value for name, value in values.items() if name not in numbers}
