"""What one file in a watched folder holds. Only the start of each header is read."""

import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from mrigui.errors import UserError, cause_of
from mrigui.files import digest
from mrigui.scans.dicom_source import MANUFACTURER, PATIENT_DETAILS
from mrigui.scans.formats.dicom_index import START_BYTES, patient_of, read_instance, starts_as_dicom, study_date_of
from mrigui.scans.formats.dicom_stacks.files import opened
from mrigui.scans.formats.names import DICOM_SUFFIXES, is_clutter, suffix_of
from mrigui.scans.volume import Patient

_LAST_TAG = Tag("Rows")
_OTHER_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar")


@dataclass(frozen=True)
class StudyHeader:
    """What a DICOM image says of its study."""

    uid: str
    date: str = field(repr=False)
    """As YYYY-MM-DD, or empty."""
    accession: str = field(repr=False)
    patient: Patient = field(repr=False)
    patient_details: tuple[str, ...] = field(repr=False)

    @property
    def key(self) -> str:
        return digest([self.uid, self.patient.id])

    def is_prior_of(self, other: "StudyHeader") -> bool:
        """Whether it is of an earlier day and of the same patient, by the rule that the window has."""
        if not (self.patient.id and self.patient == other.patient and self.date and self.date < other.date):
            return False
        details = zip(self.patient_details, other.patient_details, strict=True)
        return not any(one and another and one != another for one, another in details)


@dataclass(frozen=True)
class Image:
    """Where a DICOM image belongs."""

    study: StudyHeader
    series_uid: str


@dataclass(frozen=True)
class Contents:
    """What a file holds. It is empty for one that is of no concern, such as a letter or a result of mrigui."""

    images: Counter[Image] = field(default_factory=Counter)
    """A zip has many."""
    has_other_scans: bool = False
    """Scans that name no study, such as NIfTI."""
    problem: str = ""


def contents_of(path: Path) -> Contents:
    """Look into a file, which may still be growing."""
    suffix = suffix_of(path)
    if path.name.lower().endswith(_OTHER_ARCHIVES):
        return Contents(problem=f"{path} is packed in another way than zip: unpack it there.")
    try:
        if suffix == ".zip":
            return _contents_of_zip(path)
        if suffix in ("", ".img", ".dat", *DICOM_SUFFIXES):
            header = _header_of_file(path)
            if header is not None and _is_image_of_a_study(header):
                return Contents(Counter(filter(None, [_image(header)])))
            if header is not None or suffix in DICOM_SUFFIXES:
                return Contents(has_other_scans=read_instance(path, path) is not None)
    except UserError as error:
        return Contents(problem=str(error))
    except OSError as error:
        return Contents(problem=f"{path} could not be read: {cause_of(error)}.")
    return Contents(has_other_scans=bool(suffix))


def _header_of_file(path: Path) -> Dataset | None:
    if path.suffix == ".gz" and suffix_of(path) not in DICOM_SUFFIXES:
        return None  # it would be unpacked whole
    try:
        with opened(path) as file:
            return _header(file)
    except EOFError as error:
        raise UserError(f"{path} is cut off.") from error


def _header(file: BinaryIO) -> Dataset | None:
    """The header up to the image's size. It is None for a file of another kind, and empty for a damaged one."""
    if not starts_as_dicom(file.read(START_BYTES)):
        return None
    file.seek(0)
    try:
        return read_partial(file, lambda tag, *_: tag > _LAST_TAG, force=True)
    except Exception:  # pydicom has no error type of its own for a damaged header
        return Dataset()


def _is_image_of_a_study(header: Dataset) -> bool:
    return _LAST_TAG in header and bool(header.get("StudyInstanceUID"))


def _image(header: Dataset) -> Image | None:
    """None for a result, which may come back from the archive, and must not set off another run."""

    def text(keyword: str) -> str:
        return str(header.get(keyword) or "").strip()

    if text("Manufacturer") == MANUFACTURER or text("Modality") == "SEG":
        return None
    study = StudyHeader(
        uid=text("StudyInstanceUID"),
        date=study_date_of(header),
        accession=text("AccessionNumber"),
        patient=patient_of(header),
        patient_details=tuple(map(text, PATIENT_DETAILS)),
    )
    return Image(study, text("SeriesInstanceUID"))


def _contents_of_zip(path: Path) -> Contents:
    images: Counter[Image] = Counter()
    has_dicom = False
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.is_dir() or any(map(is_clutter, PurePosixPath(member.filename).parts)):
                    continue
                with archive.open(member) as file:
                    header = _header(cast(BinaryIO, file))
                if header is not None and _is_image_of_a_study(header):
                    has_dicom = True
                    images.update(filter(None, [_image(header)]))
    except Exception:  # it counts as one scan, and opening that says what is wrong with it
        return Contents(has_other_scans=True)
    return Contents(images, has_other_scans=not has_dicom)
