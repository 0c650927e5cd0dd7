"""Finding the scans in a data folder, telling whose they are, and splitting them by subject."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

from mrigui.errors import UserError
from mrigui.scans.dicom_index import read_instance
from mrigui.scans.names import RAW_SUFFIXES, VOLUME_SUFFIXES, bids_subject, is_second_of_pair, stem_of, suffix_of
from mrigui.scans.opening import FORMATS, Progress, files_under, open_scans
from mrigui.scans.volume import Volume

_CONTRAST = re.compile(r"[_.-](t1|t2|pd|t1w|t2w|pdw|t1c|t1ce|t1n|t2f|flair|dwi|adc|swi|seg)(?![a-z0-9]).*", re.I)


class _OfSubject(Protocol):
    @property
    def subject(self) -> str: ...


Member = TypeVar("Member", bound=_OfSubject)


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


def subject_of(entry: Entry, volume: Volume, pattern: str = "") -> str:
    """Whose scan this is: by `pattern`, else by the header or BIDS name, else by the name before its contrast."""
    if pattern:
        match = re.search(pattern, entry.name)
        if not match:
            raise UserError(f"Setting subject_pattern ({pattern}) matches nothing in the name {entry.name}.")
        return match[1] if match.lastindex else match[0]
    if volume.patient:
        return volume.patient.id or volume.patient.name
    name = Path(entry.name)
    subjects = [subject for part in name.parts if (subject := bids_subject(Path(part)))]
    return subjects[0] if subjects else (name.parent / _CONTRAST.sub("", f"_{name.name}")[1:]).as_posix()


def held_out(subjects: Iterable[str], share: float, seed: int) -> set[str]:
    """The subjects kept for validation: at least one, never all, and the same whatever the files' order."""
    ranked = sorted(set(subjects), key=lambda subject: digest([str(seed), subject]))
    return set(ranked[: min(max(1, round(share * len(ranked))), len(ranked) - 1)])


def split_by_subject(
    cases: list[Member], given: list[Member] | None, share: float, seed: int
) -> tuple[list[Member], list[Member], list[str]]:
    """Training cases, validation cases, and notes on the split. `given` is the user's own validation set."""
    if given:
        return cases, given, []
    subjects = held_out((case.subject for case in cases), share, seed)
    flattering = ["All scans are of one subject, so validation uses the training scans and will flatter the model."]
    training, validation = ([case for case in cases if (case.subject in subjects) == held] for held in (False, True))
    return training, validation, [] if validation else flattering


def digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()


def child_named(folder: Path, *names: str) -> Path | None:
    """The sub-folder with one of these names, in any letter case."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((child for child in children if child.is_dir() and child.name.lower() in names), None)
