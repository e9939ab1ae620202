"""Make a W&B dashboard for a sweep: its errors against the swept keys, grouped over seeds.

  lowdiff-dashboard DIR                   saves it in your W&B project, and prints its address
  lowdiff-dashboard DIR1 DIR2 entity=TEAM project=NAME
  lowdiff-dashboard DIR out=view.json     writes it to a file, with no server

The entity is the one given here, or W&B's own. It is never taken from a folder.
Runs that were made offline show once you have synced them with `wandb sync`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lowdiff import storage
from lowdiff.cli.shell import Arguments, command
from lowdiff.errors import LowdiffError, require
from lowdiff.run import wandb_session


def main(argv: Sequence[str] | None = None) -> None:
    with command("lowdiff-dashboard"):
        arguments = Arguments(__doc__, argv)
        out = arguments.text("out")
        entity = arguments.text("entity")
        project = arguments.text("project")
        sweeps = [Path(each) for each in arguments.overrides]
        require(sweeps, "Give a sweep's folder, as in lowdiff-dashboard outputs/my-sweep.")
        if not out:
            _require_online()
        view = _workspace(sweeps, entity, project)
        if out:
            text = view._to_model().model_dump_json(by_alias=True, exclude_none=True, indent=1)
            storage.write_text(Path(out), text)
            print(f"Wrote the dashboard to {out}")
        else:
            print(_save(view))


def _require_online() -> None:
    from wandb.errors import AuthenticationError

    advice = "run `wandb online` and `wandb login`, or write it with out=FILE"
    try:
        online = wandb_session.wants_online() and wandb_session.logged_in()
    except AuthenticationError as error:
        raise LowdiffError(f"W&B cannot use your login ({error}): {advice}.") from error
    require(online, f"Saving a dashboard needs W&B online: {advice}.")


def _workspace(sweeps: list[Path], entity: str | None, project: str | None) -> Any:
    from lowdiff.sweep.analysis.dashboard import workspace
    from lowdiff.sweep.analysis.results import read_results

    results = read_results(sweeps)
    configs = [storage.read_config(results.folders[row]) for row in results.finished.index]
    loggers = [config["logger"] for config in configs]
    loggers = [logger for logger in loggers if logger["wandb"] and logger.get("group")]
    require(
        loggers, "No finished job of a sweep here has logger=wandb, so a dashboard would be empty."
    )
    return workspace(
        results,
        entity or wandb_session.resolved().entity or "",
        wandb_session.project(project or loggers[0].get("project")),
        list(dict.fromkeys(logger["group"] for logger in loggers)),
    )


def _save(view: Any) -> str:
    """Returns the address of the saved workspace."""
    import wandb

    try:
        with wandb_session.without_telemetry():
            view.entity = view.entity or str(wandb.Api().default_entity)
            return view.save().url
    except Exception as error:
        raise LowdiffError(f"W&B did not save the dashboard: {error}") from error
