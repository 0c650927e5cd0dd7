"""Reading NIfTI, Analyze and MGZ files with their BIDS sidecars, and writing NIfTI."""

import gzip
import io
import json
import logging
import math
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer.mghformat import MGHError, MGHHeader
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from mrigui.errors import UserError, cause_of
from mrigui.files import refuse_overwrite, write_json, writing
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.names import bids_session, bids_subject, pair_of, stem_of, suffix_of
from mrigui.scans.labels import as_label_map
from mrigui.scans.volume import Kind, Origin, Patient, Volume, as_voxels
from mrigui.scans.voxels import Array

# nibabel prints what it repairs in a header. What matters of that becomes a note on the volume.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)

_DAMAGE = (HeaderDataError, WrapStructError, MGHError, zlib.error, ValueError, KeyError, TypeError)
_DEFLATE_BEST_RATIO = 1032
_READ_BYTES = 2**22
_MILLIMETRES_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}
_IDENTIFYING = ("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber", "ReferringPhysicianName")
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "dim_info", "toffset", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MARKS: dict[Origin, bytes] = {
    origin: f"mrigui: {origin}".encode() for origin in Origin if origin is not Origin.MEASURED
}
_LABEL_INTENT = 1002


def read_image(path: Path, shown_as: object = None) -> Volume:
    """`shown_as` names the file in messages, where `path` is only a temporary copy."""
    source, files = shown_as or path, (path, path)
    if suffix_of(path).startswith((".hdr", ".img")):
        files = pair_of(path)
        if absent := next((file for file in files if not file.exists()), None):
            raise UserError(f"{source} is half of a pair, and {absent.name} is not beside it.")
    try:
        with np.errstate(all="ignore"):
            header, says_spacing, says_orientation = _read_header(files[0], source)
            check_shape(header.get_data_shape(), source)
            voxels, kind, notes = as_voxels(_stored_voxels(header, files[1]))
            volume = Volume(
                voxels, np.eye(4), stem_of(path), kind, sources=tuple(dict.fromkeys(files)), notes=tuple(notes)
            )
            volume = _placed(replace(volume, calibrated=says_spacing, oriented=says_orientation), header, source)
    except PermissionError as error:
        raise UserError(f"{source} could not be read: {cause_of(error)}.") from error
    except EOFError as error:
        raise UserError(f"{source} is cut off: it ends before its last voxel.") from error
    except (OSError, OverflowError, *_DAMAGE) as error:
        raise UserError(f"{source} is damaged, or is not a {suffix_of(path)} image: {cause_of(error)}.") from error
    return _with_sidecar(volume, path)


def read_affine(path: Path) -> Array:
    """From the header alone."""
    header_file = pair_of(path)[0] if suffix_of(path).startswith(".img") else path
    try:
        return _placed(Volume(np.empty((1, 1, 1)), np.eye(4)), _read_header(header_file, path)[0], path).affine
    except (OSError, EOFError, *_DAMAGE) as error:
        raise UserError(f"{path} has a damaged header: {cause_of(error)}.") from error


def _opened(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if _is_compressed(path) else path.open("rb")


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def _read_header(path: Path, source: object) -> tuple[Any, bool, bool]:
    """The header, and whether it gives a spacing and an orientation. `nibabel.load` would make both up in silence."""
    with _opened(path) as stream:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
    if suffix_of(path) in (".mgh", ".mgz"):
        placed = start[28:30] != bytes(2)  # goodRASFlag
        return MGHHeader(start[: MGHHeader.template_dtype.itemsize]), placed, placed
    kinds: tuple[Any, ...] = nib.Nifti2Header, nib.Nifti1Header, nib.Spm2AnalyzeHeader
    for kind in kinds:
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            break
    else:
        raise ValueError("it has no NIfTI header")
    says_spacing = bool(np.all(header.get_zooms()[:3]))
    header.check_fix()
    if not isinstance(header, nib.Nifti1Header):
        return header, says_spacing, False
    if header["intent_code"] // 100 == 30:
        raise UserError(f"{source} holds CIFTI surface or connectivity data, not a volume.")
    return header, says_spacing or bool(header["sform_code"]), bool(header["qform_code"] or header["sform_code"])


def _stored_voxels(header: Any, path: Path) -> Array:
    shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
    size, offset = math.prod(shape) * dtype.itemsize, header.get_data_offset()
    if suffix_of(path).startswith(".nii"):
        offset = max(offset, header.sizeof_hdr + 4)
    # Before any memory is taken for what the header claims.
    if path.stat().st_size * (_DEFLATE_BEST_RATIO if _is_compressed(path) else 1) < offset + size:
        raise EOFError
    raw = np.empty(size, np.uint8)
    with _opened(path) as stream:
        stream.seek(offset)
        for start in range(0, size, _READ_BYTES):
            if stream.readinto(piece := raw[start : start + _READ_BYTES].data) < len(piece):
                raise EOFError
        stream.read(_READ_BYTES)  # gzip checks its checksum only on reaching the end
    stored: Array = raw.view(dtype).reshape(shape, order="F")
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope == 1 and not intercept) or dtype.names:
        return stored
    return np.asarray(stored * np.float64(slope) + (intercept or 0), np.complex64 if dtype.kind == "c" else np.float32)


def _placed(volume: Volume, header: Any, source: object) -> Volume:
    """Give the volume its place in the world, and say whatever the header leaves open."""
    affine, notes = np.array(header.get_best_affine(), float), []
    if isinstance(header, nib.Nifti1Header):
        millimetres = _MILLIMETRES_BY_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
        affine[:3] *= millimetres
        if (
            header["qform_code"]
            and header["sform_code"]
            and (apart := _forms_apart(header, volume) * millimetres) > 0.5
        ):
            notes.append(f"The header's qform and sform disagree by up to {apart:.1f} mm: the sform is used.")
        origin = next((origin for origin, mark in _MARKS.items() if header["descrip"].item() == mark), Origin.MEASURED)
        volume = replace(volume, header=header, origin=origin)
        if header["intent_code"] == _LABEL_INTENT:
            volume = as_label_map(volume) or volume
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise UserError(f"{source} has a damaged header: its voxel-to-world matrix is not invertible.")
    if not volume.oriented:
        notes.append("The header gives no orientation: left and right are unknown.")
    if not volume.calibrated:
        notes.append("The header gives no voxel spacing: 1 mm is assumed, so distances are not true.")
    return replace(volume, affine=affine).noting(*notes)


def _forms_apart(header: nib.Nifti1Header, volume: Volume) -> float:
    corners = np.array([[*(np.array(corner) * volume.shape), 1] for corner in np.ndindex(2, 2, 2)])
    return float(np.linalg.norm(corners @ (header.get_qform() - header.get_sform()).T, axis=1).max())


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{stem_of(path)}.json")


def _with_sidecar(volume: Volume, path: Path) -> Volume:
    sidecar, subject = sidecar_of(path), bids_subject(path)
    volume = replace(volume, patient=Patient(subject), session=bids_session(path))
    if not sidecar.is_file():
        return volume
    volume = replace(volume, sources=(*volume.sources, sidecar))
    try:
        fields = json.loads(sidecar.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        return volume.noting(f"{sidecar.name} was left out, since it is not valid JSON: {cause_of(error)}.")
    if not isinstance(fields, dict):
        return volume.noting(f"{sidecar.name} was left out, since it is not a BIDS sidecar.")
    labels = fields.pop("Labels", None)
    if volume.kind is Kind.LABELS and isinstance(labels, dict):
        volume = replace(volume, labels={int(key): str(name) for key, name in labels.items() if key.isdecimal()})
    return replace(
        volume,
        acquisition={key: value for key, value in fields.items() if key not in _IDENTIFYING},
        patient=Patient(str(fields.get("PatientID") or subject), person_name(str(fields.get("PatientName") or ""))),
    )


def person_name(dicom_name: str) -> str:
    """`Doe^Jane^^` as `Doe, Jane`."""
    family, _, rest = dicom_name.partition("=")[0].partition("^")
    return ", ".join(part for part in (family.strip(), " ".join(rest.replace("^", " ").split())) if part)


def write_nifti(volume: Volume, path: Path, sidecar: dict[str, Any] | None = None) -> None:
    """Write `.nii` or `.nii.gz`, with the source's qform and sform, and `sidecar` as `.json` beside it."""
    if suffix_of(path) not in (".nii", ".nii.gz"):
        raise UserError(f"{path.name} was not saved: a NIfTI file's name ends in .nii or .nii.gz.")
    refuse_overwrite(path, volume.sources)
    if sidecar is not None:
        refuse_overwrite(sidecar_of(path), volume.sources)
    image = _image_of(volume)
    with writing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                # Voxels repeat only in runs, and looking for nothing else is twice as fast and no larger.
                packed.compress = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
                image.to_stream(packed)
        else:
            image.to_stream(file)  # type: ignore[arg-type]
    if sidecar is not None:
        write_json(sidecar_of(path), sidecar | ({"Labels": dict(volume.labels)} if volume.labels else {}))


def _image_of(volume: Volume) -> nib.Nifti1Image:
    voxels, stored = volume.voxels, volume.header
    if volume.kind is Kind.LABELS:
        voxels = voxels.astype(np.min_scalar_type(voxels.max()))
    if volume.kind is Kind.COLOUR:
        voxels = np.ascontiguousarray(voxels).view([(band, "u1") for band in "RGB"])[..., 0]
    if stored is not None and math.prod(map(int, stored.get_data_shape())) == voxels.size:
        voxels = voxels.reshape(stored.get_data_shape(), order="F")  # a 2D or 5D file keeps its own shape
    wide = isinstance(stored, nib.Nifti2Header) or max(voxels.shape) > np.iinfo(np.int16).max
    image = (
        nib.Nifti2Image(voxels, None, dtype=voxels.dtype) if wide else nib.Nifti1Image(voxels, None, dtype=voxels.dtype)
    )
    header = image.header
    if stored is not None:
        # Only geometry is copied: free-text fields and extensions can name the patient.
        for name in _GEOMETRY_FIELDS:
            header[name] = stored[name]
    elif volume.oriented:
        header.set_qform(volume.affine, "scanner")
        header.set_sform(volume.affine, "scanner")
        header.set_xyzt_units("mm", "sec")
    if not volume.oriented and (stored is None or not volume.calibrated):
        header["pixdim"][1:4] = volume.spacing if volume.calibrated else 0
    header["descrip"] = _MARKS.get(volume.origin, b"")
    if volume.kind is Kind.LABELS:
        header["intent_code"] = _LABEL_INTENT
    return image
