"""How items are shown. These are frozen values, kept apart from the items' data.

Saved workspaces store `Window`, `Look`, `Framing`, `Focus`, `Viewport` and `Layout` field by field, so their fields
are a stored format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from mrigui.scans.geometry.sections import VIEWS
from mrigui.scans.intensity import display_range, limit_if_signed, reading_range, top_of_time_scale
from mrigui.scans.measures.figures import WorldPoint
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item

_DIFFERENCE_SHARE = 0.15
_BRIGHTEST_GENERATED = 1.2
_SCAN_OPACITY = 0.5
_OVERLAY_OPACITY = 0.6

VIEWPORT_COUNTS = (1, 2, 4, 6)
ACTIVE_VIEWPORT = "viewport"
"""Stands in `Layout.maximised` for whichever viewport is active."""
SIGNED_COLOURS = "change"
"""The colour map that is clear in its middle."""


@dataclass(frozen=True)
class Window:
    """The range of values that is spread over a colour map."""

    low: float
    high: float
    colour_map: str = "grey"

    @classmethod
    def automatic(cls, volume: Volume) -> "Window":
        """The window that a volume opens with."""
        if volume.unit == "s":
            return cls(0, top_of_time_scale(volume.voxels), "inferno")
        if volume.kind is Kind.COLOUR:
            return cls(0, 255)
        if volume.kind is Kind.IMAGE:
            return cls(*reading_range(volume.frame(0), volume.spacing))
        limit = limit_if_signed(volume.frame(0)) if volume.kind is Kind.MAP else 0
        if limit:
            return cls(-limit, limit, SIGNED_COLOURS)
        return cls(*display_range(volume.frame(0)), "inferno" if volume.kind is Kind.MAP else "grey")

    def spanning(self, low: float, high: float) -> "Window":
        """This window over another range, which is widened if it is empty."""
        least_width = max(abs(low) * 1e-6, 1e-20)
        return replace(self, low=float(low), high=float(max(high, low + least_width)))

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def level(self) -> float:
        return (self.high + self.low) / 2

    @property
    def difference_range(self) -> float:
        """The difference from the source that is shown as white, or as black if it is negative."""
        return _DIFFERENCE_SHARE * self.width


@dataclass(frozen=True)
class Look:
    """How one item is drawn."""

    window: Window | None
    """None for a restored image, which uses its source's window so that comparing the two is fair."""
    opacity: float = 1.0
    """Over another item. The scan at the bottom is always opaque."""
    outlined: bool = False

    @classmethod
    def first(cls, item: Item) -> "Look":
        """The look that a new item gets."""
        volume = item.volume
        if item.is_scan:
            return cls(Window.automatic(volume), _SCAN_OPACITY)
        if volume.origin is Origin.GENERATED:
            return cls(Window(0, _BRIGHTEST_GENERATED))
        if volume.kind is Kind.IMAGE:
            return cls(None)
        window = Window.automatic(volume)
        return cls(window, 1.0 if volume.unit or window.colour_map == SIGNED_COLOURS else _OVERLAY_OPACITY)


@dataclass(frozen=True)
class Framing:
    """The part of its plane that one of the three planes shows."""

    grid: str
    """Stands for the plane and the grid that this was set on. On any other, the view fits the whole scan."""
    centre: tuple[float, float]
    """In the plane's millimetres."""
    zoom: float = 1.0


@dataclass(frozen=True)
class Focus:
    """The zoom and pan that linked viewports share."""

    centre: WorldPoint
    span: float
    """How many millimetres the shorter side of a viewport shows."""

    def __post_init__(self) -> None:
        if not (self.span > 0 and np.isfinite([*self.centre, self.span]).all()):
            raise ValueError("a focus has a place and a size")


@dataclass(frozen=True)
class Viewport:
    """What one viewport shows. Items are named by their ids."""

    base: str
    """The scan at the bottom."""
    layers: tuple[str, ...] = ()
    """What lies over it. Labels need not be named: those that are ticked show on every scan of their visit."""
    plane: str = "axial"

    def __post_init__(self) -> None:
        if self.plane not in VIEWS:
            raise ValueError(f"a viewport's plane is one of {VIEWS}")


@dataclass(frozen=True, eq=False)
class Display:
    """What the views show of one patient. Items are named by their ids.

    Where there are viewports, `base`, `visible` and `position` are those of the active one.
    """

    base: str
    """The scan at the bottom, which sets the planes."""
    selected: str
    """The item that is highlighted in the list."""
    visible: frozenset[str]
    looks: Mapping[str, Look]
    position: Array
    """Of the crosshair, in the RAS millimetres of the scan at the bottom."""
    frame: int = 0
    framings: Mapping[str, Framing] = field(default_factory=dict)
    """Of those of the three planes that were zoomed or panned on their own, by their names."""
    viewports: tuple[Viewport, ...] = ()
    """Row by row, or none for the three planes. The active one's entry may be old: read `OpenPatient.viewports`."""
    active: int = 0
    """The place of the viewport that the list, the panels and the models act on."""
    focus: Focus | None = None
    """Of all other views, in the same millimetres as `position`. None fits the first view's scan."""


class Compare(StrEnum):
    """The ways to compare a restored image with its source."""

    RESULT = "Result"
    WIPE = "Wipe"
    FLICKER = "Flicker"
    DIFFERENCE = "Difference"


@dataclass(frozen=True)
class Layout:
    """How the views are arranged, whichever patient they show. It is saved with a workspace."""

    maximised: str | None = None
    """The name of the one view that fills the space, if any does."""
    compare: Compare = Compare.WIPE
    wipe: float = 0.45
    """The wipe's place as a share of a view's width. It starts clear of the crosshair."""


@dataclass(frozen=True)
class Options:
    """The user's own habits of viewing. They are preferences, and no part of a saved workspace."""

    radiological: bool = True
    patient_axes: bool = False
    crosshair: bool = True
    smooth: bool = True
    hide_patient: bool = False


@dataclass(frozen=True)
class Brush:
    """What a stroke of the brush paints."""

    diameter: float = 4.0
    """In millimetres."""
    label: int = 1
    intensities: tuple[float, float] | None = None
    """If set, it changes only voxels whose value on screen lies between these two."""
    spares_others: bool = False
    """Whether it leaves other labels as they are. The Grow tool does the same."""
