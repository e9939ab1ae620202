"""The tables, figures and page of a sweep."""

import csv
import math
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lowdiff import storage
from lowdiff.run.report.style import Picture, style, write_page
from lowdiff.storage import atomic
from lowdiff.sweep.analysis import overview
from lowdiff.sweep.analysis.figures import draw
from lowdiff.sweep.analysis.findings import Finding, interval, judge
from lowdiff.sweep.analysis.results import Results
from lowdiff.sweep.analysis.statistics import Estimate, mean
from lowdiff.sweep.analysis.views import label, lines, text
from lowdiff.sweep.formulas import naming, numbers
from lowdiff.sweep.study import Figure, Table

RESULTS = "results.csv"
SUMMARY = "summary.csv"
SLOPES = "slopes.csv"
FINDINGS = "findings.json"
FIGURES = "figures"


@dataclass(frozen=True)
class Report:
    folder: Path
    table: pd.DataFrame
    slopes: pd.DataFrame
    findings: list[Finding]
    pictures: list[Picture]


def write_sweep_report(results: Results, folder: Path) -> Report:
    """Write the tables, findings, figures and page into `folder`."""
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    table = _job_table(results)
    slopes = overview.slopes(results)
    for name, frame in ((RESULTS, table), (SUMMARY, overview.summary(results)), (SLOPES, slopes)):
        _write_csv(folder / name, frame)
    study = results.study
    findings = [judge(results, claim) for claim in study.findings]
    if findings:
        storage.write_json(
            folder / FINDINGS, {"findings": [{"verdict": f.verdict} | asdict(f) for f in findings]}
        )
    pictures = [_save(results, figure, folder / FIGURES) for figure in overview.figures(results)]
    means = Table(
        title="Means over seeds",
        columns={name: naming(name) for name in overview.main_metrics(results)},
    )
    write_page(
        folder / storage.REPORT,
        "lowdiff.sweep.analysis",
        "sweep.html",
        title=study.title or f"lowdiff: sweep over {', '.join(results.keys) or 'seed'}",
        about=study.about,
        progress=progress(results),
        commands=[
            shlex.join(["lowdiff-train", "-m", *each.arguments])
            for each in results.manifests
            if each.group
        ],
        findings=findings,
        pictures=pictures,
        tables=[_tabulate(results, each) for each in study.tables],
        means=_tabulate(results, means),
        slopes=[(*row[:3], interval(Estimate(*row[3:6])), *row[6:]) for row in slopes.to_numpy()],
        failed=_failures(results),
    )
    return Report(folder, table, slopes, findings, pictures)


def progress(results: Results) -> str:
    """How many jobs have finished, in a sentence or two."""
    counts = results.jobs["status"].value_counts()
    others = [f", {counts[each]} {each}" for each in ("failed", "unfinished") if each in counts]
    said = f"{counts.get('finished', 0)} of {len(results.jobs)} jobs finished{''.join(others)}."
    if (spent := numbers("job_cpu_seconds", results.jobs).sum()) >= 30:
        said += f" They took {spent / 60:.1f} minutes of CPU time."
    differing = [key for key in results.asked if results.asked[key].nunique() > 1]
    unshown = [key for key in differing if key not in ("seed", "sweep", *results.keys)]
    if unshown and len(results.manifests) > 1:
        said += f" They also differ in {', '.join(unshown)}."
    return said


def _failures(results: Results) -> dict[str, list[str]]:
    """Each error, and the jobs that it ended."""
    found: dict[str, list[str]] = {}
    for row, error in results.jobs["error"][results.jobs["status"] == "failed"].items():
        asked = results.asked.loc[row]
        settings = " ".join(
            f"{key}={text(asked[key])}" for key in (*results.keys, "seed") if asked[key] is not None
        )
        found.setdefault(error, []).append(f"{results.folders[row]} ({settings})")
    return found


def briefing(results: Results, report: Report) -> str:
    """The report in a few lines, for the terminal."""
    said = [progress(results)]
    for error, (first, *others) in list(_failures(results).items())[:8]:
        more = f" and {len(others)} more" if others else ""
        said.append(f"Failed: {first}{more}: {_last_line(error)}")
    for finding in report.findings:
        said.append(f"{finding.verdict.upper()}: {finding.claim} ({finding.what})")
        cells = [
            (line.name, line.measured, line.claimed, line.verdict, line.note)
            for line in finding.lines
        ]
        said += ["    " + "; ".join(filter(None, row)) for row in cells] or [f"    {finding.tally}"]
    for table in (_tabulate(results, each) for each in results.study.tables):
        if table["rows"]:
            frame = pd.DataFrame(table["rows"], columns=table["head"])
            said += [table["title"], frame.to_string(index=False)]
    said += [f"Figure:  {report.folder / FIGURES / each.name}.png" for each in report.pictures]
    said.append(f"Results: {report.folder / RESULTS}")
    said.append(f"Report:  {report.folder / storage.REPORT}")
    return "\n".join(said)


def _last_line(error: str) -> str:
    return error.rpartition("\n")[2]


def _job_table(results: Results) -> pd.DataFrame:
    """A row a job: where it is, each setting that is not the same for all, and its metrics."""
    jobs = results.jobs.replace({key: {"auto": None} for key in results.asked})
    jobs[results.keys] = results.asked[results.keys]
    differing = [key for key in ("sweep", "grid", *results.asked) if jobs[key].nunique() > 1]
    place = [key for key in ("sweep", "grid") if key in differing]
    columns = ["job", *place, "status", *results.keys, "seed", *results.metrics, *differing]
    return jobs[list(dict.fromkeys(columns))].assign(error=jobs["error"].map(_last_line))


def _write_csv(path: Path, frame: pd.DataFrame) -> None:
    from lowdiff.tables.cells import protect

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return protect(value)
        return "" if value is None or math.isnan(value) else value

    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [map(cell, row) for row in (frame.columns, *frame.to_numpy(object))]
        )


def _save(results: Results, figure: Figure, folder: Path) -> Picture:
    with style():
        canvas = draw(results, figure)
        with atomic(folder / f"{figure.name}.png") as scratch:
            canvas.savefig(scratch, dpi=150)
        canvas.set_layout_engine("none")
        with atomic(folder / f"{figure.name}.pdf") as scratch:
            canvas.savefig(scratch, metadata={"CreationDate": None})
    return Picture(figure.name, figure.caption, (folder / f"{figure.name}.png").read_bytes())


def _tabulate(results: Results, table: Table) -> dict[str, Any]:
    def cell(values: pd.Series) -> str:
        if values.nunique() <= 1:
            return "".join(f"{value:.4g}" for value in values[:1])
        return interval(mean(values), ".3g")

    groups = lines(results, table, None)
    keys = [key for key, _ in next(iter(groups), ())]
    rows = [
        [*(text(value) for _, value in choice), len(jobs)]
        + [cell(numbers(formula, jobs).dropna()) for formula in table.columns.values()]
        for choice, jobs in groups.items()
    ]
    head = [label(results, name) for name in (*keys, "seeds", *table.columns)]
    return {"title": table.title, "head": head, "rows": rows}
