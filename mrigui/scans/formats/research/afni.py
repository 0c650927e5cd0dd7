"""Reading AFNI's `.HEAD` with its `.BRIK`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.brikhead import AFNIArrayProxy, AFNIHeader

from mrigui.scans.formats.research.volumes import LPS_TO_RAS, check_size, placed_volume
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_SECONDS_BY_UNIT_CODE = {77001: 1e-3, 77002: 1.0}


def read(files: Sequence[Path], source: object) -> list[Volume]:
    """Read an AFNI data set, with each sub-brick as a frame and with its scale factor."""
    with files[0].open(encoding="latin-1") as text:
        header = AFNIHeader.from_fileobj(text)
    check_size(header.get_data_shape(), files, source)
    values = np.asarray(AFNIArrayProxy(str(files[1]), header, mmap=False))
    if values.dtype == np.float64:
        values = values.astype(np.float32)
    affine = header.get_affine() if "IJK_TO_DICOM_REAL" in header.info else _straight_affine(header.info)
    volume = placed_volume(values, affine)
    return [replace(volume, frame_seconds=_frame_seconds(header.info) if volume.frames > 1 else None)]


def _straight_affine(info: dict[str, Any]) -> Array:
    """The affine of an older header, which gives each axis's direction, start and step, and cannot be oblique."""
    affine = np.diag([0.0, 0.0, 0.0, 1.0])
    for axis, code in enumerate(info["ORIENT_SPECIFIC"]):
        world_axis = code // 2  # the step has the sign already
        affine[world_axis, axis] = info["DELTA"][axis]
        affine[world_axis, 3] = info["ORIGIN"][axis]
    return np.asarray(LPS_TO_RAS @ affine)


def _frame_seconds(info: dict[str, Any]) -> float | None:
    if "TAXIS_NUMS" not in info:
        return None
    unit_code = info["TAXIS_NUMS"][2]
    return float(info["TAXIS_FLOATS"][1]) * _SECONDS_BY_UNIT_CODE.get(unit_code, 0) or None
