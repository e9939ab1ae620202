"""The labels that a model is conditioned on, and their encoding for the network."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from lowdiff.errors import InputError, require

FEW_VALUES, MOST_CLASSES = 20, 1000
LOOKALIKES = 8192
JITTER = 0.3


def as_labels(
    columns: Mapping[str, Any], n: int, classes: list[str] | None
) -> dict[str, np.ndarray]:
    """Each column as text if it holds classes, else as float64.

    Text is classes. So are the columns in `classes` or, if that is None, those of up to 20 whole numbers.
    """
    for name in classes or ():
        require(name in columns, f"data.classes names {name}, which is not in data.condition.")
    labels = {}
    for name, column in columns.items():
        values = np.asarray(column)
        require(
            values.shape == (n,),
            f"The labels {name} have shape {values.shape}, but there are {n} rows.",
        )
        numeric = values.dtype.kind in "fiu"
        text = _spelt(values)
        gaps = ~np.isfinite(values) if numeric else text == ""
        require(not gaps.any(), f"The condition {name} is missing in data row {gaps.argmax() + 1}.")
        count = len(np.unique(text))
        few = numeric and count <= FEW_VALUES and (values % 1 == 0).all()
        is_class = not numeric or (few if classes is None else name in classes)
        require(
            not is_class or count <= MOST_CLASSES,
            f"{name} has {count} classes; the limit is {MOST_CLASSES}.",
        )
        labels[name] = text if is_class else values.astype(float)
    return labels


def _spelt(values: np.ndarray) -> np.ndarray:
    """Labels as text, where 3 and 3.0 are the same."""
    if values.dtype.kind == "f" and np.isfinite(values).all() and (values % 1 == 0).all():
        values = values.astype(np.int64)
    return values.astype(str)


@dataclass(frozen=True)
class Conditions:
    """Classes become centred indicators and numbers are standardised. `columns` is plain JSON."""

    columns: dict[str, dict[str, Any]]
    seen: Tensor  # encoded labels like those of the training rows, to draw from when none are asked for

    @classmethod
    def fit(cls, labels: Mapping[str, np.ndarray]) -> "Conditions":
        columns: dict[str, dict[str, Any]] = {}
        for name, values in labels.items():
            if values.dtype.kind == "U":
                classes, counts = np.unique(values, return_counts=True)
                columns[name] = {
                    "classes": classes.tolist(),
                    "shares": (counts / len(values)).tolist(),
                }
            else:
                margin = (
                    np.ptp(values) / 61.8
                )  # the range is saved, and its ends are two rows' own labels
                summary = (
                    values.mean(),
                    values.std() or 1,
                    values.min() - margin,
                    values.max() + margin,
                )
                columns[name] = dict(
                    zip(("mean", "std", "low", "high"), map(float, summary), strict=True)
                )
        return cls(
            columns, cls(columns, torch.empty(0)).encode(labels, len(next(iter(labels.values()))))
        )

    def lookalikes(self, generator: torch.Generator) -> Tensor:
        """Encoded labels with the law of `seen` that are no row's own: a smoothed bootstrap of the numbers' ranks."""
        index = torch.randint(len(self.seen), (LOOKALIKES,), generator=generator)
        drawn, start = self.seen[index], 0
        for column in self.columns.values():
            if "classes" not in column:
                ordered, order = self.seen[:, start].double().sort()
                scores = ndtri((order.argsort()[index] + 0.5) / len(order))
                noise = torch.randn(LOOKALIKES, generator=generator)
                ranks = ndtr((1 - JITTER**2) ** 0.5 * scores + JITTER * noise) * len(order)
                smooth = np.convolve(ordered, np.full(4, 0.25), "valid")
                drawn[:, start] = torch.from_numpy(
                    np.interp(ranks, np.linspace(0, len(order), len(smooth)), smooth)
                )
            start += len(column.get("classes", [0]))
        return drawn

    def encode(self, y: Any, n: int) -> Tensor:
        """(n, width) from a dict by column name or, with one column, its values: one for all rows, or n."""
        names = list(self.columns)
        require(
            y is not None,
            f"This model is conditional: give y, with a value for {', '.join(names)}.",
        )
        if not hasattr(y, "keys") or (len(names) == 1 and getattr(y, "ndim", 2) == 1):
            require(
                len(names) == 1, f"y must give a value for each of {', '.join(names)}, by name."
            )
            y = {names[0]: y}
        require(
            set(map(str, y.keys())) == set(names),
            f"y must have exactly the keys {', '.join(names)}.",
        )
        parts = []
        for name, given in sorted(
            ((str(key), y[key]) for key in y), key=lambda item: names.index(item[0])
        ):
            values = np.atleast_1d(given.detach().cpu() if isinstance(given, Tensor) else given)
            require(
                values.shape in ((1,), (n,)),
                f"y has {values.size} values of {name}: give one, or {n}.",
            )
            encode = self._classes if "classes" in self.columns[name] else self._numbers
            parts.append(torch.from_numpy(encode(name, values)).float().expand(n, -1))
        return torch.cat(parts, 1)

    def _classes(self, name: str, values: np.ndarray) -> np.ndarray:
        column, text = self.columns[name], _spelt(values)
        match = text[:, None] == np.array(column["classes"])
        unknown = str(text[match.any(1).argmin()])
        require(
            match.any(1).all(),
            f"{name} has no class {unknown!r}. It has: {', '.join(column['classes'])}.",
        )
        return match - np.array(column["shares"])

    def _numbers(self, name: str, values: np.ndarray) -> np.ndarray:
        column = self.columns[name]
        try:
            numbers = values.astype(float)
        except (ValueError, TypeError) as error:
            raise InputError(f"y: {name} takes numbers ({error}).") from None
        require(np.isfinite(numbers).all(), f"y: {name} must be finite.")
        low, high = column["low"], column["high"]
        far = numbers[np.abs(numbers - (low + high) / 2) > 0.6 * (high - low)]
        if len(far):
            message = f"{name}={far[0]:g} is far outside the training range, {low:g} to {high:g}."
            warnings.warn(f"{message} The result is an extrapolation.", stacklevel=5)
        return ((numbers - column["mean"]) / column["std"])[:, None]
