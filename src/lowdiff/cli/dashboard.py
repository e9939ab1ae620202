"""Make a W&B dashboard for a sweep: its errors against the swept keys, grouped over seeds.

  lowdiff-dashboard DIR                   saves it in your W&B project, and prints its address
  lowdiff-dashboard DIR1 DIR2 entity=TEAM
  lowdiff-dashboard DIR out=view.json     writes it to a file, with no server

Runs that were made offline show once you have synced them with `wandb sync`.
"""

from collections.abc import Sequence
from pathlib import Path

from lowdiff import storage
from lowdiff.cli.shell import Arguments, command
from lowdiff.errors import LowdiffError, require
from lowdiff.run import tracker
from lowdiff.storage import write_text


def main(argv: Sequence[str] | None = None) -> None:
    with command("lowdiff-dashboard"):
        arguments = Arguments(__doc__, argv)
        out, entity = arguments.text("out"), arguments.text("entity")
        require(
            arguments.overrides, "Give a sweep's folder, as in lowdiff-dashboard outputs/my-sweep."
        )
        online = tracker.logged_in() and tracker.mode() == "online"
        require(
            out or online,
            "Saving a dashboard needs W&B online: run `wandb login`, or write it with out=FILE.",
        )
        from lowdiff.sweep.analysis.dashboard import workspace
        from lowdiff.sweep.analysis.results import read_results

        results = read_results([Path(each) for each in arguments.overrides])
        loggers = [
            storage.read_config(results.folders[row])["logger"] for row in results.finished.index
        ]
        loggers = [logger for logger in loggers if logger["wandb"] and logger.get("group")]
        require(
            loggers,
            "No finished job of a sweep here has logger=wandb, so a dashboard would be empty.",
        )
        groups, project = (
            list(dict.fromkeys(logger["group"] for logger in loggers)),
            loggers[0]["project"],
        )
        entity = entity or loggers[0]["entity"]
        if out:
            view = workspace(results, entity or "", project, groups)._to_model()
            write_text(Path(out), view.model_dump_json(by_alias=True, exclude_none=True, indent=1))
            print(f"Wrote the dashboard to {out}")
            return
        import wandb

        try:
            print(
                workspace(results, entity or str(wandb.Api().default_entity), project, groups)
                .save()
                .url
            )
        except Exception as error:
            raise LowdiffError(f"W&B did not save the dashboard: {error}") from error
