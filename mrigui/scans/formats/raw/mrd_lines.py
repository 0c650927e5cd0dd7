"""ISMRMRD acquisitions, each one line of k-space: what they are for, and where they belong."""

from dataclasses import dataclass
from typing import NamedTuple

import h5py
import numpy as np

from mrigui.scans.formats.raw.header import Header
from mrigui.scans.voxels import Array

# The flags of an acquisition, which ISMRMRD counts from 1.
NOISE = 19
CALIBRATION = 20
CALIBRATION_AND_IMAGE = 21
_REVERSED = 22
NAVIGATORS_AND_CORRECTIONS = (23, 24, 26, 27, 28, 29, 30, 31)

_FRAME_COUNTERS = ("set", "repetition", "phase", "contrast")
_LINES_AT_ONCE = 1024


def flagged(heads: Array, *flags: int) -> Array:
    """Which of these acquisition headers have any of these flags."""
    bits = sum(1 << (flag - 1) for flag in flags)
    return np.asarray((heads["flags"] & np.uint64(bits)) > 0)


class Places(NamedTuple):
    """Where each line lies, counted from the centre of k-space."""

    starts: Array
    """Its first sample, along the readout."""
    ends: Array
    """One past its last sample."""
    steps: Array
    """Its phase-encoding step."""


@dataclass(frozen=True)
class Lines:
    """Some of a file's acquisitions. Their samples stay in the file until they are asked for."""

    dataset: h5py.Dataset
    rows: Array
    """Each line's row in the dataset."""
    heads: Array
    """Each line's acquisition header."""

    def where(self, chosen: Array) -> "Lines":
        """The lines for which `chosen` is true."""
        return Lines(self.dataset, self.rows[chosen], self.heads[chosen])

    def samples(self, part: slice = slice(None)) -> list[Array]:
        """Read each line as (coil, sample), without the samples that are marked to be discarded."""
        lines = []
        for head, values in zip(self.heads[part], self.dataset.fields("data")[self.rows[part]], strict=True):
            line = values.view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])
            line = line[:, head["discard_pre"] : line.shape[1] - int(head["discard_post"])]
            lines.append(line[:, ::-1] if flagged(head, _REVERSED) else line)
        return lines

    def places(self, header: Header, matrix: Array) -> Places:
        """Where the lines lie, in a k-space whose size the header gives as `matrix`."""
        discarded_before = self.heads["discard_pre"].astype(int)
        discarded_after = self.heads["discard_post"].astype(int)
        lengths = self.heads["number_of_samples"].astype(int) - discarded_before - discarded_after
        centres = self.heads["center_sample"].astype(int)
        # A centre that is unset, or that is a sample off in a whole line, would only widen the matrix.
        nearly_centred = np.abs(centres - discarded_before - lengths // 2) <= 1
        taken_as_centred = (centres == 0) | ((lengths == matrix[0]) & nearly_centred)
        starts = np.where(taken_as_centred, -(lengths // 2), discarded_before - centres)

        steps = self.heads["idx"]["kspace_encode_step_1"].astype(int)
        middle = matrix[1] // 2
        centre_step = header.centre_line or middle
        spans_the_matrix = np.ptp(steps) + 1 == matrix[1]
        if abs(centre_step - middle) <= 1 and spans_the_matrix:
            centre_step = steps.min() + middle
        return Places(starts, starts + lengths, steps - centre_step)

    def frames(self) -> Array:
        """Each line's frame. Every combination of set, repetition, cardiac phase and contrast is a frame."""
        counters = np.stack([self.heads["idx"][name] for name in _FRAME_COUNTERS], 1)
        _, frames = np.unique(counters, axis=0, return_inverse=True)
        return frames.ravel()

    def slice_heads(self) -> Array:
        """One acquisition header of each slice, in the order in which the slices lie.

        Scanners number slices in the order of measuring, which is often interleaved.
        """
        _, first_lines = np.unique(self.heads["idx"]["slice"], return_index=True)
        heads = self.heads[first_lines]
        depths = heads["position"] @ heads["slice_dir"][0]
        return np.asarray(heads[np.argsort(depths, kind="stable")])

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
        for first_row in range(0, len(self.rows), _LINES_AT_ONCE):
            batch = slice(first_row, first_row + _LINES_AT_ONCE)
            for row, line in enumerate(self.samples(batch), first_row):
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
