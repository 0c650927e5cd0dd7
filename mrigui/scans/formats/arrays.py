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
from mrigui.scans.formats.names import bids_session, bids_subject, stem_of, suffix_of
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
    """Read the array of a `.npy` file, or each image in a `.npz` file.

    `shown_as` names the file in messages, where `path` is only a temporary copy.
    """
    source = shown_as or path
    try:
        arrays = _read_npy(path, source) if suffix_of(path) == ".npy" else _read_npz(path, source)
    except _DAMAGE as error:
        raise UserError(f"{source} is damaged, or is not a NumPy file: {cause_of(error)}.") from error
    if not arrays:
        raise UserError(f"{source} holds no array of two or more axes.")
    return named_after(path, {name: array_volume(array, source) for name, array in arrays.items()})


def _read_npy(path: Path, source: object) -> dict[str, Array]:
    with path.open("rb") as file:
        return {stem_of(path): _read_array(file, path.stat().st_size, source)}


def _read_npz(path: Path, source: object) -> dict[str, Array]:
    """The arrays of two or more axes, by name."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                if not member.filename.endswith(".npy"):
                    continue
                shape, _ = _read_header(file)
                if len(shape) >= 2:
                    arrays[Path(member.filename).stem] = _read_array(file, member.file_size, source)
    return arrays


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    """The array's shape and type. The file is left at the first value."""
    file.seek(0)
    version = npy.read_magic(file)
    parse = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    # Given the file itself, NumPy would take memory for whatever length the header claims to have.
    start = io.BytesIO(file.read(_LONGEST_HEADER))
    shape, _, dtype = parse(start)
    file.seek(npy.MAGIC_LEN + start.tell())
    return shape, dtype


def _read_array(file: IO[bytes], size: int, source: object) -> Array:
    """Read the array in a file of `size` bytes, once its header has passed the checks."""
    shape, dtype = _read_header(file)
    if dtype.kind not in "biufc":
        raise UserError(f"{source} holds {dtype} values, not numbers.")
    check_shape(shape, source)
    if size < file.tell() + math.prod(shape) * dtype.itemsize:
        raise UserError(f"{source} is cut off: it ends before its last voxel.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def array_volume(array: Array, source: object) -> Volume:
    """The volume of an array with no header: raw data if it looks like k-space, and else an image."""
    if array.dtype.kind == "c":
        return bare_volume(array, source) or image_volume(array)
    return image_volume(array)


def image_volume(array: Array) -> Volume:
    """The volume of an image that has no spacing and no orientation."""
    voxels, kind, notes = as_voxels(array)
    affine = unplaced_affine(voxels.shape)
    return Volume(voxels, affine, kind=kind, notes=(NO_GEOMETRY, *notes), oriented=False, calibrated=False)


def named_after(path: Path, volumes: Mapping[str, Volume]) -> list[Volume]:
    """Give the volumes that were read from a file their names, patient, session and source.

    A file's only volume takes the file's name, and several keep their own.
    """
    return [
        replace(
            volume,
            name=stem_of(path) if len(volumes) == 1 else name,
            patient=volume.patient or Patient(bids_subject(path)),
            session=bids_session(path),
            sources=(path,),
        )
        for name, volume in volumes.items()
    ]
