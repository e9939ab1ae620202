"""Fit a model, sample from it, evaluate it, and write a run folder with a report.

  lowdiff-train                                          synthetic data, against the exact truth
  lowdiff-train latent=sheet data.n=2048 sampler=euler   other options and values
  lowdiff-train data=file data.path=spectra.csv          your own table
  lowdiff-train -m data.n=512,2048 seed=0,1,2            a sweep
  lowdiff-train -m experiment=sample_size                a study of one of the paper's claims
  lowdiff-train resume=DIR                               continue a run or a sweep in its folder
  lowdiff-train rerun=DIR seed=1                         a new run from a folder's config

Groups, chosen as group=option:
{groups}

Common keys: seed, data.n, data.ambient_dim, data.latent_dim, data.noise_std, model.latent_dim, model.init,
trainer.max_steps, schedule.t0, schedule.T, schedule.eta, hydra.run.dir, hydra.sweep.dir.

  --cfg job          print every key, with its value under the given settings
  --config-dir DIR   add a folder of your own options
  --hydra-help       Hydra's other flags
"""

import argparse
import os
import sys
import textwrap
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from lowdiff import runs
from lowdiff.cli.shell import command, take
from lowdiff.config import CONF, Config, check, check_overrides, plain, restore, use_config_dir
from lowdiff.config.composing import explained, quoted, saved_options
from lowdiff.config.tree import override_key, require_same, under, values
from lowdiff.report.summary import table

PURPOSES = {
    "data": "where the rows come from",
    "latent": "the law of z in synthetic data",
    "network": "the denoiser f",
    "size": "its depth, width and bounds",
    "loss": "the objective",
    "schedule": "t0, T and eta",
    "sampler": "the backward process's step",
    "metrics": "what is measured",
    "logger": "where it is mirrored",
    "experiment": "a study, with -m",
}
FREE_ON_RESUME = ("logger", "data.path", "trainer.checkpoint_seconds", "report")


def main() -> None:
    with command("lowdiff-train"):
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("-h", "--help", action="store_true")
        parser.add_argument("-m", "--multirun", action="store_true")
        parser.add_argument("-cd", "--config-dir")
        flags, arguments = parser.parse_known_args()
        if flags.help:
            print(_help())
        elif (folder := take(arguments, "resume")) is not None:
            _resume(Path(folder), arguments, flags.config_dir)
        else:
            _start(arguments, flags.multirun, flags.config_dir)


def _help() -> str:
    lines = []
    for group, purpose in PURPOSES.items():
        options = ", ".join(sorted(path.stem for path in (CONF / group).glob("*.yaml")))
        lines.append(textwrap.fill(f"  {group:12}{purpose}: {options}", 108, subsequent_indent=" " * 14))
    return str(__doc__).format(groups="\n".join(lines))


def _start(arguments: list[str], multirun: bool, config_dir: str | None) -> None:
    """Hand over to Hydra, which reads `sys.argv`."""
    flags = ["-m"] * multirun + (["--config-dir", str(use_config_dir(config_dir))] if config_dir else [])
    if (origin := take(arguments, "rerun")) is not None:
        given = set(map(override_key, arguments))
        options = saved_options(runs.read_config(Path(origin)), config_dir)
        arguments += [
            *(each for each in options if override_key(each) not in given),
            f"rerun={quoted(origin)}",
        ]
    sys.argv[1:] = [*flags, *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come to us, to be put in one line
    with explained():
        hydra.main(str(CONF), "config", version_base="1.3")(task)()


def task(composed: DictConfig) -> None:
    """One job: the only one, or one of a sweep."""
    launch = HydraConfig.get()
    folder, overrides = Path(launch.runtime.output_dir), list(launch.overrides.task)
    own = [source.path for source in launch.runtime.config_sources if source.provider == "command-line"]
    config_dir = str(use_config_dir(own[0])) if own else None
    config = plain(composed, launch.runtime.choices)
    if config["rerun"]:
        config = restore(runs.read_config(Path(config["rerun"])), overrides, config_dir, rederive=True)
    check(config)
    if launch.mode == RunMode.MULTIRUN:
        _complete(config, folder, None)
    else:
        check_overrides([config], overrides)
        _complete(config, folder, "hydra.run.dir")
        _show(folder)


def _resume(folder: Path, overrides: list[str], config_dir: str | None) -> None:
    saved = runs.read_config(folder)
    plain_config, config = (restore(saved, given, config_dir, rederive=True) for given in ([], overrides))
    check(plain_config)
    check(config)
    before, now = (
        {key: value for key, value in values(each).items() if not under(key, *FREE_ON_RESUME)}
        for each in (plain_config, config)
    )
    require_same(before, now, f"The run in {folder}")
    if runs.is_finished(folder):
        print(f"{folder} is already finished.")
    else:
        _complete(config, folder, None)
    _show(folder)


def _complete(config: Config, folder: Path, key: str | None) -> None:
    with runs.claimed(folder, config, key):
        from lowdiff import job

        job.complete(config, folder)


def _show(folder: Path) -> None:
    print(*runs.read_json(folder / runs.FACTS)["notes"], table(runs.read_json(folder / runs.METRICS)), sep="\n")
    print(f"Run folder: {folder}")
    if (folder / runs.REPORT).exists():
        print(f"Report:     {folder / runs.REPORT}")
