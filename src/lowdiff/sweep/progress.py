"""Jobs done and time left. They are read from the folders, so this works under any launcher."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from lowdiff.sweep.manifest import status

FORMAT = "{n_fmt}/{total_fmt} jobs{postfix} |{bar:24}| {elapsed} gone, {remaining} left"


@contextmanager
def progress(waiting: Sequence[Path], total: int) -> Iterator[None]:
    """Show a bar while the block runs the `waiting` ones of `total` jobs."""
    live = sys.stderr.isatty()  # a log file keeps every redraw
    bar = tqdm(total=total, initial=total - len(waiting), bar_format=FORMAT, smoothing=0)
    states = dict.fromkeys(waiting, "unfinished")
    stop = threading.Event()

    def look() -> None:
        states.update(
            {folder: status(folder) for folder, state in states.items() if state == "unfinished"}
        )
        seen = list(states.values())
        before = bar.n
        bar.n = total - seen.count("unfinished")
        bar.set_postfix_str(
            f"{seen.count('failed')} failed" if "failed" in seen else "", refresh=False
        )
        if live or bar.n > before:
            bar.refresh()

    def watch() -> None:
        while not stop.wait(1 if live else 10):
            look()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
        look()
        bar.close()
