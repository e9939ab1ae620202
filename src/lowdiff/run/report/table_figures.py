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
    yield from _evidence(case, numbers, curves)
    if "impute_example" in curves:
        yield Picture("imputation", *_imputation(case, curves["impute_example"]), private)


def _rows(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes | None]:
    shape = case.model.layout.shape
    if (len(shape) == 2 and min(shape) > 1) or (len(shape) == 3 and min(shape[0], shape[2]) <= 4):
        return "Training rows, and samples.", _images(real, drawn, shape)
    links = neighbour_correlations(drawn)
    if len(links) >= 7 and links.median() > 0.8:  # neighbouring columns move together
        std = drawn.std(0)
        alike = (std <= 10 * std.median()) & (
            (drawn.mean(0) - drawn.mean(0).median()).abs() <= 15 * std.median()
        )
        figure, axes = panels(2, sharex=True, sharey=True)
        at = _positions(case.model.layout.names)
        for panel, rows, name, colour in zip(
            axes, (real, drawn), ("Real", "Generated"), (REAL, MODEL), strict=True
        ):
            panel.plot(
                at or range(len(std)),
                rows[:40].where(alike, torch.nan).T,
                color=colour,
                linewidth=0.7,
                alpha=0.6,
            )
            panel.set(title=name, xlabel="column")
            if not at:
                _name_ticks(case, panel.xaxis, range(len(std)), most=8)
        left_out = (
            "" if alike.all() else f" {int((~alike).sum())} columns on another scale are left out."
        )
        return f"Forty training rows and forty samples, as curves.{left_out}", png(figure)
    figure, axes = panels(2, height=3.4, sharex=True, sharey=True)
    real, drawn = case.train_latents[: len(real)], case.model.draws(len(real), case.seed).latents(0)
    side_by_side(axes, real, drawn, ("Real", "Generated"), "latent coordinate")
    return "Training rows and samples on the leading latent coordinates.", png(figure)


def _name_ticks(case: Case, axis: Any, columns: Sequence[int], most: int) -> None:
    """Label up to `most` of the positions 0, 1, ... with the names of these columns."""
    names, every = case.model.layout.names, math.ceil(len(columns) / most)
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
    for panel, rows, name in zip(axes, (real, drawn), ("Real", "Generated"), strict=True):
        images = ((rows[torch.arange(32) % len(rows)] - low) / (high - low + 1e-300)).reshape(
            4, 8, *shape
        )
        if len(shape) == 3:
            images = images.mean(2 if shape[0] < shape[2] else 4)
        grid = (
            torch.nn.functional.pad(images, (0, 1, 0, 1))
            .permute(0, 2, 1, 3)
            .flatten(2)
            .flatten(0, 1)
        )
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
    gaps = {
        column: ks_2samp(x, drawn[:, column], method="asymp").statistic
        for column, x in seen.items()
    }
    chosen = sorted(gaps, key=gaps.__getitem__, reverse=True)[:5]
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
    figure, axes = panels(3, height=3.3, sharey=True)
    for panel, matrix, name in zip(
        axes, (real, drawn, drawn - real), ("Real", "Generated", "Difference"), strict=True
    ):
        image = panel.imshow(matrix.numpy(), cmap="RdBu_r", vmin=-1, vmax=1)
        panel.set_title(name)
        for axis in (panel.xaxis, panel.yaxis):
            _name_ticks(case, axis, shown, most=16)
    figure.colorbar(image, ax=axes, shrink=0.8)
    return "Correlations between columns (of up to 128, evenly spaced).", png(figure)


def _evidence(case: Case, numbers: dict[str, float], curves: Values) -> Iterator[Picture]:
    spectrum, d = case.model.record.facts["spectrum"], len(case.model.form.mean)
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
        bars = {
            "real rows": "c2st_floor",
            "lowdiff": "c2st",
            "PCA + mixture": "c2st_mixture",
            "Gaussian": "c2st_gaussian",
        }
        for name, key in bars.items():
            axes[0].errorbar(
                numbers[key],
                name,
                xerr=2 * numbers["c2st_se"],
                fmt="o",
                color=MODEL if key == "c2st" else OTHER,
            )
        axes[0].axvline(0.5, color="black", linewidth=0.8)
        axes[0].set(title="Told from held-out rows", xlabel="accuracy (0.5 is ideal)")
        for name, label, colour in (
            ("held_out", "held-out rows", REAL),
            ("samples", "samples", MODEL),
        ):
            axes[1].ecdf(curves[f"distance_of_{name}"], label=label, color=colour)
        reach = 2 * max(
            torch.tensor(curves[f"distance_of_{name}"]).quantile(0.75)
            for name in ("held_out", "samples")
        )
        axes[1].set(
            title="Nearest training row",
            xlabel="distance",
            ylabel="share of rows",
            xlim=(0, float(reach) or 1),
        )
        axes[1].legend(loc="lower right")
    caption = "Bars are two standard errors. Samples that copied training rows would lie left of the held-out rows."
    yield Picture("evidence", caption, png(figure))


def _imputation(case: Case, example: dict[str, list[list[float]]]) -> tuple[str, bytes]:
    figure, axes = panels(sum(map(bool, example["true"])), height=2.8)
    for i, panel in enumerate(axes):
        true, low, mean, high = (
            torch.tensor(example[key][i]) for key in ("true", "low", "mean", "high")
        )
        panel.vlines(range(len(true)), low, high, color=MODEL, alpha=0.35, label="90% interval")
        panel.plot(mean, "_", color=MODEL, label="mean of draws")
        panel.plot(true, ".", markersize=3, color=REAL, label="hidden value")
        panel.set(xlabel="hidden cell", ylabel=None if i else "standard deviations")
        _name_ticks(case, panel.xaxis, [int(column) for column in example["column"][i]], most=20)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return "Held-out rows with half of their cells hidden at random, and filled.", png(figure)
