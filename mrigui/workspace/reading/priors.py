"""Priors: lining a patient's earlier visits up with the latest."""

from collections.abc import Sequence

import numpy as np

from mrigui.scans.visits import Visit
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.mark_edits import MarkEdit
from mrigui.workspace.marks import Alignment, Matrix
from mrigui.workspace.patient import OpenPatient, Study
from mrigui.workspace.workspace import Workspace


def prior_studies(patient: OpenPatient) -> list[Study]:
    """The visits that are known to be earlier than another, the latest first."""
    return [study for study in patient.studies if patient.is_prior(study.items[0])]


def images_of(study: Study) -> list[Item]:
    """A visit's scans, without label files and without those that were not found."""
    return [item for item in study.items if item.is_scan and not item.is_labels and not item.missing]


def closest_match(scan: Item, others: Sequence[Item]) -> Item:
    """The one of another visit's scans to read beside this one: of its contrast and in its plane, as far as may be."""

    def unlikeness(other: Item) -> tuple[bool, ...]:
        descriptions = [each.volume.acquisition.get("SeriesDescription") for each in (scan, other)]
        return (
            other.contrast != scan.contrast,
            other.volume.content is not scan.volume.content,
            descriptions[0] != descriptions[1],
            other.acquired_view != scan.acquired_view,
        )

    return min(others, key=unlikeness)


def counterpart(patient: OpenPatient, scan: Item) -> Item | None:
    """The scan of another visit to compare with.

    For a prior it is one of the latest visit. Otherwise it is one of a prior that is on show, or else of the last.
    """
    on_show = {patient.items[viewport.base].visit for viewport in patient.viewports}
    studies = patient.studies[:1] if patient.is_prior(scan) else prior_studies(patient)
    studies = sorted(studies, key=lambda study: study.visit not in on_show)
    visit = patient.visit_of(scan)
    candidates = (images_of(study) for study in studies if not study.visit.may_be(visit))
    return next((closest_match(scan, images) for images in candidates if images), None)


def are_registered(patient: OpenPatient, one: Visit, other: Visit) -> bool:
    """Whether registrations lead from two visits to the same one."""
    ends = {[visit, *(each.onto for each in patient.alignments_from(visit))][-1] for visit in (one, other)}
    return len(ends) == 1


def guide_of(patient: OpenPatient, scan: Item) -> Item | None:
    """For a registered prior, the later scan in whose slices it is shown."""
    if not patient.alignments_from(patient.visit_of(scan)) or not patient.is_prior(scan):
        return None
    later = counterpart(patient, scan)
    return later if later and are_registered(patient, patient.visit_of(scan), patient.visit_of(later)) else None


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
        rows=None if matrix is None else _rows_of(matrix),
        warnings=tuple(warnings),
    )
    title = f"registering {visit.title}"
    edit = MarkEdit(title, patient_id, marks={alignment.id: alignment}, computed_from=(earlier, later))
    if matrix is None:
        workspace.edit_without_undo(edit)
    else:
        workspace.edit(edit)


def match_points(
    workspace: Workspace, patient_id: str, earlier: Item, earlier_point: Array, later: Item, later_point: Array
) -> None:
    """Line two visits up by a shift alone, so that a point in each one's own world shows the same place."""
    matrix = np.eye(4)
    matrix[:3, 3] = later_point - earlier_point
    warning = (
        "The visits were matched by hand at one point, so they differ away from it if the patient lay differently."
    )
    align(workspace, patient_id, earlier, later, matrix, [warning])


def take_back(workspace: Workspace, patient: OpenPatient, visit: Visit) -> None:
    """Show a visit where its own headers put it again, whatever was done since it was registered."""
    if alignment := patient.alignment_of(visit):
        workspace.edit(
            MarkEdit(f"taking back the registration of {visit.title}", patient.id, marks={alignment.id: None})
        )


def _rows_of(matrix: Array) -> Matrix:
    first, second, third, last = map(tuple, matrix.tolist())
    return first, second, third, last
