"""What the tasks that use a `PlanarUNet` share: its settings, and how it is tiled."""

from __future__ import annotations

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


class PlanarWidths(Settings):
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
    slices: int = setting(5, "Neighbouring slices that the network sees; an odd number.", "Network", ge=1, le=15)

    @model_validator(mode="after")
    def _has_a_middle(self) -> Self:
        if self.slices % 2 == 0:
            raise ValueError("slices must be odd, so that one is in the middle")
        return self


def planar_footprint(network: PlanarUNet) -> Footprint:
    """For tiles of (slice, row, column), where a slice's neighbours are among its channels."""
    channels = max(network.widths[0], 2 * network.first.in_channels)
    return Footprint(
        (0, network.radius, network.radius), (1, network.stride, network.stride), 4 * _LIVE_FEATURE_MAPS * channels
    )


def stacks_of(voxels: Array, peak: float, count: int, ends: Literal["constant", "edge"], step: int = 1) -> TileSource:
    """Every `step`th of (slice, row, column) over `peak`, in the middle of `count` neighbours as channels.

    Slices past the ends are zero (`constant`), or repeat the last one (`edge`).
    """

    def read(region: Region) -> Array:
        across, *plane = region
        first = across.start * step - (count - step) // 2
        last = first + (across.stop - across.start - 1) * step + count
        known = slice(max(first, 0), min(last, len(voxels)))
        slab = filled_part(voxels, (known, *plane)) / np.float32(peak)
        slab = np.pad(slab, ((known.start - first, last - known.stop), (0, 0), (0, 0)), ends)
        return np.moveaxis(sliding_window_view(slab, count, 0, writeable=True)[::step], -1, 0)

    return TileSource((-(-len(voxels) // step), *voxels.shape[1:]), read)
