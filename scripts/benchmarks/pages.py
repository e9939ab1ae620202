"""The benchmarks' common flags, and writing a measured table into the page that shows it."""

import argparse
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
TINY_FIT = ("trainer.max_steps=4", "trainer.checks=1", "size.M=8")


def parser_of(description):
    """A parser with --write and --tiny, which exclude each other."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put the results into the docs")
    mode.add_argument("--tiny", action="store_true", help="only see that it runs")
    return parser


def chosen_parts(parser, asked, parts):
    """Those asked for, or else all, in the order of `parts`."""
    if unknown := [name for name in asked if name not in parts]:
        parser.error(f"{unknown[0]} is not a part. These are: {', '.join(parts)}.")
    return [name for name in parts if name in asked or not asked]


def significant(value, digits=2):
    """The value to so many significant digits, with no exponent."""
    rounded = f"{value:.{digits - 1}e}"
    exponent = int(rounded.partition("e")[2] or 0)
    return f"{float(rounded):,.{max(0, digits - 1 - exponent)}f}"


def bold_if(best, text):
    return f"**{text}**" if best else text


def markdown(rows):
    """A table from dicts with the same keys."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(page, name, rows, write, part=False):
    """Print the table. With `write`, also put it between the page's two marks of this name.

    A `part` of a table leaves the other cells as they are.
    """
    print(markdown(rows), end="\n\n", flush=True)
    if write:
        path = DOCS / page
        text = path.read_text("utf-8")
        found = list(re.finditer(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, re.S))
        assert len(found) == 1, f"{path} must have one table {name}"
        start, end = found[0].span(1)
        table = markdown(_merged(text[start:end], rows) if part else rows)
        path.write_text(f"{text[:start]}{table}\n{text[end:]}", "utf-8")


def _merged(text, rows):
    """The table in the text, with these cells in the place of its own. A first cell names a row."""
    lines = [line[1:-1].split("|") for line in text.splitlines()]
    head, _, *body = ([cell.strip() for cell in line] for line in lines)
    table = {line[0]: dict(zip(head, line, strict=True)) for line in body}
    for row in rows:
        table.setdefault(row[head[0]], dict.fromkeys(head, "")).update(row)
    return list(table.values())
