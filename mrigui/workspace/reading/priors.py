"""Priors: lining a patient's earlier visits up with the latest."""

from collections.abc import Sequence

from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.mark_edits import MarkEdit
from mrigui.workspace.marks import Alignment, Matrix
from mrigui.workspace.workspace import Workspace


def align(
    workspace: Workspace,
    patient_id: str,
    earlier: Item,
    later: Item,
    matrix: Array | None,
    warnings: Sequence[str] = (),
) -> None:
    """Keep the outcome of registering one scan to another for their whole visits, as a step that can be undone.

    `matrix` leads from the earlier scan's RAS millimetres to the later's, and is None if the registration failed.
    Nothing is kept if one of the scans has gone in the meantime.
    """
    patient = workspace.patients.get(patient_id)
    if not patient or not patient.has_unchanged([earlier, later]):
        return
    visit = patient.visit_of(earlier)
    alignment = Alignment(
        name=f"Registration of {visit.title}",
        id=f"alignment of {visit.key}",
        visit=visit,
        onto=patient.visit_of(later),
        fixed=later.id,
        rows=None if matrix is None else _rows_of(matrix),
        warnings=tuple(warnings),
    )
    title = f"registering {visit.title}"
    workspace.edit(MarkEdit(title, patient_id, marks={alignment.id: alignment}, computed_from=(earlier, later)))


def _rows_of(matrix: Array) -> Matrix:
    first, second, third, last = map(tuple, matrix.tolist())
    return first, second, third, last
