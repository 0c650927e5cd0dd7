"""A volume: voxels with their geometry, acquisition parameters and provenance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from mrigui.scans.dicom_source import DicomSource
from mrigui.scans.kspace import KSpace
from mrigui.scans.visits import Visit
from mrigui.scans.voxels import Array

NO_GEOMETRY = "The file gives no spacing or orientation: 1 mm is assumed, and left and right are unknown."


class Kind(StrEnum):
    """What the voxels mean, which decides how they are shown."""

    IMAGE = "image"
    COLOUR = "colour"
    LABELS = "labels"
    MAP = "map"
    """Values on a scale of their own, such as a probability."""
    STEPS = "steps"
    """Labels with one frame for each step of a method."""


class Origin(StrEnum):
    MEASURED = "measured"
    SYNTHETIC = "synthetic"
    COMPUTED = "computed"
    SIMULATED = "simulated"
    """A measurement that was not made, worked out from one that was."""
    GENERATED = "generated"
    """Drawn by a model from noise. It shows nobody."""


@dataclass(frozen=True)
class Patient:
    """Who was scanned. Kept out of `repr`, so that it cannot reach a log."""

    id: str = field(default="", repr=False)
    name: str = field(default="", repr=False)

    def __bool__(self) -> bool:
        return bool(self.id or self.name)


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: Array = field(repr=False)
    """(x, y, z), or (x, y, z, frame). A colour volume has red, green and blue as its last axis."""
    affine: Array = field(repr=False)
    """From voxel index to RAS+ millimetres."""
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
    """The source's qform, sform and units, written back with results on this grid."""
    labels: Mapping[int, str] = field(default_factory=dict)
    unit: str = ""
    """Of a quantitative map: `s`, or `a.u.` for the scans' own."""
    steps: int = 1
    """How many frames in a row are the steps of one computation."""
    oriented: bool = True
    """False where the file does not say which way the patient lay."""
    calibrated: bool = True
    """False where the file does not give the voxel size."""
    raw: KSpace | None = field(default=None, repr=False)
    """The raw data, of which the voxels are the zero-filled image."""
    session: str = field(default="", repr=False)
    """The BIDS session in its name, such as `ses-02`."""

    @property
    def shape(self) -> tuple[int, int, int]:
        x, y, z = self.voxels.shape[:3]
        return x, y, z

    @property
    def frames(self) -> int:
        return int(np.size(self.voxels, 3)) if self.voxels.ndim == 4 and self.kind is not Kind.COLOUR else 1

    @property
    def spacing(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def visit(self) -> Visit:
        """The examination that it is of."""
        study_uid = self.dicom.header.get("StudyInstanceUID") if self.dicom else ""
        return Visit(self.study_date, self.session, str(study_uid or ""))

    @property
    def centre(self) -> Array:
        return self.to_world(np.array(self.shape) // 2)

    def frame(self, index: int) -> Array:
        """One frame's voxels. A 3D volume is the same in every frame."""
        if self.voxels.ndim == 3 or self.kind is Kind.COLOUR:
            return self.voxels
        return self.voxels[..., min(index, self.frames - 1)]

    def to_world(self, index: Array) -> Array:
        return np.asarray(index @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_index(self, world: Array) -> Array:
        return np.asarray((world - self.affine[:3, 3]) @ self._inverse.T)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.affine[:3, :3])

    def same_grid(self, other: Volume) -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-2)

    def derive(self, voxels: Array, name: str, kind: Kind = Kind.IMAGE) -> Volume:
        """A computed result on this volume's grid."""
        return replace(
            self,
            voxels=voxels,
            name=name,
            kind=kind,
            origin=Origin.COMPUTED,
            notes=(),
            labels={},
            unit="",
            steps=1,
            raw=None,
        )

    def noting(self, *notes: str) -> Volume:
        return replace(self, notes=(*self.notes, *notes))

    def describe(self) -> str:
        size = " × ".join(map(str, self.shape)) + (f", {self.frames} frames" if self.frames > 1 else "")
        spacing = " × ".join(f"{step:.3g}" for step in self.spacing) + " mm" if self.calibrated else "spacing unknown"
        return f"{size}, {spacing}"


def not_a_magnitude(volume: Volume, job: str) -> str:
    """Why a volume is no use to a job that needs a magnitude image, to follow its name; or nothing."""
    if volume.kind is not Kind.IMAGE:
        content = {Kind.COLOUR: "colours", Kind.MAP: "a map"}.get(volume.kind, "labels")
        return f"holds {content}, and {job} needs a magnitude image"
    image_type = volume.acquisition.get("ImageType")
    if isinstance(image_type, list) and ("P" in image_type or "PHASE" in image_type):
        return f"is a phase image, and {job} needs a magnitude image"
    return ""


def unplaced_affine(shape: tuple[int, ...], spacing: Array | float = 1.0) -> Array:
    """The place that nibabel gives a NIfTI file with no orientation, so that saved results overlay their source."""
    affine = np.diag([*(np.array([-1.0, 1.0, 1.0]) * spacing), 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape[:3]) - 1) / 2
    return affine


def as_voxels(stored: Array) -> tuple[Array, Kind, list[str]]:
    """Any stored array as real, native-endian voxels of three or four axes, with notes on what that took."""
    notes, kind = [], Kind.IMAGE
    stored = stored.reshape(stored.shape + (1,) * (3 - stored.ndim))
    if stored.ndim > 4:
        stored = stored.reshape((*stored.shape[:3], -1), order="F")
    if stored.ndim == 4 and np.size(stored, 3) == 1:
        stored = stored[..., 0]
    if stored.dtype.names:
        if stored.ndim == 4:
            notes.append("Only the first frame of this colour series is read.")
            stored = stored[..., 0]
        stored, kind = np.stack([stored[band] for band in "RGB"], axis=-1), Kind.COLOUR
    elif stored.dtype.kind == "c":
        notes.append("The voxels are complex: their magnitude is used.")
        stored = np.abs(stored)
    if stored.dtype.kind == "b":
        stored = stored.astype(np.uint8)
    elif stored.dtype.kind == "f":
        if stored.dtype.itemsize not in (4, 8):
            stored = stored.astype(np.float32)
        if unknown := stored.size - np.count_nonzero(np.isfinite(stored)):
            notes.append(f"{unknown:,} of {stored.size:,} voxels are NaN or infinite: they are left blank.")
    return stored.astype(stored.dtype.newbyteorder("="), copy=False), kind, notes
