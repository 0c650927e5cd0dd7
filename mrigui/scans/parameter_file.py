"""Reading corrections of acquisition parameters from a CSV file, however a spreadsheet saved it."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from mrigui.errors import UserError, cause_of
from mrigui.scans.delimited import DELIMITERS, Rows, rows_in
from mrigui.scans.parameters import (
    EVERY_SCAN,
    KEYS_BY_SPELLING,
    PARAMETERS,
    UNIT_SPELLINGS,
    Correction,
    parsed_parameter,
)

_PERHAPS_THOUSANDS = re.compile(r"[1-9]\d?[.\s]\d{3}")
_SCAN_TITLE = re.compile(rf'(^|[{DELIMITERS}])[\s"]*scan[\s"]*($|[{DELIMITERS}])', re.I)
_CASES_NAMED = 5


def read_corrections(path: Path) -> list[Correction]:
    """Read one correction from each row of a CSV file.

    The heading is the first row that names a `scan` column. It may name a `case` column too, and then parameters. In
    countries where 0,5 is a half, semicolons part the cells.
    """
    rows, delimiter = _read_rows(path)
    start = next((number for number, cells in rows.items() if "scan" in map(_plain, cells)), None)
    if start is None:
        raise UserError(f"{path} needs a heading that names a scan column, such as scan,TR,TE.")
    titles = _titles(rows[start], path)
    body = {number: cells for number, cells in rows.items() if number > start}
    notes = _notes_on_blanks(titles, body, path)
    if start > min(rows):
        notes.append(f"The heading of {path.name} is in row {start}, and what stands above it is not used.")
    corrections = [_correction(titles, cells, delimiter, f"Row {row} of {path.name}") for row, cells in body.items()]
    return [replace(correction, notes=tuple(notes)) for correction in corrections]


def _notes_on_blanks(titles: list[str], rows: dict[int, list[str]], path: Path) -> list[str]:
    """Name the rows with a blank case or scan. Whoever merged cells in a spreadsheet meant "as above" by that."""
    notes = []
    for column, title in enumerate(titles):
        if title not in ("case", "scan"):
            continue
        filled = {number for number, cells in rows.items() if "".join(cells[column : column + 1]).strip()}
        blank = [number for number in rows if number not in filled]
        if filled and blank and max(blank) > min(filled):
            numbers = ", ".join(map(str, blank))
            notes.append(f"A row of {path.name} that names no {title} is applied to every {title}: row {numbers}.")
    return notes


def notes_on_file(corrections: Sequence[Correction], case_names: Sequence[str]) -> list[str]:
    """Name the columns that are no parameter, and the rows that are for none of these cases, a sentence each."""
    notes = list(dict.fromkeys(note for correction in corrections for note in correction.notes))
    if remarks := dict.fromkeys(title for correction in corrections for title in correction.remarks):
        titles = ", ".join(repr(title) if title else "one with no title" for title in remarks)
        notes.append(f"Columns of the parameters file that name no parameter are not used: {titles}.")
    strays = {correction.case for correction in corrections if not any(map(correction.is_for, case_names))}
    if strays:
        # A misspelt name is the one that matters, so those most like a real case's come first.
        names = sorted(strays, key=lambda stray: (-_likeness(stray, case_names), stray))
        listed = ", ".join(names[:_CASES_NAMED])
        if len(names) > _CASES_NAMED:
            listed += f" and {len(names) - _CASES_NAMED} more"
        if len(case_names) == 1:
            notes.append(f"This case is {case_names[0]}, so the parameters file's rows for {listed} are not used.")
        else:
            notes.append(f"The parameters file's rows for {listed} are not used, since no usable case has that name.")
    return notes


def _likeness(name: str, case_names: Sequence[str]) -> float:
    return max((SequenceMatcher(None, name, case_name).ratio() for case_name in case_names), default=0)


def _read_rows(path: Path) -> Rows:
    try:
        text = path.read_text("utf-8-sig")
        heading = next(filter(_SCAN_TITLE.search, text.splitlines()), "")
        return rows_in(text, heading)
    except (OSError, ValueError, csv.Error) as error:
        raise UserError(f"{path} could not be read as CSV in UTF-8: {cause_of(error)}.") from error


def _titles(heading: list[str], path: Path) -> list[str]:
    """Check the heading, and return its titles in lower case and without their unit."""
    titles = [_without_unit(_plain(title)) for title in heading]
    meanings = [KEYS_BY_SPELLING.get(title, title) for title in titles if title]
    if repeated := [meaning for meaning in meanings if meanings.count(meaning) > 1]:
        raise UserError(f"{path} has more than one column for {repeated[0]!r:.40}.")
    return titles


def _plain(title: str) -> str:
    return " ".join(title.lower().replace("_", " ").split())


def _without_unit(title: str) -> str:
    """Drop the unit from a title such as `tr (ms)`, if it is the one that the parameter is typed in."""
    for spelling, key in KEYS_BY_SPELLING.items():
        unit = UNIT_SPELLINGS[PARAMETERS[key].unit] if key in PARAMETERS else ""
        if unit and re.fullmatch(rf"{spelling} ?(in |[(\[/] ?)?({unit})[)\]]?", title):
            return spelling
    return title


def _correction(titles: list[str], cells: list[str], delimiter: str, where: str) -> Correction:
    if any(cell.strip() for cell in cells[len(titles) :]):
        raise UserError(f"{where} has more cells than the heading.")
    filled = [(title, cell.strip()) for title, cell in zip(titles, cells, strict=False) if cell.strip()]
    row = dict(filled)
    values = {}
    remarks = []
    for title, cell in filled:
        if title in ("case", "scan"):
            continue
        # An unknown column of words holds remarks. One of numbers may be a misspelt parameter, so it is refused.
        if title not in KEYS_BY_SPELLING and re.search(r"[^\W\d]", cell):
            remarks.append(title)
            continue
        if delimiter == ";" and _PERHAPS_THOUSANDS.fullmatch(cell.removesuffix("ms").strip()):
            raise UserError(f"{where} has {cell!r}, which may or may not be thousands: write it with no mark or space.")
        with_points = cell if delimiter == "," else cell.replace(",", ".")
        key, numbers = parsed_parameter(title, with_points.split(), where)
        values[key] = numbers
    return Correction(row.get("scan", EVERY_SCAN), values, row.get("case", ""), where, tuple(remarks))
