"""A manifest: a table with a row for each case, with its files, its subject and its side of the split."""

import csv
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path, PureWindowsPath

from mrigui.errors import UserError, cause_of
from mrigui.files import unused
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.datasets.labelled_sets import LabelledCase, LabelledSet, usual_contrasts
from mrigui.scans.delimited import rows_in
from mrigui.scans.formats.names import SUFFIXES, stem_of, suffix_of


class Side(StrEnum):
    """What a case is for."""

    TRAINING = "training"
    VALIDATION = "validation"
    TEST = "test"


MANIFEST_SUFFIXES = (".csv", ".tsv")
_MOST_BYTES = 50_000_000
_HEADINGS = {
    "labels": ("label", "labels", "mask", "seg", "segmentation"),
    "subject": ("subject", "subject_id", "participant_id", "patient", "patient_id"),
    "case": ("case", "case_id", "id", "name"),
    "split": ("split",),
}
_SIDES = {
    **dict.fromkeys(("train", "training"), Side.TRAINING),
    **dict.fromkeys(("val", "valid", "validation"), Side.VALIDATION),
    **dict.fromkeys(("test", "testing"), Side.TEST),
}

_Cells = dict[str, str]


@dataclass(frozen=True)
class Row:
    """One case of a manifest."""

    case: str
    subject: str
    """Empty where the manifest does not say."""
    side: Side | None
    files: dict[str, Path]
    """By their columns. An empty cell gives none."""
    where: str
    """The words with which a message about it starts."""

    def entry(self, column: str, name: str) -> Entry:
        """Its file in one column. With no subject stated, a case of several scans is taken for one person."""
        subject = self.subject or (self.case if name != self.case else "")
        return Entry(name, (self.files[column],), self.case, subject, is_subject_stated=bool(self.subject))


@dataclass(frozen=True)
class Manifest:
    """The rows of a manifest, and the headings of its columns of files."""

    rows: list[Row]
    scan_columns: tuple[str, ...]
    label_column: str | None

    def labelled(self) -> LabelledSet:
        """Its cases with their labels. Each column of scans is a contrast."""
        if not self.label_column or not self.scan_columns:
            return LabelledSet(
                "Manifest", (), [], ["it needs a column named label, and a column for each scan's path."]
            )
        cases = []
        problems = []
        for row in self.rows:
            columns = (*self.scan_columns, self.label_column)
            if empty := [column for column in columns if column not in row.files]:
                problems.append(f"{row.where} has no {' or '.join(empty)}.")
                continue
            *images, labels = (Entry(stem_of(row.files[column]), (row.files[column],)) for column in columns)
            is_stated = bool(row.subject)
            cases.append(
                LabelledCase(row.case, tuple(images), labels, subject=row.subject, is_subject_stated=is_stated)
            )
        return LabelledSet("Manifest", usual_contrasts(self.scan_columns), cases, problems)


def is_manifest(place: Path) -> bool:
    """Whether a data set is given as a table, and not as a folder."""
    return place.suffix.lower() in MANIFEST_SUFFIXES and not place.is_dir()


def read_manifest(path: Path) -> Manifest:
    """Read a manifest. Its paths start from its own folder."""
    headings, lines = _table(path)
    columns = _named_columns(headings, path)
    others = [heading for heading in headings if heading and heading not in columns.values()]
    scans = [heading for heading in others if any(_names_a_scan(cells[heading], path) for cells in lines.values())]
    of_files = [*scans, columns["labels"]] if "labels" in columns else scans
    if not of_files or not lines or any(suffix_of(Path(heading)) for heading in headings):
        raise UserError(f"{path} needs a first row of headings, and a column for each scan's path.")
    rows = []
    names: set[str] = set()
    for line, cells in lines.items():
        where = f"{path}, line {line},"
        side = _side_of(cells[columns["split"]], where) if "split" in columns else None
        files = {heading: _path_of(cells[heading], path) for heading in of_files if cells[heading]}
        subject = cells[columns["subject"]] if "subject" in columns else ""
        case = cells[columns["case"]] if "case" in columns else ""
        name = unused(case or subject or _name_after_file(files, path), names)
        names.add(name)
        rows.append(Row(name, subject, side, files, where))
    _refuse_subjects_on_two_sides(rows, path)
    return Manifest(rows, tuple(scans), columns.get("labels"))


def _name_after_file(files: dict[str, Path], manifest: Path) -> str:
    """Name a case as its first file would be named in a data folder, so that its folders can tell its subject."""
    first = next(iter(files.values()), manifest)
    folder = first.parent.relative_to(manifest.parent if first.is_relative_to(manifest.parent) else first.anchor)
    return (folder / stem_of(first)).as_posix()


def _table(path: Path) -> tuple[list[str], dict[int, _Cells]]:
    """The headings, and each row that is not empty by its line's number."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UserError(f"{path} is too large to be a manifest.")
        text = path.read_text("utf-8-sig")
        first_line, _, _ = text.lstrip().partition("\n")
        lines = {line: [cell.strip() for cell in cells] for line, cells in rows_in(text, first_line).by_number.items()}
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it again as CSV UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    headings = lines.pop(min(lines)) if lines else []
    if repeated := [heading for heading in headings if heading and headings.count(heading) > 1]:
        raise UserError(f"{path} has two columns named {repeated[0]}.")
    rows = {}
    for line, cells in lines.items():
        if any(cells[len(headings) :]):
            raise UserError(f"{path}, line {line}, has more cells than headings: put a path with a comma in quotes.")
        rows[line] = dict.fromkeys(headings, "") | dict(zip(headings, cells, strict=False))
    return headings, rows


def _named_columns(headings: list[str], path: Path) -> dict[str, str]:
    """The heading of each column that is known by its name."""
    columns = {}
    for meaning, known in _HEADINGS.items():
        found = [heading for heading in headings if heading.lower().replace(" ", "_") in known]
        if len(found) > 1 and meaning != "case":
            raise UserError(f"{path} has the columns {' and '.join(found)}, and only one can be the {meaning}.")
        if found:
            columns[meaning] = found[0]
    return columns


def _path_of(cell: str, manifest: Path) -> Path:
    return manifest.parent / Path(PureWindowsPath(cell).as_posix()).expanduser()


def _names_a_scan(cell: str, manifest: Path) -> bool:
    """Whether a cell is a scan's file or a folder of DICOM, and not some other fact about the case."""
    if suffix_of(Path(cell)) in SUFFIXES:
        return True
    return ("/" in cell or "\\" in cell) and _path_of(cell, manifest).is_dir()


def _side_of(cell: str, where: str) -> Side:
    if cell.lower() not in _SIDES:
        raise UserError(f"{where} has the split {cell!r}, which should be train, validation or test.")
    return _SIDES[cell.lower()]


def _refuse_subjects_on_two_sides(rows: list[Row], path: Path) -> None:
    sides: dict[str, Side | None] = {}
    for row in rows:
        if row.subject and sides.setdefault(row.subject, row.side) != row.side:
            raise UserError(
                f"{path} has the subject {row.subject} under both {sides[row.subject]} and {row.side}, "
                "so the scores would be too good."
            )
