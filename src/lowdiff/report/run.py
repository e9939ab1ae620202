"""The page of one run."""

from pathlib import Path

import yaml

from lowdiff import runs
from lowdiff.metrics import Case, Values
from lowdiff.report import fit_figures, row_figures
from lowdiff.report.page import Picture, style, write_page
from lowdiff.report.summary import results
from lowdiff.report.verdict import verdict


def write_run_report(folder: Path, case: Case, numbers: dict[str, float], curves: Values) -> list[Picture]:
    config, facts = case.model.record.config, case.model.record.facts
    with style():
        pictures = [
            *(fit_figures.samples(case) if case.truth else row_figures.pictures(case, numbers, curves)),
            *fit_figures.curves(case.model.record.history, curves),
        ]
    options, rows = config["options"], facts["rows"]
    name = config["data"].get("path") or options["data"].replace("file", "rows from Python")
    source = f"latent={options['latent']}" if case.truth else Path(name).name
    about = (
        f"{rows['training']:,} training and {rows['held_out']:,} held-out rows, D = {case.model.width:,}, "
        f"d = {len(case.model.form.mean)}, network={options['network']}, sampler={options['sampler']}, "
        f"seed {config['seed']}."
    )
    write_page(
        folder / runs.REPORT,
        "run.html",
        title=f"lowdiff: {source}",
        about=about,
        verdicts=verdict(numbers),
        notes=facts["notes"],
        results=results(numbers),
        pictures=pictures,
        numbers=numbers,
        config=yaml.safe_dump(config | {"versions": facts["versions"]}, sort_keys=False, allow_unicode=True),
    )
    return pictures
