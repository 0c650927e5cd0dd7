"""The two perpendicular diameters of a region, as the RANO criteria measure a tumour."""

from typing import NamedTuple

import numpy as np
import scipy

from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_CROSSINGS = 64
"""At how many places along the longest diameter the one across it is tried."""


class Line(NamedTuple):
    """A straight line between two positions, in millimetres."""

    start: Array
    end: Array

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.end - self.start))

    @property
    def middle(self) -> Array:
        return np.asarray((self.start + self.end) / 2)


class Diameters(NamedTuple):
    """The longest line from outline to outline in a slice, and the longest at right angles to it."""

    longest: Line
    across: Line

    @property
    def product(self) -> float:
        return self.longest.length * self.across.length


def axial_diameters(volume: Volume, indices: Array) -> Diameters | None:
    """Measure the voxels with these indices, of shape (n, 3), where the product of their diameters is largest.

    The slices are those of the grid that are nearest to axial. Each connected piece of a slice is measured by itself,
    so that no line spans two tumours. A line may cross a hole, such as the middle of an enhancing ring.
    """
    if not len(indices):
        return None
    axes = list(AxisOrder.ras(volume).axes)
    corner = indices.min(0)
    in_box = (indices - corner)[:, axes]
    mask = np.zeros(in_box.max(0) + 1, bool)
    mask[tuple(in_box.T)] = True
    steps = volume.affine[:3, axes].T
    origin = volume.to_world(corner)

    within_slice = np.zeros((3, 3, 3), bool)
    within_slice[:, :, 1] = True
    pieces, _ = scipy.ndimage.label(mask, within_slice)
    boxes = scipy.ndimage.find_objects(pieces)
    starts = np.array([[part.start for part in box] for box in boxes])
    stops = np.array([[part.stop for part in box] for box in boxes])
    # Neither diameter is longer than the diagonal of its piece's box.
    largest_products = np.square((stops - starts)[:, :2] * volume.spacing[axes[:2]]).sum(1)

    best = None
    for piece in np.argsort(-largest_products, kind="stable"):
        if best and largest_products[piece] <= best.product:
            break
        outline = _outline(pieces[boxes[piece]][..., 0] == piece + 1)
        diameters = _diameters_of(origin + starts[piece] @ steps + outline @ steps[:2], np.cross(*steps[:2]))
        if not best or diameters.product > best.product:
            best = diameters
    return best


def _outline(piece: Array) -> Array:
    """The closed outer outline of a connected 2D mask, halfway between its pixels and their neighbours."""
    from skimage.measure import find_contours  # slow to import

    contours = find_contours(np.pad(piece, 1), 0.5, fully_connected="high")
    outermost = min(contours, key=lambda contour: contour[:, 0].min())
    return np.asarray(outermost - 1)


def _diameters_of(outline: Array, normal: Array) -> Diameters:
    """The diameters of a closed outline of shape (n, 3), in the plane with this normal."""
    squared_distances = scipy.spatial.distance.cdist(outline, outline, "sqeuclidean")
    first, second = np.unravel_index(squared_distances.argmax(), squared_distances.shape)
    longest = Line(outline[first], outline[second])
    forwards = (longest.end - longest.start) / longest.length
    sideways = np.cross(normal / np.linalg.norm(normal), forwards)
    along = (outline - longest.start) @ forwards
    aside = (outline - longest.start) @ sideways

    # Where each line across meets each edge of the outline, as (lines, edges).
    places = np.linspace(0, longest.length, _CROSSINGS + 1)[1:-1, None]
    meets = (along[:-1] <= places) != (along[1:] <= places)
    share_of_edge = np.divide(places - along[:-1], np.diff(along), out=np.zeros(meets.shape), where=meets)
    meeting_points = aside[:-1] + share_of_edge * np.diff(aside)
    lows = meeting_points.min(1, where=meets, initial=np.inf)
    highs = meeting_points.max(1, where=meets, initial=-np.inf)
    widest = (highs - lows).argmax()
    foot = longest.start + places[widest] * forwards
    return Diameters(longest, Line(foot + lows[widest] * sideways, foot + highs[widest] * sideways))
