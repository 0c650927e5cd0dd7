"""A spin-echo contrast that was never scanned, worked out from parameter maps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrigui.scans.intensity import display_range
from mrigui.scans.volume import Kind
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Look, Window
from mrigui.workspace.edits import Edit
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.workspace import Workspace

_NAME = "synthetic contrast"
_SIDECAR_KEYS = ("RepetitionTime", "EchoTime", "InversionTime")


class Times(NamedTuple):
    """A spin echo's times in seconds. An inversion time of 0 means that there is no inversion."""

    repetition: float
    echo: float
    inversion: float


def preview_contrast(workspace: Workspace, patient: OpenPatient, times: Times) -> Item:
    """Show a contrast from the selected maps at once, in the three planes through the crosshair.

    The item is not complete until `complete_contrast` has the rest of its volume. All previews until then are one
    step to undo.
    """
    maps = patient.selected.maps
    assert maps is not None
    item = _contrast_item(workspace.with_undone_results(patient.id))
    last_step = workspace.next_undo
    is_last_step = last_step is not None and last_step.title == _NAME and item.id in last_step.item_ids
    continues_step = is_last_step and item is patient.selected and not item.complete
    # Voxels that Undo would bring back, or that may be being saved, are never changed in place.
    voxels = item.volume.voxels if continues_step else item.volume.voxels.copy()
    last_index = np.subtract(maps.grid.shape, 1)
    crosshair = np.clip(np.rint(maps.grid.to_index(patient.display.position)), 0, last_index).astype(int)
    shown_values = []
    for axis, index in enumerate(crosshair):
        plane = (*[slice(None)] * axis, slice(index, index + 1))
        voxels[plane] = maps.synthesised(*times, plane)
        shown_values.append(voxels[plane].ravel())
    _, brightest = display_range(np.concatenate(shown_values))

    acquisition = dict(zip(_SIDECAR_KEYS, times, strict=True))
    item = item.revised(volume=replace(item.volume, voxels=voxels, acquisition=acquisition), complete=False)
    look = patient.display.looks.get(item.id, Look(Window(0, 1)))
    assert look.window is not None
    look = replace(look, window=look.window.spanning(0, brightest))
    if continues_step:
        workspace.redraw(patient.id, item)
        workspace.set_look(item, look)
    else:
        workspace.edit(Edit(_NAME, patient.id, [item], looks={item.id: look}), select=item.id)
    return item


def times_of(contrast: Item) -> Times:
    """The times that a synthetic contrast was made for."""
    return Times(*(contrast.volume.acquisition[key] for key in _SIDECAR_KEYS))


def unfinished_contrasts(patient: OpenPatient) -> list[Item]:
    """The contrasts that have only been previewed."""
    return [item for item in patient.items.values() if item.role is Role.SYNTHESIS and not item.complete]


def compute_contrast(preview: Item) -> Array:
    """All the voxels of a previewed contrast. It takes a moment, so call it on a worker."""
    assert preview.maps is not None
    return preview.maps.synthesised(*times_of(preview))


def complete_contrast(workspace: Workspace, patient_id: str, preview: Item, voxels: Array) -> None:
    """Give a previewed contrast its whole volume, unless it has been changed or removed since."""
    patient = workspace.patients.get(patient_id)
    if patient and patient.has_unchanged([preview]):
        item = preview.revised(volume=replace(preview.volume, voxels=voxels), complete=True)
        workspace.edit_without_undo(Edit("", patient_id, [item]))


def _contrast_item(patient: OpenPatient) -> Item:
    """The contrast of the selected maps. It is a new one if they have none, or if a model has been run on theirs."""
    computation = patient.selected.computation
    assert computation is not None
    assert computation.maps is not None
    siblings = [item for item in patient.items.values() if item.computation is computation]
    for item in siblings:
        if item.role is Role.SYNTHESIS and not patient.has_descendants(item):
            return item
    grid = computation.maps.grid
    volume = grid.derive(np.zeros(grid.shape, np.float32), _NAME)
    maps = [item.id for item in siblings if item.volume.kind is Kind.MAP and item.volume.unit]
    made_from = (*computation.job, *maps)
    return Item(_NAME, volume, Role.SYNTHESIS, made_from, computation=computation, complete=False)
