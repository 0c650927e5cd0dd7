"""Making measurements and key images, and going back to them."""

from dataclasses import replace

import numpy as np

from mrigui.files import unused
from mrigui.scans.geometry.sections import VIEWS
from mrigui.scans.measures.figures import Figure, world_point
from mrigui.scans.volume import Kind
from mrigui.workspace.display import Focus, Viewport
from mrigui.workspace.items import Item
from mrigui.workspace.marks import KeyImage, Mark, Measurement
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.workspace import Workspace


def measured_item(patient: OpenPatient, figure: Figure) -> Item:
    """The item that a new figure belongs to.

    A region takes the values of the selected image if that lies over the scan, or else of the topmost result. All
    other figures belong to the scan.
    """
    base = patient.base
    images = [item for item in patient.drawn if item.volume.kind in (Kind.IMAGE, Kind.MAP) and item.complete]
    layers = [item for item in images if item is not base and patient.visit_of(item) == patient.visit_of(base)]
    if not figure.is_region:
        return base
    if patient.selected in layers:
        return patient.selected
    return next((item for item in reversed(layers) if not item.is_scan), base)


def add_measurement(workspace: Workspace, patient: OpenPatient, figure: Figure) -> None:
    """Keep a figure that was drawn in a view. `patient` is as that view shows them."""
    item = measured_item(patient, figure)
    frame = min(patient.display.frame, item.volume.frames - 1)
    measurement = Measurement(name=_numbered(patient, figure.shape), item=item.id, figure=figure, frame=frame)
    workspace.put_marks("measuring", [measurement], patient.id)


def add_key_image(workspace: Workspace, patient: OpenPatient, plane: str, focus: Focus | None) -> None:
    """Mark a view for the report. `patient` is as that view shows them."""
    layers = tuple(item.id for item in patient.drawn if item is not patient.base)
    with_windows = [*patient.drawn, *map(patient.window_owner, patient.drawn)]
    key = KeyImage(
        name=_numbered(patient, "Key image"),
        viewport=Viewport(patient.base.id, layers, plane),
        position=world_point(patient.display.position),
        frame=patient.display.frame,
        looks={item.id: patient.look_of(item) for item in with_windows},
        focus=focus,
    )
    workspace.put_marks("marking a key image", [key], patient.id)


def _numbered(patient: OpenPatient, word: str) -> str:
    taken = {mark.name for mark in patient.marks_of(Mark)}
    return next(name for name in (f"{word} {number + 1}" for number in range(len(taken) + 1)) if name not in taken)


def rename(workspace: Workspace, patient: OpenPatient, mark: Mark, name: str) -> None:
    """Name a mark. An empty name changes nothing, and one that is taken gets a number."""
    name = " ".join(name.split())
    if name and name != mark.name:
        others = [other.name for other in patient.marks_of(Mark) if other.id != mark.id]
        workspace.put_marks(f"naming {mark.name}", [mark.revised(name=unused(name, others))], patient.id)


def go_to_measurement(workspace: Workspace, measurement: Measurement) -> None:
    """Bring a measurement's item, plane, slice and frame into view."""
    assert workspace.patient is not None
    item = workspace.patient.items[measurement.item]
    workspace.select(item)
    if workspace.patient.visit_of(item) != workspace.patient.visit_of(workspace.patient.base):
        workspace.set_viewport(Viewport(item.id))  # it lay on top of another visit, in whose planes it was cut
    _turn_to(workspace, measurement.figure.plane.view)
    if item.volume.frames > 1:
        workspace.show_frame(measurement.frame)
    workspace.move_to(measurement.figure.middle)


def go_to_key_image(workspace: Workspace, key: KeyImage) -> None:
    """Show a key image's view again, in a viewport that has the same items, or at least its scan."""
    assert workspace.patient is not None
    items = workspace.patient.items
    wanted = workspace.patient.seen_through(key.viewport).as_viewport(key.viewport.plane)
    if wanted in workspace.patient.viewports:
        workspace.activate(workspace.patient.viewports.index(wanted))
    else:
        workspace.select(items[key.viewport.base])
    workspace.set_viewport(key.viewport)
    _turn_to(workspace, key.viewport.plane)
    for item_id, look in key.looks.items():
        if item_id in items:
            workspace.set_look(items[item_id], look)
    workspace.show_frame(min(key.frame, workspace.patient.frames - 1))
    workspace.set_focus(key.focus)
    workspace.move_to(np.array(key.position))


def _turn_to(workspace: Workspace, plane: str) -> None:
    """See to it that the active item is on show in this plane."""
    patient = workspace.patient
    assert patient is not None
    wanted = patient.as_viewport(plane)
    if wanted in patient.viewports:
        if patient.viewports[patient.display.active] != wanted:
            workspace.activate(patient.viewports.index(wanted))
    elif patient.viewports:
        workspace.set_plane(plane, only_active=True)
    elif workspace.layout.maximised in VIEWS:
        workspace.set_layout(replace(workspace.layout, maximised=plane))
