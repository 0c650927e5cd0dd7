"""What a volume remembers of the DICOM series that it was read from."""

from dataclasses import dataclass, field

import numpy as np
import pydicom

MANUFACTURER = "mrigui"
"""The Manufacturer of every series that this program writes, by which it knows them when they are opened again."""
PATIENT_DETAILS = ("PatientBirthDate", "PatientSex", "IssuerOfPatientID")
"""Two studies with one name and ID are of one patient, unless both state one of these and differ in it."""
RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
"""The factors from a volume's millimetres to DICOM's, and back."""
DISCLAIMER = " - research use only"
"""What the description of each such series ends in."""
WARNING_MARK = "WARNING: "
"""What each warning starts with, in the comments of a series that this program writes."""
LABEL_VALUE = "label value "
"""What stands before a label's own value, in the description of a segment that this program writes."""
MADE_WITH = "SegmentAlgorithmName"
"""The field of an opened SEG's `acquisition` that names what made it, unless it was drawn by hand."""
CIELAB_OFFSET = np.array([0.0, -128.0, -128.0])
CIELAB_STEP = np.array([100, 255, 255]) / 65535
"""A segment's colour is stored as three levels of 16 bits: L, a and b = offset + step × level."""
RECORD_GROUP = 0x0099
RECORD_ELEMENT = 0x01
"""The private field of such a SEG that holds the labels' sidecar, as JSON. Its creator is `MANUFACTURER`."""


def warnings_in(header: pydicom.Dataset) -> list[str]:
    """The warnings in an image or a SEG that this program wrote."""
    comments = str(header.get("ImageComments") or "") if header.get("Manufacturer") == MANUFACTURER else ""
    return [line for line in comments.splitlines() if line.startswith(WARNING_MARK)]


@dataclass(frozen=True, eq=False)
class DicomSource:
    """What a result needs of its source series to go back into the study. The files themselves may be gone by then."""

    header: pydicom.Dataset = field(repr=False)
    """The header of one of its images, without the pixels."""
    series_number: int
    orientation: tuple[float, ...]
    """ImageOrientationPatient: the directions of a row and of a column. Empty where the headers give none."""
    instances: tuple[tuple[str, tuple[float, ...]], ...] = field(repr=False)
    """The UID and the position of each of its images. Those of one multi-frame file share their UID."""
    frame_numbers: tuple[int, ...] = field(default=(), repr=False)
    """The number of each of those images in its file, counted from 1. Empty where the files are not multi-frame."""
