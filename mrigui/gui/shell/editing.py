"""The commands that close a case, remove an item or make labels."""

from functools import partial

from PySide6.QtWidgets import QWidget

from mrigui.errors import UserError
from mrigui.gui.shell.saved_work import SavedWork, unsaved_text
from mrigui.gui.widgets.messages import MessageBar, confirm
from mrigui.workspace import labelling
from mrigui.workspace.workspace import Workspace


class Editing:
    """Acts on the patient on show, and asks first where work would be lost."""

    def __init__(self, window: QWidget, workspace: Workspace, saved_work: SavedWork, messages: MessageBar) -> None:
        self._window = window
        self._workspace = workspace
        self._saved_work = saved_work
        self._messages = messages

    def close_case(self) -> None:
        if patient := self._workspace.patient:
            self._close(patient.id)

    def _close(self, patient_id: str) -> None:
        patient = self._workspace.patients.get(patient_id)
        question = "Save your work before closing this case?"
        if patient and self._saved_work.may_lose(patient.items.values(), question, partial(self._close, patient_id)):
            self._messages.clear()
            self._workspace.close([patient_id])

    def remove_selected(self) -> None:
        """Remove the selected item with all that was made from it. Removing the last scan closes the case."""
        patient = self._workspace.patient
        if not patient:
            return
        removed = patient.with_descendants([patient.selected.id])
        if len(removed) == len(patient.items):
            self.close_case()
            return
        unsaved = self._workspace.unsaved(removed)
        if not unsaved or confirm(self._window, f"Remove {patient.selected.name}?", unsaved_text(unsaved), "Remove"):
            self._workspace.remove(patient.selected)

    def new_labels(self) -> None:
        if patient := self._workspace.patient:
            self._messages.clear()
            labelling.start_labels(self._workspace, patient, patient.base)

    def treat_as_labels(self) -> None:
        patient = self._workspace.patient
        if not patient or not patient.selected.is_scan:
            return
        try:
            labelling.treat_as_labels(self._workspace, patient, patient.selected)
        except UserError as error:
            self._messages.show_error(str(error))
