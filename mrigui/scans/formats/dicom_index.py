"""What the header of each DICOM file says: whose it is, its series and its place, and whether the file is whole."""

import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pydicom
from pydicom.dataelem import RawDataElement

from mrigui.errors import UserError, cause_of
from mrigui.scans.formats.dicom_stacks.files import first_bytes, opened
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice, slices_in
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
_MAX_SLICES = 200_000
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
    position: tuple[float, ...]
    """ImagePositionPatient, or empty. An enhanced file has it for each frame instead."""
    slices: tuple[StoredSlice, ...]


def read_instance(path: Path, source: object) -> Instance | None:
    """Read the header of a DICOM image, which may be gzipped.

    Returns None for any other file, including DICOM reports, segmentations and directories.
    """
    try:
        start = first_bytes(path, _PREAMBLE_BYTES + len(_MAGIC))
        if not _starts_as_dicom(start):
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


def _starts_as_dicom(start: bytes) -> bool:
    if len(start) < _PREAMBLE_BYTES + len(_MAGIC):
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
    if header.get("Modality") == "SEG":
        return None
    shape = (int(header.Rows), int(header.Columns), int(header.get("NumberOfFrames") or 1))
    check_shape(shape, source)
    if shape[2] > _MAX_SLICES:
        raise UserError(f"{source} claims {shape[2]:,} images, past the limit of {_MAX_SLICES:,} in one file.")
    if isinstance(pixels, RawDataElement) and not _is_whole(file, pixels, header):
        raise UserError(f"{source} is cut off: it ends before its last pixel.")
    slices = slices_in(header, path)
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
