"""Reading users' tables, and writing rows and filled tables. `docs/files.md` states the rules.

sources    a path or an object -> Sheet, by way of `delimited`, `grid`, `header` and `frames`
reading    Sheet -> Table, the columns and rows to train on
filling    Sheet -> Fillable, the model's columns and the way back to the user's table
writing    batches of rows -> file
"""

from lowdiff.tables.filling import Fillable, read_for_filling
from lowdiff.tables.reading import read_table
from lowdiff.tables.table import Layout, Table
from lowdiff.tables.writing import check_output, write_rows

__all__ = [
    "Fillable",
    "Layout",
    "Table",
    "check_output",
    "read_for_filling",
    "read_table",
    "write_rows",
]
