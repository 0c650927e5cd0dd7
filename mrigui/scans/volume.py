"""A volume: voxels with their geometry, acquisition parameters and provenance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np

from mrigui.scans.dicom_source import DicomSource
from mrigui.scans.kspace import KSpace
from mrigui.scans.visits import Visit
from mrigui.scans.voxels import Array

NO_GEOMETRY = "The file gives no spacing or orientation: 1 mm is assumed, and left and right are unknown."
_SAME_GRID_TOLERANCE_MM = 1e-2


class Kind(StrEnum):
    """What the voxels mean, which decides how they are shown."""

    IMAGE = "image"
    COLOUR = "colour"
    LABELS = "labels"
    MAP = "map"
    """Values on a scale of their own, such as a probability."""
    STEPS = "steps"
    """Labels with one frame for each step of a method."""


class Content(StrEnum):
    """What was measured in a scan's voxels, which decides what can be computed from it."""

    MAGNITUDE = "magnitude"
    PHASE = "phase"
    REAL = "real"
    IMAGINARY = "imaginary"
    MAP = "map"
    """Values that were worked out from scans and are no signal, such as ADC, T1 or a probability."""
    TRANSMIT_FIELD = "transmit field"
    RECEIVE_FIELD = "receive field"
    CT = "CT"
    OTHER_MODALITY = "other modality"

    @property
    def in_words(self) -> str:
        """What a sentence calls such a scan."""
        return _CONTENT_IN_WORDS[self]


_CONTENT_IN_WORDS = {
    Content.MAGNITUDE: "an MR magnitude image",
    Content.PHASE: "a phase image",
    Content.REAL: "the real part of an MR image",
    Content.IMAGINARY: "the imaginary part of an MR image",
    Content.MAP: "a calculated map",
    Content.TRANSMIT_FIELD: "a B1 map of the transmit field",
    Content.RECEIVE_FIELD: "a map of the receive field",
    Content.CT: "a CT scan",
    Content.OTHER_MODALITY: "not an MR scan",
}


class Origin(StrEnum):
    """How the voxels came to be."""

    MEASURED = "measured"
    SYNTHETIC = "synthetic"
    COMPUTED = "computed"
    SIMULATED = "simulated"
    """A measurement that was not made, worked out from one that was."""
    GENERATED = "generated"
    """Drawn by a model from noise. It shows nobody."""


@dataclass(frozen=True)
class Patient:
    """Who was scanned. It is false if nobody is named, and is kept out of `repr` so that it cannot reach a log."""

    id: str = field(default="", repr=False)
    name: str = field(default="", repr=False)
    subject: str = field(default="", repr=False)
    """The BIDS subject that the file's name or folder gives, such as `sub-01`."""

    def __bool__(self) -> bool:
        return bool(self.id or self.name)


@dataclass(frozen=True)
class Gradients:
    """The diffusion weighting of each frame, as FSL's `.bval` and `.bvec` files give it."""

    b_values: tuple[float, ...]
    """In s/mm²."""
    directions: tuple[tuple[float, float, float], ...] | None = None
    """Along the voxel axes, in FSL's convention. They hold only for as long as those axes do."""


@dataclass(frozen=True, eq=False)
class Volume:
    """A scan or a result: its voxels, where they lie, what they mean and where they came from."""

    voxels: Array = field(repr=False)
    """(x, y, z), or (x, y, z, frame). A colour volume has red, green and blue as its last axis."""
    affine: Array = field(repr=False)
    """The 4 × 4 matrix from voxel index to RAS+ millimetres."""
    name: str = field(default="scan", repr=False)
    kind: Kind = Kind.IMAGE
    origin: Origin = Origin.MEASURED
    acquisition: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """BIDS sidecar fields, without those that identify the patient."""
    patient: Patient = field(default_factory=Patient)
    study_date: str = field(default="", repr=False)
    sources: tuple[Path, ...] = field(default=(), repr=False)
    """The files that this came from, which must never be overwritten."""
    series_uid: str = field(default="", repr=False)
    dicom: DicomSource | None = field(default=None, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    """What the user must be told about this scan, a sentence each."""
    header: nib.Nifti1Header | None = field(default=None, repr=False)
    """The source's NIfTI header. Its qform, sform and units are written back for as long as they give `affine`."""
    labels: Mapping[int, str] = field(default_factory=dict)
    """The name of each value in a label map."""
    unit: str = ""
    """The unit of a quantitative map: `s`, or `a.u.` for the scans' own."""
    steps: int = 1
    """How many frames in a row are the steps of one computation."""
    oriented: bool = True
    """False where the file does not say which way the patient lay."""
    calibrated: bool = True
    """False where the file does not give the voxel size."""
    raw: KSpace | None = field(default=None, repr=False)
    """The raw data, of which the voxels are the zero-filled image."""
    session: str = field(default="", repr=False)
    """The BIDS session that its name or its folder gives, such as `ses-02`."""
    content: Content = Content.MAGNITUDE
    gradients: Gradients | None = field(default=None, repr=False)
    frame_seconds: float | None = None
    """The time from one frame to the next, where the file gives it."""
    colours: Mapping[int, tuple[int, int, int]] = field(default_factory=dict)
    """The red, green and blue that a label map's file gives its values. Any other value has the usual colour."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The number of voxels along each axis in space."""
        x, y, z = self.voxels.shape[:3]
        return x, y, z

    @property
    def frames(self) -> int:
        """The number of frames, which is 1 for a 3D or a colour volume."""
        if self.voxels.ndim != 4 or self.kind is Kind.COLOUR:
            return 1
        return int(np.size(self.voxels, 3))

    @property
    def spacing(self) -> Array:
        """The voxel size along each axis, in millimetres."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def visit(self) -> Visit:
        """The examination that it is of."""
        study_uid = self.dicom.header.get("StudyInstanceUID") if self.dicom else ""
        return Visit(self.study_date, self.session, str(study_uid or ""))

    @property
    def is_dicom_result(self) -> bool:
        """Whether it was computed and has a study, as a result has that comes back from an archive with its scans."""
        return self.dicom is not None and self.origin is Origin.COMPUTED

    @property
    def centre(self) -> Array:
        """The position of the middle voxel, in RAS+ millimetres."""
        return self.to_world(np.array(self.shape) // 2)

    def frame(self, index: int) -> Array:
        """One frame's voxels. A 3D volume is the same in every frame."""
        if self.voxels.ndim == 3 or self.kind is Kind.COLOUR:
            return self.voxels
        return self.voxels[..., min(index, self.frames - 1)]

    def to_world(self, index: Array) -> Array:
        """The positions, in RAS+ millimetres, of voxel indices of shape (..., 3)."""
        return np.asarray(index @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_index(self, world: Array) -> Array:
        """The fractional voxel indices of positions of shape (..., 3)."""
        return np.asarray((world - self.affine[:3, 3]) @ self._inverse.T)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.affine[:3, :3])

    def same_grid(self, other: Volume) -> bool:
        """Whether the voxels of the two volumes lie at the same places."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=_SAME_GRID_TOLERANCE_MM)

    def derive(self, voxels: Array, name: str, kind: Kind = Kind.IMAGE) -> Volume:
        """A computed result on this volume's grid.

        An image is of the same content as its source. If it has the same frames, it keeps what is known of them.
        """
        is_image = kind is Kind.IMAGE
        has_same_frames = voxels.shape[3:] == self.voxels.shape[3:] and kind in (Kind.IMAGE, Kind.MAP)
        return replace(
            self,
            voxels=voxels,
            name=name,
            kind=kind,
            origin=Origin.COMPUTED,
            notes=(),
            labels={},
            colours={},
            unit="",
            steps=1,
            raw=None,
            content=self.content if is_image else Content.MAP,
            gradients=self.gradients if has_same_frames and is_image else None,
            frame_seconds=self.frame_seconds if has_same_frames else None,
        )

    def noting(self, *notes: str) -> Volume:
        """This volume with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def describe(self) -> str:
        """Its size and spacing in words, such as `256 × 256 × 30, 1 × 1 × 5 mm`."""
        size = " × ".join(map(str, self.shape))
        if self.frames > 1:
            size += f", {self.frames} frames"
        if not self.calibrated:
            return f"{size}, spacing unknown"
        spacing = " × ".join(f"{step:.3g}" for step in self.spacing)
        return f"{size}, {spacing} mm"


def not_an_image(volume: Volume, job: str) -> str:
    """Why a volume is not a grey-scale image, in words to follow its name, or nothing if it is one.

    `job` says what needs such an image, such as `denoising`.
    """
    if volume.kind is Kind.IMAGE:
        return ""
    content = {Kind.COLOUR: "colours", Kind.MAP: "a map"}.get(volume.kind, "labels")
    return f"holds {content}, and {job} needs a magnitude image"


def not_a_magnitude(volume: Volume, job: str) -> str:
    """Why a volume cannot stand for a magnitude image in training or in a simulation, in words to follow its name.

    A map or a CT can, since a user may mean to train on those. A phase image cannot, since its values wrap around.
    """
    if volume.content is Content.PHASE:
        return f"is a phase image, and {job} needs a magnitude image"
    return not_an_image(volume, job)


def unplaced_affine(shape: tuple[int, ...], spacing: Array | float = 1.0) -> Array:
    """The affine of a scan with no orientation: centred on the origin, with its first axis running to the left.

    nibabel gives the same to a NIfTI file with no orientation, so saved results overlay their source.
    """
    affine = np.diag([*(np.array([-1.0, 1.0, 1.0]) * spacing), 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape[:3]) - 1) / 2
    return affine


class ReadVoxels(NamedTuple):
    """A stored array in the form that a volume holds."""

    voxels: Array
    kind: Kind
    notes: list[str]
    """What was assumed or left out to get there."""


def as_voxels(stored: Array) -> ReadVoxels:
    """Turn any stored array into real, native-endian voxels of three or four axes."""
    notes = []
    kind = Kind.IMAGE
    voxels = _with_three_or_four_axes(stored)
    if voxels.dtype.names:
        if voxels.ndim == 4:
            notes.append("Only the first frame of this colour series is read.")
            voxels = voxels[..., 0]
        voxels = np.stack([voxels[band] for band in "RGB"], axis=-1)
        kind = Kind.COLOUR
    elif voxels.dtype.kind == "c":
        notes.append("The voxels are complex: their magnitude is used.")
        voxels = np.abs(voxels)
    if voxels.dtype.kind == "b":
        voxels = voxels.astype(np.uint8)
    elif voxels.dtype.kind == "f":
        if voxels.dtype.itemsize not in (4, 8):
            voxels = voxels.astype(np.float32)
        if unknown := voxels.size - np.count_nonzero(np.isfinite(voxels)):
            notes.append(f"{unknown:,} of {voxels.size:,} voxels are NaN or infinite: they are left blank.")
    return ReadVoxels(voxels.astype(voxels.dtype.newbyteorder("="), copy=False), kind, notes)


def _with_three_or_four_axes(array: Array) -> Array:
    """The array as (x, y, z) or (x, y, z, frame). All axes after the third count as frames."""
    array = array.reshape(array.shape + (1,) * (3 - array.ndim))
    if array.ndim > 4:
        array = array.reshape((*array.shape[:3], -1), order="F")
    if array.ndim == 4 and np.size(array, 3) == 1:
        return array[..., 0]
    return array
