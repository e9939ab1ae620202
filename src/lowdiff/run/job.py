"""One job, from a config to a finished run folder: fit, sample, evaluate, report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from lowdiff import storage
from lowdiff.config import Config
from lowdiff.config.tree import require_same, values
from lowdiff.errors import require, require_disk
from lowdiff.metrics import Case
from lowdiff.model import Model
from lowdiff.model.record import Record, read_tensors, write_tensors
from lowdiff.run.evaluation import Metric, evaluate, metrics_of
from lowdiff.run.fit import Fit, threads
from lowdiff.run.parts import assemble, load, source_of
from lowdiff.run.report.page import write_run_report
from lowdiff.run.tracker import Tracker
from lowdiff.tables import write_rows


def complete(config: Config, folder: Path, bar: bool = True, **in_memory: Any) -> dict[str, float]:
    """Do all that is missing in a folder that `storage.claimed` holds, and return the metrics."""
    with threads(config["threads"]):
        source = source_of(config, **in_memory)
        metrics = metrics_of(config, source.truth is not None)
        fit = Fit.prepare(config, source, source.load())
        _require_as_saved(config, folder)
        n = config["samples"]["n"]
        require_disk(8 * n * fit.rows.shape[1], folder, f"samples.n={n:,}")
        storage.write_config(folder, config)
        with Tracker(config, folder) as tracker:
            model = assemble(_record(fit, folder, tracker, bar))
            _write_samples(model, folder)
            case = Case(model, config["seed"], source.truth, fit.reference)
            numbers, pictures = _assess(case, metrics, folder)
            tracker.summarise(numbers, pictures)
    return numbers


def _require_as_saved(config: Config, folder: Path) -> None:
    """A run that is being continued must have the data, and derive the values, that it had before."""
    saved = storage.read_config(folder)
    if "requested" in saved or "data_fingerprint" in saved:
        before, now = (
            {key: values(each).get(key) for key in saved.get("requested", ())}
            | {"the data": each.get("data_fingerprint")}
            for each in (saved, config)
        )
        require_same(before, now, f"The run in {folder}")


def _record(fit: Fit, folder: Path, tracker: Tracker, bar: bool) -> Record:
    """The trained model: this folder's, that of the run to reuse, or a new one."""
    origin = folder if (folder / storage.WEIGHTS).exists() else fit.config["reuse"]
    if origin:
        record = replace(Record.read(Path(str(origin))), config=fit.config)
        require_same(record.facts["settings"], fit.settings, f"The run in {origin}")
        for row in record.history:
            tracker.log(row)
    else:
        record = fit.run(folder / storage.CHECKPOINT, tracker.log, bar)
    if fit.truth is None:
        write_tensors(folder / storage.REFERENCE, fit.reference())
    record.write(folder)
    (folder / storage.CHECKPOINT).unlink(missing_ok=True)
    return replace(
        record, tensors=read_tensors(folder / storage.WEIGHTS)
    )  # their layout decides the last digits


def _write_samples(model: Model, folder: Path) -> None:
    from lowdiff.training.sampler_module import sample_latents

    config = model.record.config
    draws = model.draws(config["samples"]["n"], config["seed"])
    blocks = draws.rows(sample_latents(draws, config["trainer"]["accelerator"]))
    write_rows(
        folder / storage.SAMPLES,
        (block.numpy() for block in blocks),
        draws.n,
        model.layout,
        overwrite=True,
    )


def _assess(case: Case, metrics: list[Metric], folder: Path) -> tuple[dict[str, float], list[Any]]:
    """Write the curves, the report and, last, the numbers."""
    numbers, curves = evaluate(case, metrics)
    storage.write_json(folder / storage.CURVES, curves)
    pictures = (
        write_run_report(folder, case, numbers, curves)
        if case.model.record.config["report"]
        else []
    )
    storage.write_json(folder / storage.METRICS, numbers)
    return numbers, pictures


def reevaluate(
    run: Path, out: Path, overrides: Sequence[str], config_dir: str | None
) -> dict[str, float]:
    """Measure a saved model again, perhaps with another sampler or other metrics, into the new folder `out`."""
    model = load(run, overrides, config_dir, evaluating=True)
    config = model.record.config | {"report": True}
    model = replace(model, record=replace(model.record, config=config))
    source = source_of(config)

    def reference() -> dict[str, Tensor]:
        if source.truth:
            return Fit.prepare(config, source, source.load()).reference()
        rows = read_tensors(run / storage.REFERENCE)
        return rows | {
            "held": rows.get("held_given", rows["held"])
        }  # format 1 also kept them filled

    require(
        source.truth or (run / storage.REFERENCE).exists(),
        f"{run} holds a model, but no rows to evaluate it on.",
    )
    metrics = metrics_of(config, source.truth is not None)
    with threads(config["threads"]), storage.claimed(out, config, "out"):
        return _assess(Case(model, config["seed"], source.truth, reference), metrics, out)[0]
