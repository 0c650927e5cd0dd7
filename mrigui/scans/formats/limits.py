"""The largest inputs that are opened. Anything past these is refused before it is read."""

import math
from collections.abc import Sequence

from mrigui.errors import UserError

MAX_VOXELS = 2_000_000_000
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_SLICES = 200_000
"""In one DICOM file."""
MAX_FILES = 100_000
DEFLATE_BEST_RATIO = 1032
"""A compressed file unpacks to at most this many times its size."""


def check_shape(shape: Sequence[int], source: object) -> None:
    """Raise `UserError` unless an array of this shape is an image within the limit on voxels."""
    size = " × ".join(map(str, shape))
    if len(shape) < 2 or min(shape) < 1:
        raise UserError(f"{source} holds no image: its size is {size or 'a single number'}.")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise UserError(f"{source} claims {size} voxels, past the limit of {MAX_VOXELS:,}.")
