"""The scale of intensities that the network works in."""

import numpy as np
from torch import Tensor

from mrigui.scans.voxels import Array
from mrigui.tasks.brain.classes import Class

_GAIN = 4.0


def tissue_level(intensities: Array, classes: Array) -> float:
    """The intensity that is scaled to 1: midway between the medians of the white matter and the cortex."""
    medians = [np.median(intensities[classes == each]) for each in (Class.WHITE_MATTER, Class.CORTEX)]
    return float(np.mean(medians))


def family_of(intensities: Array, classes: Array) -> str:
    """Tell whether a scan is T1, T2 or FLAIR, by how bright its tissues are."""
    white = np.median(intensities[classes == Class.WHITE_MATTER])
    cortex = np.median(intensities[classes == Class.CORTEX])
    if cortex < white:
        return "T1"
    in_ventricles = intensities[classes == Class.LATERAL_VENTRICLE]
    return "T2" if np.count_nonzero(in_ventricles > cortex) > len(in_ventricles) / 2 else "FLAIR"


def as_input(scaled: Tensor) -> Tensor:
    """Turn scaled intensities into the network's input. It is 0 at the tissue level, and flattens far from that."""
    offsets = scaled.clamp(min=0) - 1
    return _GAIN * offsets / (1 + offsets.abs())
