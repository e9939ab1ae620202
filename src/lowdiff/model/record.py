"""How a model came about, as plain values that it keeps and does not act on."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Record:
    config: dict[str, Any]  # config.yaml: every setting, with derived values in place
    facts: dict[str, Any]  # run.json: library versions, notes, and the results of the training
    history: list[dict[str, float]]  # history.csv
