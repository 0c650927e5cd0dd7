"""The images and k-space among the variables of a MATLAB file."""

import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np
from scipy.io import matlab

from mrigui.errors import NotAScan
from mrigui.scans.limits import check_shape
from mrigui.scans.raw.hdf5 import as_complex
from mrigui.scans.volume import Array

_LEAST_SIDE = 16
_MATRIX, _COMPRESSED = 14, 15
_ELEMENT_TYPES = {*range(1, 19)} - {8, 10, 11}
_PACKED_BYTES_AT_ONCE = 2**16
_NUMERIC = ("double", "single", "int", "uint", "logical")


def read_variables(path: Path, source: object) -> dict[str, Array]:
    """FSL and SPM keep small matrices in `.mat` files beside their scans, and those are no scans."""
    with path.open("rb") as file:
        if file.read(6) != b"MATLAB":
            raise NotAScan(f"{source} is not a MATLAB file of version 5 or later.")
    variables = _from_hdf5(path, source) if h5py.is_hdf5(path) else _from_version_5(path, source)
    if not variables:
        raise NotAScan(f"{source} holds no array of {_LEAST_SIDE} × {_LEAST_SIDE} or more outside a struct or cell.")
    return variables


def _is_image(shape: tuple[int, ...], kind: str, source: object) -> bool:
    if found := kind.startswith(_NUMERIC) and sum(side >= _LEAST_SIDE for side in shape) >= 2:
        check_shape(shape, source)
    return found


def _check_elements(file: BinaryIO, end: int, byte_order: str, top_level: bool = True) -> None:
    """SciPy crashes the process on a damaged type, and takes memory for any damaged size."""
    while (start := file.tell()) + 8 <= end:
        kind, size = struct.unpack(f"{byte_order}II", file.read(8))
        if kind >> 16:  # a small element, with its data in its tag
            kind, size = kind & 0xFFFF, 0
        if kind not in _ELEMENT_TYPES or start + 8 + size > end:
            raise ValueError("one of its parts has an impossible type or size")
        if kind == _COMPRESSED:
            _check_checksum(file, size)
        elif kind == _MATRIX and top_level:
            _check_elements(file, start + 8 + size, byte_order, top_level=False)
        file.seek(start + 8 + size + (0 if top_level else -size % 8))


def _check_checksum(file: BinaryIO, size: int) -> None:
    unpacker = zlib.decompressobj()
    for done in range(0, size, _PACKED_BYTES_AT_ONCE):
        unpacker.decompress(file.read(min(_PACKED_BYTES_AT_ONCE, size - done)))


def _from_version_5(path: Path, source: object) -> dict[str, Array]:
    with path.open("rb") as file:
        _check_elements(file, path.stat().st_size, "<" if file.read(128).endswith(b"IM") else ">")
    names = [name for name, shape, kind in matlab.whosmat(path) if _is_image(shape, kind, source)]
    variables = matlab.loadmat(path, variable_names=names)
    return {name: variables[name] for name in names}


def _from_hdf5(path: Path, source: object) -> dict[str, Array]:
    with h5py.File(path) as file:
        return {
            name: as_complex(item[()]).T
            for name, item in file.items()
            if isinstance(item, h5py.Dataset)
            and _is_image(item.shape, np.bytes_(item.attrs.get("MATLAB_class", b"")).decode(), source)
        }
