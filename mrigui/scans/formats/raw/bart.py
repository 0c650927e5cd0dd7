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
from mrigui.scans.voxels import Array

_DIMENSION_COUNT = 16
_COIL_DIMENSION = 3
_SLICE_DIMENSION = 13
_BYTES_PER_SAMPLE = 8
_ROLES = {3: "coil", 4: "slice", 5: "frame"}
"""The axes after the three in space, as `_read_samples` arranges them."""


def read_bart(path: Path, source: object) -> Volume:
    """Read a BART pair, from either of its files, as k-space or as a complex image."""
    header_file = beside(path, ".hdr")
    sample_file = beside(path, ".cfl")
    if not header_file.is_file():
        raise UserError(f"{source} is half of a pair, and {header_file.name} is not beside it.")
    shape = _read_shape(header_file)
    check_shape(shape, source)
    expected_bytes = _BYTES_PER_SAMPLE * math.prod(shape)
    if sample_file.stat().st_size < expected_bytes:
        raise UserError(f"{source} is cut off: it ends before its last sample.")
    if sample_file.stat().st_size > expected_bytes:
        raise ValueError(f"{sample_file.name} holds more samples than {header_file.name} gives")
    array = _read_samples(sample_file, shape)
    long_axes = [axis for axis, size in enumerate(array.shape) if size > 1]
    named = {long_axes.index(axis): role for axis, role in _ROLES.items() if axis in long_axes}
    volume = bare_volume(array.squeeze(), source, named) or image_volume(array.squeeze())
    return replace(volume, sources=(sample_file, header_file))


def _read_shape(header_file: Path) -> list[int]:
    lines = [line.strip() for line in header_file.read_text("utf-8-sig").splitlines() if line.strip()]
    if "# Dimensions" not in lines[:-1]:
        raise ValueError(f"{header_file.name} gives no dimensions")
    sizes = lines[lines.index("# Dimensions") + 1]
    return [int(word) for word in sizes.split()]


def _read_samples(sample_file: Path, shape: list[int]) -> Array:
    """The samples as (x, y, z, coil, slice, frame). All of BART's other dimensions count as frames."""
    full_shape = shape + [1] * (_DIMENSION_COUNT - len(shape))
    array = np.fromfile(sample_file, "<c8", math.prod(shape)).reshape(full_shape, order="F")
    array = np.moveaxis(array, _SLICE_DIMENSION, _COIL_DIMENSION + 1)
    return array.reshape((*array.shape[: _COIL_DIMENSION + 2], -1), order="F")
