"""`fit`, `load` and `problem`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowdiff import storage
from lowdiff.config import check, check_overrides, compose
from lowdiff.config.composition import as_overrides
from lowdiff.config.tree import override_key, under
from lowdiff.errors import require
from lowdiff.metrics.problem import Problem
from lowdiff.model import Model
from lowdiff.run import parts
from lowdiff.run.auto import derive
from lowdiff.run.parts import schedule_of, source_of

SHORT = {
    **{name: f"data.{name}" for name in ("n", "ambient_dim", "latent_dim", "noise_std")},
    **{name: f"schedule.{name}" for name in ("t0", "T")},
}


def fit(
    rows: Any,
    *overrides: str,
    y: Any = None,
    out: str | Path | None = None,
    config_dir: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Fit a model, as `lowdiff-train data=file` does.

    Args:
        rows: An array, a tensor, a data frame or a file's path. NaN is a gap.
        overrides: Settings as on the command line, such as "model.latent_dim=8".
        y: Labels to condition on: one for each row, a dict or data frame of such columns, or a column's name.
        out: A new folder for the whole run, with samples, metrics and report. By default nothing is written.
        config_dir: A folder of your own config options.
        progress: Whether to show a progress bar, and say which columns and rows were left out.
        settings: Settings as values, such as seed=1 or trainer={"max_steps": 500}.
    """
    from lowdiff.run import fit as fitting
    from lowdiff.run import job

    overrides = (*overrides, *as_overrides(settings))
    if isinstance(y, str):
        overrides, y = (*as_overrides({"data.condition": y}), *overrides), None
    in_memory: dict[str, Any] = {"y": _columns(y)}
    if isinstance(rows, str | Path):
        overrides = (*as_overrides({"data.path": rows}), *overrides)
    else:
        in_memory["rows"] = rows
    config = compose(["data=file", "logger=csv", *overrides], config_dir)
    check(config)
    check_overrides([config], overrides)
    require(
        config["options"]["data"] == "file",
        "fit takes its data from `rows`, so data= would be ignored.",
    )
    if out is not None:
        with storage.claimed(Path(out), config, "out"):
            job.complete(config, Path(out), progress, **in_memory)
        model = load(out, config_dir=config_dir)
    else:
        require(
            not config["logger"]["wandb"], "logger=wandb mirrors a run folder, so it needs out=DIR."
        )
        with fitting.threads(config["threads"]):
            source = parts.source_of(config, **in_memory)
            model = parts.assemble(
                fitting.Fit.prepare(config, source, source.load()).run(bar=progress)
            )
    if progress and model.notes:
        print(*model.notes, sep="\n", file=sys.stderr)
    return model


def load(
    run_dir: str | Path, *overrides: str, config_dir: str | Path | None = None, **settings: Any
) -> Model:
    """The model in a run folder. Settings may choose another sampler, as in "sampler=euler"."""
    return parts.load(Path(run_dir), [*overrides, *as_overrides(settings)], config_dir)


def problem(*overrides: str, config_dir: str | Path | None = None, **settings: Any) -> Problem:
    """Make a synthetic problem, as in `problem(latent="ring", n=2048, ambient_dim=64, latent_dim=2, seed=1)`.

    Args:
        overrides: Settings as on the command line, such as "latent.modes=5".
        config_dir: A folder with latents of your own.
        settings: latent, n, ambient_dim, latent_dim, noise_std, t0, T and seed.
    """
    overrides = (
        *overrides,
        *as_overrides({SHORT.get(key, key): value for key, value in settings.items()}),
    )
    for key in map(override_key, overrides):
        known = under(key, "latent", "schedule", "seed", *SHORT.values()) and "_target_" not in key
        require(
            known,
            f"{key} is not a setting of a problem. These are: latent, {', '.join(SHORT)}, seed.",
        )
    config = compose(overrides, config_dir)
    check(config)
    source = source_of(config)
    assert source.truth
    derive(config, config["data"]["n"], source.truth.latent.dim)
    return Problem(source, source.truth, schedule_of(config), config["seed"])


def _columns(y: Any) -> dict[str, Any]:
    if y is None:
        return {}
    if isinstance(y, Mapping) or hasattr(y, "columns"):
        return {str(name): y[name] for name in y}
    return {str(getattr(y, "name", None) or "y"): y}
