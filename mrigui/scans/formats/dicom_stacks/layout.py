"""Stacks of parallel slices: which slices form one, where they lie, and which are missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.formats.dicom_stacks.timeline import in_time_order
from mrigui.scans.voxels import Array

LPS_TO_RAS = np.array([-1, -1, 1])
_SAME_DIRECTION = 1e-3
"""How far the direction cosines of parallel slices may differ."""
_SAME_SPACING_MM = 1e-3
_SAME_STATION_MM = 2.0
"""How far apart in their plane two slices of one stack may lie, beyond their distance along its normal."""
_WIDE_GAP = 6
"""How many of the usual steps a gap must exceed to part two slabs."""
_SAME_PLACE_MM = 0.01
_ROUNDING_MM = 0.2
"""How far a slice may lie from its place in a regular grid. Some headers round positions to a tenth."""
_WHOLE_STEP = 0.1
"""How far a gap may be from a whole number of steps, as a share of one, for slices to count as missing from it."""


def stacks_of(series: Sequence[StoredSlice]) -> list[list[StoredSlice]]:
    """Divide a series into stacks of parallel slices with one field of view, the largest stack first."""
    stacks: list[list[StoredSlice]] = []
    for image in series:
        for stack in stacks:
            if are_parallel(stack[0], image) and _have_one_size(stack[0], image):
                stack.append(image)
                break
        else:
            stacks.append([image])
    stations = [station for stack in stacks for station in _stations(stack)]
    return sorted((slab for station in stations for slab in _slabs(station)), key=len, reverse=True)


def are_parallel(first: StoredSlice, second: StoredSlice) -> bool:
    """Whether two slices have one orientation, or both have none."""
    return _are_close(first.orientation, second.orientation, _SAME_DIRECTION)


def _are_close(first: tuple[float, ...], second: tuple[float, ...], tolerance: float) -> bool:
    if len(first) != len(second):
        return False
    return all(abs(one - other) < tolerance for one, other in zip(first, second, strict=True))


def _have_one_size(first: StoredSlice, second: StoredSlice) -> bool:
    if first.size != second.size or first.is_placed != second.is_placed:
        return False
    return _are_close(first.pixel_spacing, second.pixel_spacing, _SAME_SPACING_MM)


def _stations(stack: list[StoredSlice]) -> list[list[StoredSlice]]:
    """Divide parallel slices into those that lie above each other, unless they all are one sheared stack."""
    if not stack[0].is_placed:
        return [stack]
    axes = np.reshape(stack[0].orientation, (2, 3))
    positions = np.array([image.position for image in stack])
    in_plane = positions @ axes.T
    depths = positions @ np.cross(*axes)
    stations = []
    left = np.argsort(depths, kind="stable")
    while len(left):
        is_above_first = np.linalg.norm(in_plane[left] - in_plane[left[0]], axis=1) <= _SAME_STATION_MM
        stations.append(left[is_above_first])
        left = left[~is_above_first]
    for below, above in pairwise(stations):
        rise = depths[above[0]] - depths[below[-1]]
        sideways = np.linalg.norm(in_plane[above[0]] - in_plane[below[-1]])
        if rise <= _SAME_PLACE_MM or sideways > rise + _SAME_STATION_MM:
            return [[stack[each] for each in sorted(station)] for station in stations]
    return [stack]


def _slabs(stack: list[StoredSlice]) -> list[list[StoredSlice]]:
    """Divide a stack at each wide gap, unless its instance numbers show that slices are missing."""
    numbers = {image.number for image in stack}
    if not stack[0].is_placed or max(numbers) - min(numbers) >= len(numbers):
        return [stack]
    layout = SliceLayout.of(stack)
    gaps = np.diff(layout.depths)
    if len(gaps) < 2:
        return [stack]
    starts = np.flatnonzero(gaps > _WIDE_GAP * max(np.median(gaps), stack[0].stated_gap)) + 1
    bounds = pairwise([0, *starts, len(layout.places)])
    return [[image for place in layout.places[start:end] for image in place] for start, end in bounds]


@dataclass(frozen=True, eq=False)
class SliceLayout:
    """Where a stack's slices lie, by their own headers. Everything is in RAS+ millimetres."""

    places: list[list[StoredSlice]]
    """The images at each position, in order of time. The positions are in order along the normal."""
    positions: Array
    """Where the first pixel of each place lies."""
    across: Array
    """The step from one column to the next."""
    down: Array
    """The step from one row to the next."""
    normal: Array

    @classmethod
    def of(cls, stack: Sequence[StoredSlice]) -> "SliceLayout":
        """The layout of a stack of slices that are placed."""
        first = stack[0]
        across, down = np.reshape(first.orientation, (2, 3)) * LPS_TO_RAS
        normal = np.cross(across, down)
        normal = normal / (np.linalg.norm(normal) or 1)
        positions = np.array([image.position for image in stack]) * LPS_TO_RAS
        depths = positions @ normal
        order = np.argsort(depths, kind="stable")
        same_place = np.clip(first.stated_gap / 20, _SAME_PLACE_MM, _ROUNDING_MM / 2)
        groups = np.split(order, np.flatnonzero(np.diff(depths[order]) > same_place) + 1)
        column_step, row_step = first.pixel_spacing or (1, 1)
        return cls(
            places=[in_time_order([stack[each] for each in group]) for group in groups],
            positions=positions[[group[0] for group in groups]],
            across=across * column_step,
            down=down * row_step,
            normal=normal,
        )

    @property
    def depths(self) -> Array:
        """How far each place is along the normal."""
        return np.asarray(self.positions @ self.normal)

    @property
    def repeats(self) -> Array:
        """How many images there are at each place."""
        return np.array([len(place) for place in self.places])

    @property
    def centres(self) -> Array:
        """Where the middle of each place's image lies."""
        columns, rows = self.places[0][0].size
        return np.asarray(self.positions + self.across * (columns - 1) / 2 + self.down * (rows - 1) / 2)

    @property
    def tolerance(self) -> float:
        """How far a slice may lie from its position without that being more than rounding."""
        return float(np.min(np.diff(self.depths) / 5, initial=_ROUNDING_MM))

    @property
    def is_uneven(self) -> bool:
        """Whether even steps from the first slice to the last would misplace any."""
        depths = self.depths
        return bool(np.abs(depths - np.linspace(depths[0], depths[-1], len(depths))).max() > self.tolerance)

    @property
    def shear(self) -> float:
        """The furthest that a slice lies sideways of the first."""
        offsets = self.positions - self.positions[0]
        sideways = offsets - np.outer(offsets @ self.normal, self.normal)
        return float(np.linalg.norm(sideways, axis=1).max())

    @property
    def is_sheared(self) -> bool:
        """Whether the slices lie further sideways of each other than rounded directions would explain."""
        length = float(np.ptp(self.depths))
        return self.shear > _ROUNDING_MM + _SAME_DIRECTION * length

    @property
    def is_regular(self) -> bool:
        """Whether the slices lie on a square grid."""
        return not self.is_uneven and not self.is_sheared

    def unevenness(self) -> str:
        """A sentence on how unevenly spaced slices are out of step."""
        gaps = np.diff(self.depths)
        steps = gaps / gaps.min()
        missing = round(np.sum(np.round(steps) - 1))
        if missing and np.allclose(steps, np.round(steps), rtol=_WHOLE_STEP / 2, atol=_WHOLE_STEP / 2):
            return f"{_slices_are(missing)} missing from the series."
        return f"The slices are unevenly spaced, {gaps.min():.2f} to {gaps.max():.2f} mm apart."

    def raggedness(self) -> str:
        """Why the images do not make whole frames, as the end of a sentence, or nothing if they do."""
        repeats = self.repeats
        missing = int(np.sum(repeats.max() - repeats))
        extra = int(np.sum(repeats - repeats.min()))
        if not missing:
            return ""
        if missing <= extra:
            return f"{_slices_are(missing)} missing from some of the series' frames or echoes"
        return f"{_slices_are(extra)} repeated at the same position with other pixels, or a frame is incomplete"


def _slices_are(count: int) -> str:
    return "1 slice is" if count == 1 else f"{count} slices are"
