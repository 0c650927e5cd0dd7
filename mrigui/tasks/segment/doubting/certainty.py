"""How sure a network is of its own labels."""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.voxels import Array
from mrigui.tasks.segment.blueprint import REGION_THRESHOLD

_NEGLIGIBLE = 0.1
"""Lower probabilities are left out, or those of a large background would add up to a structure."""


@dataclass
class Certainty:
    """Sums over a network's probabilities, which grow tile by tile."""

    labelled: float = 0
    expected: float = 0
    expected_in_labelled: float = 0

    def add(self, probabilities: Array) -> None:
        """Take in the probabilities of the structures, without the background's."""
        counted = probabilities[probabilities > _NEGLIGIBLE]
        chosen = counted[counted > REGION_THRESHOLD]
        self.labelled += chosen.size
        self.expected += float(counted.sum(dtype=np.float64))
        self.expected_in_labelled += float(chosen.sum(dtype=np.float64))

    @property
    def expected_dice(self) -> float:
        """The Dice that the labels would have if the probabilities were true. It is 1 if there is nothing to label."""
        total = self.labelled + self.expected
        return 2 * self.expected_in_labelled / total if total else 1
