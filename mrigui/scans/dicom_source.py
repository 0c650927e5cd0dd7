"""What a volume remembers of the DICOM series that it was read from."""

from dataclasses import dataclass, field

import pydicom

MANUFACTURER = "mrigui"
"""The Manufacturer of every series that this program writes, by which it knows them when they are opened again."""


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
