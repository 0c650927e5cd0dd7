"""What the readers of the research formats share: checking a size, and making a volume."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.limits import DEFLATE_BEST_RATIO, check_shape
from mrigui.scans.formats.nifti_geometry import NO_ORIENTATION_NOTE, NO_SPACING_NOTE, is_invertible
from mrigui.scans.volume import Volume, as_voxels
from mrigui.scans.voxels import Array

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MILLIMETRES_BY_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}


def check_size(shape: Sequence[int], files: Sequence[Path], source: object) -> None:
    """Raise `UserError` if a header claims more voxels than the limit, or than its files could hold."""
    check_shape(shape, source)
    if math.prod(map(int, shape)) > DEFLATE_BEST_RATIO * sum(file.stat().st_size for file in files):
        raise UserError(f"{source} is cut off: it ends before its last voxel.")


def placed_volume(stored: Array, affine: Array, *, oriented: bool = True, calibrated: bool = True) -> Volume:
    """The nameless volume of an array whose first axes are those of space, with a note on whatever is unknown."""
    if not is_invertible(affine):
        raise ValueError("its voxel-to-world matrix is not invertible")
    voxels, kind, notes = as_voxels(stored)
    if not oriented:
        notes.append(NO_ORIENTATION_NOTE)
    if not calibrated:
        notes.append(NO_SPACING_NOTE)
    return Volume(voxels, affine, "", kind, notes=tuple(notes), oriented=oriented, calibrated=calibrated)
