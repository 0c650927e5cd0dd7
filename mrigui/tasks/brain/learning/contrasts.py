"""Drawing how bright and how uneven each tissue is, in one of the contrasts that clinics scan.

Wholly random contrasts (SynthSeg, Billot 2023) need days of training. Plausible ones need far less.
"""

from typing import NamedTuple

import numpy as np

from mrigui.scans.voxels import Array
from mrigui.tasks.brain.classes import BONE, CHOROID_PLEXUS, CLASS_COUNT, TISSUE_COUNT, VENTRICLES, Class

Limits = tuple[float, float]


class _Family(NamedTuple):
    """The limits of a contrast's intensities, where white matter is 1."""

    share: float
    cortex: Limits
    fluid: Limits
    lesion: Limits
    plexus: Limits
    rim: Limits
    """How much brighter healthy white matter is where it lines the ventricles."""
    iron: Limits
    """How much iron darkens the pallidum."""
    outside: Limits


_FAMILIES = {
    "T1": _Family(0.55, (0.5, 0.85), (0.08, 0.4), (0.45, 0.82), (0.4, 0.9), (-0.15, 0), (0, 0.02), (0.1, 1.5)),
    "FLAIR": _Family(0.3, (1.04, 1.42), (0.05, 0.55), (1.25, 2.1), (0.7, 1.6), (0.1, 0.7), (0, 0.3), (0.1, 2.0)),
    "T2": _Family(0.15, (1.15, 1.8), (1.9, 4.0), (1.4, 2.4), (1.3, 2.6), (0, 0.3), (0, 0.35), (0.1, 2.5)),
}
_WHITENESS: dict[Class, Limits] = {
    Class.WHITE_MATTER: (1, 1),
    Class.CORTEX: (0, 0),
    Class.CEREBELLAR_WHITE_MATTER: (0.65, 1.1),
    Class.CEREBELLAR_CORTEX: (-0.15, 0.3),
    Class.THALAMUS: (0.35, 0.8),
    Class.CAUDATE: (0.05, 0.4),
    Class.PUTAMEN: (0.25, 0.65),
    Class.PALLIDUM: (0.7, 1.05),
    Class.HIPPOCAMPUS: (-0.2, 0.2),
    Class.AMYGDALA: (-0.15, 0.2),
    Class.ACCUMBENS: (-0.05, 0.3),
    Class.VENTRAL_DIENCEPHALON: (0.6, 1.0),
    Class.BRAIN_STEM: (0.6, 1.05),
}
"""Where each structure's intensity lies, from the cortex's at 0 to the white matter's at 1."""
_PUTAMEN_IRON = 0.4
_BRIGHT_LIMBIC_CORTEX = 0.15
_DARK_BONE_SHARE = 0.8


class Contrast(NamedTuple):
    """How one drawn scan looks."""

    family: str
    levels: Array
    """Each tissue's mean intensity, with 1 midway between white matter and cortex."""
    grains: Array
    """How far each tissue's texture strays from that."""
    rim: float


def draw_contrast(rng: np.random.Generator, name: str | None = None) -> Contrast:
    """Draw a contrast of the family that is named, or of any: T1, FLAIR or T2."""
    name = name or str(rng.choice(list(_FAMILIES), p=[family.share for family in _FAMILIES.values()]))
    family = _FAMILIES[name]
    cortex = rng.uniform(*family.cortex)
    fluid = rng.uniform(*family.fluid)
    if name == "T1":
        fluid = min(fluid, 0.55 * cortex)

    levels = rng.uniform(*family.outside, TISSUE_COUNT)
    levels[Class.BACKGROUND] = 0
    for each, limits in _WHITENESS.items():
        levels[each] = cortex + (1 - cortex) * rng.uniform(*limits)
    iron = rng.uniform(*family.iron)
    levels[Class.PALLIDUM] -= iron
    levels[Class.PUTAMEN] -= _PUTAMEN_IRON * iron * rng.random()
    if name == "FLAIR":
        levels[[Class.HIPPOCAMPUS, Class.AMYGDALA]] += rng.uniform(0, _BRIGHT_LIMBIC_CORTEX)
        # Here the brain stem and the cerebellum are often brighter than the white matter above them.
        levels[[Class.BRAIN_STEM, Class.CEREBELLAR_WHITE_MATTER, Class.CEREBELLAR_CORTEX]] += rng.uniform(0, 0.15)
    levels[list(VENTRICLES)] = fluid
    # Around the brain, membranes and vessels run through the fluid.
    levels[Class.FLUID] = fluid + (cortex - fluid) * rng.uniform(0, 0.35)
    levels[Class.LESION] = rng.uniform(*family.lesion)
    if name == "FLAIR":
        levels[Class.LESION] = max(levels[Class.LESION], 1.08 * cortex)
    levels[CHOROID_PLEXUS] = rng.uniform(*family.plexus)
    if rng.random() < _DARK_BONE_SHARE:
        levels[BONE] = rng.uniform(0.02, 0.3)

    grains = levels * rng.uniform(0, 0.6, TISSUE_COUNT)
    grains[:CLASS_COUNT] = rng.uniform(0.05, 0.3) * abs(1 - cortex) + rng.uniform(0, 0.03)
    grains[Class.BACKGROUND] = 0
    grains[Class.WHITE_MATTER] *= rng.uniform(0.3, 1) if name == "T1" else rng.uniform(0.5, 1.5)
    grains[list(VENTRICLES)] *= 0.5
    grains[Class.FLUID] = abs(cortex - fluid) * rng.uniform(0, 0.4)
    grains[Class.LESION] = abs(levels[Class.LESION] - 1) * rng.uniform(0, 0.35)
    tissue_level = (1 + cortex) / 2
    return Contrast(name, levels / tissue_level, grains / tissue_level, rng.uniform(*family.rim) / tissue_level)
