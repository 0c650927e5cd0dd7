"""The tables of label results: each case's `<stem>_volumes.csv`, and a queue's `volumes.csv` of all its cases."""

import csv
import itertools
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mrigui.files import csv_content, unused, write_bytes, write_csv, write_errors
from mrigui.scans.measures.finding import FindingKind
from mrigui.scans.measures.findings import findings_of
from mrigui.scans.measures.findings_csv import csv_rows
from mrigui.scans.measures.sides import Side, split_side
from mrigui.scans.volume import Kind, Volume
from mrigui.workflow.provenance import Provenance

TABLE_SUFFIX = ".csv"
_TABLE = "volumes"
EDITED_BY_HAND = "The labels were edited by hand."
REPORT_ENDING = "report.pdf"
THEN_AND_NOW_ENDING = "then-and-now.csv"
_TABLE_NAME = re.compile(rf"(.+_)?({_TABLE}(-\d+)?|then-and-now)(_old-\d+)?\.csv|.+_report(_old-\d+)?\.pdf")
_FURTHER_NUMBERS = ("intracranial_percent", "count", "longest_diameter_mm", "perpendicular_diameter_mm")
_Cells = dict[str, object]


def table_name(stem: str) -> str:
    """The file name of the table of one result."""
    return f"{stem}_{_TABLE}{TABLE_SUFFIX}"


def has_table_name(path: Path) -> bool:
    """Whether a file is named as one of these tables is, or as a routine's report."""
    return bool(_TABLE_NAME.fullmatch(path.name))


def tables_of(stem: str, outputs: Mapping[str, Volume]) -> dict[str, Volume]:
    """A result's label maps, by the file names of their tables. Any after the first add their output's name."""
    tables: dict[str, Volume] = {}
    for output, volume in outputs.items():
        if volume.kind is Kind.LABELS:
            tables[table_name(f"{stem}_{output}" if tables else stem)] = volume
    return tables


def write_table(labels: Volume, provenance: Provenance | None, path: Path, hand_work: str = "") -> None:
    """Measure a label map, and write its findings. `hand_work` is a sentence on what the user did to it."""
    findings = findings_of(labels, provenance.found if provenance else {})
    remarks = [hand_work, *(provenance.warnings if provenance else ())]
    write_csv(path, csv_rows(findings, list(filter(None, remarks))))


def write_keeping_old(path: Path, content: bytes, tell: Callable[[str], None]) -> None:
    """Write a file. A different one of its name is renamed first, and `tell` gets a note on that."""
    with write_errors(path.parent):
        if path.is_file() and path.read_bytes() == content:
            return
        keep_old(path, tell)
    write_bytes(path, content)


def keep_old(path: Path, tell: Callable[[str], None]) -> None:
    """Free a name by renaming the file or folder that has it, and give `tell` a note on that."""
    if os.path.lexists(path):
        old_paths = (path.with_stem(f"{path.stem}_old-{number}") for number in itertools.count(1))
        old_path = path.rename(next(itertools.filterfalse(os.path.lexists, old_paths)))
        tell(f"To keep what was there before, {path} was renamed to {old_path.name}.")


@dataclass
class QueueTable:
    """The table of all of a queue's cases. It is put together from their own tables, which were checked just before."""

    rows: list[_Cells] = field(default_factory=list)
    has_findings: bool = False

    def add_result(self, stem: str, table: Path, warnings: Sequence[str]) -> None:
        """Add the row of a result, whether it was made now or before."""
        with table.open(encoding="utf-8-sig", newline="") as file:
            findings = [row for row in csv.DictReader(file) if row["kind"] != FindingKind.LESION]
        status = "done, with warnings" if warnings else "done"
        notes = "; ".join(f"{row['structure']}: {row['note']}" for row in findings if row["note"])
        cells: _Cells = {"case": stem, "status": status, "notes": notes, "warnings": " ".join(warnings)}
        names: list[str] = []
        for row in findings:
            if row["kind"] == FindingKind.NOT_GIVEN:
                continue
            # A region may have the name of one of its labels.
            names.append(unused(row["structure"] + (" region" if row["kind"] == FindingKind.REGION else ""), names))
            cells |= _cells_of(names[-1], row)
        self.rows.append(cells)
        self.has_findings = True

    def add_failure(self, stem: str, problems: Sequence[str]) -> None:
        """Add a row with no numbers, so that a case is not lost without a word."""
        self.rows.append({"case": stem, "status": "failed", "notes": " ".join(problems)})

    def save(self, folder: Path, inputs: Collection[Path], tell: Callable[[str], None]) -> Path:
        """Write the table. A different one of its name is renamed first, and `tell` gets a note on that."""
        with write_errors(folder):
            path = _path_that_is_no_input(folder, inputs)
        write_keeping_old(path, csv_content(self._in_columns()), tell)
        return path

    def _in_columns(self) -> list[Sequence[object]]:
        """The heading and the rows. The long texts come last."""
        last = ("notes", "warnings")
        titles = [*dict.fromkeys(title for row in self.rows for title in row if title not in last), *last]
        return [titles, *([row.get(title) for title in titles] for row in self.rows)]


def _cells_of(name: str, row: Mapping[str, str]) -> _Cells:
    """The cells that one row of a case's table gives, by their titles."""
    cells: _Cells = {f"{name} mL": _number(row["mL"])}
    cells |= {f"{name} {column}": _number(row[column]) for column in _FURTHER_NUMBERS if row[column]}
    side, without_side = split_side(name)
    if side is Side.RIGHT:
        cells[f"{without_side} asymmetry_percent"] = _number(row["asymmetry_percent"])
    if row["kind"] == FindingKind.REGION:
        cells[f"{name} side"] = row["side"]
    return cells


def _number(text: str) -> float | None:
    if not text:
        return None
    return int(text) if text.isdecimal() else float(text)


def _path_that_is_no_input(folder: Path, inputs: Collection[Path]) -> Path:
    """`volumes.csv`, or else `volumes-2.csv` and so on."""
    taken: list[str] = []
    while True:
        taken.append(unused(_TABLE, taken))
        path = folder / (taken[-1] + TABLE_SUFFIX)
        if not (path.exists() and any(source.exists() and source.samefile(path) for source in inputs)):
            return path
