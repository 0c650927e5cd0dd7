"""A picture of a label map, for the check of a training folder."""

import nibabel as nib
import numpy as np

from mrigui.engine.events import Picture
from mrigui.scans.freesurfer import NAMES
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.classes import CLASS_OF_NUMBER
from mrigui.tasks.label_pictures import outlined, telling_slice


def head_picture(numbers: Array, affine: Array, scan: Array | None = None) -> Picture:
    """Draw the slice that holds most of the brain, in the labels' colours or as contours on its `scan`."""
    orientation = nib.io_orientation(affine)
    upright = nib.apply_orientation(numbers, orientation)
    shown = telling_slice(CLASS_OF_NUMBER[upright] > 0, np.array([1, 1, 2]))
    labels = upright[shown]
    if scan is None:
        return outlined(np.zeros(labels.shape), labels, filled=True, names=NAMES)
    return outlined(nib.apply_orientation(scan, orientation)[shown], labels, names=NAMES)
