"""Rebuild results.csv, report.html and the figures of a sweep from its folders, finished or not.

  lowdiff-report DIR                      in that folder
  lowdiff-report DIR1 DIR2 out=FOLDER     several sweeps, or single runs, as one
  lowdiff-report DIR experiment=NAME      with the study's present figures and findings

For several folders, out is outputs/DATE/TIME-report unless given.
"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from lowdiff import storage
from lowdiff.cli.shell import Arguments, command
from lowdiff.errors import require


def main(argv: Sequence[str] | None = None) -> None:
    with command("lowdiff-report"):
        arguments = Arguments(__doc__, argv)
        out, experiment = arguments.text("out"), arguments.text("experiment")
        named = [each.removeprefix("run=") for each in arguments.overrides]
        folders = list({Path(each).resolve(): Path(each) for each in named}.values())
        require(folders, "Give a sweep's folder, as in lowdiff-report outputs/my-sweep.")
        from lowdiff.config import compose
        from lowdiff.sweep.analysis.page import RESULTS, briefing, write_sweep_report
        from lowdiff.sweep.analysis.results import read_results
        from lowdiff.sweep.study import read_study

        study = None
        if experiment:
            study = compose([f"experiment={experiment}"], arguments.config_dir).get("study")
        results = read_results(folders, read_study(study) if study else None)
        if out is None and len(folders) == 1 and not (folders[0] / storage.CONFIG).exists():
            folder = folders[0]
        else:
            folder = Path(out or f"outputs/{datetime.now():%Y-%m-%d/%H-%M-%S-%f}-report")
            if not (folder / RESULTS).exists():
                storage.require_empty(folder, "out")
        print(briefing(results, write_sweep_report(results, folder)))
