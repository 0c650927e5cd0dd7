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
_NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical")


def read_variables(path: Path, source: object) -> dict[str, Array]:
    """Read the arrays that are large enough to be images, by name. Raises `NotAScan` if there is none.

    FSL and SPM keep small matrices in `.mat` files beside their scans, and those are no scans.
    """
    with path.open("rb") as file:
        if file.read(6) != b"MATLAB":
            raise NotAScan(f"{source} is not a MATLAB file of version 5 or later.")
    variables = _from_hdf5(path, source) if h5py.is_hdf5(path) else _from_version_5(path, source)
    if not variables:
        raise NotAScan(f"{source} holds no array of {_LEAST_SIDE} × {_LEAST_SIDE} or more outside a struct or cell.")
    return variables


def _is_image(shape: tuple[int, ...], matlab_class: str, source: object) -> bool:
    """Whether a variable is numeric and has two long axes. Raises `UserError` if it is such, and is too large."""
    long_axis_count = sum(side >= _LEAST_SIDE for side in shape)
    if not matlab_class.startswith(_NUMERIC_CLASSES) or long_axis_count < 2:
        return False
    check_shape(shape, source)
    return True


def _from_version_5(path: Path, source: object) -> dict[str, Array]:
    names = [name for name, shape, matlab_class in matlab.whosmat(path) if _is_image(shape, matlab_class, source)]
    variables = matlab.loadmat(path, variable_names=names)
    return {name: variables[name] for name in names}


def _from_hdf5(path: Path, source: object) -> dict[str, Array]:
    """Read a file of version 7.3, which is HDF5 with each array's axes in reverse order."""
    variables = {}
    with h5py.File(path) as file:
        for name, item in file.items():
            if not isinstance(item, h5py.Dataset):
                continue
            matlab_class = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
            if _is_image(item.shape, matlab_class, source):
                variables[name] = as_complex(item[()]).T
    return variables
