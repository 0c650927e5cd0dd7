"""What DICOM headers say about a set of files: whose they are, their series, and faults in their geometry."""

import io
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement

from mrigui.errors import UserError, cause_of
from mrigui.scans.dicom_source import DicomSource
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.names import DICOM_SUFFIXES, suffix_of
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.volume import Patient
from mrigui.scans.voxels import Array

# Real scanners break the standard in harmless ways, and pydicom's warnings about that quote header text.
warnings.filterwarnings("ignore", module="pydicom")

_UNDEFINED_LENGTH = 0xFFFFFFFF
_PIXEL_TAGS = (0x7FE00010, 0x7FE00008, 0x7FE00009)
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"


@dataclass(frozen=True)
class Instance:
    path: Path
    uid: str
    number: int
    patient: Patient
    study_date: str
    series_uid: str
    series_number: int
    description: str
    orientation: tuple[float, ...]
    position: tuple[float, ...]
    voxels: int
    has_spacing: bool
    has_orientation: bool


def dicom_source(stack: list[Instance]) -> DicomSource:
    header = pydicom.dcmread(stack[0].path, stop_before_pixels=True, force=True)
    groups = [
        *header.get("SharedFunctionalGroupsSequence", ()),
        *header.get("PerFrameFunctionalGroupsSequence", ())[:1],
    ]
    planes = [plane for group in groups for plane in group.get("PlaneOrientationSequence", ())]
    orientation = stack[0].orientation or next(
        (tuple(map(float, each.get("ImageOrientationPatient") or ())) for each in planes), ()
    )
    return DicomSource(header, stack[0].series_number, orientation, tuple((each.uid, each.position) for each in stack))


class _WithinItsSize(io.BufferedReader):
    """pydicom asks for whatever length a damaged element claims, and Python takes that memory before it reads."""

    def __init__(self, path: Path) -> None:
        self._size = path.stat().st_size
        super().__init__(io.FileIO(str(path)))

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._size))


def read_instance(path: Path, source: object) -> Instance | None:
    """The header of a DICOM image. None for any other file, DICOM reports, segmentations and directories included."""
    try:
        with path.open("rb") as file:
            start = file.read(132)
        # Old scanners write no preamble, and start with the identifying group.
        if start[128:] != b"DICM" and not (start.startswith(b"\x08\x00") and len(start) == 132):
            if suffix_of(path) in DICOM_SUFFIXES:
                raise UserError(f"{source} is {'not a DICOM file' if start else 'empty'}.")
            return None
        with _WithinItsSize(path) as file:
            return _instance(path, pydicom.dcmread(file, defer_size=4096, force=True), source)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{source} could not be read: {cause_of(error)}.") from error
    except Exception as error:  # pydicom has no error type of its own for a damaged header
        raise UserError(f"{source} is a damaged or cut-off DICOM file.") from error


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
    orientation = tuple(map(float, header.get("ImageOrientationPatient") or ()))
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
        position=tuple(map(float, header.get("ImagePositionPatient") or ())),
        voxels=shape[0] * shape[1] * shape[2],
        has_spacing=enhanced or bool(header.get("PixelSpacing")),
        has_orientation=enhanced or len(orientation) == 6,
    )


def _is_whole(path: Path, pixels: RawDataElement, header: pydicom.FileDataset) -> bool:
    if header.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        return True
    size = path.stat().st_size
    if pixels.length != _UNDEFINED_LENGTH:
        return pixels.value_tell + pixels.length <= size
    with path.open("rb") as file:
        file.seek(-min(size, 65536), os.SEEK_END)
        return _END_OF_FRAGMENTS in file.read()


def by_orientation(series: list[Instance]) -> list[list[Instance]]:
    """Stacks of parallel slices, the largest first."""
    stacks: list[list[Instance]] = []
    for instance in series:
        for stack in stacks:
            first, own = stack[0].orientation, instance.orientation
            if len(first) == len(own) and all(abs(a - b) < 1e-3 for a, b in zip(first, own, strict=True)):
                stack.append(instance)
                break
        else:
            stacks.append([instance])
    return sorted(stacks, key=len, reverse=True)


@dataclass(frozen=True)
class SliceLayout:
    """Where a stack's slices lie, by their own headers."""

    positions: Array
    """Each distinct position in RAS, in order along the normal. Empty where the headers give none."""
    depths: Array
    repeats: Array

    @classmethod
    def of(cls, stack: list[Instance]) -> "SliceLayout":
        if not all(len(instance.position) == 3 and len(instance.orientation) == 6 for instance in stack):
            return cls(np.empty((0, 3)), np.empty(0), np.zeros(1, int))
        positions = np.array([instance.position for instance in stack])
        depths = positions @ np.cross(stack[0].orientation[:3], stack[0].orientation[3:])
        order = np.argsort(depths)
        firsts = np.flatnonzero(np.diff(depths[order], prepend=-np.inf) > 0.01)
        return cls(positions[order[firsts]] * (-1, -1, 1), depths[order[firsts]], np.diff(firsts, append=len(stack)))

    @property
    def is_uneven(self) -> bool:
        gaps = np.diff(self.depths)
        return len(gaps) > 1 and bool(np.ptp(gaps) > 0.05 * gaps.min() + 0.01)

    def faults(self) -> list[str]:
        faults, gaps = [], np.diff(self.depths)
        if short := int(np.sum(self.repeats.max() - self.repeats)):
            faults.append(f"{_slices(short)} missing from some of the series' frames or echoes.")
        if self.is_uneven:
            steps = gaps / gaps.min()
            if np.allclose(steps, np.round(steps), atol=0.05):
                faults.append(f"{_slices(round(np.sum(np.round(steps) - 1)))} missing from the series.")
            else:
                faults.append(f"The slices are unevenly spaced, {gaps.min():.2f} to {gaps.max():.2f} mm apart.")
        return faults


def _slices(count: int) -> str:
    return "1 slice is" if count == 1 else f"{count} slices are"
