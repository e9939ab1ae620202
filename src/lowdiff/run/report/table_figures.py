"""Figures of a model against a user's own rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from lowdiff.linalg import neighbour_correlations
from lowdiff.metrics import Case, Values
from lowdiff.metrics.diagnostics import correlations, shown_columns
from lowdiff.run.report.style import MODEL, OTHER, REAL, Picture, literal, panels, png
from lowdiff.run.report.training_figures import side_by_side

TITLES = ("Real", "Generated")


def pictures(case: Case, numbers: dict[str, float], curves: Values) -> Iterator[Picture]:
    real = case.rows["train"][:2048].double()
    drawn = case.sample(len(real))
    private = not (case.source and case.source.public)
    for name, (caption, image) in {
        "rows": _rows(case, real, drawn),
        "marginals": _marginals(case, real, drawn),
        "correlations": _correlations(case, real, drawn),
    }.items():
        if image:
            yield Picture(name, caption, image, private)
    yield from _diagnostics(case, numbers, curves)
    if "impute_example" in curves:
        yield Picture("imputation", *_imputation(case, curves["impute_example"]), private)


def _rows(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes | None]:
    """Rows as images, as curves or as latents, whichever suits them."""
    shape = case.model.layout.shape
    if (len(shape) == 2 and min(shape) > 1) or (len(shape) == 3 and min(shape[0], shape[2]) <= 4):
        return "Training rows, and samples.", _images(real, drawn, shape)
    links = neighbour_correlations(drawn)
    if len(links) >= 7 and links.median() > 0.8:  # neighbouring columns move together
        return _curves(case, real, drawn)
    figure, axes = panels(2, height=3.4, sharex=True, sharey=True)
    latents = case.model.draws(len(real), case.seed).latents(0)
    side_by_side(axes, case.train_latents[: len(real)], latents, TITLES, "latent coordinate")
    return "Training rows and samples on the leading latent coordinates.", png(figure)


def _curves(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes]:
    mean, std = drawn.mean(0), drawn.std(0)
    alike = (std <= 10 * std.median()) & ((mean - mean.median()).abs() <= 15 * std.median())
    figure, axes = panels(2, sharex=True, sharey=True)
    at = _positions(case.model.layout.names)
    for panel, rows, name, colour in zip(axes, (real, drawn), TITLES, (REAL, MODEL), strict=True):
        shown = rows[:40].where(alike, torch.nan)
        panel.plot(at or range(len(std)), shown.T, color=colour, linewidth=0.7, alpha=0.6)
        panel.set(title=name, xlabel="column")
        if not at:
            _name_ticks(case, panel.xaxis, range(len(std)), most=8)
    caption = "Forty training rows and forty samples, as curves."
    if not alike.all():
        caption += f" {int((~alike).sum())} columns on another scale are left out."
    return caption, png(figure)


def _name_ticks(case: Case, axis: Any, columns: Sequence[int], most: int) -> None:
    """Label up to `most` of the positions 0, 1, ... with the names of these columns."""
    names = case.model.layout.names
    every = math.ceil(len(columns) / most)
    labels = [literal(names[column][:16]) if names else str(column) for column in columns[::every]]
    upright = axis.axis_name == "y" or max(map(len, labels)) <= 3
    axis.set_ticks(range(0, len(columns), every), labels, fontsize=7, rotation=0 if upright else 90)


def _positions(names: list[str] | None) -> list[float]:
    """The names as numbers, if they are years, wavelengths or the like."""
    try:
        at = [float(name) for name in names or ()]
    except ValueError:
        return []
    return at if at in (sorted(at), sorted(at, reverse=True)) else []


def _images(real: Tensor, drawn: Tensor, shape: list[int]) -> bytes:
    figure, axes = panels(2, height=2.0, gridspec_kw={"wspace": 0.1})
    low, high = real[~real.isnan()].aminmax()
    for panel, rows, name in zip(axes, (real, drawn), TITLES, strict=True):
        images = (rows[torch.arange(32) % len(rows)] - low) / (high - low + 1e-300)
        images = images.reshape(4, 8, *shape)
        if len(shape) == 3:
            images = images.mean(2 if shape[0] < shape[2] else 4)
        framed = torch.nn.functional.pad(images, (0, 1, 0, 1))
        grid = framed.permute(0, 2, 1, 3).flatten(2).flatten(0, 1)
        panel.imshow(grid.numpy(), cmap="gray_r", vmin=0, vmax=1)
        panel.set_title(name)
        panel.axis("off")
    return png(figure)


def _marginals(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes | None]:
    from scipy.stats import ks_2samp

    varying = case.plain.varying.nonzero()[:2048, 0].tolist()
    if not varying:
        return "", None
    seen = {column: real[~real[:, column].isnan(), column] for column in varying}
    distances = {j: ks_2samp(x, drawn[:, j], method="asymp").statistic for j, x in seen.items()}
    chosen = sorted(distances, key=distances.__getitem__, reverse=True)[:5]
    figure, axes = panels(len(chosen), height=2.0)
    for panel, column in zip(axes, chosen, strict=True):
        pair = seen[column], drawn[:, column]
        both = torch.cat(pair)
        centre = both.median().item() if both.abs().max() > 1e9 * both.std() else 0.0
        edges = torch.linspace(both.min() - centre, both.max() - centre, 26, dtype=torch.float64)
        for values, name, colour in zip(pair, ("real", "generated"), (REAL, MODEL), strict=True):
            shares = torch.histogram(values - centre, edges).hist / len(values)
            panel.stairs(shares.numpy(), edges.numpy(), label=name, color=colour)
        names = case.model.layout.names
        panel.set(title=literal(names[column][:24] if names else f"column {column}"), yticks=[])
        panel.locator_params(nbins=3)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return "The columns whose samples differ most from their observed cells.", png(figure)


def _correlations(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes | None]:
    if min(real.shape) < 2:
        return "", None
    shown = range(real.shape[1])[shown_columns(real.shape[1])]
    real, drawn = correlations(real), correlations(drawn)
    matrices = (real, drawn, drawn - real)
    figure, axes = panels(3, height=3.9, sharey=True)
    for panel, matrix, name in zip(axes, matrices, (*TITLES, "Difference"), strict=True):
        image = panel.imshow(matrix.numpy(), cmap="RdBu_r", vmin=-1, vmax=1)
        panel.set_title(name)
        for axis in (panel.xaxis, panel.yaxis):
            _name_ticks(case, axis, shown, most=16)
    figure.colorbar(image, ax=axes, shrink=0.8)
    return "Correlations between columns (of up to 128, evenly spaced).", png(figure)


def _diagnostics(case: Case, numbers: dict[str, float], curves: Values) -> Iterator[Picture]:
    spectrum = case.model.record.facts["spectrum"]
    d = len(case.model.form.mean)
    count = bool(spectrum) + 2 * ("copied" in numbers)
    if not count:
        return
    figure, axes = panels(count)
    if spectrum:
        panel = axes.pop(0)
        panel.semilogy(range(1, len(spectrum) + 1), [max(share, 1e-16) for share in spectrum], ".-")
        panel.axvline(d + 0.5, color=OTHER, linestyle="--", label=f"d = {d}")
        panel.set(title="Spectrum", xlabel="principal component", ylabel="share of variance")
        panel.legend()
    if axes:
        _accuracies(axes[0], numbers)
        _nearness(axes[1], curves)
    caption = (
        "Bars are two standard errors. "
        "Samples that copied training rows would lie left of the held-out rows."
    )
    yield Picture("evidence", caption, png(figure))


def _accuracies(panel: Any, numbers: dict[str, float]) -> None:
    bars = {
        "real rows": "c2st_floor",
        "lowdiff": "c2st",
        "PCA + mixture": "c2st_mixture",
        "Gaussian": "c2st_gaussian",
    }
    for name, key in bars.items():
        colour = MODEL if key == "c2st" else OTHER
        panel.errorbar(numbers[key], name, xerr=2 * numbers["c2st_se"], fmt="o", color=colour)
    panel.axvline(0.5, color="black", linewidth=0.8)
    panel.set(title="Told from held-out rows", xlabel="accuracy (0.5 is ideal)")


def _nearness(panel: Any, curves: Values) -> None:
    held, samples = curves["distance_of_held_out"], curves["distance_of_samples"]
    panel.ecdf(held, label="held-out rows", color=REAL)
    panel.ecdf(samples, label="samples", color=MODEL)
    reach = 2 * max(torch.tensor(x).quantile(0.75).item() for x in (held, samples))
    panel.set(title="Nearest training row", xlabel="distance", ylabel="share of rows")
    panel.set_xlim(0, reach or 1)
    panel.legend(loc="lower right")


def _imputation(case: Case, example: dict[str, list[list[float]]]) -> tuple[str, bytes]:
    figure, axes = panels(sum(map(bool, example["true"])), height=2.8)
    for i, panel in enumerate(axes):
        keys = ("true", "low", "mean", "high")
        true, low, mean, high = (torch.tensor(example[key][i]) for key in keys)
        panel.vlines(range(len(true)), low, high, color=MODEL, alpha=0.35, label="90% interval")
        panel.plot(mean, "_", color=MODEL, label="mean of draws")
        panel.plot(true, ".", markersize=3, color=REAL, label="hidden value")
        panel.set(xlabel="hidden cell", ylabel=None if i else "standard deviations")
        _name_ticks(case, panel.xaxis, [int(column) for column in example["column"][i]], most=20)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return "Held-out rows with half of their cells hidden at random, and filled.", png(figure)
