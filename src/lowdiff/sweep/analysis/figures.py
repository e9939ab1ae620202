"""Drawing a sweep's figures from their descriptions."""

import math
import textwrap
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lowdiff.run.report.style import COLOURS, MODEL, REAL, literal
from lowdiff.sweep.analysis.results import Results
from lowdiff.sweep.analysis.statistics import mean
from lowdiff.sweep.analysis.views import X, chosen, described, has_text, label, lines
from lowdiff.sweep.formulas import numbers
from lowdiff.sweep.study import Figure, Panel

if TYPE_CHECKING:
    import matplotlib.figure

DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
MARKERS = "os^Dv<>P"
GUIDES: tuple[Any, ...] = ((0, (1, 2)), (0, (7, 3)), (0, (6, 2, 1, 2, 1, 2)))
GREY = "#444444"
MOST_IN_LEGEND = 16
MOST_MARKERS = 12
Look = dict[str, Any]


@dataclass(frozen=True)
class Series:
    """One line. Those of one `hue` share a colour, and those of one `form` dashes and markers."""

    hue: str
    form: str
    rows: pd.DataFrame
    y: pd.Series


def draw(results: Results, figure: Figure) -> "matplotlib.figure.Figure":
    """The figure's panels, drawn from the finished jobs."""
    import matplotlib.figure

    columns = min(figure.columns, len(figure.panels))
    rows = math.ceil(len(figure.panels) / columns)
    canvas = matplotlib.figure.Figure((3.5 * columns + 0.3, 3.4 * rows), layout="constrained")
    colours: dict[str, Any] = {}
    for place, panel in enumerate(figure.panels, 1):
        axes = canvas.add_subplot(rows, columns, place)
        plane = panel.kind in ("field", "paths")
        if not (_plane(axes, results, panel) if plane else _plot(axes, results, panel, colours)):
            notice = "no finished job\nhas these numbers"
            axes.text(0.5, 0.5, notice, ha="center", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
        axes.set(
            title=literal(textwrap.fill(panel.title, 44)),
            xlabel=literal(panel.x_label or label(results, panel.x)),
            ylabel=literal(panel.y_label or label(results, next(iter(panel.y.values()), ""))),
        )
    return canvas


def _series(results: Results, panel: Panel) -> list[Series]:
    found = []
    for choice, rows in lines(results, panel, panel.x, pooled=panel.kind == "scatter").items():
        for name, formula in panel.y.items():
            parts = [described(results, (pair,)) for pair in choice]
            if len(panel.y) > 1:
                parts.append(label(results, name))
            if (y := numbers(formula, rows)).notna().any():
                form = ", ".join(filter(None, parts[1:]))
                found.append(Series("".join(parts[:1]), form, rows, y))
    return found


def _plot(axes: Any, results: Results, panel: Panel, colours: dict[str, Any]) -> bool:
    """Draw lines or points, and say whether there were any."""
    series = _series(results, panel)
    if not series:
        return False
    x = pd.concat([each.rows[X] for each in series])
    y = pd.concat([each.y for each in series]).dropna()
    names = list(dict.fromkeys(x)) if has_text(x) else []
    log_x = not names and _is_log(x, panel, "x")
    log_y = _is_log(y, panel, "y")
    axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    marked = panel.kind == "scatter" or x.nunique() <= MOST_MARKERS
    looks, entries = _looks(series, colours, marked)

    guides: dict[str, list[tuple[np.ndarray, Any]]] = {}
    for number, (each, look) in enumerate(zip(series, looks, strict=True)):
        at = each.rows[X]
        if names:  # side by side at each name
            at = at.map(names.index) + 0.5 * ((number + 0.5) / len(series) - 0.5)
        if panel.kind == "scatter":
            axes.plot(at, each.y, **look | {"linestyle": "none"})
        else:
            _line(axes, _means(at, each.y, log_y), look, joined=not names)
        if number == 0 or each.rows is not series[number - 1].rows:
            for name, curve in _guides(panel, each, at, log_y).items():
                guides.setdefault(label(results, name), []).append((curve, look["color"]))
    for (name, curves), dashes in zip(guides.items(), cycle(GUIDES)):
        entries[name] = _draw_guide(axes, curves, dashes)
    _frame(axes, names, x, y, log_y)
    _legend(axes, entries)
    return True


def _draw_guide(axes: Any, curves: list[tuple[np.ndarray, Any]], dashes: Any) -> Look:
    """Draw it in each line's colour, or once in grey if all agree. Return its legend entry."""
    look = {"linestyle": dashes, "linewidth": 0.9}
    longest = max((curve for curve, _ in curves), key=np.size)
    alike = all(np.allclose(curve, longest[:, : curve.shape[1]]) for curve, _ in curves)
    for curve, colour in [(longest, GREY)] if alike else curves:
        axes.plot(*curve, color=colour, marker="_" if curve.shape[1] == 1 else "", **look)
    return look | {"color": GREY}


def _looks(
    series: list[Series], colours: dict[str, Any], marked: bool
) -> tuple[list[Look], dict[str, Look]]:
    """Each line's look, and the legend's entries. Open markers let lines that coincide show."""
    hues, forms = (
        list(dict.fromkeys(getattr(each, part) for each in series)) for part in ("hue", "form")
    )
    plain = {
        "markersize": 4.5 * marked,
        "markerfacecolor": "none",
        "markeredgewidth": 0.9,
        "linewidth": 1.3,
    }
    by_hue: dict[str, Look] = {
        hue: {"color": colour} for hue, colour in _palette(hues, colours).items()
    }
    by_form: dict[str, Look] = {
        form: {"linestyle": dashes} for form, dashes in zip(forms, cycle(DASHES))
    }
    for look, marker in zip((by_hue if len(forms) == 1 else by_form).values(), cycle(MARKERS)):
        look["marker"] = marker
    entries = {name: plain | {"color": GREY} | look for name, look in (by_hue | by_form).items()}
    return [plain | by_hue[each.hue] | by_form[each.form] for each in series], entries


def _is_log(values: pd.Series, panel: Panel, axis: str) -> bool:
    if panel.log != "auto":
        return axis in panel.log and bool((values > 0).any())
    return bool(values.min() > 0 and values.max() >= 3 * values.min())


def _palette(hues: list[str], earlier: dict[str, Any]) -> dict[str, Any]:
    """A colour for each hue: if it can be, the one that it had in the `earlier` panels."""
    from matplotlib import colormaps

    if len(hues) > len(COLOURS):
        return dict(zip(hues, colormaps["viridis"](np.linspace(0, 0.9, len(hues))), strict=True))
    owners = {earlier[hue]: hue for hue in hues if hue in earlier}
    free = (colour for colour in COLOURS if colour not in owners)
    earlier.update({hue: next(free) for hue in hues if hue not in owners.values()})
    return {hue: earlier[hue] for hue in hues}


def _means(x: pd.Series, y: pd.Series, log: bool) -> np.ndarray:
    """Rows of x, mean, low and high. A log axis takes geometric means of what is positive."""
    kept = y > 0 if log else y.notna()
    points = [(at, *mean(values, log)) for at, values in y[kept].groupby(x[kept])]
    return np.array(points).reshape(-1, 4)


def _line(axes: Any, points: np.ndarray, look: Look, joined: bool) -> None:
    x, y, low, high = points.T
    if joined:
        axes.plot(x, y, **look)
        axes.fill_between(x, low, high, color=look["color"], alpha=0.11, linewidth=0)
    else:
        axes.errorbar(
            x, y, np.nan_to_num([y - low, high - y]).clip(0), **look | {"linestyle": "none"}
        )


def _guides(panel: Panel, series: Series, x: pd.Series, log: bool) -> dict[str, np.ndarray]:
    """Baselines, bounds, and the claimed rate through the first point. Each is (2, points)."""
    curves = {
        name: _means(x, numbers(formula, series.rows), log)[:, :2].T
        for name, formula in panel.guides.items()
    }
    if panel.rate and len(points := _means(x, series.y, log)) > 1 and points[0, 0] > 0:
        rate = numbers(panel.rate, series.rows).mean()
        curves["paper's rate"] = np.array(
            [points[:, 0], points[0, 1] * (points[:, 0] / points[0, 0]) ** rate]
        )
    return {name: curve for name, curve in curves.items() if curve.size}


def _frame(axes: Any, names: list[str], x: pd.Series, y: pd.Series, log_y: bool) -> None:
    """Ticks at the swept values, and limits that follow the jobs' values, not their bands."""
    from matplotlib import ticker

    if names:
        turned = {"rotation": 25, "ha": "right"} if sum(map(len, names)) > 36 else {}
        axes.set_xticks(range(len(names)), [literal(name[-32:]) for name in names], **turned)
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif x.nunique() <= 7 and axes.get_xscale() == "log":
        at = sorted(value for value in set(x) if value > 0)
        axes.set_xticks(at, [f"{value:.0f}" if value >= 100 else f"{value:.2g}" for value in at])
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    shown = np.concatenate([y, *(np.asarray(line.get_ydata(), float) for line in axes.lines)])
    shown = np.log(shown[shown > 0]) if log_y else shown[np.isfinite(shown)]
    if len(shown) and (margin := 0.08 * np.ptp(shown)) > 0 and not names:
        limits = shown.min() - margin, shown.max() + margin
        axes.set_ylim(np.exp(limits) if log_y else limits)
    if log_y:
        low, high = axes.get_ylim()
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())
        if high < 100 * low:
            axes.yaxis.set_major_locator(
                ticker.LogLocator(subs=(1, 2, 5) if high > 10 * low else (1, 1.5, 2, 3, 5, 7))
            )
            axes.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))


def _legend(axes: Any, entries: dict[str, Look]) -> None:
    """Below the panel, where it hides no data."""
    from matplotlib.lines import Line2D
    from matplotlib.transforms import ScaledTranslation

    shown = [(name, look) for name, look in entries.items() if name][:MOST_IN_LEGEND]
    if shown:
        longest = max(len(name) for name, _ in shown)
        drop = 0.85 if any(tick.get_rotation() for tick in axes.get_xticklabels()) else 0.42
        axes.legend(
            [Line2D([], [], **look) for _, look in shown],
            [literal(textwrap.fill(name, 44)) for name, _ in shown],
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=axes.transAxes
            + ScaledTranslation(0, -drop, axes.figure.dpi_scale_trans),
            ncols=max(1, min(3, 58 // (longest + 7))),
            fontsize=7.5,
            columnspacing=1,
            handlelength=2.4,
            borderaxespad=0,
            labelspacing=0.25,
        )


def _plane(axes: Any, results: Results, panel: Panel) -> bool:
    """Arrows or paths, from the curves of the view's first job.

    x and y name lists, or lists of lists for paths.
    """
    jobs = chosen(results, panel)
    curves = results.curves(jobs.index[0]) if len(jobs) else {}
    wanted = [panel.x, *list(panel.y.values())[:1], *(panel.arrows or ())]
    if len(wanted) != (4 if panel.kind == "field" else 2) or not set(wanted) <= set(curves):
        return False
    x, y, *arrows = (np.array(curves[name], float) for name in wanted)
    if arrows:
        length = np.hypot(*arrows).clip(1e-12)
        field = axes.quiver(
            x, y, *(part / length for part in arrows), length, pivot="mid", cmap="viridis"
        )
        axes.figure.colorbar(field, location="bottom", label="length", aspect=30)
    else:
        x = np.broadcast_to(x, y.shape)
        axes.plot(x.T, y.T, color=MODEL, linewidth=0.5, alpha=0.45)
        axes.plot(x[..., -1], y[..., -1], ".", color=REAL, markersize=4)
        axes.set_xscale("log" if panel.log in ("x", "xy") else "linear")
    return True
