"""Correcting labels faster than a plain brush can: growing, filling between slices, islands, and the brush's range."""

import numpy as np
import scipy

from mrigui.errors import UserError
from mrigui.scans.outlining.filling import between_slices
from mrigui.scans.outlining.growing import Grower
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.workspace import Workspace

_TOLERANCES = (0.01, 1.2)


class Growing:
    """One press of the Grow tool. The region shows in the labels at once, and follows the mouse until the release.

    Up to `Workspace.end_stroke`, it is one step to undo. Voxels that it gives up get back their former label.
    """

    def __init__(self, workspace: Workspace, labels: Item, scan: Volume, frame: int, position: Array) -> None:
        """Grow from a world position. Raises `UserError` if that lies outside the labels or the scan."""
        if scan.kind is Kind.COLOUR:
            raise UserError("A region cannot grow in a colour picture: show a grey scan, or use the brush.")
        seed = _voxel_at(labels.volume, position)
        _voxel_at(scan, position)
        self._workspace = workspace
        self._labels_id = labels.id
        self._value = workspace.brush.label
        self._before = labels.volume.voxels.copy(order="K")
        self._grower = Grower(labels.volume, scan, frame, seed)
        self._first_tolerance = self._grower.sharpest_tolerance()
        self._tolerance = 0.0
        self._region = np.zeros((0, 3), int)
        self.widen(0)

    def widen(self, amount: float) -> None:
        """Show the region for a tolerance that differs by `amount` from the one that the press found."""
        tolerance = float(np.clip(self._first_tolerance + amount, *_TOLERANCES))
        labels = self._labels()
        if not labels or tolerance == self._tolerance:
            return
        self._tolerance = tolerance
        region = self._grower.region(tolerance)
        if self._workspace.brush.spares_others:
            region = region[self._before[tuple(region.T)] == 0]
        is_kept = np.zeros(self._before.shape, bool)
        is_kept[tuple(region.T)] = True
        given_up = self._region[~is_kept[tuple(self._region.T)]]
        former_values = self._before[tuple(given_up.T)]
        for value in np.unique(former_values).tolist():
            self._workspace.paint(labels, given_up[former_values == value], value)
        self._workspace.paint(labels, region, self._value)
        self._region = region

    def _labels(self) -> Item | None:
        """The labels as they are now, unless they were closed or removed during the drag."""
        patient = self._workspace.patient
        return patient.items.get(self._labels_id) if patient else None


def remove_island(workspace: Workspace, labels: Item, position: Array) -> None:
    """Erase the connected part of the label at a world position. Raises `UserError` if there is no label there."""
    voxels = labels.volume.voxels
    clicked = tuple(_voxel_at(labels.volume, position))
    if not voxels[clicked]:
        raise UserError("There is no label there: click on the island that you want to remove.")
    parts, _ = scipy.ndimage.label(voxels == voxels[clicked])
    workspace.paint(labels, np.argwhere(parts == parts[clicked]), 0)
    workspace.end_stroke()


def fill_between_slices(workspace: Workspace, labels: Item) -> None:
    """Join the slices on which the brush's label was drawn, around other labels. No gap is a `UserError`."""
    voxels = labels.volume.voxels
    value = workspace.brush.label
    between = between_slices(voxels == value, labels.volume.spacing)
    between = between[voxels[tuple(between.T)] == 0]
    if not len(between):
        raise UserError("There is nothing to fill: paint this label on two slices or more, with empty slices between.")
    workspace.paint(labels, between, value)
    workspace.end_stroke()


def paintable(workspace: Workspace, labels: Volume, indices: Array, scan: Item, frame: int, erasing: bool) -> Array:
    """Those of the voxels under the brush that its settings let it change."""
    brush = workspace.brush
    if brush.spares_others:
        indices = indices[labels.voxels[tuple(indices.T)] == (brush.label if erasing else 0)]
    if brush.intensities:
        low, high = sorted(brush.intensities)
        shown = intensities_at(scan, frame, labels.to_world(indices))
        indices = indices[(shown >= low) & (shown <= high)]
    return indices


def intensities_at(scan: Item, frame: int, positions: Array) -> Array:
    """A scan's values at world positions (point, 3), in the units on screen. They are NaN outside the scan."""
    nearest = np.floor(scan.volume.to_index(positions) + 0.5).astype(int)
    is_inside = ((nearest >= 0) & (nearest < scan.volume.shape)).all(1)
    values = np.full(len(nearest), np.nan)
    stored = scan.volume.frame(frame)[tuple(nearest[is_inside].T)]
    values[is_inside] = stored.mean(-1) if scan.volume.kind is Kind.COLOUR else stored
    return np.asarray(values * scan.shown_per_stored)


def _voxel_at(volume: Volume, position: Array) -> Array:
    index = np.floor(volume.to_index(position) + 0.5).astype(int)
    if (index < 0).any() or (index >= volume.shape).any():
        raise UserError("That point lies outside the scan or its labels.")
    return np.asarray(index)
