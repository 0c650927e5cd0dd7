"""From a study as a clinic has it to registered, masked brains, which is what a BraTS model learns from."""

from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np
import scipy
from nibabel.affines import from_matvec, voxel_sizes

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, Status
from mrigui.scans.freesurfer import STRUCTURES
from mrigui.scans.geometry.resampling import along_axes
from mrigui.scans.intensity import filled, nonzero_box
from mrigui.scans.labels import PENDING
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.heads.finding import brain_in
from mrigui.tasks.segment.heads.shading import unshaded
from mrigui.tasks.segment.settings import SegmentInference
from mrigui.tasks.segment.study import Study, aligned, doubts_on_coverage, on_one_grid

_CLOSING_MM = 50.0
"""A bay in the brain's outline is what a ball of this radius does not fit into."""
_DEEP_BAY_MM = 4.5
_DOME_MM = 25.0
_MARGIN_MM = 2.0
_COARSE_MM = 3.0
_LARGEST_STRIPPED = 1.35
"""A scan is stripped if it has at most this many times the mask's volume. A head has nearly twice as much."""
_LARGEST_LIKELY_MOVE_MM = 20.0
_TISSUES = (
    ("Cerebral-White-Matter", "Cerebellum-White-Matter", "Brain-Stem"),
    ("Cerebral-Cortex", "Cerebellum-Cortex"),
)


def masked_study(
    scans: dict[str, Volume], settings: SegmentInference, control: Control
) -> Generator[Status | Notice, None, Study]:
    """Register scans to the first, mask the brain and even out its shading. Prepared scans stay as they are."""
    reference = next(iter(scans.values()))
    brain = yield from brain_in(reference, control, settings.device)
    mask = enclosing(brain.mask, reference.affine, brain.midplane)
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
        tissues = _tissues(brain.labels.voxels)
        for contrast, scan in channels.items():
            channels[contrast] = replace(scan, voxels=unshaded(np.where(mask, scan.voxels, 0), tissues))
    masked_reference = next(iter(channels.values()))
    yield from doubts_on_coverage(placed, masked_reference)
    return Study(scans, channels, masked_reference, mask, {"midplane": list(brain.midplane)})


def enclosing(brain: Array, affine: Array, midplane: Sequence[float]) -> Array:
    """A brain's mask with a thin margin, and with whatever may be a tumour that the brain model left out.

    That is a hole, or a bay that the other side does not have. The bays of the skull's base are on both sides, and stay
    out. The work is done on coarse voxels, for speed.
    """
    spacing = voxel_sizes(affine)
    box = nonzero_box(brain, margin=int(np.ceil(2 * _MARGIN_MM / spacing.min())))
    step = np.maximum(1, _COARSE_MM // spacing).astype(int)
    room = np.ceil(_CLOSING_MM / (step * spacing)).astype(int) + 1
    coarse = np.pad(brain[box][:: step[0], :: step[1], :: step[2]], np.column_stack([room, room]))
    corner = [part.start for part in box] - room * step
    coarse_affine = affine @ from_matvec(np.diag(step), corner)

    def distance_to(mask: Array) -> Array:
        return np.asarray(scipy.ndimage.distance_transform_edt(~mask, step * spacing), np.float32)

    closed = distance_to(distance_to(coarse) > _CLOSING_MM) > _CLOSING_MM
    mirroring = np.linalg.inv(coarse_affine) @ _reflection(midplane) @ coarse_affine
    mirrored = scipy.ndimage.affine_transform(coarse, mirroring, order=0)
    bays = closed & mirrored
    # Closing leaves a flat lid on a wide bay. Around a deep one, the other side's outline gives the dome back.
    deep = bays & (distance_to(coarse) > _DEEP_BAY_MM)
    domes = mirrored & (distance_to(deep) < _DOME_MM) if deep.any() else deep
    distance = distance_to(scipy.ndimage.binary_fill_holes(coarse | bays | domes))
    positions = [before + np.arange(size) / by for before, size, by in zip(room, brain[box].shape, step, strict=True)]
    mask = brain.copy()
    mask[box] |= along_axes(distance, positions) < _MARGIN_MM
    return mask


def _reflection(plane: Sequence[float]) -> Array:
    """The 4 × 4 matrix that mirrors positions about the plane a R + b A + c S + d = 0."""
    normal = np.array(plane[:3])
    return np.asarray(np.eye(4) - 2 * np.outer([*normal, 0], plane) / (normal @ normal))


def _tissues(labels: Array) -> Array:
    """From the brain's labels, 1 for white matter, 2 for cortex and 0 for the rest."""
    table = np.zeros(PENDING + 1, np.uint8)
    for number, names in enumerate(_TISSUES, 1):
        sides = [(entry.left, entry.right) for entry in STRUCTURES if entry.name in names]
        table[np.ravel(sides)] = number
    return np.asarray(table[labels])


def _tissue_volume(scan: Volume) -> float:
    return float(np.count_nonzero(np.isfinite(scan.voxels) & (scan.voxels != 0)) * scan.spacing.prod())
