"""Reading NumPy arrays, which carry no geometry."""

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mrigui.errors import UserError, cause_of
from mrigui.scans.limits import check_shape
from mrigui.scans.names import bids_subject, stem_of, suffix_of
from mrigui.scans.volume import Array, Patient, Volume, as_voxels

_NO_GEOMETRY = "A NumPy array gives no spacing or orientation: 1 mm is assumed, and left and right are unknown."
_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, NotImplementedError)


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
    return [_volume(array, stem_of(path) if len(arrays) == 1 else name, path) for name, array in arrays.items()]


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    file.seek(0)
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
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


def _volume(array: Array, name: str, path: Path) -> Volume:
    voxels, kind, notes = as_voxels(array)
    # The place that nibabel gives a NIfTI file with no orientation, so that saved results overlay their source.
    affine = np.diag([-1.0, 1.0, 1.0, 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(voxels.shape[:3]) - 1) / 2
    return Volume(
        voxels,
        affine,
        name,
        kind,
        patient=Patient(bids_subject(path)),
        sources=(path,),
        notes=(_NO_GEOMETRY, *notes),
        oriented=False,
        calibrated=False,
    )
