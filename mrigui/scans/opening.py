"""Opening whatever the user drops: files, folders and zips, in any mix."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mrigui.errors import NotAScan, UserError, cause_of, system_refusals
from mrigui.files import refuse_locked, scratch_folder, unused
from mrigui.scans.case import Case, by_patient
from mrigui.scans.content import recognise_content
from mrigui.scans.formats.archive import unpack
from mrigui.scans.formats.arrays import read_arrays
from mrigui.scans.formats.dicom import read_series
from mrigui.scans.formats.dicom_index import SEGMENTATION_CLASSES, Instance, other_object_in, read_instance
from mrigui.scans.formats.label_files import recognise_labels
from mrigui.scans.formats.limits import MAX_FILES
from mrigui.scans.formats.names import (
    NIBABEL_SUFFIXES,
    VOLUME_SUFFIXES,
    bids_subject,
    folders_subject,
    is_clutter,
    is_research_format,
    is_second_of_pair,
    may_be_raw,
    natural_order,
    stem_of,
    suffix_of,
    twix_starts,
)
from mrigui.scans.formats.nifti import read_image
from mrigui.scans.formats.research.reading import read_research_image
from mrigui.scans.volume import Patient, Volume

Progress = Callable[[str], None]
"""A function that is told what is being read. It may raise to give up."""

FORMATS = "NIfTI, MGZ, NRRD, MetaImage, PAR/REC, MINC, AFNI, NumPy, DICOM or k-space"


@dataclass(frozen=True)
class Opened:
    """What came of opening some files and folders."""

    cases: list[Case]
    problems: list[str]
    """One sentence for each file or series that could not be read."""


def open_scans(paths: Sequence[Path], progress: Progress = lambda _: None) -> Opened:
    """Read all that can be read, as one case for each patient. Raises `UserError` if that is nothing."""
    reader = _Reader(progress)
    reader.read(paths)
    if not reader.volumes:
        raise UserError(reader.problems[0])
    volumes: list[Volume] = []
    for volume in reader.volumes:
        taken_names = [earlier.name for earlier in volumes]
        volumes.append(replace(recognise_content(volume), name=unused(volume.name, taken_names)))
    name = stem_of(paths[0] if len(paths) == 1 else paths[0].absolute().parent)
    return Opened(by_patient(name, volumes), reader.problems)


def open_case(path: str | os.PathLike[str], progress: Progress = lambda _: None) -> Case:
    """Read one patient's scans from a file, a folder or a zip. Raises `UserError` if any of them is unreadable."""
    opened = open_scans([Path(path)], progress)
    if opened.problems:
        raise UserError(opened.problems[0])
    return Case(opened.cases[0].name, tuple(volume for case in opened.cases for volume in case.volumes))


def files_under(folder: Path, problems: list[str] | None = None) -> list[Path]:
    """The visible files at any depth, in natural order. Links to folders are followed, each once.

    A folder that cannot be listed raises `UserError`, unless there is a list of `problems` to add that sentence to.
    """

    def report(error: OSError) -> None:
        sentence = f"{error.filename} could not be read: {cause_of(error)}."
        if problems is None:
            raise UserError(sentence)
        problems.append(sentence)

    files: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=report):
        seen.add(Path(parent).resolve())
        folders[:] = [name for name in folders if not is_clutter(name) and Path(parent, name).resolve() not in seen]
        files += [Path(parent, name) for name in names if not is_clutter(name)]
        if len(files) > MAX_FILES:
            raise UserError(f"{folder} holds more than the limit of {MAX_FILES:,} files: choose a folder inside it.")
    return sorted(files, key=natural_order)


class _SeriesKey(NamedTuple):
    """What the images of one DICOM series have in common."""

    patient: Patient
    uid: str
    number: int


@dataclass
class _Reader:
    """Reads files into volumes, and collects what goes wrong so that one bad file does not hide the others.

    DICOM images are first gathered by series, and each series is read at the end. Each SEG is read after those.
    """

    progress: Progress
    shown_as: Callable[[Path], object] = str
    """Gives what a file is called in messages."""
    inside_zip: bool = False
    volumes: list[Volume] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    series: dict[_SeriesKey, dict[str, Instance]] = field(default_factory=dict)
    segmentations: list[Path] = field(default_factory=list)
    files_read: set[Path] = field(default_factory=set)

    def read(self, paths: Sequence[Path]) -> None:
        """Read the files and folders that the user chose."""
        for path in paths:
            with self._collecting_problems(self.shown_as(path)):
                is_dicomdir = path.name.upper() == "DICOMDIR" and path.is_file()
                self._read_chosen(path.parent if is_dicomdir else path)
        source = self.shown_as(paths[0] if len(paths) == 1 else paths[0].parent)
        for key in sorted(self.series, key=lambda key: key.number):
            self.progress(f"Reading series {key.number}")
            with self._collecting_problems(source):
                self.volumes += read_series(list(self.series[key].values()), source)
        if self.segmentations:
            self._read_segmentations()

    def _read_segmentations(self) -> None:
        """Add the labels of each SEG. Beside scans, one that cannot be used is left out with a note on the first."""
        # Imported here, so that a study with no SEG does not wait for scikit-image.
        from mrigui.scans.formats.dicom_labels.reading import lacks_source, read_segmentation

        scans = list(self.volumes)
        studies = {(scan.patient, scan.visit) for scan in scans}
        for path in dict.fromkeys(self.segmentations):
            self.progress("Reading a segmentation")
            shown = self.shown_as(path)
            try:
                with system_refusals(shown):
                    maps = read_segmentation(path, shown, scans)
                if scans and lacks_source(maps[0]) and (maps[0].patient, maps[0].visit) not in studies:
                    raise UserError(f"{shown} is a segmentation of a series in another study, which is not here.")
            except UserError as error:
                if scans:
                    self.volumes[0] = self.volumes[0].noting(f"{error} It was left out.")
                else:
                    self.problems.append(str(error))
            else:
                self.volumes += maps

    def _read_chosen(self, path: Path) -> None:
        shown = self.shown_as(path)
        refuse_locked(path)
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            raise UserError(f"{shown} does not exist.")
        if path.is_dir():
            self._read_folder(path)
        elif not self._read_file(path, chosen=True):
            cause = "is empty" if path.stat().st_size == 0 else f"is not a {FORMATS} image"
            raise UserError(f"{shown} {cause}.")

    def _read_folder(self, folder: Path) -> None:
        locked: list[str] = []
        files = [file for file in files_under(folder, locked) if not is_second_of_pair(file)]
        self.problems += locked
        if not files and not locked:
            raise UserError(f"{self.shown_as(folder)} is empty.")
        earlier_segmentations = len(self.segmentations)
        scan_count = sum(self._read_file(file) for file in files if suffix_of(file) != ".zip")
        # A zip beside unpacked scans is usually the download that they came from.
        if scan_count == len(self.segmentations) - earlier_segmentations:
            scan_count += sum(self._read_file(file) for file in files if suffix_of(file) == ".zip")
        if not scan_count and not locked:
            raise UserError(f"{self.shown_as(folder)} holds no {FORMATS} images.")

    def _read_file(self, path: Path, chosen: bool = False) -> bool:
        """Read one file, and return whether it is a scan, readable or not.

        `chosen` says that the user named this very file, and so must be told why it is no scan.
        """
        self.progress("Reading files")
        try:
            with system_refusals(self.shown_as(path)):
                return self._read_by_format(path)
        except UserError as error:
            if isinstance(error, NotAScan) and not chosen:
                return False
            self.problems.append(str(error))
            return True

    def _read_by_format(self, path: Path) -> bool:
        suffix = suffix_of(path)
        shown = self.shown_as(path)
        if not path.is_file():
            if suffix:
                raise UserError(f"{shown} is a broken link, or is not an ordinary file.")
            return False
        if suffix == ".dat" and not twix_starts(path):
            return self._gather_dicom(path)
        if suffix and path.stat().st_size == 0:
            raise UserError(f"{shown} is empty.")
        if suffix == ".zip":
            return self._read_zip(path)
        if (
            may_be_raw(path)
            or is_research_format(path)
            or (suffix in VOLUME_SUFFIXES and not _is_dicom_named_img(path))
        ):
            self._read_volumes(path)
            return True
        return self._gather_dicom(path)

    def _gather_dicom(self, path: Path) -> bool:
        """Add the file to its series, and return whether it is a DICOM image or a SEG."""
        try:
            instance = read_instance(path, self.shown_as(path))
        except UserError:
            if not other_object_in(path):  # a damaged report is no loss to the study
                raise
            instance = None
        if instance is None:
            return self._gather_other_object(path)
        key = _SeriesKey(instance.patient, instance.series_uid, instance.series_number)
        # Copies of one image count once, but anonymisers can give a whole series one instance UID.
        identity = f"{instance.uid} {instance.position} {instance.number}"
        self.series.setdefault(key, {}).setdefault(identity, instance)
        return True

    def _gather_other_object(self, path: Path) -> bool:
        storage = other_object_in(path)
        if storage in SEGMENTATION_CLASSES:
            self.segmentations.append(path)
        elif storage:
            kind = storage.name.removesuffix(" Storage")
            raise NotAScan(f"{self.shown_as(path)} holds no image: it is a DICOM object of the kind {kind}.")
        return storage is not None

    def _read_volumes(self, path: Path) -> None:
        if path in self.files_read:
            return
        volumes = _volumes_in(path, self.shown_as(path))
        subject = bids_subject(path) or folders_subject(path)
        for volume in volumes:
            patient = replace(volume.patient, subject=subject)
            self.volumes.append(recognise_labels(replace(volume, patient=patient), path.parent.name))
        self.files_read.update(volumes[0].sources)

    def _read_zip(self, path: Path) -> bool:
        if self.inside_zip:  # a zip inside a zip could multiply the limit on unpacked size
            return False
        self.progress("Unpacking")
        with scratch_folder() as scratch:
            unpack(path, scratch)
            inner = _Reader(self.progress, lambda member: path / member.relative_to(scratch), inside_zip=True)
            inner.read([scratch])
        self.volumes += [replace(volume, sources=(path,)) for volume in inner.volumes]
        self.problems += inner.problems
        return True

    @contextmanager
    def _collecting_problems(self, subject: object) -> Iterator[None]:
        try:
            with system_refusals(subject):
                yield
        except UserError as error:
            self.problems.append(str(error))


def _volumes_in(path: Path, shown: object) -> list[Volume]:
    if may_be_raw(path):
        # Imported here, so that only raw data pays for loading h5py and SciPy's MATLAB reader.
        from mrigui.scans.formats.raw.reading import read_raw

        return read_raw(path, shown)
    if suffix_of(path) in NIBABEL_SUFFIXES:
        return [read_image(path, shown)]
    if is_research_format(path):
        return read_research_image(path, shown)
    return read_arrays(path, shown)


def _is_dicom_named_img(path: Path) -> bool:
    """Whether it is an `.img` with no `.hdr` beside it, as some scanners name their DICOM files."""
    return suffix_of(path) == ".img" and not is_second_of_pair(path)
