"""Stacks of parallel DICOM slices: where the slices lie, which are missing, and bringing them to even spacing."""

from dataclasses import dataclass, replace

import numpy as np

from mrigui.scans.formats.dicom_index import Instance
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array

_LPS_TO_RAS = (-1, -1, 1)
_SAME_DIRECTION = 1e-3
"""How far the direction cosines of parallel slices may differ."""
_SAME_PLACE_MM = 0.01
_SAME_GAP = 0.05
"""How far the gaps between evenly spaced slices may differ, as a share of the least gap."""


def by_orientation(series: list[Instance]) -> list[list[Instance]]:
    """Divide a series into stacks of parallel slices, the largest first."""
    stacks: list[list[Instance]] = []
    for instance in series:
        for stack in stacks:
            if _are_parallel(stack[0], instance):
                stack.append(instance)
                break
        else:
            stacks.append([instance])
    return sorted(stacks, key=len, reverse=True)


def _are_parallel(first: Instance, second: Instance) -> bool:
    if len(first.orientation) != len(second.orientation):
        return False
    cosines = zip(first.orientation, second.orientation, strict=True)
    return all(abs(one - other) < _SAME_DIRECTION for one, other in cosines)


@dataclass(frozen=True)
class SliceLayout:
    """Where a stack's slices lie, by their own headers."""

    positions: Array
    """Each distinct position in RAS, in order along the normal. Empty where the headers give none."""
    depths: Array
    """How far each position is along the normal, in millimetres."""
    repeats: Array
    """How many images there are at each position: one for each frame and echo."""

    @classmethod
    def of(cls, stack: list[Instance]) -> "SliceLayout":
        """The layout of a stack of parallel slices."""
        if not all(len(instance.position) == 3 and len(instance.orientation) == 6 for instance in stack):
            return cls(positions=np.empty((0, 3)), depths=np.empty(0), repeats=np.zeros(1, int))
        positions = np.array([instance.position for instance in stack])
        normal = np.cross(stack[0].orientation[:3], stack[0].orientation[3:])
        depths = positions @ normal
        order = np.argsort(depths)
        # Among the sorted images, those that are the first at their position.
        firsts = np.flatnonzero(np.diff(depths[order], prepend=-np.inf) > _SAME_PLACE_MM)
        return cls(
            positions=positions[order[firsts]] * _LPS_TO_RAS,
            depths=depths[order[firsts]],
            repeats=np.diff(firsts, append=len(stack)),
        )

    @property
    def is_uneven(self) -> bool:
        """Whether the gaps between the slices differ by more than rounding."""
        gaps = np.diff(self.depths)
        return len(gaps) > 1 and bool(np.ptp(gaps) > _SAME_GAP * gaps.min() + _SAME_PLACE_MM)

    def faults(self) -> list[str]:
        """One sentence for each way in which slices are missing or out of step."""
        faults = []
        if missing_repeats := int(np.sum(self.repeats.max() - self.repeats)):
            faults.append(f"{_slices_are(missing_repeats)} missing from some of the series' frames or echoes.")
        if self.is_uneven:
            gaps = np.diff(self.depths)
            steps = gaps / gaps.min()
            if np.allclose(steps, np.round(steps), atol=_SAME_GAP):
                missing = round(np.sum(np.round(steps) - 1))
                faults.append(f"{_slices_are(missing)} missing from the series.")
            else:
                faults.append(f"The slices are unevenly spaced, {gaps.min():.2f} to {gaps.max():.2f} mm apart.")
        return faults


def _slices_are(count: int) -> str:
    return "1 slice is" if count == 1 else f"{count} slices are"


def evenly_spaced(volume: Volume, layout: SliceLayout, source: object) -> Volume:
    """Bring unevenly spaced slices to the spacing of the closest two.

    Each measured slice stays at its own position, and the gaps are interpolated linearly.
    """
    normal = np.cross(volume.affine[:3, 0], volume.affine[:3, 1])
    # From the volume's first slice, which can be at either end of the layout.
    distances = np.abs((layout.positions - volume.affine[:3, 3]) @ normal / np.linalg.norm(normal))
    positions = layout.positions[np.argsort(distances)]
    distances = np.sort(distances)
    count = round(distances[-1] / np.diff(distances).min()) + 1
    check_shape((*volume.shape[:2], count, volume.frames), source)
    new_distances = np.linspace(0, distances[-1], count)
    indices = np.interp(new_distances, distances, np.arange(len(distances))).round(2)
    voxels = _slices_at(volume.voxels, indices).astype(np.uint8 if volume.kind is Kind.COLOUR else np.float32)
    affine = volume.affine.copy()
    affine[:3, 2] = (positions[-1] - positions[0]) / (count - 1)
    return replace(volume, voxels=voxels, affine=affine, header=None)


def _slices_at(voxels: Array, indices: Array) -> Array:
    """The slices at fractional indices along the third axis, by linear interpolation."""
    below = indices.astype(int)
    above = np.ceil(indices).astype(int)
    share = (indices % 1).astype(np.float32)
    if voxels.ndim == 4:
        share = share[:, None]
    return np.asarray(voxels[:, :, below] * (1 - share) + voxels[:, :, above] * share)
