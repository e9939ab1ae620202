"""Draw rows from a trained model into a .npy, .csv, .tsv or .parquet file.

  lowdiff-sample run=DIR n=1000 out=rows.csv
  lowdiff-sample run=DIR n=1000 out=rows.npy seed=1 sampler=euler schedule.eta=0.01
  lowdiff-sample run=DIR n=100 out=sevens.npy y=7    a conditional model; y.NAME=VALUE for several
  lowdiff-sample run=DIR n=100 out=best.csv reward=goals.profit strength=2

reward names a function of yours, as module.function, from rows (n, D) to rewards (n,).
Without a seed, each call draws other rows. overwrite=true replaces an existing file.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lowdiff.cli.shell import Arguments, command
from lowdiff.errors import InputError


def main(argv: Sequence[str] | None = None) -> None:
    with command("lowdiff-sample"):
        arguments = Arguments(__doc__, argv)
        run = Path(arguments.text("run", "outputs/my-run"))
        out = Path(arguments.text("out", "rows.csv"))
        overwrite = arguments.flag("overwrite")
        n = arguments.number("n", 1000)
        seed = arguments.number("seed", None)
        y = arguments.labels()
        reward = _function(arguments.text("reward"))
        strength = arguments.number("strength", 1.0, float)

        from lowdiff.api import load
        from lowdiff.errors import require_disk
        from lowdiff.tables import check_output, write_rows

        check_output(out, overwrite)
        model = load(run, *arguments.overrides, config_dir=arguments.config_dir)
        require_disk(8 * n * model.width, out.parent, f"n={n:,}")
        draws = model.draws(n, seed, y, reward, strength)
        blocks = (block.numpy() for block in draws.rows())
        write_rows(out, blocks, n, model.layout, overwrite, draws.named_labels())
        print(f"Wrote {n:,} rows to {out}")


def _function(name: str | None) -> Any:
    """What `module.function` names. The module may lie in the working folder."""
    if name is None:
        return None
    sys.path.append(str(Path.cwd()))
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"reward={name} does not name a function, as module.function does: {error}"
        ) from error
