"""The traits of one labelled case: a few numbers that can be compared between training and inference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from mrigui.scans.contrasts import contrast_of
from mrigui.scans.intensity import even_grid, finite_sample, nonzero_box
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import CUBIC_MM_PER_ML, Array, Region

THUMBNAIL_SIDE = 6
_SAMPLES_PER_CELL = 4
"""Along each axis of a thumbnail's cell."""
_SURROUNDINGS = 0.1
"""How far a thumbnail reaches past the structures on each side, as a share of their size."""
_RANKED_VOXELS = 200_000
_PERCENTILES = (10, 25, 50, 75, 90)
_MOST_CONNECTED_VOXELS = 500_000


@dataclass(frozen=True)
class ChannelTraits:
    """What one scan of a case is like."""

    contrast: str | None
    """As its name or header gives it."""
    voxel_sides: tuple[float, ...]
    """In mm, the shortest first."""
    histogram: Array
    """Where the quartiles and the median lie between the 10th percentile (0) and the 90th (1)."""
    thumbnail: Array | None
    """The structures with their surroundings, in a few cells of mean 0 and length 1. None if there is no structure."""


@dataclass(frozen=True)
class Traits:
    """What a case and its labels are like."""

    channels: tuple[ChannelTraits | None, ...]
    """None stands for a missing contrast."""
    extent: Array
    """The size of the part that is looked at, in mm."""
    millilitres: dict[int, float]
    """The volume of each label that is present."""
    wholeness: dict[int, float]
    """The share of each of those that lies in its largest connected part."""

    def volume_of(self, values: Iterable[int]) -> float:
        """The volume of these labels together, in mL."""
        return sum(self.millilitres.get(value, 0) for value in values)


def traits_of(scans: Sequence[Volume | None], channels: Sequence[Array], labels: Array, spacing: Array) -> Traits:
    """Measure a case. `channels` and `labels` are the part that is looked at, and `scans` are as they were acquired."""
    box = nonzero_box([labels]) if labels.any() else None
    described = tuple(
        _channel_traits(scan, channel, box) if scan else None for scan, channel in zip(scans, channels, strict=True)
    )
    millilitres = {}
    wholeness = {}
    labelled = labels[box].astype(np.uint16, copy=False) if box else np.zeros((1, 1, 1), np.uint16)
    for value, bounds in enumerate(scipy.ndimage.find_objects(labelled), 1):
        if bounds:
            mask = labelled[bounds] == value
            millilitres[value] = float(mask.sum() * spacing.prod() / CUBIC_MM_PER_ML)
            wholeness[value] = _wholeness(mask)
    return Traits(described, spacing * labels.shape, millilitres, wholeness)


def unit_length(cells: Array) -> Array:
    """Cells shifted to a mean of 0 and scaled to a length of 1, so that the product of two is their correlation."""
    centred = cells - cells.mean()
    return np.asarray(centred / (np.linalg.norm(centred) or 1))


def _channel_traits(scan: Volume, channel: Array, box: Region | None) -> ChannelTraits:
    sample = finite_sample(channel, _RANKED_VOXELS)
    tissue = sample[sample != 0] if sample.any() else np.zeros(1)
    low, *middle, high = np.percentile(tissue, _PERCENTILES)
    histogram = (np.array(middle) - low) / ((high - low) or 1)
    thumbnail = _thumbnail(channel, box, (low, high), middle[1]) if box else None
    return ChannelTraits(contrast_of(scan), tuple(sorted(scan.spacing.tolist())), histogram, thumbnail)


def _thumbnail(channel: Array, box: Region, bounds: tuple[float, float], median: float) -> Array:
    """Average a box and its surroundings into cells. Masked voxels count as the median, and none is past `bounds`."""
    indices = []
    for part, size in zip(box, channel.shape, strict=True):
        margin = _SURROUNDINGS * (part.stop - part.start)
        positions = np.linspace(part.start - margin, part.stop - 1 + margin, THUMBNAIL_SIDE * _SAMPLES_PER_CELL)
        indices.append(positions.round().astype(int).clip(0, size - 1))
    samples = channel[np.ix_(*indices)].astype(float)
    samples = np.where(np.isfinite(samples) & (samples != 0), samples, median).clip(*bounds)
    return unit_length(samples.reshape((THUMBNAIL_SIDE, _SAMPLES_PER_CELL) * 3).mean((1, 3, 5)))


def _wholeness(mask: Array) -> float:
    sampled = mask[even_grid(mask.shape, _MOST_CONNECTED_VOXELS)]
    parts, count = scipy.ndimage.label(sampled, np.ones((3, 3, 3)))
    return float(np.bincount(parts[sampled]).max() / sampled.sum()) if count else 1.0
