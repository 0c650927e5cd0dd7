"""Planning tiles: each is a core, plus a border that is computed and thrown away."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mrigui.scans.voxels import Array, Region, within

# Tiles beyond those that memory demands only make the view livelier, so they stop at this many passes over a scan.
_MAX_WORK_FOR_UPDATES = 1.3


@dataclass(frozen=True)
class Footprint:
    """What a network needs, along each axis, for a tile to equal the same region of a whole pass."""

    border: tuple[int, ...]
    stride: tuple[int, ...]
    bytes_per_voxel: float


@dataclass(frozen=True)
class TileSource:
    """A network's input that is made tile by tile, so that no whole copy of a scan is needed."""

    shape: tuple[int, ...]
    read: Callable[[Region], Array]
    """From a region of `shape` to float32 values of (channel, *region)."""

    @classmethod
    def of(cls, values: Array) -> "TileSource":
        return cls(values.shape[1:], lambda region: np.asarray(values[:, *region], np.float32))

    def whole(self) -> Array:
        return self.read(tuple(slice(0, size) for size in self.shape))


@dataclass(frozen=True)
class Tile:
    core: Region
    padded: Region

    @property
    def core_in_padded(self) -> Region:
        return within(self.core, self.padded)

    @property
    def form(self) -> tuple[Region, Region]:
        """What is left without its place. Tiles of one form can share a batch."""
        return within(self.padded, self.padded), self.core_in_padded

    def distance(self, point: Sequence[float]) -> float:
        return math.hypot(
            *(max(part.start - at, at - part.stop + 1, 0) for part, at in zip(self.core, point, strict=True))
        )


def voxels_in(region: Region) -> int:
    return math.prod(part.stop - part.start for part in region)


@dataclass(frozen=True)
class _Axis:
    """One way to cut an axis."""

    cores: tuple[slice, ...]
    padded: tuple[slice, ...]
    work: int
    longest: int


def _cut(part: slice, size: int, length: int, border: int) -> _Axis:
    cores = tuple(slice(start, min(start + length, part.stop)) for start in range(part.start, part.stop, length))
    padded = tuple(slice(max(0, core.start - border), min(size, core.stop + border)) for core in cores)
    lengths = [piece.stop - piece.start for piece in padded]
    return _Axis(cores, padded, sum(lengths), max(lengths))


def _cuts(part: slice, size: int, border: int, stride: int, longest: int | None) -> list[_Axis]:
    """The ways to cut one axis into equal cores that start on the stride, in about geometric steps."""
    strides = math.ceil((part.stop - part.start) / stride)
    fewest = math.ceil(strides / max(1, longest // stride)) if longest else 1
    counts = {*range(fewest, fewest + 4), *(round(fewest * 1.3**power) for power in range(30)), strides}
    lengths = sorted({stride * math.ceil(strides / count) for count in counts}, reverse=True)
    return [_cut(part, size, length, stride * math.ceil(border / stride)) for length in lengths]


def plan_tiles(
    shape: Sequence[int],
    footprint: Footprint,
    max_voxels: int,
    updates: int = 1,
    longest: int | None = None,
    region: Region | None = None,
) -> list[Tile]:
    """The tiles that cover `region` with the least work, none over `max_voxels` with its border.

    Where it costs little, there are `updates` of them or more. The list is empty if no tile is small enough.
    """
    region = region or tuple(slice(0, size) for size in shape)
    axes = [_cuts(*sizes, longest) for sizes in zip(region, shape, footprint.border, footprint.stride, strict=True)]
    plans = [
        (math.prod(axis.work for axis in plan), math.prod(len(axis.cores) for axis in plan), plan)
        for plan in itertools.product(*axes)
        if math.prod(axis.longest for axis in plan) <= max_voxels
    ]
    if not plans:
        return []
    affordable = max(_MAX_WORK_FOR_UPDATES * voxels_in(region), min(work for work, _, _ in plans))
    _, _, best = min(
        (plan for plan in plans if plan[0] <= affordable), key=lambda plan: (-min(plan[1], updates), plan[0], plan[1])
    )
    cores, padded = itertools.product(*(a.cores for a in best)), itertools.product(*(a.padded for a in best))
    return [Tile(core, around) for core, around in zip(cores, padded, strict=True)]


def tile_around(point: Sequence[float], side: int, shape: Sequence[int], footprint: Footprint) -> Tile:
    """A core of about `side` voxels a side. Along an axis that needs no border, a single stride will do."""
    axes = []
    for at, size, border, stride in zip(point, shape, footprint.border, footprint.stride, strict=True):
        length = stride * math.ceil((side if border else 1) / stride)
        start = stride * max(0, round((min(at, size - 1) - (length - 1) / 2) / stride))
        start = min(start, (size - 1) // stride * stride)
        axes.append(_cut(slice(start, min(start + length, size)), size, length, stride * math.ceil(border / stride)))
    return Tile(tuple(axis.cores[0] for axis in axes), tuple(axis.padded[0] for axis in axes))


def plan_windows(shape: Sequence[int], size: Sequence[int], overlap: float) -> list[Tile]:
    """Windows of one size at even steps, the last of each axis moved back to end at the edge."""
    axes = []
    for length, side in zip(shape, size, strict=True):
        starts = [*range(0, length - side, max(1, int(side * (1 - overlap)))), length - side]
        axes.append([slice(start, start + side) for start in starts])
    return [Tile(region, region) for region in itertools.product(*axes)]


def window_weights(size: Sequence[int], gaussian: bool) -> Array:
    """A Gaussian of an eighth of each side, floored so that the volume's corners keep a weight."""
    if not gaussian:
        return np.ones(size, np.float32)
    squares = sum(
        ((axis - (side - 1) / 2) / (side / 8)) ** 2
        for axis, side in zip(np.indices(size, sparse=True), size, strict=True)
    )
    return np.asarray(np.maximum(np.exp(-squares / 2), 1e-3), np.float32)
