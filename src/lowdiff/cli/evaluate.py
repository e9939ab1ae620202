"""Measure a trained model again, and write the metrics and a report into a new folder.

  lowdiff-evaluate run=DIR
  lowdiff-evaluate run=DIR sampler=euler schedule.eta=0.01 metrics=full out=FOLDER

out is RUN/evaluations/TIME unless given. The run's own files stay as they are.
"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from lowdiff import storage
from lowdiff.cli.shell import Arguments, command
from lowdiff.run.report.summary import briefing


def main(argv: Sequence[str] | None = None) -> None:
    with command("lowdiff-evaluate"):
        arguments = Arguments(__doc__, argv)
        run = Path(arguments.text("run", "outputs/my-run"))
        now = f"{datetime.now():%Y-%m-%d-%H-%M-%S-%f}"
        out = Path(arguments.text("out") or run / "evaluations" / now)
        from lowdiff.run.job import reevaluate

        settings = reevaluate(run, out, arguments.overrides, arguments.config_dir)
        print(briefing(out, settings.is_synthetic))
        print(f"Metrics: {out / storage.METRICS}\nReport:  {out / storage.REPORT}")
