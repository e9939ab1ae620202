"""A sweep's summary run in W&B: the table, the slopes, the findings and the figures."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from lowdiff.config.settings import LoggerSettings
from lowdiff.run.tracker import Tracker
from lowdiff.sweep.analysis.page import Report
from lowdiff.sweep.analysis.results import Results


def mirror(results: Results, report: Report, loggers: Sequence[LoggerSettings]) -> None:
    """It joins the group of the first of these jobs that is mirrored itself."""
    logger = next((each for each in loggers if each.wandb), None)
    if logger is None:
        return
    logger = logger.model_copy(update={"name": None})  # that is a job's name
    manifest = results.manifests[0]
    config = {
        "logger": logger.model_dump(),
        "experiment": manifest.experiment,
        "arguments": manifest.arguments,
    }
    findings = [
        {"claim": each.claim, "of": each.what} | asdict(line)
        for each in report.findings
        for line in each.lines
    ]
    counts = {
        f"jobs_{status}": int((results.jobs["status"] == status).sum())
        for status in ("finished", "failed")
    }
    table = report.table.drop(columns="error")  # an error may quote a user's cells
    with Tracker(logger, config, report.folder, "summary") as tracker:
        tracker.tabulate(
            {"results": table, "slopes": report.slopes, "findings": pd.DataFrame(findings)}
        )
        tracker.summarise(dict(counts), report.pictures)
