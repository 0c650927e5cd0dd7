"""Planning tiles: each is a core, plus a border that is computed and thrown away."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrigui.scans.voxels import Array, Region, within

# Tiles beyond those that memory demands only make the view livelier, so they stop at this many passes over a scan.
_MAX_WORK_FOR_UPDATES = 1.3
# The numbers of cores that are tried along an axis: the fewest and the next few, then more in geometric steps.
_CONSECUTIVE_COUNTS = 4
_COUNT_GROWTH = 1.3
_GROWTH_STEPS = 30
_SIGMAS_PER_WINDOW = 8
_LOWEST_WINDOW_WEIGHT = 1e-3


@dataclass(frozen=True)
class Footprint:
    """What a network needs, along each axis, for a tile to equal the same region of a whole pass."""

    border: tuple[int, ...]
    stride: tuple[int, ...]
    bytes_per_voxel: float
    bears_bfloat16: bool = False
    """Whether it is known to give nearly the same in bfloat16."""


@dataclass(frozen=True)
class TileSource:
    """A network's input that is made tile by tile, so that no whole copy of a scan is needed."""

    shape: tuple[int, ...]
    read: Callable[[Region], Array]
    """Gives the float32 values in a region of `shape`, as (channel, *region)."""

    @classmethod
    def of(cls, values: Array) -> "TileSource":
        """The source that reads from an array of (channel, *space)."""
        return cls(values.shape[1:], lambda region: np.asarray(values[:, *region], np.float32))

    def whole(self) -> Array:
        """Read all of it at once."""
        return self.read(tuple(slice(0, size) for size in self.shape))


@dataclass(frozen=True)
class Tile:
    """A region whose values are kept (the core), and the larger one that the network sees to compute them."""

    core: Region
    padded: Region

    @property
    def core_in_padded(self) -> Region:
        """The core, counted from the corner of the padded region."""
        return within(self.core, self.padded)

    @property
    def form(self) -> tuple[Region, Region]:
        """The padded region and the core, with the tile's place left out. Tiles of one form can share a batch."""
        return within(self.padded, self.padded), self.core_in_padded

    def distance(self, point: Sequence[float]) -> float:
        """The distance in voxels from a point to the core. It is zero inside the core."""
        gaps = [max(part.start - index, index - part.stop + 1, 0) for part, index in zip(self.core, point, strict=True)]
        return math.hypot(*gaps)


def voxels_in(region: Region) -> int:
    """The number of voxels in a region."""
    return math.prod(part.stop - part.start for part in region)


@dataclass(frozen=True)
class _AxisCut:
    """One way to cut an axis."""

    cores: tuple[slice, ...]
    padded: tuple[slice, ...]
    work: int
    """The sum of the padded pieces' lengths."""
    longest: int
    """The length of the longest padded piece."""


class _Plan(NamedTuple):
    """One way to cut a region: a cut of each axis."""

    cuts: tuple[_AxisCut, ...]
    work: int
    """The voxels that go through the network, borders included."""
    tile_count: int


def _rounded_up(length: int, stride: int) -> int:
    return stride * math.ceil(length / stride)


def _cut(part: slice, size: int, length: int, border: int) -> _AxisCut:
    """Cut `part` of an axis of `size` voxels into cores of `length`, each with a border where the axis has room."""
    cores = tuple(slice(start, min(start + length, part.stop)) for start in range(part.start, part.stop, length))
    padded = tuple(slice(max(0, core.start - border), min(size, core.stop + border)) for core in cores)
    lengths = [piece.stop - piece.start for piece in padded]
    return _AxisCut(cores, padded, work=sum(lengths), longest=max(lengths))


def _cuts(part: slice, size: int, border: int, stride: int, longest: int | None) -> list[_AxisCut]:
    """The ways to cut one axis into equal cores that start on the stride, in about geometric steps."""
    strides = math.ceil((part.stop - part.start) / stride)
    fewest = math.ceil(strides / max(1, longest // stride)) if longest else 1
    counts = set(range(fewest, fewest + _CONSECUTIVE_COUNTS))
    counts.update(round(fewest * _COUNT_GROWTH**power) for power in range(_GROWTH_STEPS))
    counts.add(strides)
    lengths = {stride * math.ceil(strides / count) for count in counts}
    return [_cut(part, size, length, _rounded_up(border, stride)) for length in sorted(lengths, reverse=True)]


def plan_tiles(
    shape: Sequence[int],
    footprint: Footprint,
    max_voxels: int,
    updates: int = 1,
    longest: int | None = None,
    region: Region | None = None,
) -> list[Tile]:
    """The tiles that cover `region` with the least work, none over `max_voxels` with its border.

    Where it costs little, there are `updates` of them or more. `longest` limits the side of a core. The list is empty
    if no tile is small enough.
    """
    region = region or tuple(slice(0, size) for size in shape)
    plans = _plans_within(max_voxels, region, shape, footprint, longest)
    if not plans:
        return []
    least_work = min(plan.work for plan in plans)
    most_work = max(_MAX_WORK_FOR_UPDATES * voxels_in(region), least_work)
    affordable = [plan for plan in plans if plan.work <= most_work]
    # As many of the wanted updates as possible, then the least work, then the fewest tiles.
    best = min(affordable, key=lambda plan: (-min(plan.tile_count, updates), plan.work, plan.tile_count))
    cores = itertools.product(*[cut.cores for cut in best.cuts])
    padded_regions = itertools.product(*[cut.padded for cut in best.cuts])
    return [Tile(core, padded) for core, padded in zip(cores, padded_regions, strict=True)]


def _plans_within(
    max_voxels: int, region: Region, shape: Sequence[int], footprint: Footprint, longest: int | None
) -> list[_Plan]:
    """Every combination of the axes' cuts whose largest tile is small enough."""
    cuts_by_axis = [
        _cuts(part, size, border, stride, longest)
        for part, size, border, stride in zip(region, shape, footprint.border, footprint.stride, strict=True)
    ]
    plans = []
    for cuts in itertools.product(*cuts_by_axis):
        if math.prod(cut.longest for cut in cuts) <= max_voxels:
            work = math.prod(cut.work for cut in cuts)
            tile_count = math.prod(len(cut.cores) for cut in cuts)
            plans.append(_Plan(cuts, work, tile_count))
    return plans


def tile_around(point: Sequence[float], side: int, shape: Sequence[int], footprint: Footprint) -> Tile:
    """The tile at a point, with a core of about `side` voxels a side.

    Along an axis that needs no border, a single stride will do.
    """
    cuts = []
    for index, size, border, stride in zip(point, shape, footprint.border, footprint.stride, strict=True):
        length = _rounded_up(side if border else 1, stride)
        centred_start = min(index, size - 1) - (length - 1) / 2
        last_start = (size - 1) // stride * stride
        start = min(stride * max(0, round(centred_start / stride)), last_start)
        core = slice(start, min(start + length, size))
        cuts.append(_cut(core, size, length, _rounded_up(border, stride)))
    return Tile(tuple(cut.cores[0] for cut in cuts), tuple(cut.padded[0] for cut in cuts))


def plan_windows(shape: Sequence[int], size: Sequence[int], overlap: float) -> list[Tile]:
    """Windows of one size at even steps, the last of each axis moved back to end at the edge."""
    pieces_by_axis = []
    for length, side in zip(shape, size, strict=True):
        step = max(1, int(side * (1 - overlap)))
        last_start = length - side
        starts = [*range(0, last_start, step), last_start]
        pieces_by_axis.append([slice(start, start + side) for start in starts])
    return [Tile(region, region) for region in itertools.product(*pieces_by_axis)]


def window_weights(size: Sequence[int], gaussian: bool) -> Array:
    """The weight of each voxel of a window, where windows are averaged: all equal, or a Gaussian.

    The Gaussian's sigma is an eighth of each side. It has a floor, so that the volume's corners keep a weight.
    """
    if not gaussian:
        return np.ones(size, np.float32)
    squares = []
    for indices, side in zip(np.indices(size, sparse=True), size, strict=True):
        centre = (side - 1) / 2
        sigma = side / _SIGMAS_PER_WINDOW
        squares.append(((indices - centre) / sigma) ** 2)
    return np.asarray(np.maximum(np.exp(-sum(squares) / 2), _LOWEST_WINDOW_WEIGHT), np.float32)
