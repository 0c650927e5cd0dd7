"""Where ISMRMRD lines lie in k-space: by the centre that the headers give, unless the signal peaks far from it.

Converters often write the middle of the matrix or of the line as the centre, whatever partial Fourier left out.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrigui.scans.formats.raw.header import Header
from mrigui.scans.formats.raw.mrd_lines import (
    FRAME_COUNTERS,
    PARTITION,
    REVERSED,
    STEP,
    Lines,
    Places,
    flagged,
    group_numbers,
)
from mrigui.scans.voxels import Array

_PROBED_SLICES = 3
_SPIKE_WINDOW = 5
_LEAST_PEAK_OVER_MEDIAN = 4
# An uneven field moves the peak a little. These shares of the matrix are more than that, and less than partial Fourier.
_DRIFT_SHARE = 1 / 32
_DRIFT_SHARE_TO_GROW = 1 / 16
_LEAST_DRIFT = 3


class _Axis(NamedTuple):
    """What was measured along one axis of k-space."""

    measured: Array
    """The numbers of the lines or of the samples, in order."""
    peak: int | None
    """The number at which the signal peaks, if it clearly does."""
    size: int
    """The size of the header's matrix."""
    full_size: int
    """The size that has the image's resolution. It is larger where the matrix counts only what was measured."""

    def fits(self, centre: int, size: int) -> bool:
        """Whether all that was measured lies in a matrix of this size with this centre."""
        return bool(centre - self.measured[0] <= size // 2 and self.measured[-1] - centre < size - size // 2)

    def centre(self, stated: int) -> int:
        """The centre of k-space, which is the `stated` one unless the data contradict it."""
        drift = max(_LEAST_DRIFT, _DRIFT_SHARE * self.size)
        if self.peak is None or abs(self.peak - stated) <= drift:
            return stated
        found = self._usual_centre_near(self.peak, drift)
        if self.fits(found, self.size) or not self.fits(stated, self.size):
            return found
        # In a full matrix, the centre changes only the image's phase.
        if len(self.measured) == self.size and not self.fits(found, self.full_size):
            return stated
        return found if abs(found - stated) >= _DRIFT_SHARE_TO_GROW * self.size else stated

    def _usual_centre_near(self, peak: int, drift: float) -> int:
        """The centre near the peak that makes the data symmetric or end at a matrix's edge, or else the peak itself."""
        first = int(self.measured[0])
        end = int(self.measured[-1]) + 1
        usual = [(first + end) // 2]
        # An undersampled scan may skip the outermost lines too.
        skipped = range(np.diff(self.measured).max())
        for size, margin in itertools.product((self.size, self.full_size), skipped):
            usual += [first - margin + size // 2, end + margin - (size - size // 2)]
        nearest = min(usual, key=lambda centre: abs(centre - peak))
        return nearest if abs(nearest - peak) <= drift else peak


def places_of(lines: Lines, header: Header) -> Places:
    """Where the lines lie, with a note on each centre that the data contradict."""
    notes = []
    phase = _phase_axis(lines, header)
    stated_step = stated_centre_step(lines, header)
    centre_step = phase.centre(stated_step)
    if centre_step != stated_step:
        notes.append(_moved("line", stated_step, centre_step))

    partitions = np.zeros(len(lines), int)
    if lines.is_3d:
        numbers = lines.signed(PARTITION)
        size = int(header.encoded_matrix[2])
        stated_partition = header.centre_partition or (0 if numbers.min() < 0 else size // 2)
        centre_partition = _Axis(np.unique(numbers), peak_step(lines, PARTITION), size, size).centre(stated_partition)
        if centre_partition != stated_partition:
            notes.append(_moved("partition", stated_partition, centre_partition))
        partitions = numbers - centre_partition

    starts = np.zeros(len(lines), int)
    fields = (lines.heads[name] for name in ("center_sample", "discard_pre"))
    kinds = group_numbers(flagged(lines.heads, REVERSED), lines.lengths, *fields)
    for kind in np.unique(kinds):
        alike = lines.where(kinds == kind)
        readout = _readout_axis(alike, header)
        stated_sample = _stated_centre_sample(alike, readout)
        centre_sample = readout.centre(stated_sample)
        if centre_sample != stated_sample:
            notes.append(_moved("sample", stated_sample, centre_sample))
        starts[kinds == kind] = -centre_sample
    return Places(starts, starts + lines.lengths, lines.steps - centre_step, partitions, tuple(dict.fromkeys(notes)))


def reference_places(lines: Lines, header: Header) -> Places:
    """Where the lines of a separate calibration scan lie. They may be numbered as the image's are, or on their own."""
    places = places_of(lines, header)
    return places._replace(steps=_around_centre(places.steps), partitions=_around_centre(places.partitions))


def _around_centre(steps: Array) -> Array:
    """The steps of a calibration scan, which lies around the centre however weak its peak is."""
    middle = (steps.min() + steps.max() + 1) // 2
    return steps if abs(middle) <= np.ptp(steps) / 4 else steps - middle


def stated_centre_step(lines: Lines, header: Header) -> int:
    """The step that passes through the centre by the header, or the middle of the matrix if it gives none."""
    size = int(header.encoded_matrix[1])
    first = int(lines.steps.min())
    centre = header.centre_line or (0 if first < 0 else size // 2)
    spans_the_matrix = np.ptp(lines.steps) + 1 == size
    # A centre that is one line off would only widen the matrix.
    if spans_the_matrix and abs(centre - size // 2) <= 1:
        return first + size // 2
    return centre


def peak_step(lines: Lines, counter: str = STEP) -> int | None:
    """The step at which the signal peaks, if it clearly does."""
    probe = _probe(lines)
    steps, step_of_line = np.unique(probe.signed(counter), return_inverse=True)
    energies = [power.sum() for power in _powers(probe)]
    peak = _peak_of(np.bincount(step_of_line, energies) / np.bincount(step_of_line))
    return None if peak is None else int(steps[peak])


def _stated_centre_sample(alike: Lines, readout: _Axis) -> int:
    """The centre that the headers give to lines of one kind, counted in the line as `Lines.samples` gives it.

    For a reversed line, writers count it either as the line is stored or as it is once turned, so the peak decides.
    """
    head = alike.heads[0]
    length = len(readout.measured)
    centre = int(head["center_sample"]) - int(head["discard_pre"])
    # A centre that is unset, or that is a sample off in a whole line, would only widen the matrix.
    if not head["center_sample"] or (length == readout.size and abs(centre - length // 2) <= 1):
        return length // 2
    if not flagged(head, REVERSED):
        return centre
    turned = length - 1 - centre
    if readout.peak is not None and abs(centre - readout.peak) < abs(turned - readout.peak):
        return centre
    return turned


def _phase_axis(lines: Lines, header: Header) -> _Axis:
    return _Axis(np.unique(lines.steps), peak_step(lines), int(header.encoded_matrix[1]), int(header.full_matrix[1]))


def _readout_axis(alike: Lines, header: Header) -> _Axis:
    power = np.asarray(sum(_powers(_probe(alike))))
    return _Axis(np.arange(len(power)), _peak_of(power), int(header.encoded_matrix[0]), int(header.full_matrix[0]))


def _probe(lines: Lines) -> Lines:
    """The lines of a few slices in the first frame, whose echo is the earliest and so has drifted least."""
    first_frame = lines.where(lines.groups(*FRAME_COUNTERS) == 0)
    slices = first_frame.groups("slice")
    probed = (np.arange(_PROBED_SLICES) + 0.5) * (slices.max() + 1) // _PROBED_SLICES
    return first_frame.where(np.isin(slices, probed))


def _powers(lines: Lines) -> Iterator[Array]:
    """Each line's power at each sample, summed over the coils."""
    magnitudes = (np.nan_to_num(np.abs(line), posinf=0) for line in lines.samples())
    return (np.square(magnitude, dtype=float).sum(0) for magnitude in magnitudes)


def _peak_of(power: Array) -> int | None:
    """The index of a clear peak, or None. A spike is too narrow to count, and a rise towards one end is no peak."""
    if len(power) <= _SPIKE_WINDOW:
        return None
    windows = sliding_window_view(power, _SPIKE_WINDOW)
    levels = np.median(windows, axis=1)
    strongest = int(levels.argmax())
    peak = strongest + int(windows[strongest].argmax())
    is_clear = levels[strongest] > _LEAST_PEAK_OVER_MEDIAN * np.median(power)
    return peak if is_clear and 0 < peak < len(power) - 1 else None


def _moved(unit: str, stated: int, found: int) -> str:
    return f"The centre of k-space is taken to be {unit} {found}, where the signal peaks. The header implies {stated}."
