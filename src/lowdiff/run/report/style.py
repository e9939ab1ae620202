"""The look that all figures and pages share. Text from users stays text in both."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lowdiff.storage import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
MODEL, REAL, OTHER = COLOURS[0], COLOURS[1], COLOURS[-1]


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    private: bool = False  # it shows a user's rows, or samples of them

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


@contextmanager
def style() -> Iterator[None]:
    """Make and save figures within this. It leaves matplotlib's settings as they were."""
    import warnings

    import matplotlib

    settings: Any = {
        "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "font.size": 9,
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "savefig.dpi": 110,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def literal(text: object) -> str:
    """A user's text as a label, which matplotlib will not read as maths."""
    return str(text).replace("$", r"\$")


def panels(
    columns: int, rows: int = 1, height: float = 3.0, **options: Any
) -> tuple["Figure", list[Any]]:
    from matplotlib.figure import Figure

    figure = Figure((min(10.0, 3.6 * columns), height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def png(figure: "Figure") -> bytes:
    content = BytesIO()
    figure.savefig(content, format="png")
    return content.getvalue()


def figure_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def write_page(path: Path, package: str, template: str, **content: Any) -> None:
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    loader = ChoiceLoader([PackageLoader(package), PackageLoader("lowdiff.run.report")])
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    pages.filters["figure"] = figure_text
    write_text(path, pages.get_template(template).render(content))
