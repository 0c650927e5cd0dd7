"""Bare arrays of voxels, and box-shaped regions of them."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Region = tuple[slice, ...]
"""A box of voxels, as one slice for each axis."""
CUBIC_MM_PER_ML = 1000


def within(region: Region, outer: Region) -> Region:
    """The same region, counted from the corner of `outer`."""
    return tuple(
        slice(part.start - outer_part.start, part.stop - outer_part.start)
        for part, outer_part in zip(region, outer, strict=True)
    )


def widened(region: Region, shape: tuple[int, ...]) -> Region:
    """The region with one more voxel on every side, as far as a grid of this shape has one."""
    return tuple(
        slice(max(0, part.start - 1), min(size, part.stop + 1)) for part, size in zip(region, shape, strict=True)
    )
