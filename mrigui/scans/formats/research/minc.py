"""Reading MINC 1, which is a NetCDF file, and MINC 2, which is an HDF5 file."""

import gzip
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from nibabel.externals.netcdf import netcdf_file
from nibabel.minc1 import Minc1File
from nibabel.minc2 import Minc2File

from mrigui.errors import UserError
from mrigui.files import scratch_folder
from mrigui.scans.formats.bids.gradients import fsl_directions, gradients_of
from mrigui.scans.formats.bids.sidecar import person_name
from mrigui.scans.formats.limits import MAX_UNPACKED_BYTES, check_shape
from mrigui.scans.formats.research.volumes import placed_volume
from mrigui.scans.volume import Gradients, Patient, Volume

_Attributes = Mapping[str, Mapping[str, Any]]
"""The attributes of each variable, such as `patient`, `acquisition` or `time`."""

_PIECE_BYTES = 2**22
# MINC has times in seconds and angles in degrees, as BIDS has.
_PARAMETERS = {
    "repetition_time": "RepetitionTime",
    "echo_time": "EchoTime",
    "inversion_time": "InversionTime",
    "flip_angle": "FlipAngle",
    "echo_train_length": "EchoTrainLength",
    "slice_thickness": "SliceThickness",
}
_OTHER_MODALITIES = {"CT___": "CT", "PET__": "PT", "SPECT": "NM"}


def read(files: Sequence[Path], source: object) -> list[Volume]:
    """Read a MINC file in its real values, with the axes of space in the file's order and any others after them."""
    path = files[0]
    if path.suffix.lower() != ".gz":
        return [_read_unpacked(path, source)]
    with scratch_folder() as scratch:
        with gzip.open(path) as packed, (scratch / "image.mnc").open("wb") as unpacked:
            while piece := packed.read(_PIECE_BYTES):
                unpacked.write(piece)
                if unpacked.tell() > MAX_UNPACKED_BYTES:
                    raise UserError(f"{source} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB.")
        return [_read_unpacked(scratch / "image.mnc", source)]


def _read_unpacked(path: Path, source: object) -> Volume:
    if not h5py.is_hdf5(path):
        with netcdf_file(str(path), mmap=True) as file:
            attributes = {name: dict(variable._attributes) for name, variable in file.variables.items()}
            return _volume(Minc1File(file), file.variables["image"].dimensions, attributes, source)
    with h5py.File(path) as file:
        if file.visititems_links(lambda name, link: _leads_outside(file, name, link) or None):
            raise UserError(f"{source} keeps its data in other files, and such files are never read.")
        root = file["minc-2.0"]
        variables = {**root.get("info", {}), **root["dimensions"]}
        attributes = {name: dict(variable.attrs) for name, variable in variables.items()}
        image = root["image/0/image"]
        axes = _text(image.attrs["dimorder"]).split(",")[: image.ndim]
        return _volume(Minc2File(file), axes, attributes, source)


def _leads_outside(file: h5py.File, name: str, link: object) -> bool:
    if not isinstance(link, h5py.HardLink):
        return isinstance(link, h5py.ExternalLink)
    member = file[name]
    return isinstance(member, h5py.Dataset) and bool(member.external or member.is_virtual)


def _volume(minc: Minc1File, axes: Sequence[str], attributes: _Attributes, source: object) -> Volume:
    check_shape(minc.get_data_shape(), source)
    in_space = [index for index, name in enumerate(axes) if name.endswith("space")]
    if len(in_space) != 3:
        raise ValueError("it does not have three axes in space")
    values = np.moveaxis(minc.get_scaled_data(), in_space, range(3))
    has_spacing = any("step" in attributes[axes[index]] for index in in_space)
    volume = placed_volume(values.astype(np.float32, order="F"), minc.get_affine(), calibrated=has_spacing)
    patient = attributes.get("patient", {})
    step = _number(attributes.get("time", {}).get("step"))
    return replace(
        volume,
        acquisition=_parameters(attributes),
        patient=Patient(_text(patient.get("identification")), person_name(_text(patient.get("full_name")))),
        gradients=_gradients(attributes.get("acquisition", {}), volume),
        frame_seconds=step if volume.frames > 1 else None,
    )


def _parameters(attributes: _Attributes) -> dict[str, object]:
    stated = attributes.get("acquisition", {})
    fields: dict[str, object] = {name: _number(stated.get(key)) for key, name in _PARAMETERS.items()}
    fields["SeriesDescription"] = _text(stated.get("series_description"))
    fields["ContrastBolusAgent"] = _text(stated.get("contrast_agent"))
    fields["Modality"] = _OTHER_MODALITIES.get(_text(attributes.get("study", {}).get("modality")))
    return {name: value for name, value in fields.items() if value}


def _gradients(stated: Mapping[str, Any], volume: Volume) -> Gradients | None:
    b_values = np.ravel(stated.get("bvalues", ()))
    if len(b_values) != volume.frames:
        return None
    components = [np.ravel(stated.get(f"direction_{axis}", ())) for axis in "xyz"]
    if any(len(component) != volume.frames for component in components):
        return Gradients(tuple(b_values.tolist()))
    return gradients_of(b_values, fsl_directions(np.transpose(components), volume.affine).round(6))


def _number(value: object) -> float | None:
    """An attribute's one positive number, if that is what it holds."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iuf":
        return None
    number = float(array.item())
    return number if 0 < number < np.inf else None


def _text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return text.strip("\0 ") if isinstance(text, str) else ""
