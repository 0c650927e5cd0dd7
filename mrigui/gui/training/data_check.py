"""What was found in the data folder, shown before the start."""

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QTreeWidgetItem, QWidget

from mrigui.engine.task import DataReport
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import fit_columns, label, table
from mrigui.gui.widgets.layouts import column, row
from mrigui.gui.widgets.preview import Preview


class DataCheck(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.summary = label(role="strong", wrap=True)
        self.cases, self.problems, self.preview = (
            table("Case", "Used for", "Size"),
            QListWidget(),
            Preview(),
        )
        self.problems.setWordWrap(True)
        self.problems.setMaximumHeight(150)
        found = row(self.cases, self.preview)
        found.setStretch(0, 2)
        found.setStretch(1, 1)
        self.setLayout(column(self.summary, found, self.problems, margin=8))
        self.show_text("Drop a data folder on this window to see it checked.")

    def show_text(self, text: str) -> None:
        self.show_report(DataReport("", ()))
        self.summary.setText(text)
        self.cases.hide()

    def show_report(self, report: DataReport) -> None:
        left_out = f", {len(report.problems)} left out" if report.problems else ""
        self.summary.setText(f"{report.layout}: {report.split}{left_out}.")
        self.cases.clear()
        self.cases.show()
        for case in report.cases:
            item = QTreeWidgetItem(self.cases, [case.name, "validation" if case.held_out else "training", case.detail])
            item.setForeground(1, QColor(theme.ACCENT if case.held_out else theme.MUTED))
        fit_columns(self.cases)
        self.problems.clear()
        for lines, colour in ((report.problems, theme.ERROR), (report.notes, theme.WARNING)):
            for line in lines:
                QListWidgetItem(theme.icon("alert-circle-outline", colour), line, self.problems)
        self.problems.setVisible(self.problems.count() > 0)
        self.preview.show_row(report.preview)
