"""The time from one frame to the next, as a NIfTI or MGH header says it."""

import math
from typing import Any

import nibabel as nib
from nibabel.freesurfer.mghformat import MGHHeader

from mrigui.scans.volume import Volume

_SPACE_UNIT_BITS = 0b00000111
_TIME_UNIT_BITS = 0b00111000
_SECOND_CODE = 8
_SECONDS_BY_UNIT_CODE = {_SECOND_CODE: 1.0, 16: 1e-3, 24: 1e-6}
_SURELY_SECONDS = 20
"""No scan has frames that are fewer milliseconds apart, so up to here a time with no unit is in seconds."""


def frame_seconds_of(header: Any) -> float | None:
    """The seconds between frames, if the header is of a series in time and gives them."""
    shape = header.get_data_shape()
    if len(shape) < 4 or shape[3] < 2 or math.prod(shape[4:]) > 1:
        return None
    step = float(f"{header.get_zooms()[3]:.7g}")  # 0.8, not the 0.80000001 of single precision
    seconds = step * _seconds_per_unit(header, step)
    return seconds if 0 < seconds < math.inf else None


def _seconds_per_unit(header: Any, step: float) -> float:
    """The header's unit of time, or 0 if it has none."""
    if isinstance(header, MGHHeader):
        return 1e-3
    code = int(header["xyzt_units"]) & _TIME_UNIT_BITS if isinstance(header, nib.Nifti1Header) else 0
    if code:
        return _SECONDS_BY_UNIT_CODE.get(code, 0)
    is_default = step == 1
    return 1 if step <= _SURELY_SECONDS and not is_default else 0


def write_timing(header: nib.Nifti1Header, volume: Volume) -> None:
    """Make a new header, which has its geometry and its source's timing already, give the time between frames."""
    if volume.frames == 1:
        return
    space_unit = int(header["xyzt_units"]) & _SPACE_UNIT_BITS
    if volume.steps > 1 or (volume.header is None and not volume.frame_seconds):
        header["xyzt_units"] = space_unit
        header["pixdim"][4] = 1
    elif volume.frame_seconds and volume.frame_seconds != frame_seconds_of(header):
        header["xyzt_units"] = space_unit | _SECOND_CODE
        header["pixdim"][4] = volume.frame_seconds
