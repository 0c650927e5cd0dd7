"""Where the frames of a SEG lie. They come in any order, and those that would be empty may be left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from mrigui.errors import UserError
from mrigui.scans.dicom_source import RAS_TO_LPS
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice, slices_in
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_SAME_PLANE_MM = 0.01
_TOLERANCE_VOXELS = 0.1
_SAME_DIRECTION = 1e-3
_THICKER_RATIO = 1.5


class FrameGrid(NamedTuple):
    """The smallest grid of (column, row, slice) that holds all the frames."""

    shape: tuple[int, int, int]
    affine: Array
    slice_numbers: list[int]
    """The slice that each frame is."""
    is_gap_assumed: bool


def group_of(header: Dataset, frame: int, keyword: str) -> Sequence[Dataset]:
    """The items of a functional group, whether it is the frame's own or is shared."""
    own = header.get("PerFrameFunctionalGroupsSequence", ())[frame : frame + 1]
    groups = [*own, *header.get("SharedFunctionalGroupsSequence", ())]
    return next((group[keyword].value for group in groups if group.get(keyword)), ())


def source_images_of(header: Dataset, frame: int) -> list[Dataset]:
    """The references to the images that a frame was made from."""
    derivations = group_of(header, frame, "DerivationImageSequence")
    return [image for derivation in derivations for image in derivation.get("SourceImageSequence", ())]


def grid_of(header: Dataset, frames: Sequence[StoredSlice], source: Volume | None, label: object) -> FrameGrid:
    """Raises `UserError` unless the frames are parallel slices of one regular grid."""
    frames = [frame if frame.is_placed else _as_its_source(header, frame, source, label) for frame in frames]
    first = frames[0]
    layouts = [(*frame.orientation, *frame.pixel_spacing) for frame in frames]
    if not all(frame.pixel_spacing for frame in frames):
        raise UserError(f"{label} does not give its pixel size.")
    if np.ptp(layouts, axis=0).max() > _SAME_DIRECTION:
        raise UserError(f"{label} has frames that differ in their orientation or pixel size.")
    directions = np.reshape(first.orientation, (2, 3))
    normal = np.cross(*directions)
    positions = np.array([frame.position for frame in frames])
    depths = positions @ normal - (positions @ normal).min()
    origin = positions[depths.argmin()]
    for gap, is_assumed in _possible_gaps(header, depths, _gap_of(source, normal)):
        numbers = _slice_numbers(depths, gap)
        step = (positions[depths.argmax()] - origin) / numbers.max() if numbers.max() else gap * normal
        steps = np.column_stack([*(directions.T * first.pixel_spacing).T, step])
        misplacement = np.linalg.solve(steps, (positions - origin).T).T - np.outer(numbers, (0, 0, 1))
        if np.abs(misplacement).max() < _TOLERANCE_VOXELS and abs(step @ normal / gap - 1) < _TOLERANCE_VOXELS:
            affine = np.eye(4)
            affine[:3] = RAS_TO_LPS[:, None] * np.column_stack([steps, origin])
            return FrameGrid((*first.size, int(numbers.max()) + 1), affine, numbers.tolist(), is_assumed)
    raise UserError(f"{label} has frames that do not lie on one evenly spaced grid.")


def _as_its_source(header: Dataset, frame: StoredSlice, source: Volume | None, label: object) -> StoredSlice:
    """A frame that does not say where it lies, in the place of the image that it refers to."""
    if not (source and source.dicom):
        raise UserError(f"{label} does not say where its frames lie: open it together with its source series.")
    series = source.dicom
    [like] = slices_in(series.header, frame.path)[:1]
    numbers = series.frame_numbers or (1,) * len(series.instances)
    places = {(uid, number): place for (uid, place), number in zip(series.instances, numbers, strict=True)}
    for image in source_images_of(header, frame.index):
        place = places.get((image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber") or 1))
        if place and like.is_placed and like.size == frame.size:
            return replace(frame, position=place, orientation=like.orientation, pixel_spacing=like.pixel_spacing)
    raise UserError(f"{label} has a frame with no position, and with no source image of its size.")


def _gap_of(source: Volume | None, normal: Array) -> float:
    """The distance between a scan's planes that have this normal in LPS, or 0 if it has none such."""
    if source is None:
        return 0
    depths = np.abs((RAS_TO_LPS * normal) @ source.affine[:3, :3])
    return float(depths.max()) if (depths / source.spacing).max() > 1 - _SAME_DIRECTION else 0


def _possible_gaps(header: Dataset, depths: Array, source_gap: float) -> list[tuple[float, bool]]:
    """The distances that there may be between slices, the likeliest first, each with whether it would be a guess.

    The frames alone do not tell, since the slices between them may have been left out as empty.
    """
    [measures] = group_of(header, 0, "PixelMeasuresSequence")[:1] or [Dataset()]
    stated = abs(float(measures.get("SpacingBetweenSlices") or 0))
    thickness = abs(float(measures.get("SliceThickness") or 0))
    distances = np.diff(np.sort(depths))
    nearest = float(min(distances[distances > _SAME_PLANE_MM], default=0))
    follows_source = abs(nearest - source_gap) < _TOLERANCE_VOXELS * source_gap
    gaps = [
        (source_gap if follows_source else 0, False),
        (stated, False),
        (source_gap if thickness < _THICKER_RATIO * source_gap else 0, False),
        (nearest if nearest < _THICKER_RATIO * thickness else 0, False),
        (thickness, True),
        (nearest or 1.0, True),
    ]
    return [(gap, is_assumed) for gap, is_assumed in gaps if gap > _SAME_PLANE_MM]


def _slice_numbers(depths: Array, gap: float) -> Array:
    """Count from each frame to the next, so that the error of a rounded gap does not add up."""
    order = np.argsort(depths)
    numbers = np.zeros(len(depths), int)
    numbers[order[1:]] = np.rint(np.diff(depths[order]) / gap).cumsum()
    return numbers


def on_grid_of(labels: Volume, scan: Volume) -> Array | None:
    """The labels' voxels on a scan's grid. It is None unless each of them is exactly one of the scan's voxels."""
    mapping = (np.linalg.inv(scan.affine) @ labels.affine)[:3]
    whole = np.rint(mapping).astype(int)
    error = np.abs(mapping - whole) @ (*labels.shape, 1)
    is_turned_only = np.array_equal(whole[:, :3] @ whole[:, :3].T, np.eye(3))
    if error.max() > 2 * _TOLERANCE_VOXELS or not is_turned_only:
        return None
    inside = np.nonzero(labels.voxels)
    indices = whole[:, :3] @ inside + whole[:, 3:]
    if (indices < 0).any() or (scan.shape <= indices.T).any():
        return None
    voxels = np.zeros(scan.shape, np.uint16, "F")
    voxels[tuple(indices)] = labels.voxels[inside]
    return voxels
