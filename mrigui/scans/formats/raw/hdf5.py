"""Raw data in HDF5: fastMRI's layout, or ISMRMRD."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from mrigui.errors import NotAScan, UserError
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.raw.header import Header
from mrigui.scans.formats.raw.mrd import read_mrd
from mrigui.scans.kspace import KSpace, finite_samples
from mrigui.scans.volume import Patient, Volume
from mrigui.scans.voxels import Array
from mrigui.scans.zero_filled import zero_filled_volume

_FASTMRI_AXES = {2: ("readout", "phase"), 3: ("slice", "readout", "phase"), 4: ("slice", "coil", "readout", "phase")}


def read_hdf5(path: Path, source: object) -> Volume:
    with h5py.File(path) as file:
        if isinstance(file.get("kspace"), h5py.Dataset):
            return _read_fastmri(file, source)
        for group in file.values():
            if isinstance(group, h5py.Group) and "xml" in group and isinstance(group.get("data"), h5py.Dataset):
                return read_mrd(group, source)
    raise NotAScan(f"{source} holds neither fastMRI's kspace array nor ISMRMRD acquisitions.")


def as_complex(stored: Array) -> Array:
    """MATLAB and ISMRMRD write complex numbers as records."""
    return stored["real"] + np.complex64(1j) * stored["imag"] if stored.dtype.names == ("real", "imag") else stored


def _read_fastmri(file: h5py.File, source: object) -> Volume:
    header = Header.parse(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else None
    if header:
        header.refuse_unsupported(source, header.sizes("encodedSpace/matrixSize")[2] > 1)
    check_shape(file["kspace"].shape, source)
    stored = as_complex(file["kspace"][()])
    if stored.dtype.kind == "f" and stored.shape[-1] == 2:  # as fastMRI's own tools hold it
        stored = stored[..., 0] + np.complex64(1j) * stored[..., 1]
    if stored.dtype.kind != "c" or stored.ndim not in _FASTMRI_AXES:
        raise UserError(
            f"{source} has a kspace array of {stored.ndim} axes of {stored.dtype}, "
            "and fastMRI's is complex: slice, coil if there are several, readout, phase."
        )
    stored, notes = finite_samples(stored)
    matrix = stored.shape[-2:]
    raw = KSpace(stored, _FASTMRI_AXES[stored.ndim], crop=header.crop(matrix) if header else None)
    volume = zero_filled_volume(raw, header.spacing(matrix) if header else None).noting(*notes)
    volume = header.describing(volume) if header else volume
    return replace(volume, patient=volume.patient or Patient(str(file.attrs.get("patient_id", ""))))
