"""Finding the scans in a data folder, telling whose they are, and splitting them by subject."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mrigui.errors import UserError
from mrigui.scans.formats.dicom_index import read_instance
from mrigui.scans.formats.names import (
    RAW_SUFFIXES,
    VOLUME_SUFFIXES,
    is_second_of_pair,
    stem_of,
    suffix_of,
)
from mrigui.scans.opening import FORMATS, Progress, files_under, open_scans
from mrigui.scans.volume import Volume


@dataclass(frozen=True)
class Entry:
    """One file of a data set, or the loose DICOM files of one folder."""

    name: str
    """Its path inside the data folder, without the format's extensions."""
    paths: tuple[Path, ...]

    def read(self) -> list[Volume]:
        opened = open_scans(self.paths)
        if opened.problems:
            raise UserError(opened.problems[0])
        return [volume for case in opened.cases for volume in case.volumes]


def find_entries(folder: Path, suffixes: tuple[str, ...] = VOLUME_SUFFIXES) -> list[Entry]:
    if not folder.is_dir():
        raise UserError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    entries, dicom = [], dict[Path, list[Path]]()
    for path in files_under(folder):
        if suffix_of(path) in (*suffixes, ".zip"):
            if not is_second_of_pair(path):
                entries.append(Entry((path.parent.relative_to(folder) / stem_of(path)).as_posix(), (path,)))
        elif _is_dicom_image(path):
            dicom.setdefault(path.parent, []).append(path)
    for parent, paths in dicom.items():
        name = stem_of(folder) if parent == folder else parent.relative_to(folder).as_posix()
        entries.append(Entry(name, tuple(paths)))
    if not entries:
        raise UserError(f"{folder} holds no {FORMATS} images.")
    return entries


def read_volumes(folder: Path, progress: Progress) -> Iterator[tuple[Entry, Volume] | str]:
    """Each scan, named by its path inside the folder, or a sentence on why a file is left out."""
    entries = find_entries(child_named(folder, "images", "imagestr") or folder, VOLUME_SUFFIXES + RAW_SUFFIXES)
    for number, entry in enumerate(entries, 1):
        progress(f"Reading scan {number} of {len(entries)}")
        try:
            volumes = entry.read()
        except UserError as error:
            yield str(error)
            continue
        for volume in volumes:
            yield entry, replace(volume, name=entry.name if len(volumes) == 1 else f"{entry.name}/{volume.name}")


def _is_dicom_image(path: Path) -> bool:
    try:
        return path.is_file() and read_instance(path, path) is not None
    except UserError:
        return True  # reading the entry reports it


def child_named(folder: Path, *names: str) -> Path | None:
    """The sub-folder with one of these names, in any letter case."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((child for child in children if child.is_dir() and child.name.lower() in names), None)
