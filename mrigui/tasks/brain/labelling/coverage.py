"""How much of each structure a scan holds, going by where the atlas expects it."""

from dataclasses import dataclass

import numpy as np
import scipy

from mrigui.scans.intensity import nonzero_box
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.atlas import VOXEL_MM, Atlas, priors_at
from mrigui.tasks.brain.classes import BRAIN, NUMBERS, Class
from mrigui.tasks.brain.labelling.placing import Placed
from mrigui.tasks.brain.labelling.signal import transformed
from mrigui.tasks.brain.labelling.view import grid

_STEP_VOXELS = 2
_SLACK_MM = 4.0
"""A real brain's surface is often this far from the atlas's, so a stripped scan's blank is not counted that close."""
_CUT_OFF_SHARE = 0.02
_BROAD_FACE = 0.25
"""Of the face of a cube with the structure's volume."""
_SKULL_CELLS = (2, 5)
"""From how many cells outside the atlas's fluid, and to how many, the skull and the scalp lie."""
_DARK = 0.02


@dataclass(frozen=True)
class Coverage:
    """What is missing from a scan."""

    missing: dict[int, float]
    """The missing share of each of FreeSurfer's numbers."""
    of_brain: float
    """The missing share of the whole brain."""
    is_stripped: bool

    @property
    def cut_off(self) -> list[int]:
        """The numbers of the structures that the scan does not hold whole."""
        numbers = {number for number, share in self.missing.items() if share > _CUT_OFF_SHARE}
        if self.is_stripped:
            numbers.add(NUMBERS[Class.FLUID][0])
        return sorted(numbers)


def coverage_of(placed: Placed, atlas: Atlas) -> Coverage:
    """Compare the atlas with the field of view, and with any part of it that was blanked."""
    in_atlas = grid(_STEP_VOXELS, placed.signal.voxels.device)
    positions = transformed(np.linalg.inv(placed.to_atlas), in_atlas)
    is_held = placed.signal.holds(positions).cpu().numpy()
    intensities = placed.signal.at(positions).cpu().numpy()
    slack = round(_SLACK_MM / (_STEP_VOXELS * VOXEL_MM))
    has_signal = scipy.ndimage.binary_fill_holes(scipy.ndimage.binary_dilation(intensities > 0, iterations=slack))
    priors = priors_at(atlas.probabilities, in_atlas.cpu()).numpy()
    is_stripped = _is_stripped(priors, intensities, is_held)
    # A stripped scan is often cropped to the brain, so its edge gets the slack too.
    is_missing = ~has_signal if is_stripped else ~(has_signal & is_held)

    half = len(priors) // 2
    halves = (slice(half), slice(half, None))
    expected = np.array([priors[side].sum((0, 1, 2), dtype=float) for side in halves])
    lacking = np.array([priors[side][is_missing[side]].sum(0, dtype=float) for side in halves])
    missing = {}
    for each in (*BRAIN, Class.FLUID):
        for number in NUMBERS[each]:
            sides = np.equal(NUMBERS[each], number)
            missing[number] = float(lacking[sides, each].sum() / max(expected[sides, each].sum(), 1))
    # Lesions are counted whole only if the white matter is.
    missing[NUMBERS[Class.LESION][0]] = max(missing[number] for number in NUMBERS[Class.WHITE_MATTER])
    return Coverage(missing, float(lacking[:, BRAIN].sum() / expected[:, BRAIN].sum()), is_stripped)


def reaching_the_edge(numbers: Array, scan: Volume, is_stripped: bool) -> set[int]:
    """The numbers of the structures that have a broad face on the edge of a scan's non-zero box.

    This finds a shallow cut, which is less than heads differ from the atlas by.
    """
    inside = numbers[nonzero_box(scan.voxels)]
    voxel_size = scan.spacing.prod()
    typical_areas = (np.bincount(inside[inside > 0], minlength=1) * voxel_size) ** (2 / 3)
    found: set[int] = set()
    for axis, thickness in enumerate(scan.spacing):
        # A stripped brain touches its box by nature, and the more broadly the thicker its last slice is.
        allowance = max(1, thickness / 2) if is_stripped else 1
        for end in (0, -1):
            face = inside.take(end, axis)
            areas = np.bincount(face[face > 0], minlength=len(typical_areas)) * voxel_size / thickness
            found.update(np.flatnonzero(areas > allowance * _BROAD_FACE * typical_areas).tolist())
    return found


def _is_stripped(priors: Array, intensities: Array, is_held: Array) -> bool:
    """Whether most of the shell in which the skull and the scalp should lie is blank."""
    is_inside = priors[..., Class.BACKGROUND] < 0.5
    nearer, further = (scipy.ndimage.binary_dilation(is_inside, iterations=cells) for cells in _SKULL_CELLS)
    shell = further & ~nearer & is_held
    return bool(np.count_nonzero(intensities[shell] < _DARK) > 0.6 * shell.sum())
