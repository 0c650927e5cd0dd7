"""The commands that close a case, remove an item or make labels."""

from functools import partial

from PySide6.QtWidgets import QWidget

from mrigui.errors import UserError
from mrigui.gui.shell.saved_work import SavedWork, agrees_to_lose
from mrigui.gui.widgets.messages import MessageBar, confirm
from mrigui.workspace import labelling
from mrigui.workspace.items import Item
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
        question = "Save your work before closing this case?"
        if self._saved_work.may_close(question, partial(self._close, patient_id), patient_id):
            self._messages.clear()
            self._workspace.close([patient_id])

    def remove_selected(self) -> None:
        """Remove the selected item with all that was made from it. Removing the last scan closes the case."""
        patient = self._workspace.patient
        if not patient:
            return
        item = patient.selected
        if len(patient.with_descendants([item.id])) == len(patient.items):
            self.close_case()
            return
        ask = partial(confirm, self._window, f"Remove {item.name}?", yes="Remove")
        # A workspace that was being opened may have replaced the patient while the question was open.
        if agrees_to_lose(partial(self._lost_with, patient.id, item), ask) and patient.id in self._workspace.patients:
            self._workspace.remove(item, patient.id)

    def _lost_with(self, patient_id: str, item: Item) -> list[Item]:
        """The unsaved work that removing an item would take along."""
        if patient_id not in self._workspace.patients:
            return []
        return self._workspace.unsaved(self._workspace.with_undone_results(patient_id).with_descendants([item.id]))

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
