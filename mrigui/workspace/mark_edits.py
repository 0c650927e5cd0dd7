"""Edits that change a patient's marks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mrigui.workspace.edits import Applied, Edit
from mrigui.workspace.marks import Mark
from mrigui.workspace.patient import OpenPatient


@dataclass(frozen=True, eq=False)
class MarkEdit(Edit):
    """A step of the undo stack that adds, replaces or removes marks."""

    marks: Mapping[str, Mark | None] = field(default_factory=dict)
    """By id. None removes a mark."""

    def applied_to(self, patient: OpenPatient) -> Applied:
        before = {mark_id: patient.marks.get(mark_id) for mark_id in self.marks}
        # A removed mark keeps its place, so that undoing the removal leaves the list in its order.
        return Applied(replace(patient, marks={**patient.marks, **self.marks}), replace(self, marks=before))
