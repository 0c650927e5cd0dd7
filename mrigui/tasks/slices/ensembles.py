"""Testing an ensemble of reslicers."""

from dataclasses import dataclass, replace

import numpy as np

from mrigui.scans.voxels import Array
from mrigui.tasks.slices.scoring import Tester, Trial


@dataclass(frozen=True)
class MeanTester(Tester):
    """Tries the mean of several networks. Its own `network` and `plan` are the first member's."""

    members: tuple[Tester, ...] = ()

    def trial(self, thin: Array, thick: Array | None, factor: int, aspect: float) -> Trial:
        trials = [member.trial(thin, thick, factor, aspect) for member in self.members]
        # Each fold has measured the scanner's gain on its own scans.
        gains = [member.plan.gain / self.plan.gain for member in self.members]
        outputs = [gain * trial.output for gain, trial in zip(gains, trials, strict=True)]
        return replace(trials[0], output=np.mean(outputs, 0))


def joined(testers: list[Tester]) -> Tester:
    """One tester for a model's members."""
    first, *others = testers
    return MeanTester(first.network, first.plan, first.tiler, members=tuple(testers)) if others else first
