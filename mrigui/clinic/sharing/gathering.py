"""Finding the DICOM objects that can be de-identified, and sorting them by patient and series."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset
from pydicom.misc import is_dicom
from pydicom.uid import UID

from mrigui.errors import UserError, system_refusals
from mrigui.files import refuse_locked, scratch_folder
from mrigui.scans.formats.archive import unpack
from mrigui.scans.formats.dicom_index import read_instance
from mrigui.scans.formats.dicom_stacks.files import read_dataset
from mrigui.scans.formats.names import suffix_of
from mrigui.scans.opening import Progress, files_under


@dataclass
class Series:
    """The files of one series of images or segmentations."""

    header: Dataset = field(repr=False)
    """That of its first file."""
    files: dict[str, Path] = field(default_factory=dict)
    """By what tells one image from another, so that a second copy counts once."""

    @property
    def title(self) -> str:
        """What it is called in messages, which stay on this machine."""
        words = ["Series", self.header.get("SeriesNumber"), self.header.get("SeriesDescription")]
        return " ".join(str(word) for word in words if word)


@dataclass
class Gathered:
    """All that lies in some files, folders and zips."""

    patients: dict[tuple[str, str], dict[tuple[str, ...], Series]] = field(default_factory=dict)
    """Each patient's series, by their ID and name."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many files there are of each kind that is not copied."""
    problems: list[str] = field(default_factory=list)


def gather(paths: Sequence[Path], studies: Collection[str], scratch: ExitStack, progress: Progress) -> Gathered:
    """Read the headers. If `studies` has any UIDs, only those count. Zips stay unpacked until `scratch` is closed."""
    gathered = Gathered()
    for file, shown in _files_in(paths, scratch):
        progress("Reading files")
        try:
            with system_refusals(shown):
                _add(gathered, file, shown, studies)
        except UserError as error:
            gathered.problems.append(f"{error} It was left out.")
    return gathered


def _files_in(paths: Sequence[Path], scratch: ExitStack) -> Iterator[tuple[Path, Path]]:
    """Each file, with what it is called in messages."""
    for path in dict.fromkeys(paths):
        refuse_locked(path)
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        place = path.parent if path.name.upper() == "DICOMDIR" else path
        for file in files_under(place) if place.is_dir() else [place]:
            if suffix_of(file) != ".zip":
                yield file, file
                continue
            folder = scratch.enter_context(scratch_folder())
            unpack(file, folder)
            yield from ((member, file / member.relative_to(folder)) for member in files_under(folder))


def _add(gathered: Gathered, file: Path, shown: Path, studies: Collection[str]) -> None:
    is_image = file.is_file() and read_instance(file, shown) is not None
    if not (is_image or (file.is_file() and is_dicom(file))):
        gathered.left_out["not DICOM"] += 1
        return
    header = read_dataset(file, with_pixels=False)
    if studies and str(header.get("StudyInstanceUID") or "") not in studies:
        return
    if not is_image and header.get("Modality") != "SEG":
        kind = UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or "")
        gathered.left_out[kind.name.removesuffix(" Storage") if kind.keyword else "a maker's own kind"] += 1
        return
    patient_id, name, *series_key = _texts(
        header, "PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber"
    )
    series = gathered.patients.setdefault((patient_id, name), {}).setdefault(tuple(series_key), Series(header))
    identity = _texts(header, "SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")
    series.files.setdefault(" ".join(identity) if identity[0] else str(file), file)


def _texts(header: Dataset, *keywords: str) -> list[str]:
    return [str(header.get(keyword) or "").strip() for keyword in keywords]
