"""A volume with the way it is shown, and the picture that this gives in a plane."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mrigui.files import file_safe
from mrigui.gui.viewer import colours
from mrigui.gui.viewer.editing import Edits
from mrigui.scans.geometry.sections import Cut, Plane, basis_of
from mrigui.scans.intensity import display_range, finite_sample
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.relaxometry.series import Maps

_DIFFERENCE_SHARE = 0.15
_MEDIANS_IN_SCALE, _LONGEST_SCALE = 2.8, 3.5


@dataclass
class Look:
    """A restored image shares this with its source, so that comparing them is fair."""

    low: float
    high: float
    colour_map: str = "grey"

    @classmethod
    def of(cls, volume: Volume) -> Look:
        if volume.unit == "s":
            # Fluid's times would leave all tissue at the bottom of the scale, so it goes by the median.
            times = finite_sample(volume.voxels, 100_000)
            median = float(np.median(times[times > 0])) if times.any() else np.inf
            return cls(0, min(_LONGEST_SCALE, float(f"{_MEDIANS_IN_SCALE * median:.2g}")), "inferno")
        if volume.kind is Kind.MAP:
            return cls(*display_range(volume.frame(0)), "inferno")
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
    inputs: Mapping[str, Volume] = field(default_factory=dict)
    region: Region | None = None
    """What the model was given, by channel, and the part of that which it looked at."""
    baseline: Layer | None = None
    """What lies under this result for comparing, in place of its source."""
    explanation: object = None
    outlined: bool = False
    edits: Edits = field(default_factory=Edits)

    @classmethod
    def of_scan(cls, volume: Volume) -> Layer:
        return cls(volume, Look.of(volume), opacity=0.5)

    @classmethod
    def of_result(cls, volume: Volume, source: Layer) -> Layer:
        if volume.origin is Origin.GENERATED:
            return cls(volume, Look(0, 1.2), source=source, complete=False)
        if volume.kind is Kind.IMAGE:
            return cls(volume, source.look, source=source, complete=False)
        return cls(volume, Look.of(volume), 1.0 if volume.unit else 0.6, source=source, complete=False)

    @classmethod
    def blank_labels(cls, source: Layer) -> Layer:
        volume = source.volume.derive(np.zeros(source.volume.shape, np.uint16), "labels", Kind.LABELS)
        return replace(cls.of_result(replace(volume, labels={1: "label 1"}), source), complete=True)

    @property
    def file_name(self) -> str:
        return file_safe("_".join(part.volume.name for part in (self.source, self) if part))

    @property
    def is_labels(self) -> bool:
        return self.volume.kind is Kind.LABELS

    @property
    def maps(self) -> Maps | None:
        """The parameter maps that this is one of, or was made from."""
        return self.explanation if isinstance(self.explanation, Maps) else None

    @property
    def shown_per_stored(self) -> float:
        """Times are seconds in files, and milliseconds on screen."""
        return 1000 if self.volume.unit == "s" else 1

    @property
    def is_coded(self) -> bool:
        """Whether its values stand for names, and so are neither windowed nor smoothed."""
        return self.volume.kind in (Kind.LABELS, Kind.STEPS)

    def belongs_with(self, scan: Layer) -> bool:
        """Whether this was computed from that scan, alone or with others."""
        return self.source is scan or any(used.name == scan.volume.name for used in self.inputs.values())

    def picture(self, cut: Cut, depth: float, frame: int, difference: bool = False) -> Array | None:
        """As RGBA. None where the plane misses the volume."""
        pixels, look = cut.pixels(self.volume, depth, frame), self.look
        if pixels is None:
            return None
        if self.is_coded:
            return colours.coloured(colours.label_indices(pixels, self.outlined), colours.LABELS)
        if self.volume.kind is Kind.COLOUR:
            bands = colours.windowed(pixels, look.low, look.high)
            return np.dstack([bands, np.where(bands[..., 0], 255, 0).astype(np.uint8)])
        if self.volume.kind is Kind.MAP:  # clear at the bottom of its scale, so that the scan shows through
            indices = colours.windowed(pixels, look.low, look.high)
            return colours.coloured(indices * (pixels > 0 if self.volume.unit else indices > 2), look.colour_map)
        if difference and self.source:
            other = (self.baseline or self.source).volume
            before = (cut.pixels if other.same_grid(self.volume) else cut.resample)(other, depth, frame)
            with np.errstate(invalid="ignore"):
                change = np.subtract(pixels, np.asarray(before), dtype=np.float32)
            return colours.coloured(colours.windowed(change, -look.difference_range, look.difference_range), "grey")
        return colours.shaded(pixels, look.low, look.high, look.colour_map, not self.complete)

    def thumbnail(self) -> tuple[Array, float]:
        """The middle of the slices as they were measured, as RGBA, and its width over its height."""
        ras, across = AxisOrder.ras(self.volume), AxisOrder.slices_first(self.volume).axes[0]
        view = ("sagittal", "coronal", "axial")[ras.axes.index(across)]
        cut = Cut.of(self.volume, Plane.of(view, basis_of(self.volume)))
        middle = cut.count[2] // 2
        if self.is_labels and cut.order:
            middle = int(np.count_nonzero(cut.order.view(self.volume.voxels)[::2, ::2], axis=(0, 1)).argmax())
        picture = self.picture(cut, cut.depth_of(middle), 0)
        assert picture is not None
        return picture, float(cut.size[0] / cut.size[1])
