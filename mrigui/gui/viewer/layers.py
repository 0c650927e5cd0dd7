"""A volume with the way it is shown, and the picture that this gives in a plane."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mrigui.gui.viewer import colours
from mrigui.scans.intensity import display_range
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.sections import Cut, Plane, basis_of
from mrigui.scans.volume import Array, Kind, Volume

_DIFFERENCE_SHARE = 0.15


@dataclass
class Look:
    """A restored image shares this with its source, so that comparing them is fair."""

    low: float
    high: float
    colour_map: str = "grey"

    @classmethod
    def of(cls, volume: Volume) -> Look:
        return cls(0, 255) if volume.kind is Kind.COLOUR else cls(*display_range(volume.frame(0)))

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def level(self) -> float:
        return (self.high + self.low) / 2

    @property
    def difference_range(self) -> float:
        return _DIFFERENCE_SHARE * self.width


@dataclass(eq=False)
class Layer:
    volume: Volume
    look: Look
    opacity: float = 1.0
    """Over another layer. The scan at the bottom is always opaque."""
    visible: bool = False
    source: Layer | None = None
    """For a result, the scan that it was computed from."""
    provenance: dict[str, Any] = field(default_factory=dict)
    complete: bool = True
    revision: int = 0
    """Counts changes to the voxels, so that views know when to redraw."""

    @classmethod
    def of_scan(cls, volume: Volume) -> Layer:
        return cls(volume, Look.of(volume), opacity=0.5)

    @classmethod
    def of_result(cls, volume: Volume, source: Layer) -> Layer:
        opacity = 0.5 if volume.kind is Kind.LABELS else 1.0
        return cls(volume, source.look, opacity, source=source, complete=False)

    @property
    def is_labels(self) -> bool:
        return self.volume.kind is Kind.LABELS

    def picture(
        self, cut: Cut, depth: float, frame: int, difference: bool = False
    ) -> tuple[Array, Array | None] | None:
        """Indices with their colour table, or RGBA with none. None where the plane misses the volume."""
        pixels, look = cut.pixels(self.volume, depth, frame), self.look
        if pixels is None:
            return None
        if self.is_labels:
            return colours.label_indices(pixels), colours.colour_table(colours.LABELS)
        if self.volume.kind is Kind.COLOUR:
            bands = colours.windowed(pixels, look.low, look.high)
            return np.dstack([bands, np.where(bands[..., 0], 255, 0).astype(np.uint8)]), None
        if difference and self.source:
            other = self.source.volume
            before = (cut.pixels if other.same_grid(self.volume) else cut.resample)(other, depth, frame)
            with np.errstate(invalid="ignore"):
                change = np.subtract(pixels, np.asarray(before), dtype=np.float32)
            return colours.windowed(change, -look.difference_range, look.difference_range), colours.colour_table("grey")
        return colours.windowed(pixels, look.low, look.high), colours.colour_table(look.colour_map, not self.complete)

    def thumbnail(self) -> tuple[Array, float]:
        """The middle of the slices as they were measured, as RGBA, and its width over its height."""
        ras, across = AxisOrder.ras(self.volume), AxisOrder.slices_first(self.volume).axes[0]
        view = ("sagittal", "coronal", "axial")[ras.axes.index(across)]
        cut = Cut.of(self.volume, Plane.of(view, basis_of(self.volume)))
        picture = self.picture(cut, cut.depth_of(cut.count[2] // 2), 0)
        assert picture is not None
        pixels, table = picture
        return pixels if table is None else table[pixels], float(cut.size[0] / cut.size[1])
