"""The page of one run."""

from pathlib import Path

import yaml

from lowdiff import storage
from lowdiff.metrics import Case, Values
from lowdiff.run.report import table_figures, training_figures
from lowdiff.run.report.style import Picture, style, write_page
from lowdiff.run.report.summary import results
from lowdiff.run.report.verdict import verdict


def write_run_report(
    folder: Path, case: Case, numbers: dict[str, float], curves: Values
) -> list[Picture]:
    config, facts = case.model.record.config, case.model.record.facts
    with style():
        pictures = [
            *(
                training_figures.samples(case)
                if case.truth
                else table_figures.pictures(case, numbers, curves)
            ),
            *training_figures.curves(case.model.record.history, curves),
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
        folder / storage.REPORT,
        "lowdiff.run.report",
        "run.html",
        title=f"lowdiff: {source}",
        about=about,
        verdicts=verdict(numbers),
        notes=facts["notes"],
        results=results(numbers),
        pictures=pictures,
        numbers=numbers,
        config=yaml.safe_dump(
            config | {"versions": facts["versions"]}, sort_keys=False, allow_unicode=True
        ),
    )
    return pictures
