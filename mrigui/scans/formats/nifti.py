"""Reading NIfTI, Analyze and MGZ files with their BIDS sidecars, and writing NIfTI."""

import gzip
import io
import logging
import math
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.freesurfer.mghformat import MGHError, MGHHeader
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from mrigui.errors import UserError, cause_of
from mrigui.files import refuse_overwrite, write_json, writing
from mrigui.scans.formats import nifti_geometry
from mrigui.scans.formats.bids.gradients import with_gradients, write_gradients
from mrigui.scans.formats.bids.sidecar import person_name, sidecar_of, with_sidecars
from mrigui.scans.formats.limits import DEFLATE_BEST_RATIO, check_shape
from mrigui.scans.formats.names import bids_session, bids_subject, pair_of, stem_of, suffix_of
from mrigui.scans.formats.nifti_timing import frame_seconds_of, write_timing
from mrigui.scans.labels import as_label_map
from mrigui.scans.volume import Gradients, Kind, Origin, Patient, Volume, as_voxels
from mrigui.scans.voxels import Array

__all__ = ["person_name", "read_affine", "read_image", "sidecar_of", "write_nifti"]

# nibabel prints what it repairs in a header. What matters of that becomes a note on the volume.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)

_DAMAGE = (HeaderDataError, WrapStructError, MGHError, zlib.error, ValueError, KeyError, TypeError)
_READ_BYTES = 2**22
_EXTENSION_FLAG_BYTES = 4
_MGH_GOOD_RAS_FLAG = slice(28, 30)
_LABEL_INTENT = 1002
_CIFTI_INTENTS = range(3000, 3100)
_ORIGIN_MARKS: dict[Origin, bytes] = {
    origin: f"mrigui: {origin}".encode() for origin in Origin if origin is not Origin.MEASURED
}
"""What the header's description says of a volume that was not measured."""


@dataclass(frozen=True)
class _StoredHeader:
    """A file's header, and what it really gives. `nibabel.load` would make up a spacing and an orientation."""

    header: Any
    gives_spacing: bool
    gives_orientation: bool


def read_image(path: Path, shown_as: object = None) -> Volume:
    """Read a NIfTI, Analyze or MGZ file, with its sidecars, b-values and directions.

    `shown_as` names the file in messages, where `path` is only a temporary copy.
    """
    source = shown_as or path
    header_file, voxel_file = _files_of(path, source)
    try:
        with np.errstate(all="ignore"):
            stored = _read_header(header_file, source)
            check_shape(stored.header.get_data_shape(), source)
            voxels, kind, notes = as_voxels(_read_voxels(stored.header, voxel_file))
            volume = Volume(
                voxels,
                np.eye(4),
                stem_of(path),
                kind,
                patient=Patient(bids_subject(path)),
                session=bids_session(path),
                sources=(header_file,) if header_file == voxel_file else (header_file, voxel_file),
                notes=tuple(notes),
                calibrated=stored.gives_spacing,
                oriented=stored.gives_orientation,
                frame_seconds=frame_seconds_of(_with_footer(stored.header, header_file)),
            )
            if isinstance(stored.header, nib.Nifti1Header):
                volume = _with_nifti_header(volume, stored.header)
            volume = nifti_geometry.placed(volume, stored.header, source)
    except PermissionError as error:
        raise UserError(f"{source} could not be read: {cause_of(error)}.") from error
    except EOFError as error:
        raise UserError(f"{source} is cut off: it ends before its last voxel.") from error
    except (OSError, OverflowError, *_DAMAGE) as error:
        raise UserError(f"{source} is damaged, or is not a {suffix_of(path)} image: {cause_of(error)}.") from error
    return with_gradients(with_sidecars(volume, path), path)


def read_affine(path: Path) -> Array:
    """Read a file's voxel-to-world matrix, from its header alone."""
    header_file = pair_of(path)[0] if suffix_of(path).startswith(".img") else path
    one_voxel = Volume(np.empty((1, 1, 1)), np.eye(4))
    try:
        header = _read_header(header_file, path).header
        return nifti_geometry.placed(one_voxel, header, path).affine
    except (OSError, EOFError, *_DAMAGE) as error:
        raise UserError(f"{path} has a damaged header: {cause_of(error)}.") from error


def _files_of(path: Path, source: object) -> tuple[Path, Path]:
    """The file with the header and the file with the voxels, which are one file in all but a `.hdr` pair."""
    if not suffix_of(path).startswith((".hdr", ".img")):
        return path, path
    pair = pair_of(path)
    for file in pair:
        if not file.exists():
            raise UserError(f"{source} is half of a pair, and {file.name} is not beside it.")
    return pair


def _opened(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if _is_compressed(path) else path.open("rb")


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def _read_header(path: Path, source: object) -> _StoredHeader:
    with _opened(path) as stream:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
    if suffix_of(path) in (".mgh", ".mgz"):
        is_placed = start[_MGH_GOOD_RAS_FLAG] != bytes(2)
        mgh_header = MGHHeader(start[: MGHHeader.template_dtype.itemsize])
        return _StoredHeader(mgh_header, gives_spacing=is_placed, gives_orientation=is_placed)
    header = _unrepaired_header(start)
    has_voxel_size = bool(np.all(header.get_zooms()[:3]))
    header.check_fix()
    if not isinstance(header, nib.Nifti1Header):
        return _StoredHeader(header, gives_spacing=has_voxel_size, gives_orientation=False)
    if int(header["intent_code"]) in _CIFTI_INTENTS:
        raise UserError(f"{source} holds CIFTI surface or connectivity data, not a volume.")
    has_spacing = has_voxel_size or bool(header["sform_code"])
    return _StoredHeader(
        header,
        gives_spacing=has_spacing and not nifti_geometry.spacing_is_a_guess(header),
        gives_orientation=nifti_geometry.gives_orientation(header),
    )


def _with_footer(header: Any, path: Path) -> Any:
    """The whole header of a 4D MGH file, which keeps the time between frames after its voxels."""
    if not isinstance(header, MGHHeader) or len(header.get_data_shape()) < 4:
        return header
    with _opened(path) as stream:
        return MGHHeader.from_fileobj(stream)


def _unrepaired_header(start: bytes) -> Any:
    """The NIfTI or Analyze header that a file starts with, before nibabel fills in what it lacks."""
    header_types: tuple[Any, ...] = (nib.Nifti2Header, nib.Nifti1Header, nib.Spm2AnalyzeHeader)
    for header_type in header_types:
        if header_type.may_contain_header(start):
            return header_type(start[: header_type.sizeof_hdr], check=False)
    raise ValueError("it has no NIfTI header")


def _read_voxels(header: Any, path: Path) -> Array:
    """The array in the file's own shape, with the header's slope and intercept applied."""
    shape = tuple(map(int, header.get_data_shape()))
    dtype = header.get_data_dtype()
    offset = header.get_data_offset()
    if suffix_of(path).startswith(".nii"):
        offset = max(offset, header.sizeof_hdr + _EXTENSION_FLAG_BYTES)
    content = _read_bytes(path, offset, math.prod(shape) * dtype.itemsize)
    stored: Array = content.view(dtype).reshape(shape, order="F")
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope == 1 and not intercept) or dtype.names:
        return stored
    return np.asarray(stored * np.float64(slope) + (intercept or 0), np.complex64 if dtype.kind == "c" else np.float32)


def _read_bytes(path: Path, offset: int, size: int) -> Array:
    """Read `size` bytes of the unpacked file. Raises `EOFError` if it does not have that many."""
    # Checked before any memory is taken for what the header claims.
    most_bytes = path.stat().st_size * (DEFLATE_BEST_RATIO if _is_compressed(path) else 1)
    if most_bytes < offset + size:
        raise EOFError
    content = np.empty(size, np.uint8)
    with _opened(path) as stream:
        stream.seek(offset)
        for start in range(0, size, _READ_BYTES):
            piece = content[start : start + _READ_BYTES].data
            if stream.readinto(piece) < len(piece):
                raise EOFError
        stream.read(_READ_BYTES)  # gzip checks its checksum only on reaching the end
    return content


def _with_nifti_header(volume: Volume, header: nib.Nifti1Header) -> Volume:
    """The volume with its header, and with the origin and the kind that the header gives."""
    origins = {mark: origin for origin, mark in _ORIGIN_MARKS.items()}
    volume = replace(volume, header=header, origin=origins.get(header["descrip"].item(), Origin.MEASURED))
    if header["intent_code"] == _LABEL_INTENT:
        return as_label_map(volume) or volume
    return volume


def write_nifti(volume: Volume, path: Path, sidecar: dict[str, Any] | None = None) -> None:
    """Write a volume as `.nii` or `.nii.gz`, and `sidecar` as `.json` beside it.

    The file keeps the source's qform and sform if they still describe the volume, and else gets the volume's affine.
    A diffusion series gets a `.bval` and a `.bvec`. Any that lie there from an earlier file are removed.
    """
    if suffix_of(path) not in (".nii", ".nii.gz"):
        raise UserError(f"{path.name} was not saved: a NIfTI file's name ends in .nii or .nii.gz.")
    if np.shape(volume.affine) != (4, 4) or not nifti_geometry.is_invertible(volume.affine):
        raise UserError(f"{path.name} was not saved: the volume's affine is not an invertible 4 × 4 matrix.")
    refuse_overwrite(path, volume.sources)
    if sidecar is not None:
        refuse_overwrite(sidecar_of(path), volume.sources)
    image = _image_of(volume)
    with writing(path) as file:
        if path.suffix.lower() == ".gz":
            with igzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:  # four times as fast as zlib's fastest
                image.to_stream(packed)
        else:
            image.to_stream(file)  # type: ignore[arg-type]
        write_gradients(_gradients_to_store(volume), path, volume.sources)
    if sidecar is not None:
        label_names = {"Labels": dict(volume.labels)} if volume.labels else {}
        write_json(sidecar_of(path), sidecar | label_names)


def _gradients_to_store(volume: Volume) -> Gradients | None:
    """As much of the volume's gradients as still describes it. A script may have picked frames or turned axes."""
    gradients = volume.gradients
    if not gradients or volume.kind is not Kind.IMAGE or len(gradients.b_values) != volume.frames:
        return None
    if volume.header is None:
        return gradients
    has_same_axes = nib.aff2axcodes(nifti_geometry.affine_of(volume.header)) == nib.aff2axcodes(volume.affine)
    return gradients if has_same_axes else Gradients(gradients.b_values)


def _image_of(volume: Volume) -> nib.Nifti1Image:
    voxels = _voxels_to_store(volume)
    needs_nifti_2 = isinstance(volume.header, nib.Nifti2Header) or max(voxels.shape) > np.iinfo(np.int16).max
    image_type: type[nib.Nifti1Image] = nib.Nifti2Image if needs_nifti_2 else nib.Nifti1Image
    image = image_type(voxels, None, dtype=voxels.dtype)
    nifti_geometry.write_geometry(image.header, volume)
    write_timing(image.header, volume)
    image.header["descrip"] = _ORIGIN_MARKS.get(volume.origin, b"")
    if volume.kind is Kind.LABELS:
        image.header["intent_code"] = _LABEL_INTENT
    return image


def _voxels_to_store(volume: Volume) -> Array:
    """The voxels in the file's type and shape. A 2D or 5D source keeps its shape, unless the grid has changed."""
    voxels = volume.voxels
    if volume.kind is Kind.LABELS:
        voxels = voxels.astype(np.min_scalar_type(voxels.max()))
    if volume.kind is Kind.COLOUR:
        voxels = np.ascontiguousarray(voxels).view([(band, "u1") for band in "RGB"])[..., 0]
    if volume.header is None:
        return voxels
    source_shape = tuple(map(int, volume.header.get_data_shape()))
    if _grid_of(source_shape) == _grid_of(voxels.shape) and math.prod(source_shape) == voxels.size:
        return voxels.reshape(source_shape, order="F")
    return voxels


def _grid_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The lengths of the three axes in space."""
    return (*shape, 1, 1)[:3]
