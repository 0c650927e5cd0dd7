"""What the tasks that use a `PlanarUNet` share: its settings, and how it is tiled."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, model_validator

from mrigui.engine.settings import Settings, setting
from mrigui.engine.tile_planning import Footprint, TileSource
from mrigui.scans.intensity import filled_part
from mrigui.scans.voxels import Array, Region

if TYPE_CHECKING:
    from mrigui.networks.planar import PlanarUNet

_LIVE_FEATURE_MAPS = 7
"""How many feature maps of full size are in memory at once."""
_FLOAT_BYTES = 4


class PlanarWidths(Settings):
    """The settings that give the size of each level of a `PlanarUNet`."""

    widths: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = setting(
        (32, 64), "Channels at each level of the U-Net.", "Network", min_length=1, max_length=5
    )
    blocks: tuple[Annotated[int, Field(ge=1, le=16)], ...] = setting(
        (1, 2), "Residual blocks at each level.", "Network"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.widths) != len(self.blocks):
            raise ValueError("widths and blocks need one number each for every level")
        return self


class PlanarShape(PlanarWidths):
    """The settings of a `PlanarUNet` that sees a slice among its neighbours."""

    slices: int = setting(5, "Neighbouring slices that the network sees; an odd number.", "Network", ge=1, le=15)

    @model_validator(mode="after")
    def _has_a_middle(self) -> Self:
        if self.slices % 2 == 0:
            raise ValueError("slices must be odd, so that one is in the middle")
        return self


def planar_footprint(network: PlanarUNet) -> Footprint:
    """The border, alignment and memory that a network needs in tiles of (slice, row, column).

    A slice's neighbours are among its channels, so a tile needs no border across the slices.
    """
    border = (0, network.radius, network.radius)
    alignment = (1, network.stride, network.stride)
    channels = max(network.widths[0], 2 * network.first.in_channels)
    return Footprint(border, alignment, _FLOAT_BYTES * _LIVE_FEATURE_MAPS * channels, bears_bfloat16=True)


def stacks_of(voxels: Array, peak: float, count: int, ends: Literal["constant", "edge"], step: int = 1) -> TileSource:
    """Present a scan as stacks of neighbouring slices, divided by `peak`.

    `voxels` is (slices, rows, columns). There is one stack for every `step` slices, which lie in the middle of its
    `count` slices. The result is (count, stacks, rows, columns), so the neighbours are its channels. Slices past the
    ends are zero (`constant`), or repeat the last one (`edge`).
    """
    slices, *plane_shape = voxels.shape
    neighbours_before = (count - step) // 2

    def read(region: Region) -> Array:
        stacks, *plane = region
        first = stacks.start * step - neighbours_before
        last = (stacks.stop - 1) * step - neighbours_before + count
        measured = slice(max(first, 0), min(last, slices))
        slab = filled_part(voxels, (measured, *plane)) / np.float32(peak)
        past_the_ends = (measured.start - first, last - measured.stop)
        slab = np.pad(slab, (past_the_ends, (0, 0), (0, 0)), ends)
        windows = sliding_window_view(slab, count, 0, writeable=True)[::step]
        return np.moveaxis(windows, -1, 0)

    return TileSource((math.ceil(slices / step), *plane_shape), read)
