"""Reading corrections of acquisition parameters from a CSV file, however a spreadsheet saved it."""

import csv
import re
from pathlib import Path

from mrigui.errors import UserError, cause_of
from mrigui.scans.parameters import EVERY_SCAN, KEYS_BY_SPELLING, Correction, parsed_parameter

_DELIMITERS = ",;\t"
_MILLISECONDS_SUFFIX = re.compile(r"[\s_]*\(?ms\)?$")
_PERHAPS_THOUSANDS = re.compile(r"[1-9]\d?[.\s]\d{3}")
_LETTER = re.compile(r"[^\W\d]")


def read_corrections(path: Path) -> list[Correction]:
    """Read one correction from each row of a CSV file.

    The heading names a `scan` column, perhaps a `case` column, and parameters. In countries where 0,5 is a half,
    semicolons part the cells.
    """
    rows, delimiter = _read_rows(path)
    titles = _titles(rows[0] if rows else [], path)
    corrections = []
    for number, cells in enumerate(rows[1:], start=2):
        corrections.append(_correction(titles, cells, delimiter, where=f"Row {number} of {path.name}"))
    return corrections


def _read_rows(path: Path) -> tuple[list[list[str]], str]:
    """Read the rows that are not empty, and their delimiter: the one that the heading has most of."""
    try:
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip(f"{_DELIMITERS} ")]
        heading = lines[0] if lines else ""
        delimiter = max(_DELIMITERS, key=heading.count)
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)), delimiter
    except (OSError, ValueError, csv.Error) as error:
        raise UserError(f"{path} could not be read as CSV in UTF-8: {cause_of(error)}.") from error


def _titles(heading: list[str], path: Path) -> list[str]:
    """Check the heading, and return its titles in lower case and without their unit."""
    titles = [_MILLISECONDS_SUFFIX.sub("", title.strip().lower()) for title in heading]
    meanings = [KEYS_BY_SPELLING.get(title, title) for title in titles if title]
    if "scan" not in titles or len(set(meanings)) < len(meanings):
        raise UserError(f"{path} needs a first line that names a scan column, and each other column once.")
    return titles


def _correction(titles: list[str], cells: list[str], delimiter: str, where: str) -> Correction:
    if any(cell.strip() for cell in cells[len(titles) :]):
        raise UserError(f"{where} has more cells than the heading.")
    row = {title: cell.strip() for title, cell in zip(titles, cells, strict=False) if cell.strip()}
    case = row.pop("case", "")
    scan = row.pop("scan", EVERY_SCAN)
    for cell in row.values():
        if delimiter == ";" and _PERHAPS_THOUSANDS.fullmatch(cell):
            raise UserError(f"{where} has {cell!r}, which may or may not be thousands: write it with no mark or space.")
    values = {}
    for title, cell in row.items():
        # An unknown column of words holds remarks. One of numbers may be a misspelt parameter, so it is refused.
        if title not in KEYS_BY_SPELLING and _LETTER.search(cell):
            continue
        with_points = cell if delimiter == "," else cell.replace(",", ".")
        key, numbers = parsed_parameter(title, with_points.split(), where)
        values[key] = numbers
    return Correction(scan, values, case)
