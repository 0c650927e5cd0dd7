"""Hanging: choosing what each viewport shows."""

from collections.abc import Sequence

from mrigui.scans.geometry.sections import acquired_view
from mrigui.workspace import selection
from mrigui.workspace.display import VIEWPORT_COUNTS, Viewport
from mrigui.workspace.items import Item
from mrigui.workspace.workspace import Workspace


def hang_items(workspace: Workspace, patient_id: str, items: Sequence[Item], plane: str | None = None) -> None:
    """Give each item a viewport, row by row. A result lies over its scan. No items at all give the three planes.

    All are cut in one plane, by default that of the first item's slices. Spare viewports show the first item in the
    other planes, and items beyond the largest layout are left out.
    """
    patient = workspace.patients[patient_id]
    if not items:
        workspace.hang((), patient_id)
        return
    plane = plane or acquired_view(items[0].volume)
    viewports = [selection.viewport_for(patient, item, plane) for item in items[: VIEWPORT_COUNTS[-1]]]
    count = next(count for count in VIEWPORT_COUNTS if count >= len(viewports))
    first = viewports[0]
    spare = [Viewport(first.base, first.layers, other) for other in ("coronal", "sagittal", "axial") if other != plane]
    workspace.hang([*viewports, *spare][:count], patient_id)
    workspace.set_visible([item.id for item in items if item.is_labels], True, patient_id)
