"""A manifest: a table with a row for each labelled case, with its files, its subject and its side of the split."""

import csv
import io
from pathlib import Path, PureWindowsPath

from mrigui.errors import UserError, cause_of
from mrigui.files import unused
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.datasets.labelled_sets import LabelledCase, LabelledSet, Side, usual_contrasts
from mrigui.scans.formats.names import SUFFIXES, stem_of, suffix_of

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

_Row = dict[str, str]


def read_manifest(path: Path) -> LabelledSet:
    """Read a manifest. Its paths start from its own folder, and every further column of scans is a contrast."""
    headings, rows = _table(path)
    columns = _named_columns(headings, path)
    others = [heading for heading in headings if heading and heading not in columns.values()]
    scans = [heading for heading in others if any(_names_a_scan(row[heading], path) for row in rows.values())]
    if "labels" not in columns or not scans:
        raise UserError(
            f"{path} needs a first row of headings, a column named label, and a column for each scan's path."
        )
    cases: list[LabelledCase] = []
    names: set[str] = set()
    problems = []
    for line, row in rows.items():
        where = f"{path}, line {line},"
        side = _side_of(row[columns["split"]], where) if "split" in columns else None
        if empty := [heading for heading in (*scans, columns["labels"]) if not row[heading]]:
            problems.append(f"{where} has no {' or '.join(empty)}.")
            continue
        images = tuple(_entry_of(row[heading], path) for heading in scans)
        subject = row[columns["subject"]] if "subject" in columns else ""
        name = unused(row.get(columns.get("case", "")) or subject or images[0].name, names)
        names.add(name)
        labels = _entry_of(row[columns["labels"]], path)
        cases.append(LabelledCase(name, images, labels, subject=subject, is_subject_stated=bool(subject), side=side))
    _refuse_subjects_on_two_sides(cases, path)
    return LabelledSet("Manifest", usual_contrasts(tuple(scans)), cases, problems)


def _table(path: Path) -> tuple[list[str], dict[int, _Row]]:
    """The headings, and each row that is not empty by its line's number."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UserError(f"{path} is too large to be a manifest.")
        text = path.read_text("utf-8-sig")
        first_line, _, _ = text.lstrip().partition("\n")
        # Where the decimal sign is a comma, spreadsheets separate by semicolons.
        reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=first_line.count), skipinitialspace=True)
        lines = {
            line: [cell.strip() for cell in cells] for line, cells in enumerate(reader, 1) if "".join(cells).strip()
        }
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


def _entry_of(cell: str, manifest: Path) -> Entry:
    path = _path_of(cell, manifest)
    return Entry(stem_of(path), (path,))


def _side_of(cell: str, where: str) -> Side:
    if cell.lower() not in _SIDES:
        raise UserError(f"{where} has the split {cell!r}, which should be train, validation or test.")
    return _SIDES[cell.lower()]


def _refuse_subjects_on_two_sides(cases: list[LabelledCase], path: Path) -> None:
    sides: dict[str, Side | None] = {}
    for case in cases:
        if case.subject and sides.setdefault(case.subject, case.side) != case.side:
            raise UserError(
                f"{path} has the subject {case.subject} under both {sides[case.subject]} and {case.side}, "
                "so the scores would be too good."
            )
