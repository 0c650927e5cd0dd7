"""3D k-space as planes that can each be reconstructed alone.

The readout is fully sampled. After a Fourier transform along it, each position has its own 2D k-space of partitions and
lines, and all of them have one mask.
"""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.formats.raw.mrd_lines import Lines, Places
from mrigui.scans.kspace import central_part, coil_images
from mrigui.scans.voxels import Array


@dataclass(frozen=True)
class Slab:
    """The grid of a 3D scan."""

    matrix: tuple[int, int, int]
    """The size of k-space along readout, phase and partitions."""
    positions: int
    """How many positions along the readout are kept."""
    whitening: Array
    """The (coil, coil) matrix that each line is multiplied with."""

    def planes(self, lines: Lines, places: Places, frames: Array) -> tuple[Array, list[str]]:
        """Sort the lines into (frame, position, coil, partition, phase), with a note on any that are not finite.

        Each is transformed as it is read, so the oversampled data is never held whole. Repeated lines get their mean.
        """
        readout_size, phase_size, partition_count = self.matrix
        frame_count = int(frames.max()) + 1
        # A line's values lie side by side, or each would be written to another page of memory.
        sums = np.zeros((frame_count, partition_count, phase_size, len(self.whitening), self.positions), np.complex64)
        counts = np.zeros(sums.shape[:3], np.float32)
        whitening = self.whitening.astype(np.complex64)
        steps = places.steps + phase_size // 2
        partitions = places.partitions + partition_count // 2
        is_inside = (steps >= 0) & (steps < phase_size) & (partitions >= 0) & (partitions < partition_count)
        broken = 0
        for row, line in enumerate(lines.samples()):
            if not np.isfinite(line).all():
                broken += 1
            elif is_inside[row]:
                place = (frames[row], partitions[row], steps[row])
                sums[place] += whitening @ self._profile(line, places.starts[row] + readout_size // 2)
                counts[place] += 1
        sums /= np.maximum(counts, 1)[..., None, None]
        note = f"{broken:,} of its {len(lines):,} lines have NaN or infinite samples: they count as not measured."
        return sums.transpose(0, 4, 3, 1, 2), [note] if broken else []

    def _profile(self, line: Array, start: int) -> Array:
        """The (coil, position) transform of a (coil, sample) line that starts at this sample of the matrix."""
        size = self.matrix[0]
        low = max(0, start)
        high = min(size, start + line.shape[1])
        whole = np.zeros((len(line), size), np.complex64)
        whole[:, low:high] = line[:, low - start : high - start]
        return coil_images(whole, (-1,))[:, central_part(size, self.positions)]
