"""Stop runs at random moments, resume each, and count those that end as an unbroken run does.

    python scripts/benchmarks/kills.py [COUNT] [--tiny]

The moments are uniform from when a run's config.yaml appears to when an unbroken run ends. The
signals are SIGINT, SIGTERM and SIGKILL in turn. With --tiny the runs are as short as can be.
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

TRAIN = str(Path(sys.executable).with_name("lowdiff-train"))
SETTINGS = "logger=csv metrics=fast data.n=512 size=small trainer.checkpoint_seconds=0.05"
FULL = "trainer.max_steps=700"
TINY = "trainer.max_steps=8 trainer.checks=1 data.ambient_dim=8 samples.n=8 report=false"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def start(folder, settings):
    process = subprocess.Popen([TRAIN, *settings, f"hydra.run.dir={folder}"], **QUIET)
    while not (folder / "config.yaml").exists() and process.poll() is None:
        time.sleep(0.002)
    return process


def result(folder):
    return [(folder / name).read_bytes() for name in ("weights.safetensors", "samples.npy")]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("count", type=int, nargs="?", default=50)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    settings = f"{SETTINGS} {TINY if arguments.tiny else FULL}".split()
    stages = Counter()
    survived = 0
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as root:
        process = start(Path(root, "unbroken"), settings)
        began = time.monotonic()
        process.wait()
        seconds = time.monotonic() - began
        expected = result(Path(root, "unbroken"))
        for i in range(arguments.count):
            folder = Path(root, str(i))
            sent = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)[i % 3]
            process = start(folder, settings)
            time.sleep(chance.uniform(0, seconds))
            process.send_signal(sent)
            code = process.wait()
            files = ("metrics.json", "weights.safetensors", "checkpoint.pt", "config.yaml")
            stage = next(name for name in files if (folder / name).exists())
            resumed = (
                subprocess.run([TRAIN, f"resume={folder}"], check=False, **QUIET).returncode == 0
            )
            good = (code != 0 or stage == "metrics.json") and resumed and result(folder) == expected
            stages[stage] += 1
            survived += good
            if not good:
                print(
                    f"{sent.name} after {stage}: exit code {code}, resumed: {resumed}", flush=True
                )
    print(f"{survived} of {arguments.count} survived.")
    print(f"The furthest file at the moment of the signal: {dict(stages)}")
    return survived != arguments.count


if __name__ == "__main__":
    sys.exit(main())
