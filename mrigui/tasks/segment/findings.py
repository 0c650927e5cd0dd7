"""What a segmentation says beside its labels."""

from collections.abc import Collection

import numpy as np
import scipy

from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.blueprint import Inputs

OUTPUT = "labels"


def volumes_found(labels: Volume, cut_off: Collection[str]) -> dict[str, object]:
    """The volume of each structure that is whole, and the names of those that are not.

    There are no volumes if the size of the voxels is not known.
    """
    measured = structures(labels) if labels.calibrated else []
    millilitres = {each.name: round(each.millilitres, 3) for each in measured if each.name not in cut_off}
    return {"millilitres": millilitres, "cut_off": list(cut_off)}


def cut_off_doubt(names: Collection[str]) -> str:
    """Say that these structures have no volume, and why."""
    return f"The edge of the scan or of the box cuts through {', '.join(names)}, so no volume is given for that."


def confidence_map(probabilities: Array, inputs: Inputs, kind: str) -> Array:
    """Reduce probabilities of shape (output, x, y, z) to the map that the setting `confidence` asks for.

    That is the probability of any structure, or the entropy -sum(p log p) over its largest possible value. Nested
    regions are each a yes or a no, so the largest of their probabilities or entropies is taken.
    """
    is_nested = bool(inputs.regions)
    if kind == "probability":
        return np.asarray(probabilities.max(0) if is_nested else 1 - probabilities[0])
    probabilities = probabilities.clip(0, 1)
    if is_nested:
        of_each_region = scipy.special.entr(probabilities) + scipy.special.entr(1 - probabilities)
        return np.asarray(of_each_region.max(0) / np.log(2))
    return np.asarray(scipy.special.entr(probabilities).sum(0) / np.log(len(probabilities)))
