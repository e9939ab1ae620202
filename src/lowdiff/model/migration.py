"""Reading the tensors of earlier format versions as those of the present one."""

import math

import numpy as np
import torch
from torch import Tensor

from lowdiff.model.tensors import flattened, part
from lowdiff.preprocessing.codes import Codes
from lowdiff.preprocessing.curves import Curve, Curves, Warp
from lowdiff.preprocessing.relations import Copies, Sums
from lowdiff.preprocessing.transform import Columns, ColumnTransform


def from_format_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 had a centre and a scale, 0 if constant, for each column; then quantile maps, rounding and bounds."""
    old, margins = part(tensors, "columns"), part(tensors, "margins")
    modelled, constant = (mask.nonzero()[:, 0] for mask in (old["scale"] > 0, old["scale"] == 0))
    position = {column: at for at, column in enumerate(modelled.tolist())}
    curves, grid = {}, torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, len(modelled))
    for column, lower, upper, whole in zip(
        *(margins[key].tolist() for key in ("index", "lower", "upper", "whole")), strict=True
    ):
        if column in position:
            at = position[column]
            grid[0, at] = whole
            scale = old["scale"][column].item()
            if math.isfinite(lower) or math.isfinite(upper):
                knots = np.array(
                    [
                        lower if lower > -math.inf else upper - scale,
                        upper if upper < math.inf else lower + scale,
                    ]
                )
                curves[at] = _flat_beyond(
                    knots, knots, scale, math.isfinite(lower), math.isfinite(upper)
                )
    for column, source, target in zip(
        margins["mapped"].tolist(), margins["source"], margins["target"], strict=True
    ):
        if column in position:
            curves[position[column]] = _flat_beyond(
                source.numpy(), target.numpy(), old["scale"][column].item()
            )
    zeros = torch.zeros(len(constant), dtype=torch.float64)
    transform = ColumnTransform(
        modelled=modelled,
        columns=Columns(old["centre"][modelled], old["scale"][modelled], grid, Curves.of(curves)),
        training_curves=Curves.of({}),
        copies=Copies(constant, constant, zeros, old["centre"][constant], zeros),
        copies_grid=torch.stack([zeros, zeros + 1]),
        sums=Sums.none(),
        codes=Codes.of([], {}),
    )
    kept = {key: x for key, x in tensors.items() if not key.startswith(("columns.", "margins."))}
    return kept | {"spread": old["spread"]} | flattened("transform", transform)


def _flat_beyond(
    v: np.ndarray, x: np.ndarray, scale: float, below: bool = True, above: bool = True
) -> Curve:
    kept = slice(not below, len(v) + 1 + above)
    return Curve(Warp(), np.r_[v[0] - scale, v, v[-1] + scale][kept], np.r_[x[0], x, x[-1]][kept])
