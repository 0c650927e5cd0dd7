"""BART's `.cfl`, with the sizes in the `.hdr` beside it."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.arrays import image_volume
from mrigui.scans.formats.bare_kspace import bare_volume
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.names import beside
from mrigui.scans.volume import Volume

_COIL, _SLICE, _DIMENSIONS = 3, 13, 16


def read_bart(path: Path, source: object) -> Volume:
    header, data = beside(path, ".hdr"), beside(path, ".cfl")
    if not header.is_file():
        raise UserError(f"{source} is half of a pair, and {header.name} is not beside it.")
    lines = [line.strip() for line in header.read_text("utf-8-sig").splitlines() if line.strip()]
    if "# Dimensions" not in lines[:-1]:
        raise ValueError(f"{header.name} gives no dimensions")
    shape = [int(word) for word in lines[lines.index("# Dimensions") + 1].split()]
    check_shape(shape, source)
    if data.stat().st_size < 8 * math.prod(shape):
        raise UserError(f"{source} is cut off: it ends before its last sample.")
    if data.stat().st_size > 8 * math.prod(shape):
        raise ValueError(f"{data.name} holds more samples than {header.name} gives")
    array = np.fromfile(data, "<c8", math.prod(shape)).reshape(shape + [1] * (_DIMENSIONS - len(shape)), order="F")
    array = np.moveaxis(array, _SLICE, _COIL + 1)
    array = array.reshape((*array.shape[: _COIL + 2], -1), order="F")
    kept = [axis for axis, size in enumerate(array.shape) if size > 1]
    roles = dict(enumerate(("coil", "slice", "frame"), _COIL))
    named = {kept.index(axis): role for axis, role in roles.items() if axis in kept}
    volume = bare_volume(array.squeeze(), source, named) or image_volume(array.squeeze())
    return replace(volume, sources=(data, header))
