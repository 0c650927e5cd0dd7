"""Where things are in a view: its patient, its slices, and its zoom and pan."""

from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from nibabel.affines import apply_affine
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtWidgets import QGraphicsView

from mrigui.files import digest
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.slicing import Slicing
from mrigui.scans.geometry.sections import VIEWS, Cut
from mrigui.scans.measures.figures import world_point
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Focus, Framing
from mrigui.workspace.patient import OpenPatient

_FIT_MARGIN = 1.06
_ZOOM_RANGE = (0.2, 100.0)


class FramedView(pg.GraphicsView):  # type: ignore[misc]
    """One of the three planes, or one viewport. It works in the world of its own scan. `SliceView` draws in it."""

    def __init__(self, shown: Scene, name: str = VIEWS[0], place: int | None = None) -> None:
        # Before Qt's constructor, which already sends events.
        self.slicing: Slicing | None = None
        """None while this view is not a part of the layout."""
        super().__init__(background="k")
        self.shown = shown
        self.workspace = shown.workspace
        self.name = name
        """Of its plane."""
        self.place = place
        """Among the viewports. None for one of the three planes."""
        self.scale_factor = 1.0
        """Screen pixels to a millimetre."""
        self._centre = np.zeros(2)
        self._size = np.ones(2)
        self._fitted = Framing("", (0, 0))
        """The framing that shows the whole of the leading scan."""
        self._fitted_middle = np.zeros(3)
        self._fitted_size = np.ones(2)

    paintEvent = QGraphicsView.paintEvent  # pyqtgraph's prepares its own items, of which there are none

    @property
    def patient(self) -> OpenPatient:
        """The patient with this view's items on show."""
        return self.shown.in_viewport(self.place)

    @property
    def is_wanted(self) -> bool:
        """Whether the layout has this view."""
        patient = self.workspace.patient
        if patient is None:
            return False
        count = len(patient.display.viewports)
        return count == 0 if self.place is None else self.place < count

    @property
    def is_showing(self) -> bool:
        return self.slicing is not None and self.is_wanted

    @property
    def is_active(self) -> bool:
        """Whether it is the viewport that the list and the panels act on."""
        patient = self.workspace.patient
        return patient is not None and self.place == patient.display.active

    @property
    def cut(self) -> Cut | None:
        """How the plane passes through the scan."""
        return self.slicing.cut if self.slicing else None

    def find_slicing(self) -> None:
        """Work the planes out anew, after the patient was rearranged."""
        if not self.is_wanted:
            self.slicing = None
            return
        patient = self.patient
        if self.place is not None:
            self.name = patient.display.viewports[self.place].plane
        self.slicing = Slicing.of(patient, self.name, self.workspace.options)
        # All viewports fit the first one's scan, so that they have one scale.
        first = self.shown.in_viewport(0) if self.place else patient
        leading = Slicing.of(first, self.name, self.workspace.options) if self.place else self.slicing
        self._fitted_middle = apply_affine(patient.matrix_between(first.base, patient.base), leading.middle)
        self._fitted_size = leading.box.size[:2]
        x, y, _ = self.slicing.cut.plane.project(self._fitted_middle).tolist()
        self._fitted = Framing(_grid_of(self.slicing.box), (x, y))

    # Slices

    @property
    def depth(self) -> float:
        assert self.slicing is not None
        return self.slicing.depth_at(self.patient.display.position)

    @property
    def index(self) -> int:
        """The slice on show, counted from 0."""
        assert self.cut is not None
        return min(max(self.cut.slice_at(self.depth), 0), self.cut.count[2] - 1)

    @property
    def misses_scan(self) -> bool:
        """Whether the crosshair lies beyond this view's slices."""
        assert self.cut is not None
        return self.cut.slice_at(self.depth) != self.index

    def go_to_slice(self, index: int) -> None:
        if self.cut and self.is_showing:
            position = self.patient.display.position
            depth = self.cut.depth_of(min(max(index, 0), self.cut.count[2] - 1))
            step = (depth - self.cut.plane.depth_at(position)) * self.cut.plane.axes[2]
            self.workspace.move_to(position + step, self.patient.base)

    def point_at(self, pixel: QPointF) -> None:
        """Put the crosshair there, but never outside the scan."""
        assert self.cut is not None
        half_voxel = self.cut.step[:2] / 2
        low = self.cut.low[:2]
        inside = np.clip(self.to_plane(pixel), low + half_voxel, low + self.cut.size[:2] - half_voxel)
        depth = self.cut.plane.depth_at(self.patient.display.position)
        self.workspace.move_to(self.cut.plane.to_world(np.array([*inside, depth])), self.patient.base)

    # From the screen to the patient, and back

    def to_plane(self, pixel: QPointF) -> Array:
        return np.asarray(self._centre + (np.array([pixel.x(), pixel.y()]) - self._size / 2) / self.scale_factor)

    def to_world(self, pixel: QPointF) -> Array:
        assert self.cut is not None
        return self.cut.plane.to_world(np.array([*self.to_plane(pixel), self.depth]))

    def to_pixels(self, world: Array) -> Array:
        """The places on the screen of positions of shape (..., 3)."""
        assert self.cut is not None
        return np.asarray((self.cut.plane.project(world)[..., :2] - self._centre) * self.scale_factor + self._size / 2)

    def to_pixel(self, world: Array) -> QPointF:
        return QPointF(*self.to_pixels(world).tolist())

    # Zoom and pan. Each of the three planes has its own, and the viewports share theirs.

    @property
    def _fitting_scale(self) -> float:
        return float(np.min(self._size / self._fitted_size) / _FIT_MARGIN)

    @property
    def framing(self) -> Framing:
        """The user's zoom and pan. They survive a change of items, or of scans on one grid."""
        assert self.cut is not None
        display = self.patient.display
        stored = display.framings.get(self.name) if self.place is None else None
        if stored and stored.grid == self._fitted.grid:
            return stored
        if not display.focus:
            return self._fitted
        x, y, _ = self.cut.plane.project(np.array(display.focus.centre)).tolist()
        zoom = float(self._size.min() / display.focus.span / self._fitting_scale)
        return replace(self._fitted, centre=(x, y), zoom=zoom)

    @property
    def focus(self) -> Focus | None:
        """The zoom and pan in the world of this view's scan, or None while it is fitted."""
        return None if self.framing == self._fitted else self._focus_for(self.framing)

    def _focus_for(self, framing: Framing) -> Focus:
        assert self.cut is not None
        before = self.patient.display.focus
        # The depth stays, or viewports in other planes would jump.
        depth = self.cut.plane.depth_at(np.array(before.centre) if before else self._fitted_middle)
        centre = self.cut.plane.to_world(np.array([*framing.centre, depth]))
        return Focus(world_point(centre), float(self._size.min() / (framing.zoom * self._fitting_scale)))

    def _frame(self, framing: Framing) -> None:
        if self.place is None:
            self.workspace.set_framing(self.name, framing)
        else:
            self.workspace.set_focus(self._focus_for(framing), self.patient.base)

    def zoom_by(self, factor: float, about: QPointF) -> None:
        """Zoom, and keep what is under a screen pixel in its place."""
        framing = self.framing
        zoom = float(np.clip(framing.zoom * factor, *_ZOOM_RANGE))
        fixed = self.to_plane(about)
        x, y = (fixed + (framing.centre - fixed) * framing.zoom / zoom).tolist()
        self._frame(replace(framing, centre=(x, y), zoom=zoom))

    def pan_by(self, pixels: QPointF) -> None:
        x, y = self.framing.centre
        centre = (x - pixels.x() / self.scale_factor, y - pixels.y() / self.scale_factor)
        self._frame(replace(self.framing, centre=centre))

    def apply_framing(self) -> bool:
        """Place the graphics for the zoom, the pan and the view's size, and say whether that moved them."""
        before = (*self._size, *self._centre, self.scale_factor)
        self._size = np.maximum([self.width(), self.height()], 1)
        framing = self.framing
        self._centre = np.array(framing.centre)
        self.scale_factor = framing.zoom * self._fitting_scale
        size = self._size / self.scale_factor
        self.setRange(QRectF(*(self._centre - size / 2), *size), padding=0, disableAutoPixel=True)
        return before != (*self._size, *self._centre, self.scale_factor)


def _grid_of(cut: Cut) -> str:
    # Adding zero turns -0.0 into 0.0, so that equal grids are written alike.
    grid = [cut.plane.axes.round(3) + 0.0, cut.low.round(1) + 0.0, np.array(cut.count)]
    return digest([str(part.tolist()) for part in grid])
