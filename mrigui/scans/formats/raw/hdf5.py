"""Raw data in HDF5: fastMRI's layout, or ISMRMRD."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from mrigui.errors import NotAScan, UserError
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.raw.header import Header
from mrigui.scans.formats.raw.mrd import read_mrd
from mrigui.scans.formats.raw.mrd_lines import Lines
from mrigui.scans.formats.raw.sequence import with_parameters
from mrigui.scans.kspace import KSpace, finite_samples
from mrigui.scans.volume import Patient, Volume
from mrigui.scans.voxels import Array
from mrigui.scans.zero_filled import zero_filled_volume

_LEAST_BYTES_A_LINE = 16
_FASTMRI_AXES = {2: ("readout", "phase"), 3: ("slice", "readout", "phase"), 4: ("slice", "coil", "readout", "phase")}


def read_hdf5(path: Path, source: object) -> dict[str, Volume]:
    """Read the scans of a fastMRI or an ISMRMRD file, by name. Raises `NotAScan` for any other HDF5 file."""
    with h5py.File(path) as file:
        if isinstance(file.get("kspace"), h5py.Dataset):
            return {"": _read_fastmri(file, source)}
        groups = {name: group for name, group in file.items() if _is_mrd(group)}
        if not groups:
            raise NotAScan(f"{source} holds neither fastMRI's kspace array nor ISMRMRD acquisitions.")
        if len(groups) > 1:
            return _read_data_sets(groups, source)
        [group] = groups.values()
        return {"": _read_data_set(group, source)}


def _is_mrd(group: object) -> bool:
    return isinstance(group, h5py.Group) and "xml" in group and isinstance(group.get("data"), h5py.Dataset)


def _read_data_set(group: h5py.Group, source: object) -> Volume:
    """Read the ISMRMRD data set in an HDF5 group."""
    acquisitions = group["data"]
    if len(acquisitions) * _LEAST_BYTES_A_LINE > group.file.id.get_filesize():
        raise ValueError("it claims more acquisitions than it has room for")
    heads = acquisitions.fields("head")[()]
    lines = Lines(acquisitions.fields("data").__getitem__, np.arange(len(heads)), heads)
    return read_mrd(lines, group["xml"][()], source)


def _read_data_sets(groups: dict[str, h5py.Group], source: object) -> dict[str, Volume]:
    """Read each of a file's ISMRMRD data sets. Those that are refused, such as adjustment scans, are noted."""
    volumes = {}
    refusals = []
    for name, group in groups.items():
        try:
            volumes[name] = _read_data_set(group, f"Its data set {name}")
        except UserError as error:
            refusals.append(str(error))
    if not volumes:
        raise UserError(f"{source} has no data set that can be read. {refusals[-1]}")
    return {name: volume.noting(*refusals) for name, volume in volumes.items()}


def as_complex(stored: Array) -> Array:
    """Turn records of a real and an imaginary part, which MATLAB and ISMRMRD write, into complex numbers.

    Any other array is returned as it is.
    """
    if stored.dtype.names != ("real", "imag"):
        return stored
    return np.asarray(stored["real"] + np.complex64(1j) * stored["imag"])


def _read_fastmri(file: h5py.File, source: object) -> Volume:
    header = Header.parse(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else None
    if header:
        header.refuse_unsupported(source)
        if header.encoded_matrix[2] > 1:
            raise UserError(f"{source} is 3D-encoded k-space, which is read only from ISMRMRD and Siemens files.")
    samples, notes = finite_samples(_fastmri_samples(file, source))
    axes = _FASTMRI_AXES[samples.ndim]
    if header:
        matrix = samples.shape[-2:]
        raw = KSpace(samples, axes, crop=header.crop(matrix))
        volume = header.describing(zero_filled_volume(raw, header.spacing(matrix)))
        volume = with_parameters(volume, header, {"contrast": np.zeros(1, int)})
    else:
        volume = zero_filled_volume(KSpace(samples, axes))
    patient = volume.patient or Patient(str(file.attrs.get("patient_id", "")))
    return replace(volume, patient=patient).noting(*notes)


def _fastmri_samples(file: h5py.File, source: object) -> Array:
    """The file's kspace array, as complex numbers."""
    check_shape(file["kspace"].shape, source)
    stored = as_complex(file["kspace"][()])
    if stored.dtype.kind == "f" and stored.shape[-1] == 2:  # as fastMRI's own tools hold it
        stored = stored[..., 0] + np.complex64(1j) * stored[..., 1]
    if stored.dtype.kind != "c" or stored.ndim not in _FASTMRI_AXES:
        raise UserError(
            f"{source} has a kspace array of {stored.ndim} axes of {stored.dtype}, "
            "and fastMRI's is complex: slice, coil if there are several, readout, phase."
        )
    return stored
