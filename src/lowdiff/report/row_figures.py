"""Figures of a model against a user's own rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lowdiff.linalg import neighbour_correlations
from lowdiff.metrics import Case, Values
from lowdiff.metrics.evidence import correlations
from lowdiff.report.fit_figures import side_by_side
from lowdiff.report.page import MODEL, OTHER, REAL, Picture, literal, panels, png


def pictures(case: Case, numbers: dict[str, float], curves: Values) -> Iterator[Picture]:
    real = case.rows["train"][:2048].double()
    drawn = case.sample(len(real))
    private = case.model.record.config["options"]["data"] != "digits"
    for name, (caption, image) in {
        "rows": _rows(case, real, drawn),
        "marginals": _marginals(case, real, drawn),
        "correlations": _correlations(case, real, drawn),
    }.items():
        if image:
            yield Picture(name, caption, image, private)
    yield from _evidence(case, numbers, curves)
    if "impute_example" in curves:
        yield Picture("imputation", *_imputation(curves["impute_example"]), private)


def _rows(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes | None]:
    shape = case.model.layout.shape
    if (len(shape) == 2 and min(shape) > 1) or (len(shape) == 3 and min(shape[0], shape[2]) <= 4):
        return "Training rows, and samples.", _images(real, drawn, shape)
    links = neighbour_correlations(real)
    if len(links) >= 7 and links.median() > 0.8:  # neighbouring columns move together
        std = real.std(0)
        alike = (std <= 10 * std.median()) & ((real.mean(0) - real.mean(0).median()).abs() <= 15 * std.median())
        figure, axes = panels(2, sharex=True, sharey=True)
        at = _positions(case.model.layout.names) or range(len(std))
        for panel, rows, name, colour in zip(axes, (real, drawn), ("Real", "Generated"), (REAL, MODEL), strict=True):
            panel.plot(at, rows[:40].where(alike, torch.nan).T, color=colour, linewidth=0.7, alpha=0.6)
            panel.set(title=name, xlabel="column")
        left_out = "" if alike.all() else f" {int((~alike).sum())} columns on another scale are left out."
        return f"Forty training rows and forty samples, as curves.{left_out}", png(figure)
    figure, axes = panels(2, height=3.4, sharex=True, sharey=True)
    real, drawn = (case.model.encode(rows) @ case.model.form.basis for rows in (real, drawn))
    side_by_side(axes, real, drawn, ("Real", "Generated"), "latent coordinate")
    return "Training rows and samples on the leading latent coordinates.", png(figure)


def _positions(names: list[str] | None) -> list[float]:
    """The names as numbers, if they are years, wavelengths or the like."""
    try:
        at = [float(name) for name in names or ()]
    except ValueError:
        return []
    return at if at in (sorted(at), sorted(at, reverse=True)) else []


def _images(real: Tensor, drawn: Tensor, shape: list[int]) -> bytes:
    figure, axes = panels(2, height=2.0, gridspec_kw={"wspace": 0.1})
    for panel, rows, name in zip(axes, (real, drawn), ("Real", "Generated"), strict=True):
        images = ((rows[torch.arange(32) % len(rows)] - real.min()) / (real.max() - real.min() + 1e-300)).reshape(
            4, 8, *shape
        )
        if len(shape) == 3:
            images = images.mean(2 if shape[0] < shape[2] else 4)
        grid = torch.nn.functional.pad(images, (0, 1, 0, 1)).permute(0, 2, 1, 3).flatten(2).flatten(0, 1)
        panel.imshow(grid.numpy(), cmap="gray_r", vmin=0, vmax=1)
        panel.set_title(name)
        panel.axis("off")
    return png(figure)


def _marginals(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes | None]:
    varying = (real.amax(0) > real.amin(0)).nonzero()[:, 0]
    if not len(varying):
        return "", None
    chosen = varying[torch.randperm(len(varying), generator=case.stream("marginals"))[:5]].sort().values.tolist()
    figure, axes = panels(len(chosen), height=2.0)
    for panel, column in zip(axes, chosen, strict=True):
        both = torch.stack([real[:, column], drawn[:, column]])
        centre = both.median().item() if both.abs().max() > 1e9 * both.std() else 0.0
        edges = torch.linspace(both.min() - centre, both.max() - centre, 26, dtype=torch.float64)
        for values, name, colour in zip(both - centre, ("real", "generated"), (REAL, MODEL), strict=True):
            panel.stairs(torch.histogram(values, edges).hist.numpy(), edges.numpy(), label=name, color=colour)
        names = case.model.layout.names
        panel.set(title=literal(names[column][:24] if names else f"column {column}"), yticks=[])
        panel.locator_params(nbins=3)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return "Histograms of columns picked at random.", png(figure)


def _correlations(case: Case, real: Tensor, drawn: Tensor) -> tuple[str, bytes | None]:
    if min(real.shape) < 2:
        return "", None
    real, drawn = correlations(real), correlations(drawn)
    figure, axes = panels(3, height=2.9)
    for panel, matrix, name in zip(axes, (real, drawn, drawn - real), ("Real", "Generated", "Difference"), strict=True):
        image = panel.imshow(matrix.numpy(), cmap="RdBu_r", vmin=-1, vmax=1)
        panel.set(title=name, xticks=[], yticks=[])
    figure.colorbar(image, ax=axes, shrink=0.8)
    return "Correlations between columns (of up to 128, evenly spaced).", png(figure)


def _evidence(case: Case, numbers: dict[str, float], curves: Values) -> Iterator[Picture]:
    spectrum, d = case.model.record.facts["spectrum"], len(case.model.form.mean)
    count = bool(spectrum) + 2 * ("c2st" in numbers)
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
        for name, label, colour in (("held_out", "held-out rows", REAL), ("samples", "samples", MODEL)):
            axes[1].ecdf(curves[f"distance_of_{name}"], label=label, color=colour)
        reach = 2 * max(torch.tensor(curves[f"distance_of_{name}"]).quantile(0.75) for name in ("held_out", "samples"))
        axes[1].set(
            title="Nearest training row", xlabel="distance", ylabel="share of rows", xlim=(0, float(reach) or 1)
        )
        axes[1].legend(loc="lower right")
    caption = "Bars are two standard errors. Samples that copied training rows would lie left of the held-out rows."
    yield Picture("evidence", caption, png(figure))


def _imputation(example: dict[str, list[list[float]]]) -> tuple[str, bytes]:
    figure, axes = panels(len(example["true"]), height=2.4)
    for i, panel in enumerate(axes):
        true, low, mean, high = (torch.tensor(example[key][i]) for key in ("true", "low", "mean", "high"))
        panel.vlines(range(len(true)), low, high, color=MODEL, alpha=0.35, label="90% interval")
        panel.plot(mean, "_", color=MODEL, label="mean of draws")
        panel.plot(true, ".", markersize=3, color=REAL, label="hidden value")
        panel.set(xlabel="hidden cell", ylabel=None if i else "standard deviations")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return "Held-out rows with half of their cells hidden at random, and filled.", png(figure)
