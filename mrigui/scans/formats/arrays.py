"""Reading NumPy arrays, which carry no geometry."""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mrigui.errors import UserError, cause_of
from mrigui.scans.formats.bare_kspace import bare_volume
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.names import bids_subject, stem_of, suffix_of
from mrigui.scans.volume import NO_GEOMETRY, Patient, Volume, as_voxels, unplaced_affine
from mrigui.scans.voxels import Array

_LONGEST_HEADER = 20_000
_DAMAGE = (
    OSError,
    ValueError,
    TypeError,
    EOFError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
    NotImplementedError,
)


def read_arrays(path: Path, shown_as: object = None) -> list[Volume]:
    """The array of a `.npy` file, or each image in a `.npz` file."""
    source, arrays = shown_as or path, {}
    try:
        if suffix_of(path) == ".npy":
            with path.open("rb") as file:
                arrays[stem_of(path)] = _read(file, path.stat().st_size, source)
        else:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    with archive.open(member) as file:
                        if member.filename.endswith(".npy") and len(_header(file)[0]) >= 2:
                            arrays[Path(member.filename).stem] = _read(file, member.file_size, source)
    except _DAMAGE as error:
        raise UserError(f"{source} is damaged, or is not a NumPy file: {cause_of(error)}.") from error
    if not arrays:
        raise UserError(f"{source} holds no array of two or more axes.")
    return named_after(path, {name: array_volume(array, source) for name, array in arrays.items()})


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    file.seek(0)
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    # NumPy would take memory for whatever length the header claims to have.
    shape, _, dtype = read(start := io.BytesIO(file.read(_LONGEST_HEADER)))
    file.seek(npy.MAGIC_LEN + start.tell())
    return shape, dtype


def _read(file: IO[bytes], size: int, source: object) -> Array:
    shape, dtype = _header(file)
    if dtype.kind not in "biufc":
        raise UserError(f"{source} holds {dtype} values, not numbers.")
    check_shape(shape, source)
    if size < file.tell() + math.prod(shape) * dtype.itemsize:
        raise UserError(f"{source} is cut off: it ends before its last voxel.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def array_volume(array: Array, source: object) -> Volume:
    return (bare_volume(array, source) if array.dtype.kind == "c" else None) or image_volume(array)


def image_volume(array: Array) -> Volume:
    voxels, kind, notes = as_voxels(array)
    affine = unplaced_affine(voxels.shape)
    return Volume(voxels, affine, kind=kind, notes=(NO_GEOMETRY, *notes), oriented=False, calibrated=False)


def named_after(path: Path, volumes: Mapping[str, Volume]) -> list[Volume]:
    """A file's only volume takes the file's name, and several keep their own."""
    return [
        replace(
            volume,
            name=stem_of(path) if len(volumes) == 1 else name,
            patient=volume.patient or Patient(bids_subject(path)),
            sources=(path,),
        )
        for name, volume in volumes.items()
    ]
