"""What the header of each DICOM file says: whose it is, its series and its place, and whether the file is whole."""

import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial
from pydicom.uid import UID, SegmentationStorage

from mrigui.errors import UserError, cause_of
from mrigui.scans.dicom_source import DISCLAIMER
from mrigui.scans.formats.dicom_stacks.files import first_bytes, opened
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice, slices_in
from mrigui.scans.formats.limits import MAX_SLICES, check_shape
from mrigui.scans.formats.names import DICOM_SUFFIXES, suffix_of
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.volume import Patient

# Real scanners break the standard in harmless ways, and pydicom's warnings about that quote header text.
warnings.filterwarnings("ignore", module="pydicom")

_PREAMBLE_BYTES = 128
_MAGIC = b"DICM"
START_BYTES = _PREAMBLE_BYTES + len(_MAGIC)
_IDENTIFYING_GROUP = b"\x08\x00"
_DEFERRED_BYTES = 4096
"""An element that is longer than this, as the pixels are, is not read."""
_TAIL_BYTES = 65536
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PIXEL_TAGS = (0x7FE00010, 0x7FE00008, 0x7FE00009)
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"
_SOP_CLASS_TAG = 0x00080016
_STORAGE = "1.2.840.10008.5.1.4.1.1"
SEGMENTATION_CLASSES = (SegmentationStorage, f"{_STORAGE}.66.7")
"""The second is that of a label map."""
_NOT_IMAGES = (
    *(f"{_STORAGE}.88.", f"{_STORAGE}.104."),  # structured reports and key objects; documents such as PDF
    *(f"{_STORAGE}.11.", f"{_STORAGE}.9.", f"{_STORAGE}.4.2."),  # presentation states; waveforms; spectra
    *(f"{_STORAGE}.66.", f"{_STORAGE}.67."),  # raw data, registrations and segmentations; value mappings
    *(f"{_STORAGE}.481.3.", f"{_STORAGE}.481.5."),  # a therapy's contours and plan
    *("1.3.12.2.1107.5.9.1.", "1.3.46.670589.11.0.0.12."),  # Siemens' and Philips' own
)
"""How the UIDs of the classes of object that hold no scan begin."""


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
    position: tuple[float, ...]
    """ImagePositionPatient, or empty. An enhanced file has it for each frame instead."""
    slices: tuple[StoredSlice, ...]


def read_instance(path: Path, source: object) -> Instance | None:
    """Read the header of a DICOM image, which may be gzipped.

    Returns None for any other file, including DICOM reports, segmentations and directories.
    """
    try:
        start = first_bytes(path, START_BYTES)
        if not starts_as_dicom(start):
            if suffix_of(path) in DICOM_SUFFIXES:
                raise UserError(f"{source} is not a DICOM file." if start else f"{source} is empty.")
            return None
        with opened(path, source) as file:
            header = pydicom.dcmread(file, defer_size=_DEFERRED_BYTES, force=True)
            return _instance(path, file, header, source)
    except (UserError, MemoryError):
        raise
    except OSError as error:
        raise UserError(f"{source} could not be read: {cause_of(error)}.") from error
    except Exception as error:  # pydicom has no error type of its own for a damaged header
        raise UserError(f"{source} is a damaged or cut-off DICOM file.") from error


def other_object_in(path: Path) -> UID | None:
    """The class of a DICOM object that is no scan, such as a report. Only its start is read, so it may be damaged."""
    try:
        if not starts_as_dicom(first_bytes(path, START_BYTES)):
            return None
        with opened(path) as file:
            start = read_partial(file, stop_when=lambda tag, *_: tag > _SOP_CLASS_TAG, force=True)
        storage = UID(start.get("SOPClassUID") or start.file_meta.MediaStorageSOPClassUID)
    except Exception:  # `read_instance` says what is wrong with it
        return None
    return storage if f"{storage}.".startswith(_NOT_IMAGES) else None


def patient_of(header: pydicom.Dataset) -> Patient:
    """Whom a header names."""
    return Patient(str(header.get("PatientID") or "").strip(), person_name(str(header.get("PatientName") or "")))


def description_of(header: pydicom.Dataset) -> str:
    """What a series is called. This program's disclaimer is left out, since it would fill a short line in a list."""
    return str(header.get("SeriesDescription") or header.get("ProtocolName") or "").strip().removesuffix(DISCLAIMER)


def study_date_of(header: pydicom.Dataset) -> str:
    """The day of a header's study, such as 2026-03-02, or nothing."""
    date = re.fullmatch(r"(\d{4})\.?(\d\d)\.?(\d\d)", str(header.get("StudyDate") or ""))
    return "-".join(date.groups()) if date else ""


def starts_as_dicom(start: bytes) -> bool:
    """Whether the first `START_BYTES` of a file are those of DICOM."""
    if len(start) < START_BYTES:
        return False
    # Old scanners write no preamble, and start with the identifying group.
    return start[_PREAMBLE_BYTES:] == _MAGIC or start.startswith(_IDENTIFYING_GROUP)


def _instance(path: Path, file: BinaryIO, header: pydicom.FileDataset, source: object) -> Instance | None:
    pixels = next((header.get_item(tag, keep_deferred=True) for tag in _PIXEL_TAGS if tag in header), None)
    if pixels is None:
        storage = header.file_meta.get("MediaStorageSOPClassUID")
        if not header or (storage and "Image Storage" in storage.name):
            raise UserError(f"{source} is cut off: it ends before its pixels.")
        return None
    is_private = UID(str(header.get("SOPClassUID") or _STORAGE)).is_private
    if header.get("Modality") == "SEG" or (is_private and "Rows" not in header):
        return None
    shape = (int(header.Rows), int(header.Columns), int(header.get("NumberOfFrames") or 1))
    check_shape(shape, source)
    if shape[2] > MAX_SLICES:
        raise UserError(f"{source} claims {shape[2]:,} images, past the limit of {MAX_SLICES:,} in one file.")
    if isinstance(pixels, RawDataElement) and not _is_whole(file, pixels, header):
        raise UserError(f"{source} is cut off: it ends before its last pixel.")
    slices = slices_in(header, path)
    return Instance(
        path=path,
        uid=str(header.get("SOPInstanceUID") or path),
        number=int(header.get("InstanceNumber") or 0),
        patient=patient_of(header),
        study_date=study_date_of(header),
        series_uid=str(header.get("SeriesInstanceUID") or ""),
        series_number=int(header.get("SeriesNumber") or 0),
        description=description_of(header),
        position=slices[0].position if "ImagePositionPatient" in header else (),
        slices=slices,
    )


def _is_whole(file: BinaryIO, pixels: RawDataElement, header: pydicom.FileDataset) -> bool:
    """Whether the file goes on to the end of its pixels."""
    if header.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        return True  # pydicom has unpacked all of it already
    size = file.seek(0, os.SEEK_END)
    if pixels.length != _UNDEFINED_LENGTH:
        return pixels.value_tell + pixels.length <= size
    # Compressed pixels give no length, and end with a mark.
    file.seek(-min(size, _TAIL_BYTES), os.SEEK_END)
    return _END_OF_FRAGMENTS in file.read()
