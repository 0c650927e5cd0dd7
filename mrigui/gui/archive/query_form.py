"""The fields of a search."""

from datetime import date, timedelta
from typing import cast

from PySide6.QtCore import QDate, Signal
from PySide6.QtWidgets import QCheckBox, QDateEdit, QLineEdit, QWidget

from mrigui.clinic.archive.studies import Query
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import row

_ANY_DATE = "Any date"
_BETWEEN = "Between"
_DAYS_BACK = {"Today": 0, "Since yesterday": 1, "Last 7 days": 7, "Last 30 days": 30}


class QueryForm(QWidget):
    """A patient, an accession number and dates, in one row."""

    entered = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.patient = QLineEdit(placeholderText="Patient's name or ID")
        self.accession = QLineEdit(placeholderText="Accession number")
        self.period = Choice([_ANY_DATE, *_DAYS_BACK, _BETWEEN])
        self.period.setMinimumContentsLength(11)
        self.since = _date_field(QDate.currentDate().addMonths(-1))
        self.until = _date_field(QDate.currentDate())
        self.only_mr = QCheckBox("Only MR")
        self.only_mr.setChecked(True)
        layout = row(self.patient, self.accession, self.period, self.since, self.until, self.only_mr)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        self.setLayout(layout)
        for line in (self.patient, self.accession):
            line.returnPressed.connect(self.entered)
        self.period.currentTextChanged.connect(self._show_dates)
        self._show_dates()

    def query(self) -> Query:
        since, until = self._dates()
        return Query(self.patient.text(), self.accession.text(), since, until, self.only_mr.isChecked())

    def _dates(self) -> tuple[date | None, date | None]:
        period = self.period.currentText()
        if period == _BETWEEN:
            return cast(date, self.since.date().toPython()), cast(date, self.until.date().toPython())
        if period == _ANY_DATE:
            return None, None
        return date.today() - timedelta(_DAYS_BACK[period]), date.today()

    def _show_dates(self) -> None:
        for field in (self.since, self.until):
            field.setVisible(self.period.currentText() == _BETWEEN)


def _date_field(day: QDate) -> QDateEdit:
    field = QDateEdit(day)
    field.setDisplayFormat("yyyy-MM-dd")
    field.setCalendarPopup(True)
    return field
