"""ISMRMRD acquisitions, each one line of k-space: their flags, counters and samples."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrigui.scans.voxels import Array

# The flags of an acquisition, which ISMRMRD counts from 1.
NOISE = 19
CALIBRATION = 20
CALIBRATION_AND_IMAGE = 21
REVERSED = 22
PHASE_CORRECTION = 24
NAVIGATORS_AND_CORRECTIONS = (23, PHASE_CORRECTION, 26, 27, 28, 29, 30, 31)
COMPRESSED = (53, 54, 55, 56)

FRAME_COUNTERS = ("set", "repetition", "phase", "contrast")
USER_COUNTERS = tuple(f"user_{number}" for number in range(8))
STEP = "kspace_encode_step_1"
PARTITION = "kspace_encode_step_2"
_LINES_AT_ONCE = 1024


def flagged(heads: Array, *flags: int) -> Array:
    """Which of these acquisition headers have any of these flags."""
    bits = sum(1 << (flag - 1) for flag in flags)
    return np.asarray((heads["flags"] & np.uint64(bits)) > 0)


def group_numbers(*columns: Array) -> Array:
    """Number the distinct rows of these columns from 0, in sorted order, and give each row's number."""
    _, numbers = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return numbers.ravel()


class Places(NamedTuple):
    """Where each line lies, counted from the centre of k-space."""

    starts: Array
    """Its first sample, along the readout."""
    ends: Array
    """One past its last sample."""
    steps: Array
    """Its phase-encoding step."""
    partitions: Array
    """Its step along the second phase-encoding axis, which is zero in a 2D scan."""
    notes: tuple[str, ...]
    """Where the header's centre was not followed."""


@dataclass(frozen=True)
class Lines:
    """Some of a file's acquisitions. Their samples stay in the file until they are asked for."""

    read: Callable[[Array], Iterable[Array]]
    """Gives the samples of these rows of the file, coil after coil."""
    rows: Array
    """Each line's row in the file."""
    heads: Array
    """Each line's acquisition header."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def steps(self) -> Array:
        """Each line's phase-encoding step."""
        return self.signed(STEP)

    @property
    def is_3d(self) -> bool:
        """Whether the lines lie in several partitions."""
        return bool(np.ptp(self.counter(PARTITION)))

    @property
    def lengths(self) -> Array:
        """How many samples each line has, without those that are marked to be discarded."""
        kept = self.heads["number_of_samples"].astype(int) - self.heads["discard_pre"] - self.heads["discard_post"]
        return np.asarray(kept)

    def counter(self, name: str) -> Array:
        """Each line's value of an encoding counter, such as `slice` or `user_0`."""
        if name in USER_COUNTERS:
            return np.asarray(self.heads["idx"]["user"][:, USER_COUNTERS.index(name)], int)
        return np.asarray(self.heads["idx"][name], int)

    def signed(self, name: str) -> Array:
        """Each line's `STEP` or `PARTITION`. The fields are unsigned, so a step below zero is stored wrapped around."""
        return np.asarray(self.counter(name).astype(np.int16), int)

    def groups(self, *counters: str) -> Array:
        """Number the lines so that those which agree in all of these counters share a number."""
        return group_numbers(*map(self.counter, counters))

    def where(self, chosen: Array) -> "Lines":
        """The lines for which `chosen` is true."""
        return replace(self, rows=self.rows[chosen], heads=self.heads[chosen])

    def samples(self) -> Iterator[Array]:
        """Read each line as (coil, sample), without the samples that are marked to be discarded."""
        for first in range(0, len(self), _LINES_AT_ONCE):
            part = slice(first, first + _LINES_AT_ONCE)
            for head, values in zip(self.heads[part], self.read(self.rows[part]), strict=True):
                line = values.view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])
                line = line[:, head["discard_pre"] : line.shape[1] - int(head["discard_post"])]
                yield line[:, ::-1] if flagged(head, REVERSED) else line

    def to_kspace(self, places: Places, frames: Array, slice_heads: Array, shape: tuple[int, ...]) -> Array:
        """Sort the lines into an array of (frame, slice, coil, readout, phase).

        A sample that was measured more than once gets the mean, and one that lies outside `shape` is left out.
        """
        frame_count, slice_count, _, readout_size, phase_size = shape
        kspace = np.zeros(shape, np.complex64)
        counts = np.zeros((frame_count, slice_count, 1, readout_size, phase_size), np.float32)
        slice_indices = {number: index for index, number in enumerate(slice_heads["idx"]["slice"])}
        starts = places.starts + readout_size // 2
        ends = places.ends + readout_size // 2
        steps = places.steps + phase_size // 2
        for row, line in enumerate(self.samples()):
            slice_index = slice_indices.get(self.heads[row]["idx"]["slice"])
            if slice_index is None or not 0 <= steps[row] < phase_size:
                continue
            low = max(0, starts[row])
            high = min(readout_size, ends[row])
            inside = line[:, low - starts[row] : high - starts[row]]
            kspace[frames[row], slice_index, :, low:high, steps[row]] += inside
            counts[frames[row], slice_index, :, low:high, steps[row]] += 1
        kspace /= np.maximum(counts, 1)
        return kspace
