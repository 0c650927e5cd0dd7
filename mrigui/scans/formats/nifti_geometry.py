"""Where a volume lies in the world, as a NIfTI header says it: reading that, and writing it.

A header has two voxel-to-world matrices, the qform and the sform, each with a code that is 0 where it is unset.
"""

from dataclasses import replace
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import HeaderDataError

from mrigui.errors import UserError
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

NO_ORIENTATION_NOTE = "The header gives no orientation: left and right are unknown."
NO_SPACING_NOTE = "The header gives no voxel spacing: 1 mm is assumed, so distances are not true."

_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "dim_info", "toffset", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_SPACE_UNIT_BITS = 0b00000111
_TIME_UNIT_BITS = 0b11111000
_MILLIMETRE_CODE = 2
_MILLIMETRES_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and microns
_FORMS_TOLERANCE_MM = 0.5
_ROUNDING = 1e-6
"""How far a matrix may be from itself after being stored in single precision."""

# NIfTI cannot give a matrix or a voxel size and also say that it is a guess, so these marks in aux_file say it.
_NO_ORIENTATION = b"mrigui: no orientation"
_NO_SPACING = b"mrigui: no spacing"
_NO_GEOMETRY = b"mrigui: no geometry"


def has_form(header: nib.Nifti1Header) -> bool:
    """Whether the header has a qform or an sform."""
    return bool(header["qform_code"] or header["sform_code"])


def gives_orientation(header: nib.Nifti1Header) -> bool:
    """Whether the header says which way the patient lay."""
    return has_form(header) and header["aux_file"].item() not in (_NO_ORIENTATION, _NO_GEOMETRY)


def spacing_is_a_guess(header: nib.Nifti1Header) -> bool:
    """Whether this program wrote the header for a volume whose voxel size was unknown."""
    return header["aux_file"].item() in (_NO_SPACING, _NO_GEOMETRY)


def affine_of(header: Any) -> Array:
    """The matrix from voxel index to RAS+ millimetres that a NIfTI, Analyze or MGH header gives."""
    affine = np.array(header.get_best_affine(), float)
    if isinstance(header, nib.Nifti1Header):
        affine[:3] *= _millimetres_per_unit(header)
    return affine


def is_invertible(affine: Array) -> bool:
    """Whether the matrix gives each voxel a place of its own."""
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)


def placed(volume: Volume, header: Any, source: object) -> Volume:
    """The volume at the place that the header gives it, with a note on whatever the header leaves open."""
    affine = affine_of(header)
    notes = []
    if isinstance(header, nib.Nifti1Header) and header["qform_code"] and header["sform_code"]:
        apart = _forms_apart_mm(header, volume.shape)
        if apart > _FORMS_TOLERANCE_MM:
            notes.append(f"The header's qform and sform disagree by up to {apart:.1f} mm: the sform is used.")
    if not is_invertible(affine):
        raise UserError(f"{source} has a damaged header: its voxel-to-world matrix is not invertible.")
    if not volume.oriented:
        notes.append(NO_ORIENTATION_NOTE)
    if not volume.calibrated:
        notes.append(NO_SPACING_NOTE)
    return replace(volume, affine=affine).noting(*notes)


def _millimetres_per_unit(header: nib.Nifti1Header) -> float:
    return _MILLIMETRES_BY_UNIT_CODE.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)


def _forms_apart_mm(header: nib.Nifti1Header, shape: tuple[int, int, int]) -> float:
    """The largest distance between the places that the qform and the sform give a corner of the grid."""
    corners = np.array([[*(np.array(corner) * shape), 1] for corner in np.ndindex(2, 2, 2)])
    distances = np.linalg.norm(corners @ (header.get_qform() - header.get_sform()).T, axis=1)
    return float(distances.max()) * _millimetres_per_unit(header)


def write_geometry(header: nib.Nifti1Header, volume: Volume) -> None:
    """Make a new header, which has its shape already, give the volume's affine.

    The source's qform, sform and units are kept for as long as they describe the volume.
    """
    source_header = volume.header
    if source_header is not None and _still_describes(source_header, volume, header):
        _copy_geometry(source_header, header)
        if not volume.calibrated or (has_form(header) and not volume.oriented):
            header["aux_file"] = _mark_of_unknowns(volume)
        return
    if not volume.oriented and _spacing_is_enough(header, volume):
        _write_spacing(header, volume)
    elif volume.oriented and source_header is None:
        header.set_qform(volume.affine, "scanner")
        header.set_sform(volume.affine, "scanner")
        header.set_xyzt_units("mm", "sec")
    else:
        _write_new_place(header, volume)
    if source_header is not None:
        _copy_timing(source_header, header)


def _still_describes(source_header: nib.Nifti1Header, volume: Volume, header: nib.Nifti1Header) -> bool:
    """Whether a file with the source's geometry would put the volume where it is.

    That is tried out on the new header, since a file with no qform or sform is placed by its shape too.
    """
    if volume.oriented and not has_form(source_header):
        return False
    trial = header.copy()
    _copy_geometry(source_header, trial)
    return _gives_affine(trial, volume.affine)


def _spacing_is_enough(header: nib.Nifti1Header, volume: Volume) -> bool:
    """Whether a file with no qform or sform would put the volume where it is."""
    trial = header.copy()
    trial["pixdim"][1:4] = volume.spacing if volume.calibrated else 1
    return _gives_affine(trial, volume.affine)


def _gives_affine(header: nib.Nifti1Header, affine: Array) -> bool:
    return np.allclose(affine_of(header), affine, rtol=_ROUNDING, atol=_ROUNDING)


def _copy_geometry(source_header: nib.Nifti1Header, header: nib.Nifti1Header) -> None:
    """Copy the geometry and nothing else, since free-text fields and extensions can name the patient."""
    for name in _GEOMETRY_FIELDS:
        header[name] = source_header[name]


def _copy_timing(source_header: nib.Nifti1Header, header: nib.Nifti1Header) -> None:
    """Keep the time between frames, which a move in space does not change. Lengths are now in millimetres."""
    header["pixdim"][4:] = source_header["pixdim"][4:]
    header["toffset"] = source_header["toffset"]
    header["xyzt_units"] = int(source_header["xyzt_units"]) & _TIME_UNIT_BITS | _MILLIMETRE_CODE


def _write_spacing(header: nib.Nifti1Header, volume: Volume) -> None:
    """Write the voxel size. An unknown one is written as 1 and marked, since a size of 0 is not valid."""
    header["pixdim"][1:4] = volume.spacing if volume.calibrated else 1
    if not volume.calibrated:
        header["aux_file"] = _mark_of_unknowns(volume)


def _write_new_place(header: nib.Nifti1Header, volume: Volume) -> None:
    """Write an affine that did not come from the volume's file, and mark what is still unknown."""
    header.set_sform(volume.affine, "aligned")
    try:
        header.set_qform(volume.affine, "aligned", strip_shears=False)
    except HeaderDataError:  # a qform cannot hold a shear, and one without it would contradict the sform
        header.set_qform(None)
        header["pixdim"][1:4] = volume.spacing
    header.set_xyzt_units("mm", "sec")
    header["aux_file"] = _mark_of_unknowns(volume)


def _mark_of_unknowns(volume: Volume) -> bytes:
    if volume.oriented:
        return b"" if volume.calibrated else _NO_SPACING
    return _NO_ORIENTATION if volume.calibrated else _NO_GEOMETRY
