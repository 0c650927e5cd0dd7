"""A routine's report and its table of then and now, for a case that is not open in the window."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QApplication

from mrigui.errors import UserError
from mrigui.files import csv_content
from mrigui.gui.clinic.report import Report
from mrigui.gui.widgets import theme
from mrigui.workflow.routines.queue import Answer, Reporter
from mrigui.workflow.tables import REPORT_ENDING, THEN_AND_NOW_ENDING
from mrigui.workspace.answers.asking import answered
from mrigui.workspace.answers.outlines import Measures, then_and_now_rows
from mrigui.workspace.display import Options
from mrigui.workspace.patient import OpenPatient


def documents_on(patient: OpenPatient, problems: Sequence[str]) -> dict[str, bytes]:
    """The files by the ends of their names. Call it on the main thread."""
    measures = Measures()
    documents = {REPORT_ENDING: Report(patient, measures, Options()).pages(problems=problems).pdf()}
    if rows := then_and_now_rows(patient, measures):
        documents[THEN_AND_NOW_ENDING] = csv_content(rows)
    return documents


def reporter_without_display() -> Reporter:
    """Start Qt with no screen, and give what a queue on the main thread makes its documents with."""
    application = QApplication.instance()
    if application is None:
        application = QApplication(["mrigui", "-platform", "offscreen"])
        theme.apply(application)
    if not QFontDatabase.families():
        raise UserError("A report needs a font, and this system has none: install one, or pass --no-report.")

    def report(answer: Answer) -> dict[str, bytes]:
        patient, notes = answered(answer)
        documents = documents_on(patient, [*answer.problems, *notes])
        application.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # no event loop runs to do it
        return documents

    return report
