"""Opening whatever the user drops: files, folders and zips, in any mix."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrigui.errors import NotAScan, UserError, cause_of
from mrigui.files import unused
from mrigui.scans.case import Case, by_patient
from mrigui.scans.formats.archive import unpack
from mrigui.scans.formats.arrays import read_arrays
from mrigui.scans.formats.dicom import read_series
from mrigui.scans.formats.dicom_index import Instance, read_instance
from mrigui.scans.formats.limits import MAX_FILES
from mrigui.scans.formats.names import (
    NIBABEL_SUFFIXES,
    VOLUME_SUFFIXES,
    is_clutter,
    is_second_of_pair,
    may_be_raw,
    natural_order,
    stem_of,
    suffix_of,
)
from mrigui.scans.formats.nifti import read_image
from mrigui.scans.labels import recognise_labels
from mrigui.scans.volume import Patient, Volume

Progress = Callable[[str], None]
"""Told what is being read. It may raise to give up."""

FORMATS = "NIfTI, MGZ, NumPy, DICOM or k-space"


@dataclass(frozen=True)
class Opened:
    cases: list[Case]
    problems: list[str]
    """Files that could not be read, beside those that could."""


def open_scans(paths: Sequence[Path], progress: Progress = lambda _: None) -> Opened:
    """Read all that can be read, as one case a patient. Raises `UserError` if that is nothing."""
    reader = _Reader(progress)
    reader.read(paths)
    if not reader.volumes:
        raise UserError(reader.problems[0])
    volumes: list[Volume] = []
    for volume in reader.volumes:
        volumes.append(replace(volume, name=unused(volume.name, [other.name for other in volumes])))
    name = stem_of(paths[0] if len(paths) == 1 else paths[0].absolute().parent)
    return Opened(by_patient(name, volumes), reader.problems)


def open_case(path: str | os.PathLike[str], progress: Progress = lambda _: None) -> Case:
    """One patient's scans, from a file, a folder or a zip. Raises `UserError` if any of them is unreadable."""
    opened = open_scans([Path(path)], progress)
    if opened.problems:
        raise UserError(opened.problems[0])
    return Case(opened.cases[0].name, tuple(volume for case in opened.cases for volume in case.volumes))


def files_under(folder: Path) -> list[Path]:
    """The visible files at any depth, in natural order. Links to folders are followed, each once."""
    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_refuse_folder):
        seen.add(Path(parent).resolve())
        folders[:] = [name for name in folders if not is_clutter(name) and Path(parent, name).resolve() not in seen]
        found += [Path(parent, name) for name in names if not is_clutter(name)]
        if len(found) > MAX_FILES:
            raise UserError(f"{folder} holds more than the limit of {MAX_FILES:,} files: choose a folder inside it.")
    return sorted(found, key=natural_order)


def _refuse_folder(error: OSError) -> None:
    raise UserError(f"{error.filename} could not be read: {cause_of(error)}.")


@dataclass
class _Reader:
    progress: Progress
    shown_as: Callable[[Path], object] = str
    volumes: list[Volume] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    series: dict[tuple[Patient, str, int], dict[str, Instance]] = field(default_factory=dict)
    images: set[Path] = field(default_factory=set)

    def read(self, paths: Sequence[Path]) -> None:
        for path in paths:
            with self._noting_problems():
                self._read_chosen(path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path)
        source = self.shown_as(paths[0] if len(paths) == 1 else paths[0].parent)
        for key in sorted(self.series, key=lambda key: key[2]):
            self.progress(f"Reading series {key[2]}")
            with self._noting_problems():
                self.volumes += read_series(list(self.series[key].values()), source)

    def _read_chosen(self, path: Path) -> None:
        shown = self.shown_as(path)
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            raise UserError(f"{shown} does not exist.")
        if path.is_dir():
            files = [file for file in files_under(path) if not is_second_of_pair(file)]
            found = sum(self._read_file(file) for file in files if suffix_of(file) != ".zip")
            # A zip beside unpacked scans is usually the download that they came from.
            if not found and not sum(self._read_file(file) for file in files if suffix_of(file) == ".zip"):
                raise UserError(f"{shown} holds no {FORMATS} images." if files else f"{shown} is empty.")
        elif not self._read_file(path, chosen=True):
            cause = "is empty" if path.stat().st_size == 0 else f"is not a {FORMATS} image"
            raise UserError(f"{shown} {cause}.")

    def _read_file(self, path: Path, chosen: bool = False) -> bool:
        """Whether the file is a scan, readable or not."""
        suffix, shown = suffix_of(path), self.shown_as(path)
        self.progress("Reading files")
        with self._noting_problems():
            if not path.is_file():
                if suffix:
                    raise UserError(f"{shown} is a broken link, or is not an ordinary file.")
                return False
            if suffix and path.stat().st_size == 0:
                raise UserError(f"{shown} is empty.")
            if suffix == ".zip":
                return self._read_zip(path)
            if may_be_raw(path) or (suffix in VOLUME_SUFFIXES and not _is_dicom_named_img(path)):
                try:
                    self._read_volumes(path)
                except NotAScan:
                    if chosen:
                        raise
                    return False
            elif instance := read_instance(path, shown):
                key = (instance.patient, instance.series_uid, instance.series_number)
                # Copies of one image count once, but anonymisers can give a whole series one instance UID.
                self.series.setdefault(key, {}).setdefault(_identity(instance), instance)
            else:
                return False
        return True

    def _read_volumes(self, path: Path) -> None:
        if path not in self.images:
            shown = self.shown_as(path)
            found = _volumes_in(path, shown)
            self.volumes += [recognise_labels(volume, path.parent.name) for volume in found]
            self.images.update(found[0].sources)

    def _read_zip(self, path: Path) -> bool:
        if self.shown_as is not str:  # a zip inside a zip could multiply the limit on unpacked size
            return False
        self.progress("Unpacking")
        with tempfile.TemporaryDirectory(prefix="mrigui-") as scratch:
            unpack(path, Path(scratch))
            inner = _Reader(self.progress, lambda member: path / member.relative_to(scratch))
            inner.read([Path(scratch)])
        self.volumes += [replace(volume, sources=(path,)) for volume in inner.volumes]
        self.problems += inner.problems
        return True

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.problems.append(str(error))


def _volumes_in(path: Path, shown: object) -> list[Volume]:
    if may_be_raw(path):
        from mrigui.scans.formats.raw.reading import read_raw

        return read_raw(path, shown)
    return [read_image(path, shown)] if suffix_of(path) in NIBABEL_SUFFIXES else read_arrays(path, shown)


def _identity(instance: Instance) -> str:
    return f"{instance.uid} {instance.position} {instance.number}"


def _is_dicom_named_img(path: Path) -> bool:
    return suffix_of(path) == ".img" and not is_second_of_pair(path)
