"""FreeSurfer's numbers, names and colours for the structures of a brain, from its FreeSurferColorLUT.txt."""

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
