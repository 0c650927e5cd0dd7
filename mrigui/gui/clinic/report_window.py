"""The report's preview, with the user's own text beside it."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QCheckBox, QDialog, QLabel, QPlainTextEdit, QWidget

from mrigui.files import file_safe
from mrigui.gui.clinic.pages import Pages
from mrigui.gui.clinic.report import Report
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, heading, label
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row, scrolling
from mrigui.workspace.answers.outlines import Measures

_PAGE_WIDTH = 720
_SIDE_WIDTH = 270
_DELAY_MILLISECONDS = 400
_ABOUT = "The report has all the findings and measurements of the patient on show, and the key images."
_STILL_IDENTIFIES = "The pictures stay, and may show a face. Read your own text and captions once more."


class ReportWindow(QDialog):
    """Shows the pages as they will be saved. It follows the patient on show, and each correction."""

    def __init__(self, parent: QWidget, scene: Scene, saver: Saver, measures: Measures) -> None:
        super().__init__(parent)
        self.setWindowTitle("Report")
        self._workspace = scene.workspace
        self._saver = saver
        self._measures = measures
        self._report: Report | None = None
        """Kept while only the text changes, since its pictures take a while to draw."""
        self._patient_id = ""
        self.sheets: list[QLabel] = []
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MILLISECONDS)
        self._timer.timeout.connect(self._show_pages)
        self._lay_out()
        self.text.textChanged.connect(self._keep_text)
        self.anonymous.toggled.connect(self._caveat.setVisible)
        for signal in (scene.rearranged, scene.redrawn, scene.moved_lately, self.anonymous.toggled):
            signal.connect(self._follow)
        self.finished.connect(self._clear)

    def _lay_out(self) -> None:
        self.text = QPlainTextEdit(tabChangesFocus=True, placeholderText="What you saw, and what you conclude")
        self.text.setAccessibleName("Your own text")
        self.anonymous = QCheckBox("Without patient details")
        self._caveat = label(_STILL_IDENTIFIES, "warning", wrap=True)
        self._caveat.hide()
        self.save_button = button("Save PDF…", self._ask_to_save, "content-save-outline", "primary")
        buttons = row(STRETCH, self.save_button, button("Close", self.reject))
        about = label(_ABOUT, "muted", wrap=True)
        side = holding(column(about, heading("Comment"), self.text, self.anonymous, self._caveat, buttons))
        side.setFixedWidth(_SIDE_WIDTH)
        self._sheet_place = column(spacing=10)
        self.setLayout(row(scrolling(column(self._sheet_place, STRETCH)), side, margin=10, spacing=10))
        self.resize(_PAGE_WIDTH + _SIDE_WIDTH + 50, self.screen().availableSize().height() * 9 // 10)

    def show_report(self, anonymous: bool = False) -> None:
        """Open the preview. It names nobody while the main window hides the patient."""
        if self._workspace.patient:
            self.anonymous.setChecked(anonymous or self._workspace.options.hide_patient)
            self.show()
            self.raise_()
            self.activateWindow()
            self._follow()
            self._show_pages()
            self.text.setFocus()

    def _follow(self) -> None:
        self._report = None
        patient = self._workspace.patient
        if not self.isVisible():
            return
        if not patient:
            self.reject()
            return
        if patient.id != self._patient_id:
            self._clear()  # at once, so that nobody writes under another patient's pages
            self._patient_id = patient.id
        if self.text.toPlainText() != patient.report_text:
            with QSignalBlocker(self.text):
                self.text.setPlainText(patient.report_text)
        self._timer.start()

    def _keep_text(self) -> None:
        if self._workspace.patient:
            self._workspace.set_report_text(self.text.toPlainText())
            self._timer.start()

    def _pages(self) -> Pages | None:
        patient = self._workspace.patient
        if not patient:
            return None
        if not self._report:
            self._report = Report(patient, self._measures, self._workspace.options, self.anonymous.isChecked())
        return self._report.pages(patient.report_text)

    def _show_pages(self) -> None:
        self._timer.stop()
        pages = self._pages()
        if pages is None:
            return
        self._keep_sheets(len(pages))
        ratio = self.devicePixelRatioF()
        for number, sheet in enumerate(self.sheets):
            picture = QPixmap.fromImage(pages.picture(number, round(_PAGE_WIDTH * ratio)))
            picture.setDevicePixelRatio(ratio)
            sheet.setPixmap(picture)

    def _keep_sheets(self, count: int) -> None:
        """Have so many pages on show. Those that stay are not made anew, so that the view stays where it is."""
        while len(self.sheets) > count:
            sheet = self.sheets.pop()
            sheet.hide()
            sheet.deleteLater()
        while len(self.sheets) < count:
            self.sheets.append(QLabel(alignment=Qt.AlignmentFlag.AlignHCenter))
            self._sheet_place.addWidget(self.sheets[-1])

    def _clear(self) -> None:
        self._timer.stop()
        self._report = None
        self._keep_sheets(0)

    def _ask_to_save(self) -> None:
        patient = self._workspace.patient
        pages = self._pages()
        if patient and pages is not None:
            name = "report" if self.anonymous.isChecked() else f"{file_safe(patient.name)}_report"
            preferences.ask_to_save(self, "Save the report", "save", name, ".pdf", partial(self._save, pages.pdf()))

    def _save(self, content: bytes, path: Path) -> None:
        self._saver.save_bytes(content, path)
        self.accept()  # the main window says whether it was saved
