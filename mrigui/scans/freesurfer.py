"""FreeSurfer's numbers, names and colours for the structures of a brain, from its FreeSurferColorLUT.txt."""

from collections.abc import Mapping
from typing import NamedTuple

Colour = tuple[int, int, int]


class Entry(NamedTuple):
    """One structure. One on the midline has the same number on both sides."""

    left: int
    right: int
    name: str
    colour: Colour


STRUCTURES = (
    Entry(2, 41, "Cerebral-White-Matter", (245, 245, 245)),
    Entry(3, 42, "Cerebral-Cortex", (205, 62, 78)),
    Entry(4, 43, "Lateral-Ventricle", (120, 18, 134)),
    Entry(5, 44, "Inf-Lat-Vent", (196, 58, 250)),
    Entry(7, 46, "Cerebellum-White-Matter", (220, 248, 164)),
    Entry(8, 47, "Cerebellum-Cortex", (230, 148, 34)),
    Entry(10, 49, "Thalamus", (0, 118, 14)),
    Entry(11, 50, "Caudate", (122, 186, 220)),
    Entry(12, 51, "Putamen", (236, 13, 176)),
    Entry(13, 52, "Pallidum", (12, 48, 255)),
    Entry(17, 53, "Hippocampus", (220, 216, 20)),
    Entry(18, 54, "Amygdala", (103, 255, 255)),
    Entry(26, 58, "Accumbens-area", (255, 165, 0)),
    Entry(28, 60, "VentralDC", (165, 42, 42)),
    Entry(14, 14, "3rd-Ventricle", (204, 182, 142)),
    Entry(15, 15, "4th-Ventricle", (42, 204, 164)),
    Entry(16, 16, "Brain-Stem", (119, 159, 176)),
    Entry(24, 24, "CSF", (60, 60, 60)),
    Entry(77, 77, "WM-hypointensities", (200, 70, 255)),
)


def _names() -> dict[int, str]:
    names = {}
    for entry in STRUCTURES:
        if entry.left == entry.right:
            names[entry.left] = entry.name
        else:
            names[entry.left] = f"Left-{entry.name}"
            names[entry.right] = f"Right-{entry.name}"
    return dict(sorted(names.items()))


NAMES = _names()
"""The name of each number."""
COLOURS = {number: entry.colour for entry in STRUCTURES for number in (entry.left, entry.right)}
"""The colour of each number. Both sides have the same."""

# Groups of numbers. They are lists, so that they can index an array.
LESIONS = 77
FLUID_AROUND_BRAIN = 24
CEREBRAL_WHITE_MATTER = [2, 41]
CORTEX = [3, 42]
UPPER_VENTRICLES = [4, 43, 5, 44, 14]
VENTRICLES = [*UPPER_VENTRICLES, 15]
TISSUE = [number for number in NAMES if number not in (*VENTRICLES, FLUID_AROUND_BRAIN, LESIONS)]
BELOW_TENTORIUM = [7, 46, 8, 47, 15, 16]
ABOVE_TENTORIUM = [number for number in NAMES if number not in (*BELOW_TENTORIUM, FLUID_AROUND_BRAIN, LESIONS)]
LEFT = [entry.left for entry in STRUCTURES if entry.left != entry.right]
RIGHT = [entry.right for entry in STRUCTURES if entry.left != entry.right]


def is_used_in(names: Mapping[int, str]) -> bool:
    """Whether a label map with these names is in FreeSurfer's numbers. The user may have renamed or added a few."""
    shared = names.keys() & NAMES.keys()
    return 2 * sum(names[number] == NAMES[number] for number in shared) > len(shared)
