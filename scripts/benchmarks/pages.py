"""Writing a measured table into the page of the docs that shows it."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def markdown(rows):
    """A table from dicts with the same keys."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(page, name, rows, write):
    """Print the table. With `write`, also put it between the page's two marks of this name."""
    print(markdown(rows), end="\n\n", flush=True)
    if write:
        path = DOCS / page
        marks = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        text, count = re.subn(marks, lambda _: f"{markdown(rows)}\n", path.read_text(), flags=re.S)
        assert count == 1, f"{path} has no table {name}"
        path.write_text(text)
