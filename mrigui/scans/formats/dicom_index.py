"""What the header of each DICOM file says: whose it is, its series and its place, and whether the file is whole."""

import io
import math
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom.dataelem import RawDataElement

from mrigui.errors import UserError, cause_of
from mrigui.scans.dicom_source import DicomSource
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.names import DICOM_SUFFIXES, suffix_of
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.volume import Patient

# Real scanners break the standard in harmless ways, and pydicom's warnings about that quote header text.
warnings.filterwarnings("ignore", module="pydicom")

_PREAMBLE_BYTES = 128
_MAGIC = b"DICM"
_IDENTIFYING_GROUP = b"\x08\x00"
_DEFERRED_BYTES = 4096
"""An element that is longer than this, as the pixels are, is not read."""
_TAIL_BYTES = 65536
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PIXEL_TAGS = (0x7FE00010, 0x7FE00008, 0x7FE00009)
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"


@dataclass(frozen=True)
class Instance:
    """One DICOM image file, with what is needed to sort it into its series and stack."""

    path: Path
    uid: str
    number: int
    patient: Patient
    study_date: str
    series_uid: str
    series_number: int
    description: str
    orientation: tuple[float, ...]
    """ImageOrientationPatient, or empty. An enhanced file has it for each frame instead, as it has the position."""
    position: tuple[float, ...]
    """ImagePositionPatient, or empty."""
    voxel_count: int
    has_spacing: bool
    has_orientation: bool


def dicom_source(stack: list[Instance]) -> DicomSource:
    """What a volume keeps of the stack of images that it is read from."""
    first = stack[0]
    header = pydicom.dcmread(first.path, stop_before_pixels=True, force=True)
    return DicomSource(
        header=header,
        series_number=first.series_number,
        orientation=first.orientation or _enhanced_orientation(header),
        instances=tuple((instance.uid, instance.position) for instance in stack),
    )


def _enhanced_orientation(header: pydicom.Dataset) -> tuple[float, ...]:
    """The orientation that the frames of an enhanced file share, or else that of its first frame, or nothing."""
    shared_groups = header.get("SharedFunctionalGroupsSequence", ())
    frame_groups = header.get("PerFrameFunctionalGroupsSequence", ())
    for group in [*shared_groups, *frame_groups[:1]]:
        if planes := group.get("PlaneOrientationSequence"):
            return _numbers(planes[0], "ImageOrientationPatient")
    return ()


class _WithinItsSize(io.BufferedReader):
    """A file that never tries to read more than its size.

    pydicom asks for whatever length a damaged element claims, and Python takes that memory before it reads.
    """

    def __init__(self, path: Path) -> None:
        self._size = path.stat().st_size
        super().__init__(io.FileIO(str(path)))

    def read(self, size: int | None = -1) -> bytes:
        return super().read(None if size is None else min(size, self._size))


def read_instance(path: Path, source: object) -> Instance | None:
    """Read the header of a DICOM image.

    Returns None for any other file, including DICOM reports, segmentations and directories.
    """
    try:
        with path.open("rb") as file:
            start = file.read(_PREAMBLE_BYTES + len(_MAGIC))
        if not _starts_as_dicom(start):
            if suffix_of(path) in DICOM_SUFFIXES:
                raise UserError(f"{source} is not a DICOM file." if start else f"{source} is empty.")
            return None
        with _WithinItsSize(path) as file:
            header = pydicom.dcmread(file, defer_size=_DEFERRED_BYTES, force=True)
            return _instance(path, header, source)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{source} could not be read: {cause_of(error)}.") from error
    except Exception as error:  # pydicom has no error type of its own for a damaged header
        raise UserError(f"{source} is a damaged or cut-off DICOM file.") from error


def _starts_as_dicom(start: bytes) -> bool:
    if len(start) < _PREAMBLE_BYTES + len(_MAGIC):
        return False
    # Old scanners write no preamble, and start with the identifying group.
    return start[_PREAMBLE_BYTES:] == _MAGIC or start.startswith(_IDENTIFYING_GROUP)


def _instance(path: Path, header: pydicom.FileDataset, source: object) -> Instance | None:
    pixels = next((header.get_item(tag, keep_deferred=True) for tag in _PIXEL_TAGS if tag in header), None)
    if pixels is None:
        storage = header.file_meta.get("MediaStorageSOPClassUID")
        if not header or (storage and "Image Storage" in storage.name):
            raise UserError(f"{source} is cut off: it ends before its pixels.")
        return None
    if header.get("Modality") == "SEG":
        return None
    shape = (int(header.Rows), int(header.Columns), int(header.get("NumberOfFrames") or 1))
    check_shape(shape, source)
    if isinstance(pixels, RawDataElement) and not _is_whole(path, pixels, header):
        raise UserError(f"{source} is cut off: it ends before its last pixel.")
    enhanced = "PerFrameFunctionalGroupsSequence" in header
    orientation = _numbers(header, "ImageOrientationPatient")
    date = re.fullmatch(r"(\d{4})\.?(\d\d)\.?(\d\d)", str(header.get("StudyDate") or ""))
    return Instance(
        path=path,
        uid=str(header.get("SOPInstanceUID") or path),
        number=int(header.get("InstanceNumber") or 0),
        patient=Patient(str(header.get("PatientID") or "").strip(), person_name(str(header.get("PatientName") or ""))),
        study_date="-".join(date.groups()) if date else "",
        series_uid=str(header.get("SeriesInstanceUID") or ""),
        series_number=int(header.get("SeriesNumber") or 0),
        description=str(header.get("SeriesDescription") or header.get("ProtocolName") or "").strip(),
        orientation=orientation,
        position=_numbers(header, "ImagePositionPatient"),
        voxel_count=math.prod(shape),
        has_spacing=enhanced or bool(header.get("PixelSpacing")),
        has_orientation=enhanced or len(orientation) == 6,
    )


def _numbers(header: pydicom.Dataset, keyword: str) -> tuple[float, ...]:
    return tuple(map(float, header.get(keyword) or ()))


def _is_whole(path: Path, pixels: RawDataElement, header: pydicom.FileDataset) -> bool:
    """Whether the file goes on to the end of its pixels."""
    if header.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        return True  # pydicom has unpacked all of it already
    size = path.stat().st_size
    if pixels.length != _UNDEFINED_LENGTH:
        return pixels.value_tell + pixels.length <= size
    # Compressed pixels give no length, and end with a mark.
    with path.open("rb") as file:
        file.seek(-min(size, _TAIL_BYTES), os.SEEK_END)
        return _END_OF_FRAGMENTS in file.read()
