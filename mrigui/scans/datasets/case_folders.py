"""Scans that lie in a folder for each case, or in BIDS with their labels among the derivatives."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from mrigui.errors import UserError
from mrigui.scans.contrasts import contrast_named
from mrigui.scans.datasets.entries import Entry, find_entries
from mrigui.scans.datasets.labelled_sets import LabelledCase, LabelledSet, usual_contrasts

_LABEL_WORD = re.compile(r"(^|[_. -])(d?seg(mentation)?|labels?|mask|gt|truth)($|[_. -])", re.I)
_VISIT = re.compile(r"(sub-[a-zA-Z0-9]+)(_ses-[a-zA-Z0-9]+)?_")
_MOST_VISITS = 10
"""A folder that holds more cases than this is a site or a group, and no subject."""


@dataclass
class _Files:
    """What was found for one case."""

    place: Path
    subject: str = ""
    images: dict[str, list[Entry]] = field(default_factory=dict)
    """By what their names hold beside the case's."""
    labels: list[Entry] = field(default_factory=list)


def folder_a_case(folder: Path) -> LabelledSet:
    """Take each folder that has a label file for a case, with the other scans in it and the DICOM series below it."""
    entries = find_entries(folder)
    subjects = _subjects_of(_case_folders(entries))
    by_case: dict[str, _Files] = {}
    for entry in entries:
        path = PurePosixPath(entry.name)
        if len(path.parts) > 1:
            files = by_case.setdefault(str(path.parent), _Files(folder / path.parent, subjects[path.parent]))
            own_part = _without_case(path)
            if _is_labels(entry, own_part):
                files.labels.append(entry)
            else:
                files.images.setdefault(own_part.lower(), []).append(entry)
    has_labels = any(files.labels for files in by_case.values())
    return _assembled("A folder for each case", by_case if has_labels else {})


def are_case_folders(entries: Sequence[Entry]) -> bool:
    """Whether each folder holds one case, which shows in files whose names come again from folder to folder.

    In `siteA/p01` and `siteB/p01` the names count cases instead.
    """
    folders = _case_folders(entries)
    paths = {PurePosixPath(entry.name) for entry in entries}
    counts = Counter(_without_case(path).lower() for path in paths if path.parent in folders)
    repeated = [name for name, count in counts.items() if count > max(1, len(folders) / 2)]
    if len(folders) > len(counts):
        return bool(repeated)
    return any(contrast_named(name) or not re.search(r"\d", name) for name in repeated)


def scans_of_cases(entries: Sequence[Entry]) -> list[Entry]:
    """The entries in the folders of cases, each with its subject, and without those that are named as labels."""
    subjects = _subjects_of(_case_folders(entries))
    scans = []
    for entry in entries:
        path = PurePosixPath(entry.name)
        if not _is_labels(entry, _without_case(path)):
            scans.append(replace(entry, subject=subjects.get(path.parent, "")))
    return scans


def by_case_named(entries: Sequence[Entry], name: str) -> list[Entry]:
    """The file of each case that has this name, such as `p1/noisy` or `p1/p1_noisy`, under the name of its case."""
    subjects = _subjects_of(_case_folders(entries))
    named = []
    for entry in entries:
        path = PurePosixPath(entry.name)
        if path.parent in subjects and _without_case(path).lower() == name:
            named.append(replace(entry, name=str(path.parent), subject=subjects[path.parent]))
    return named


def _case_folders(entries: Iterable[Entry]) -> set[PurePosixPath]:
    return {PurePosixPath(entry.name).parent for entry in entries} - {PurePosixPath()}


def _subjects_of(cases: Iterable[PurePosixPath], depth: int = 1) -> dict[PurePosixPath, str]:
    """Each case's subject: the first folder above it that holds neither all the cases nor very many."""
    groups: dict[tuple[str, ...], list[PurePosixPath]] = {}
    for case in cases:
        groups.setdefault(case.parts[:depth], []).append(case)
    subjects: dict[PurePosixPath, str] = {}
    for parts, members in groups.items():
        if len(members) > (1 if len(groups) == 1 else _MOST_VISITS):
            subjects |= _subjects_of(members, depth + 1)
        else:
            subjects |= dict.fromkeys(members, "/".join(parts))
    return subjects


def _without_case(path: PurePosixPath) -> str:
    """A file's name without those of its folders in front, so that `p1/p1_T1` and `p2/p2_T1` give the same."""
    name = path.name
    for folder in path.parent.parts:
        name = re.sub(rf"^{re.escape(folder)}($|[_. -]+)", "", name)
    return name


def _is_labels(entry: Entry, own_part: str) -> bool:
    return bool(_LABEL_WORD.search(own_part)) or ".seg." in entry.paths[0].name.lower()


def bids_set(folder: Path, derivatives: Path) -> LabelledSet:
    """Pair each visit's anatomical scans with the one label file that the derivatives have for it."""
    by_case: dict[str, _Files] = {}
    for entry in find_entries(folder):
        path = PurePosixPath(entry.name)
        visit = _VISIT.match(path.name)
        if not visit:
            continue
        case = visit[0].removesuffix("_")
        own_part = path.name[visit.end() :]
        files = by_case.setdefault(case, _Files(folder / case.replace("_", "/"), subject=visit[1]))
        if path.parts[0] == derivatives.name and _is_labels(entry, own_part):
            files.labels.append(entry)
        elif path.parts[0] == visit[1] and path.parent.name == "anat":
            files.images.setdefault(own_part, []).append(entry)
    return _assembled("BIDS", by_case)


def _assembled(layout: str, by_case: Mapping[str, _Files]) -> LabelledSet:
    """The cases that have one label file, and each of the scans that most labelled cases have."""
    labelled = [files for files in by_case.values() if files.labels and files.images]
    counts = Counter(tuple(sorted(files.images)) for files in labelled)
    expected = max(counts, key=lambda names: (counts[names], len(names)), default=("",))
    cases = []
    problems = []
    for name, files in by_case.items():
        try:
            cases.append(_case_of(name, files, expected))
        except UserError as error:
            problems.append(str(error))
            continue
        further = [entries[0] for own_part, entries in files.images.items() if own_part not in expected]
        problems += [
            f"{entry.paths[0]} is not one of the contrasts that the cases have in common." for entry in further
        ]
    return LabelledSet(layout, usual_contrasts(expected), cases, problems)


def _case_of(name: str, files: _Files, expected: tuple[str, ...]) -> LabelledCase:
    if not files.labels:
        raise UserError(f"{files.place} has no label file.")
    if missing := [own_part for own_part in expected if own_part not in files.images]:
        raise UserError(f"{files.place} has no {' or '.join(filter(None, missing))} image.".replace("  ", " "))
    for entries in (files.labels, *(files.images[own_part] for own_part in expected)):
        if len(entries) > 1:
            rivals = " and ".join(str(entry.paths[0]) for entry in entries[:2])
            raise UserError(f"{rivals} could both be meant: list the files to use in a CSV manifest.")
    images = tuple(files.images[own_part][0] for own_part in expected)
    return LabelledCase(name, images, files.labels[0], subject=files.subject)
