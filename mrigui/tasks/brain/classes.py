"""The classes that the network tells apart. They have no side, which is an output of its own."""

from enum import IntEnum

import numpy as np

from mrigui.scans.labels import PENDING
from mrigui.scans.voxels import Array


class Class(IntEnum):
    """One of the network's classes, by its place among the outputs."""

    BACKGROUND = 0
    WHITE_MATTER = 1
    CORTEX = 2
    LATERAL_VENTRICLE = 3
    TEMPORAL_HORN = 4
    CEREBELLAR_WHITE_MATTER = 5
    CEREBELLAR_CORTEX = 6
    THALAMUS = 7
    CAUDATE = 8
    PUTAMEN = 9
    PALLIDUM = 10
    HIPPOCAMPUS = 11
    AMYGDALA = 12
    ACCUMBENS = 13
    VENTRAL_DIENCEPHALON = 14
    THIRD_VENTRICLE = 15
    FOURTH_VENTRICLE = 16
    BRAIN_STEM = 17
    FLUID = 18
    LESION = 19


CLASS_COUNT = len(Class)
SIDE_OUTPUT = CLASS_COUNT
"""The network's last output, which is positive on the right."""
NUMBERS = {
    Class.BACKGROUND: (0, 0),
    Class.WHITE_MATTER: (2, 41),
    Class.CORTEX: (3, 42),
    Class.LATERAL_VENTRICLE: (4, 43),
    Class.TEMPORAL_HORN: (5, 44),
    Class.CEREBELLAR_WHITE_MATTER: (7, 46),
    Class.CEREBELLAR_CORTEX: (8, 47),
    Class.THALAMUS: (10, 49),
    Class.CAUDATE: (11, 50),
    Class.PUTAMEN: (12, 51),
    Class.PALLIDUM: (13, 52),
    Class.HIPPOCAMPUS: (17, 53),
    Class.AMYGDALA: (18, 54),
    Class.ACCUMBENS: (26, 58),
    Class.VENTRAL_DIENCEPHALON: (28, 60),
    Class.THIRD_VENTRICLE: (14, 14),
    Class.FOURTH_VENTRICLE: (15, 15),
    Class.BRAIN_STEM: (16, 16),
    Class.FLUID: (24, 24),
    Class.LESION: (77, 77),
}
"""FreeSurfer's number for each class, on the left and on the right."""
NUMBER_TABLE = np.array([NUMBERS[each] for each in Class], np.uint8)
"""The same as (class, side)."""
UNKNOWN_NUMBER = 255
"""Marks the voxels of a label map that are neither learnt from nor scored."""
WHITE_MATTER_OF_NO_SIDE = 251
"""One of FreeSurfer's numbers for the corpus callosum."""
VENTRICLES = (Class.LATERAL_VENTRICLE, Class.TEMPORAL_HORN, Class.THIRD_VENTRICLE, Class.FOURTH_VENTRICLE)
OUTSIDE_BRAIN = (Class.BACKGROUND, Class.FLUID)
BRAIN = tuple(each for each in Class if each not in OUTSIDE_BRAIN)
WHITE_TRACTS = (Class.WHITE_MATTER, Class.CEREBELLAR_WHITE_MATTER, Class.BRAIN_STEM)
"""Where a white-matter lesion can lie."""

# A label map says more than the classes do. Its tissues are the classes, and then these, which are drawn differently.
CHOROID_PLEXUS = CLASS_COUNT
BONE = CLASS_COUNT + 1
UNKNOWN = CLASS_COUNT + 2
FIRST_OTHER_TISSUE = CLASS_COUNT + 3
TISSUE_COUNT = 64
IGNORED = -100
"""The class of a point that is not learnt from."""

_LEFT = 0
_RIGHT = 1
NO_SIDE = 2
_FURTHER_NUMBERS: dict[int, tuple[list[int], list[int]]] = {
    Class.WHITE_MATTER: ([30, *range(3000, 4000), 5001], [62, *range(4000, 5000), 5002]),  # vessels and parcels
    Class.CORTEX: (list(range(1000, 2000)), list(range(2000, 3000))),
    Class.LESION: ([25, 78], [57, 79]),
    CHOROID_PLEXUS: ([31, 136, 137], [63, 163, 164]),
}
_FURTHER_MIDLINE_NUMBERS: dict[int, list[int]] = {
    Class.WHITE_MATTER: [251, 252, 253, 254],  # the corpus callosum
    Class.FLUID: [72],
    BONE: [165, 215, 515],
    UNKNOWN: [UNKNOWN_NUMBER],
}


def _tissues_and_sides() -> tuple[Array, Array]:
    """The tissue and the side of each of FreeSurfer's numbers. Any other number is some tissue outside the brain."""
    numbers = np.arange(PENDING + 1)
    tissues = (FIRST_OTHER_TISSUE + numbers % (TISSUE_COUNT - FIRST_OTHER_TISSUE)).astype(np.uint8)
    sides = np.full(len(numbers), NO_SIDE, np.uint8)
    for each, (left, right) in NUMBERS.items():
        tissues[[left, right]] = each
        if left != right:
            sides[[left, right]] = [_LEFT, _RIGHT]
    for tissue, (on_left, on_right) in _FURTHER_NUMBERS.items():
        tissues[on_left + on_right] = tissue
        sides[on_left] = _LEFT
        sides[on_right] = _RIGHT
    for tissue, on_midline in _FURTHER_MIDLINE_NUMBERS.items():
        tissues[on_midline] = tissue
    return tissues, sides


def _classes_of_tissues() -> Array:
    classes = np.full(TISSUE_COUNT, Class.BACKGROUND, np.int64)
    classes[:CLASS_COUNT] = list(Class)
    classes[CHOROID_PLEXUS] = Class.LATERAL_VENTRICLE
    classes[UNKNOWN] = IGNORED
    return classes


TISSUE_OF_NUMBER, SIDE_OF_NUMBER = _tissues_and_sides()
CLASS_OF_TISSUE = _classes_of_tissues()
CLASS_OF_NUMBER = CLASS_OF_TISSUE[TISSUE_OF_NUMBER].astype(np.int8)
