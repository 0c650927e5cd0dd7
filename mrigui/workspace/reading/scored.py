"""Hanging a case that an evaluation has written, so that its truth and its error show at once."""

from dataclasses import replace

import numpy as np
import scipy

from mrigui.engine.evaluation import ERROR, RESULT, SCORED_FIELD, TRUTH
from mrigui.scans.intensity import peak_of
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Look, Window
from mrigui.workspace.items import Item
from mrigui.workspace.reading.hanging import hang_items
from mrigui.workspace.workspace import Workspace

_FULL_ERROR = 0.2
"""The end of the error's scale, as a share of the truth's 99th percentile. No model has a say in it."""
_LABEL_ERROR_OPACITY = 0.8
_POOLED_VOXELS = 5


def hang_scored_case(workspace: Workspace) -> None:
    """Lay out the case on show around its largest error, if an evaluation wrote it."""
    patient = workspace.patient
    scored = {scan.name: scan for scan in patient.scans if scan.volume.acquisition.get(SCORED_FIELD)} if patient else {}
    if not patient or not {TRUTH, RESULT, ERROR} < scored.keys():
        return
    truth = scored.pop(TRUTH)
    result = scored.pop(RESULT)
    error = scored.pop(ERROR)
    if truth.is_labels:
        workspace.set_look(truth, replace(patient.look_of(truth), outlined=True))
        workspace.set_look(error, replace(patient.look_of(error), outlined=False, opacity=_LABEL_ERROR_OPACITY))
        workspace.set_visible([truth.id, error.id], True)
        workspace.set_visible([result.id], False)
        workspace.select(error)
    else:
        _hang_images(workspace, patient.id, [next(iter(scored.values())), result, truth, error])
    workspace.move_to(_worst_place(error.volume), error)


def _hang_images(workspace: Workspace, patient_id: str, items: list[Item]) -> None:
    """Show an input, the result, the truth and the error side by side. The first three share a window if they can."""
    given, result, truth, error = items
    window = Window.automatic(truth.volume)
    is_map = "Units" in truth.volume.acquisition
    for item in (result, truth) if is_map else (given, result, truth):
        workspace.set_look(item, Look(window))
    limit = float(f"{_FULL_ERROR * peak_of(truth.volume.frame(0)):.2g}")
    workspace.set_look(error, Look(Window(-limit, limit, "blue-red")))
    hang_items(workspace, patient_id, items)


def _worst_place(error: Volume) -> Array:
    """Where errors lie densest in the slice that has most of them, in world millimetres."""
    voxels = error.frame(0)
    sizes = voxels > 0 if error.labels else np.nan_to_num(np.abs(voxels))
    worst_slice = int(sizes.sum((0, 1)).argmax())
    plane = sizes[..., worst_slice].astype(np.float32)
    pooled = plane * scipy.ndimage.uniform_filter(plane, _POOLED_VOXELS)
    return error.to_world(np.array([*np.unravel_index(pooled.argmax(), pooled.shape), worst_slice]))
