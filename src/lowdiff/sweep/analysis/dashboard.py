"""A W&B workspace for the runs of sweeps. It names only numbers that their folders hold."""

from typing import Any

from lowdiff import storage
from lowdiff.config import GROUPS
from lowdiff.errors import LowdiffError
from lowdiff.run.tracker import FINISHED
from lowdiff.sweep.analysis import overview
from lowdiff.sweep.analysis.results import Results
from lowdiff.sweep.analysis.views import has_text

CURVES = ("train_loss", "held_out_loss", "score_error", "subspace_error")
MOST_RUNS = 50


def workspace(results: Results, entity: str, project: str, groups: list[str]) -> Any:
    """A workspace whose runs are grouped by the swept keys: each mark is a mean over seeds.

    Args:
        results: The sweeps.
        entity: The W&B user or team.
        project: The W&B project.
        groups: The sweeps' W&B groups.
    """
    try:
        import wandb_workspaces.reports.v2 as wr
        import wandb_workspaces.workspaces as ws
    except ImportError:
        raise LowdiffError(
            "Dashboards need wandb-workspaces: pip install 'lowdiff[dashboard]'"
        ) from None

    def against(key: str, metric: str) -> Any:
        x = results.finished[key]
        y = results.finished[metric].dropna()
        title = f"{metric} against {key}"
        if has_text(x):
            return wr.BarPlot(
                title=title, metrics=[wr.SummaryMetric(metric)], groupby=wr.Config(_path(key))
            )
        logs: dict[str, Any] = {"log_x": bool(x.dropna().min() > 0), "log_y": bool(y.min() > 0)}
        return wr.ScatterPlot(
            title=title, x=wr.Config(_path(key)), y=wr.SummaryMetric(metric), **logs
        )

    keys = [key for key in results.keys if key != "sweep"]
    sections = {
        f"Against {key}": [against(key, metric) for metric in overview.main_metrics(results)]
        for key in keys
    }
    sections["Training"] = [
        wr.LinePlot(
            title=name, x="step", y=[name], log_y=name.endswith("error"), groupby_rangefunc="stderr"
        )
        for name in _curves(results)
    ]
    filters = [ws.Metric("Group").isin(groups), ws.Metric("JobType") == "fit"]
    if _marks_finished(results):  # an interrupted attempt has a summary too
        filters.append(ws.Summary(FINISHED) == 1)
    return ws.Workspace(
        entity=entity,
        project=project,
        name=", ".join(groups),
        sections=[
            ws.Section(name=name, panels=panels, is_open=True)
            for name, panels in sections.items()
            if panels
        ],
        settings=ws.WorkspaceSettings(x_axis="step", max_runs=MOST_RUNS),
        runset_settings=ws.RunsetSettings(
            filters=ws.And(*filters),
            groupby=[ws.Config(_path(key)) for key in keys],
        ),
    )


def _marks_finished(results: Results) -> bool:
    """The W&B runs of format 1 do not say whether they reached their end."""
    configs = (storage.read_config(results.folders[row]) for row in results.finished.index)
    return all(config["format_version"] >= 2 for config in configs)


def _path(key: str) -> str:
    return f"options.{key}" if key in GROUPS else key


def _curves(results: Results) -> list[str]:
    logged = {
        name
        for row in results.finished.index
        for each in storage.read_history(results.folders[row])
        for name in each
    }
    return [name for name in CURVES if name in logged]
