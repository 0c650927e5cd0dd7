"""File > Export a de-identified copy."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QHBoxLayout, QLineEdit, QPlainTextEdit, QWidget

from mrigui.clinic.archive.node_list import load_nodes
from mrigui.clinic.sharing import WHAT_REMAINS
from mrigui.clinic.sharing.originals import files_of, has_files
from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.workers import Emit, Worker, reporter
from mrigui.workspace.patient import OpenPatient

if TYPE_CHECKING:
    from mrigui.clinic.sharing.copying import Copies

_ABOUT = (
    "This copies the case's DICOM files without the names, IDs, dates and free text that DICOM's basic confidentiality "
    "profile lists, and with new UIDs."
)
_STRICT = "Also remove the time between visits, the names of contrasts and all private fields"


class SharingWindow(QDialog):
    """Writes a de-identified copy of the files that a case was opened from, and says what came of that."""

    def __init__(self, parent: QWidget, patient: OpenPatient) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export a de-identified copy")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(640, 360)
        self._main_window = parent
        self._worker: Worker | None = None
        volumes = [scan.volume for scan in patient.scans]
        self._volumes = [volume for volume in volumes if volume.dicom]
        others = ", ".join(volume.name for volume in volumes if not volume.dicom)
        self._left_out = [f"These are not DICOM, and are left out: {others}."] if others else []

        self.name = QLineEdit(placeholderText="drawn at random")
        self.name.setAccessibleName("New name and ID")
        self.strict = QCheckBox(_STRICT)
        self.outcome = QPlainTextEdit("\n".join(self._left_out), readOnly=True)
        self.outcome.setPlaceholderText("The copy is read back, and whatever it has lost is listed here.")
        self.outcome.setAccessibleName("What was done")
        self.save_button = button("Save in a folder…", self._ask_for_folder, role="primary")
        self.save_button.setEnabled(bool(self._volumes))
        self.save_button.setDefault(True)
        self._close_button = button("Close", self.close)
        texts = (label(_ABOUT, wrap=True), label(WHAT_REMAINS, "warning", wrap=True))
        choices = (row(label("New name and ID"), self.name), self.strict, self._make_node_row())
        buttons = row(STRETCH, self._close_button, self.save_button)
        self.setLayout(column(*texts, *choices, self.outcome, buttons, margin=12, spacing=10))

    def _make_node_row(self) -> QHBoxLayout:
        """The choice of a node, if some scans have no files here and there is one."""
        self.node = Choice()
        self.node.setAccessibleName("The node to retrieve from")
        try:
            self._nodes = [] if all(map(has_files, self._volumes)) else load_nodes()
        except UserError as error:
            self._nodes = []
            self.outcome.appendPlainText(str(error))
        self.node.addItems([node.name for node in self._nodes])
        self.node.setMinimumContentsLength(16)
        words = label("Scans that have no files on this computer are retrieved again from")
        return row(words, self.node, STRETCH) if self._nodes else row()

    def _ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Choose where to put the copy", "share", self._save)

    def _save(self, out: Path) -> None:
        volumes = self._volumes
        studies = {volume.visit.uid for volume in volumes}
        node = self._nodes[self.node.currentIndex()] if self._nodes else None
        name = self.name.text().strip()
        strict = self.strict.isChecked()

        def work(control: Control, emit: Emit) -> "Copies":
            from mrigui.clinic.sharing.copying import write_copies

            progress = reporter(control, emit)
            with files_of(volumes, node, progress) as files:
                copies = write_copies(files.paths, out, name=name, strict=strict, studies=studies, progress=progress)
            copies.problems += files.problems
            return copies

        # The worker belongs to the main window, which outlasts this one.
        show = self.outcome.setPlainText
        self._worker = Worker(self._main_window, work, self._show_copies, show, show, self._end)
        self._show_buttons()

    def _show_copies(self, copies: "Copies") -> None:
        saved = f"Saved {copies.file_count} files in {', '.join(map(str, copies.folders))}"
        warnings = [f"Warning: {text}" for text in (*copies.problems, *copies.warnings)]
        self.outcome.setPlainText("\n\n".join([saved, *warnings, *self._left_out, *copies.notes]))

    def _end(self) -> None:
        self._worker = None
        self._show_buttons()

    def _show_buttons(self) -> None:
        self.save_button.setEnabled(not self._worker)
        self._close_button.setText("Cancel" if self._worker else "Close")

    def done(self, result: int) -> None:
        if self._worker:
            self._worker.abandon()
        super().done(result)
