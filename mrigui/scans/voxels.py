"""Bare arrays of voxels, and box-shaped regions of them."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Region = tuple[slice, ...]


def within(region: Region, outer: Region) -> Region:
    """`region`, counted from the corner of `outer`."""
    return tuple(slice(part.start - at.start, part.stop - at.start) for part, at in zip(region, outer, strict=True))


def widened(region: Region, shape: tuple[int, ...]) -> Region:
    """By a voxel on every side, as far as there is one."""
    return tuple(
        slice(max(0, part.start - 1), min(size, part.stop + 1)) for part, size in zip(region, shape, strict=True)
    )
