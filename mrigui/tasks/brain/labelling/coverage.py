"""How much of each structure a scan holds, going by where the atlas expects it."""

from dataclasses import dataclass

import numpy as np
import scipy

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
_SKULL_CELLS = 5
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


def _is_stripped(priors: Array, intensities: Array, is_held: Array) -> bool:
    """Whether most of the shell in which the skull and the scalp should lie is blank."""
    is_inside = priors[..., Class.BACKGROUND] < 0.5
    shell = scipy.ndimage.binary_dilation(is_inside, iterations=_SKULL_CELLS) & ~is_inside & is_held
    return bool(np.count_nonzero(intensities[shell] < _DARK) > 0.6 * shell.sum())
