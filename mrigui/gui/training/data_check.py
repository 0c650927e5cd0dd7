"""What was found in the data folder, shown before the start."""

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QTreeWidgetItem, QWidget

from mrigui.engine.overlap import warnings_on_split
from mrigui.engine.task import DataReport
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import fit_columns, label, table
from mrigui.gui.widgets.layouts import column, row
from mrigui.gui.widgets.preview import Preview


class DataCheck(QWidget):
    """The Data page: the cases in the data folder, their split, a preview, and the files that are left out."""

    def __init__(self) -> None:
        super().__init__()
        self.summary = label(role="strong", wrap=True)
        self.cases = table("Case", "Used for", "Subject", "Size")
        self.cases.currentItemChanged.connect(self._show_picture)
        self._report = DataReport("", ())
        self.problems = QListWidget()
        self.preview = Preview()
        self.problems.setWordWrap(True)
        self.problems.setMaximumHeight(150)
        contents = row(self.cases, self.preview)
        contents.setStretch(0, 2)
        contents.setStretch(1, 1)
        self.setLayout(column(self.summary, contents, self.problems, margin=8))
        self.show_text("Drop a data folder on this window, and its cases will be checked and listed here.")

    def show_text(self, text: str) -> None:
        """Show one sentence in place of a report."""
        self.show_report(DataReport("", ()))
        self.summary.setText(text)
        self.cases.hide()

    def show_report(self, report: DataReport) -> None:
        """Show what a task found in the data folder."""
        self.summary.setText(report.summary)
        self.cases.clear()
        self._report = report
        self._show_cases(report)
        self._show_problems(report)
        self.preview.show_row(report.preview)

    def _show_picture(self, item: QTreeWidgetItem | None) -> None:
        case = self._report.cases[self.cases.indexOfTopLevelItem(item)] if item else None
        if case and case.picture:
            self.preview.show_row(case.picture())

    def _show_cases(self, report: DataReport) -> None:
        self.cases.show()
        for case in report.cases:
            item = QTreeWidgetItem(self.cases, [case.name, case.use, case.subject, case.detail])
            item.setForeground(1, QColor(theme.ACCENT if case.held_out else theme.MUTED))
        fit_columns(self.cases)

    def _show_problems(self, report: DataReport) -> None:
        self.problems.clear()
        remarks = (*report.warnings, *warnings_on_split(report), *report.notes)
        for lines, colour in ((report.problems, theme.ERROR), (remarks, theme.WARNING)):
            for line in lines:
                QListWidgetItem(theme.icon("alert-circle-outline", colour), line, self.problems)
        self.problems.setVisible(self.problems.count() > 0)
