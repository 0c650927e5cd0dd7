"""A result's slices in DICOM's terms: how they lie in the patient, and which source image each belongs to."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from pydicom import Dataset

from mrigui.clinic.elements import decimal, decimals, item
from mrigui.clinic.objects.derived import source_of
from mrigui.scans.dicom_source import RAS_TO_LPS
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_AXIAL = (1, 0, 0, 0, 1, 0)


@dataclass(frozen=True)
class Planes:
    """A volume as slices that lie, and face, as its source's did. Places are in LPS millimetres."""

    order: AxisOrder
    """Puts the voxels' axes in the order slice, row, column."""
    orientation: list[str]
    pixel_spacing: list[str]
    slice_spacing: str
    positions: Array
    """The centre of each slice's first pixel."""
    normal: Array

    @property
    def letters(self) -> list[str]:
        """Where the rows and the columns run to in the patient, such as L and P."""
        directions = np.array(self.orientation, float).reshape(2, 3)
        axes = np.abs(directions).argmax(1)
        return [("LPH" if way[axis] > 0 else "RAF")[axis] for way, axis in zip(directions, axes, strict=True)]

    @classmethod
    def of(cls, volume: Volume) -> "Planes":
        """The slices of a result that has a DICOM source."""
        steps = RAS_TO_LPS[:, None] * volume.affine[:3, :3]
        axes, flips = _axes_like_source(volume, steps)
        corner = np.zeros(3)
        corner[list(axes)] = np.where(flips, np.take(volume.shape, axes) - 1, 0)
        depth, down, across = steps.T[list(axes)] * np.where(flips, -1, 1)[:, None]
        pixel_spacing = np.linalg.norm([down, across], axis=1)
        row_spacing, column_spacing = pixel_spacing
        normal = np.cross(across, down) / pixel_spacing.prod()
        slice_numbers = range(volume.shape[axes[0]])
        return cls(
            order=AxisOrder(axes, flips, volume.shape),
            orientation=decimals(across / column_spacing) + decimals(down / row_spacing),
            pixel_spacing=decimals(pixel_spacing),
            slice_spacing=decimal(abs(depth @ normal)),
            positions=RAS_TO_LPS * volume.to_world(corner) + np.outer(slice_numbers, depth),
            normal=normal,
        )


def nearest_source(volume: Volume, planes: Planes, position: Array) -> Dataset:
    """A reference to the source image nearest to this place, or to the first if none says where it lies."""
    source = source_of(volume)
    offsets = [float((place - position) @ planes.normal) if place else np.inf for _, place in source.instances]
    nearest = int(np.argmin(np.abs(offsets)))
    uid, place = source.instances[nearest]
    reference = item(ReferencedSOPClassUID=source.header.SOPClassUID, ReferencedSOPInstanceUID=uid)
    if source.frame_numbers and place:
        reference.ReferencedFrameNumber = source.frame_numbers[nearest]
    return reference


def _axes_like_source(volume: Volume, steps: Array) -> tuple[tuple[int, ...], tuple[bool, ...]]:
    """The voxel axes that best follow the source's slices, rows and columns, and whether each runs backwards.

    The columns of `steps` are the moves from one voxel to the next along each axis.
    """
    across, down = np.reshape(source_of(volume).orientation or _AXIAL, (2, 3))
    cosines = np.array([np.cross(across, down), down, across]) @ (steps / volume.spacing)
    axes = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    flips = tuple(bool(cosine < 0) for cosine in cosines[range(3), axes])
    return axes, flips
