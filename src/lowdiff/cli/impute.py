"""Fill the missing cells of a table from a trained model. All else in the table comes back unchanged.

  lowdiff-impute run=DIR path=gaps.csv out=filled.csv                    the best guess
  lowdiff-impute run=DIR path=gaps.csv out=filled.csv interval=0.9       also filled.low.csv and filled.high.csv
  lowdiff-impute run=DIR path=gaps.csv out=filled.csv draws=20 seed=1    the table once for each posterior draw
  lowdiff-impute run=DIR path=readings.csv matrix=M.npy noise_std=0.1 out=rows.csv

With a matrix M (m, D), each row of `path` holds m measurements, M x + noise, and `out` gets the rows x.
A conditional model reads its labels from the table, or from y=VALUE or y.NAME=VALUE.
More particles= and steps= bring the draws nearer to the exact posterior. overwrite=true replaces `out`.
data.header, data.separator, data.decimal and data.key settle how `path` is read.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lowdiff.cli.shell import Arguments, command
from lowdiff.errors import require


def main(argv: Sequence[str] | None = None) -> None:
    with command("lowdiff-impute"):
        arguments = Arguments(__doc__, argv)
        run, path = (
            Path(arguments.text("run", "outputs/my-run")),
            Path(arguments.text("path", "gaps.csv")),
        )
        out, overwrite = Path(arguments.text("out", "filled.csv")), arguments.flag("overwrite")
        matrix, noise_std = arguments.text("matrix"), arguments.number("noise_std", 0.0, float)
        require(matrix or not noise_std, "noise_std would be ignored: it needs matrix=FILE.")
        y, reading = arguments.labels(), _reading(arguments)
        draws, level = arguments.number("draws", None), arguments.number("interval", None, float)
        require(
            level is None or 0 < level <= 0.99,
            f"interval must be above 0 and at most 0.99, not {level}.",
        )
        require(
            level is None or not (draws or matrix),
            "interval goes with the best guess: leave out draws and matrix.",
        )
        ends = [out.with_suffix(f".{end}{out.suffix}") for end in ("low", "high") if level]
        settings = {"seed": arguments.number("seed", None)}
        settings |= {
            key: value
            for key in ("particles", "steps")
            if (value := arguments.number(key, None)) is not None
        }
        require(
            not arguments.overrides,
            f"{' '.join(arguments.overrides)}: not a setting of this command.",
        )
        from lowdiff.api import load
        from lowdiff.tables import Layout, check_output, read_for_filling, write_rows

        for each in (out, *ends):
            check_output(each, overwrite)
        model = load(run, config_dir=arguments.config_dir)
        aside = list(model.conditions.columns) if model.conditions and y is None else []
        if matrix:
            M = read_for_filling(Path(matrix), model.layout).values
            table = read_for_filling(path, Layout(None, None, [len(M)]), aside=aside, **reading)
            rows = model.given_measurements(
                M,
                table.values,
                noise_std,
                draws=1 if draws is None else draws,
                y=y or table.aside or None,
                **settings,
            )
            flat = rows.flatten(0, 1).flatten(1).numpy()
            write_rows(out, [flat], len(flat), model.layout, overwrite)
            done = f"Drew {len(table.values):,} rows"
        else:
            table = read_for_filling(path, model.layout, aside=aside, **reading)
            table = replace(
                table, values=model.rows(table.values).numpy().astype(table.values.dtype)
            )
            settings["y"] = y or table.aside or None
            filled = model.impute(table.values, draws=draws, **settings).numpy()
            bounds = model.interval(table.values, level, **settings).numpy() if level else ()
            table.write(out, filled if draws else filled[None], overwrite)
            for each, bound in zip(ends, bounds, strict=True):
                table.write(each, bound[None], overwrite)
            done = f"Filled {(table.values != table.values).sum():,} cells"
        times = f", {draws:,} times," if draws and draws > 1 else ""
        print(*table.notes, f"{done}{times} into {', '.join(map(str, (out, *ends)))}", sep="\n")


def _reading(arguments: Arguments) -> dict[str, Any]:
    options = {
        key: value
        for key in ("header", "separator", "decimal", "key")
        if (value := arguments.text(f"data.{key}"))
    }
    if header := options.get("header"):
        options["header"] = (
            int(header)
            if header.isdecimal()
            else {"true": True, "false": False}.get(header.lower(), header)
        )
    return options
