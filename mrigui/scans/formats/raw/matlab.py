"""The images and k-space among the variables of a MATLAB file."""

from pathlib import Path

import h5py
import numpy as np
from scipy.io import matlab

from mrigui.errors import NotAScan
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.raw.hdf5 import as_complex
from mrigui.scans.voxels import Array

_LEAST_SIDE = 16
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


def _from_version_5(path: Path, source: object) -> dict[str, Array]:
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
