"""From a study as a clinic has it to registered, masked brains, which is what a BraTS model learns from."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np
import scipy

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, Status
from mrigui.scans.geometry.resampling import along_axes
from mrigui.scans.intensity import filled, nonzero_box
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.finding import find_brain
from mrigui.tasks.segment.settings import SegmentInference
from mrigui.tasks.segment.study import Study, aligned, doubts_on_coverage, on_one_grid

_CLOSING_MM = 30.0
"""A bay in the outline, which may be a tumour at the surface, is filled if a ball of this radius does not fit in."""
_MARGIN_MM = 2.0
_CLOSING_VOXEL_MM = 2.0
_LARGEST_STRIPPED = 1.25
"""A scan is stripped if it has at most this many times the mask's volume. A head has nearly twice as much."""
_LARGEST_LIKELY_MOVE_MM = 20.0


def masked_study(
    scans: dict[str, Volume], settings: SegmentInference, control: Control
) -> Generator[Status | Notice, None, Study]:
    """Register scans to the first, and mask the brain. Scans that are stripped and on one grid stay as they are."""
    reference = next(iter(scans.values()))
    yield Status(f"Finding the brain in {reference.name}")
    brain = find_brain(reference, control, settings.device)
    yield from map(Doubt, brain.doubts)
    mask = enclosing(brain.mask, reference.spacing)
    brain_volume = np.count_nonzero(mask) * reference.spacing.prod()
    is_stripped = all(_tissue_volume(scan) <= _LARGEST_STRIPPED * brain_volume for scan in scans.values())
    is_prepared = is_stripped and all(scan.same_grid(reference) for scan in scans.values())

    placed = scans
    if settings.align or not is_prepared:
        placed = yield from aligned(scans, reference, control)
        for contrast, scan in scans.items():
            moved = np.linalg.norm(placed[contrast].centre - scan.centre)
            if moved > _LARGEST_LIKELY_MOVE_MM:
                yield Doubt(f"{scan.name} was moved by {moved:.0f} mm to fit {reference.name}: check that it does.")
    channels = on_one_grid(placed, reference, control)
    if is_stripped:
        mask = np.any([filled(scan.voxels) != 0 for scan in channels.values()], axis=0)
    else:
        channels = {name: replace(scan, voxels=np.where(mask, scan.voxels, 0)) for name, scan in channels.items()}
    masked_reference = next(iter(channels.values()))
    yield from doubts_on_coverage(placed, masked_reference)
    return Study(scans, channels, masked_reference, mask, {"midplane": list(brain.midplane)})


def enclosing(brain: Array, spacing: Array) -> Array:
    """A brain's mask with its bays and holes filled, and a thin margin.

    The brain model knows no tumours, and may leave one out. The work is done on coarse voxels, for speed.
    """
    box = nonzero_box(brain, margin=int(np.ceil(2 * _MARGIN_MM / spacing.min())))
    step = np.maximum(1, _CLOSING_VOXEL_MM // spacing).astype(int)
    coarse = brain[box][:: step[0], :: step[1], :: step[2]]
    coarse_spacing = step * spacing
    room = np.ceil(_CLOSING_MM / coarse_spacing).astype(int) + 1
    padded = np.pad(coarse, np.column_stack([room, room]))
    widened = scipy.ndimage.distance_transform_edt(~padded, coarse_spacing) <= _CLOSING_MM
    depth = scipy.ndimage.distance_transform_edt(scipy.ndimage.binary_fill_holes(widened), coarse_spacing)
    positions = [before + np.arange(size) / by for before, size, by in zip(room, brain[box].shape, step, strict=True)]
    mask = brain.copy()
    mask[box] |= along_axes(depth.astype(np.float32), positions) > _CLOSING_MM - _MARGIN_MM
    return mask


def _tissue_volume(scan: Volume) -> float:
    return float(np.count_nonzero(np.isfinite(scan.voxels) & (scan.voxels != 0)) * scan.spacing.prod())
