"""Mirroring a run to Weights & Biases. The folder is the record, so nothing that fails here stops a run."""

import netrc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lowdiff.config import Config
from lowdiff.config.settings import LoggerSettings

if TYPE_CHECKING:
    from pandas import DataFrame

    from lowdiff.run.report.style import Picture


def logged_in() -> bool:
    """Whether W&B would find credentials. Asking W&B itself would contact its server, or prompt."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    return False


def mode() -> str:
    return os.environ.get("WANDB_MODE") or ("online" if logged_in() else "offline")


def _typed(frame: "DataFrame") -> "DataFrame":
    """W&B wants one type in a column, so one that mixes numbers and text becomes text."""
    mixed = [name for name in frame if any(isinstance(value, str) for value in frame[name])]
    return frame.assign(**{name: frame[name].fillna("").map(str) for name in mixed}).infer_objects()


class Tracker:
    """One W&B run for the length of a `with` block, if the config's logger asks for one."""

    def __init__(
        self, logger: LoggerSettings, config: Config, folder: Path, job_type: str = "fit"
    ) -> None:
        self.logger = logger
        self.config = config
        self.folder = folder
        self.job_type = job_type
        self.run: Any = None

    def __enter__(self) -> "Tracker":
        logger = self.logger
        if logger.wandb:
            with self.guarded():
                import wandb

                if mode() == "online" and not logged_in():
                    raise RuntimeError("WANDB_MODE is online, but you are not logged in")
                self.run = wandb.init(
                    project=logger.project,
                    entity=logger.entity,
                    group=logger.group,
                    job_type=self.job_type,
                    name="/".join(self.folder.absolute().parts[-2:]),
                    config=self.config,
                    dir=self.folder,
                    mode=mode(),  # type: ignore[arg-type]
                    reinit="create_new",
                    settings=wandb.Settings(
                        silent=True, console="off", init_timeout=30, finish_timeout=60
                    ),
                )
                self.run.define_metric("*", step_metric="step")
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: Any) -> None:
        if self.run:
            with self.guarded():
                self.run.finish(exit_code=1 if failure else 0)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """After a failure, say so once and mirror no more."""
        try:
            yield
        except Exception as error:
            print(
                f"W&B failed ({error}). The run goes on, and {self.folder} keeps its record.",
                file=sys.stderr,
            )
            run, self.run = self.run, None
            with suppress(Exception):
                run.finish(exit_code=1)

    def log(self, row: dict[str, Any]) -> None:
        if self.run:
            with self.guarded():
                self.run.log(row)

    def tabulate(self, frames: dict[str, "DataFrame"]) -> None:
        if self.run:
            with self.guarded():
                import wandb

                tables = {
                    name: wandb.Table(dataframe=_typed(frame))
                    for name, frame in frames.items()
                    if len(frame)
                }
                self.run.log(tables)

    def summarise(self, numbers: dict[str, float], pictures: Sequence["Picture"]) -> None:
        """Pictures that show a user's rows, or samples of them, go up only with `logger.upload_data`."""
        if self.run:
            with self.guarded():
                import wandb
                from PIL import Image

                shared = [each for each in pictures if self.logger.upload_data or not each.private]
                images = {
                    f"figures/{each.name}": wandb.Image(Image.open(BytesIO(each.png)))
                    for each in shared
                }
                self.run.log(images)
                self.run.summary.update(numbers)
