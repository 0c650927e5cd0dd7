"""Reading the rows of a CSV or TSV file, however a spreadsheet saved it."""

import csv
import io
from typing import NamedTuple

DELIMITERS = ",;\t"
"""Where the decimal sign is a comma, spreadsheets separate by semicolons."""


class Rows(NamedTuple):
    """The rows of a table that are not empty, and what separates their cells."""

    by_number: dict[int, list[str]]
    delimiter: str


def rows_in(text: str, heading: str) -> Rows:
    """Split text at the delimiter that its `heading` line has most of. Raises `csv.Error` if a quote is left open."""
    delimiter = max(DELIMITERS, key=heading.count)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    return Rows({number: cells for number, cells in enumerate(rows, 1) if "".join(cells).strip()}, delimiter)
