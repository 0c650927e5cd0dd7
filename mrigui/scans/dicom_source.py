"""What a volume remembers of the DICOM series that it was read from."""

from dataclasses import dataclass, field

import pydicom

MANUFACTURER = "mrigui"


@dataclass(frozen=True, eq=False)
class DicomSource:
    """What a result needs of its source series to go back into the study. The files themselves may be gone by then."""

    header: pydicom.Dataset = field(repr=False)
    """One image's, without its pixels."""
    series_number: int
    orientation: tuple[float, ...]
    instances: tuple[tuple[str, tuple[float, ...]], ...] = field(repr=False)
    """Each one's UID and position."""
