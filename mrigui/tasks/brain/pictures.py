"""A picture of a label map, for the check of a training folder."""

import nibabel as nib
import numpy as np

from mrigui.engine.events import Picture
from mrigui.scans.freesurfer import NAMES
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.classes import CLASS_OF_NUMBER
from mrigui.tasks.label_pictures import outlined, telling_slice


def head_picture(numbers: Array, affine: Array) -> Picture:
    """Draw the slice that holds most of the brain, in the labels' colours."""
    upright = nib.apply_orientation(numbers, nib.io_orientation(affine))
    shown = upright[telling_slice(CLASS_OF_NUMBER[upright] > 0, np.array([1, 1, 2]))]
    return outlined(np.zeros(shown.shape), shown, filled=True, names=NAMES)
