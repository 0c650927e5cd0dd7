"""Finding the scans in a data folder, and reading them one by one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mrigui.errors import UserError
from mrigui.scans.formats.dicom_index import read_instance
from mrigui.scans.formats.names import (
    VOLUME_SUFFIXES,
    is_clutter,
    is_second_of_pair,
    natural_order,
    stem_of,
    suffix_of,
)
from mrigui.scans.formats.research.files import is_other_par_file
from mrigui.scans.opening import FORMATS, files_under, open_scans
from mrigui.scans.volume import Volume


@dataclass(frozen=True)
class Entry:
    """One file of a data set, or the loose DICOM files of one folder."""

    name: str
    """Its path inside the data folder, without the format's extensions."""
    paths: tuple[Path, ...]
    case: str = ""
    """The row of a manifest that lists it."""
    subject: str = ""
    """Whose it is, as far as the data set's layout tells."""
    is_subject_stated: bool = False
    """Whether the user gave the subject, so that no header or name overrules it."""

    def read(self) -> list[Volume]:
        """Read all the volumes in it. Any problem with its files is raised as a `UserError`."""
        opened = open_scans(self.paths)
        if opened.problems:
            raise UserError(opened.problems[0])
        return [volume for case in opened.cases for volume in case.volumes]


def find_entries(
    folder: Path, suffixes: tuple[str, ...] = VOLUME_SUFFIXES, left_out: Sequence[Path] = ()
) -> list[Entry]:
    """List the zips, the files with one of `suffixes`, and the folders of DICOM images, at any depth.

    No voxels are read. A folder that holds none of them is a `UserError`. The subfolders in `left_out` are not entered.
    """
    if not folder.exists():
        raise UserError(f"{folder} does not exist.")
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    entries = []
    dicom_by_folder: dict[Path, list[Path]] = {}
    for path in _files_in(folder, left_out):
        if suffix_of(path) in (*suffixes, ".zip"):
            if not (is_second_of_pair(path) or is_other_par_file(path)):
                name = (path.parent.relative_to(folder) / stem_of(path)).as_posix()
                entries.append(Entry(name, (path,)))
        elif _is_dicom_image(path):
            dicom_by_folder.setdefault(path.parent, []).append(path)
    for parent, paths in dicom_by_folder.items():
        name = stem_of(folder) if parent == folder else parent.relative_to(folder).as_posix()
        entries.append(Entry(name, tuple(paths)))
    if not entries:
        raise UserError(f"{folder} holds no {FORMATS} images.")
    return entries


def _files_in(folder: Path, left_out: Sequence[Path]) -> list[Path]:
    if not left_out:
        return files_under(folder)
    files = []
    for child in sorted(folder.iterdir(), key=natural_order):
        if child not in left_out and not is_clutter(child.name):
            files += files_under(child) if child.is_dir() else [child]
    return files


class NamedEntries(NamedTuple):
    """Entries by name, one for each, and a sentence on each entry that had to give way to another."""

    by_name: dict[str, Entry]
    problems: list[str]


def one_for_each_name(
    entries: Iterable[Entry], kind: str, name_of: Callable[[Entry], str] = lambda entry: entry.name
) -> NamedEntries:
    """Of several entries with one name, take the last. `kind` says what they are, such as `label file`."""
    listed = list(entries)
    by_name = {name_of(entry): entry for entry in listed}
    problems = []
    for entry in listed:
        used = by_name[name_of(entry)]
        if used is not entry:
            problems.append(f"{entry.paths[0]} is a second {kind} of its case: {used.paths[0].name} is used instead.")
    return NamedEntries(by_name, problems)


def _is_dicom_image(path: Path) -> bool:
    try:
        return path.is_file() and read_instance(path, path) is not None
    except UserError:
        return True  # reading the entry reports it


def child_named(folder: Path, *names: str) -> Path | None:
    """Find the sub-folder with one of these lower-case names, in any letter case."""
    return next(iter(children_named(folder, *names)), None)


def children_named(folder: Path, *names: str) -> list[Path]:
    """Find all such sub-folders, of which `child_named` gives the first."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return [child for child in children if child.name.lower() in names and child.is_dir()]
