"""Stop runs at random moments with SIGINT, SIGTERM or SIGKILL, resume each, and count those that end as an
unbroken run does.

    python scripts/benchmarks/kills.py [COUNT]

The moments are uniform from when a run's config.yaml appears to when an unbroken run ends.
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

TRAIN = str(Path(sys.executable).with_name("lowdiff-train"))
SETTINGS = "logger=csv metrics=fast data.n=512 size=small trainer.max_steps=700 trainer.checkpoint_seconds=0.05"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def start(folder):
    process = subprocess.Popen([TRAIN, *SETTINGS.split(), f"hydra.run.dir={folder}"], **QUIET)
    while not (folder / "config.yaml").exists() and process.poll() is None:
        time.sleep(0.002)
    return process


def result(folder):
    return [(folder / name).read_bytes() for name in ("weights.safetensors", "samples.npy")]


def main(count):
    stages, survived, chance = Counter(), 0, random.Random(0)
    with tempfile.TemporaryDirectory() as root:
        process, began = start(Path(root, "unbroken")), time.monotonic()
        process.wait()
        seconds, expected = time.monotonic() - began, result(Path(root, "unbroken"))
        for i in range(count):
            folder, sent = (
                Path(root, str(i)),
                (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)[i % 3],
            )
            process = start(folder)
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
    print(
        f"{survived} of {count} survived. The furthest file at the moment of the signal: {dict(stages)}"
    )
    return survived != count


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 50))
