"""The PACS window: the node's settings, and finding and retrieving a series."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QLineEdit, QTreeWidgetItem, QWidget

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import load_nodes, save_nodes
from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.gui.widgets.basics import button, fit_columns, heading, label, table
from mrigui.gui.widgets.forms import SettingsForm
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker, reporter
from mrigui.scans.opening import Progress

# The module is slow to import, so the window loads it when it first asks the PACS.
if TYPE_CHECKING:
    from mrigui.clinic.archive.pacs import RemoteSeries

Outcome = TypeVar("Outcome")
_COLUMNS = ("Patient", "ID", "Study date", "Accession", "Series", "Description", "Modality", "Images")
# Series numbers are text. Padded to this length, they sort as numbers do.
_NUMBER_DIGITS = 9


class PacsWindow(QDialog):
    """The dialog in which the user sets up the PACS, searches it, and chooses a series to open."""

    series_chosen = Signal(object, object)
    """The `Node` that was searched, and the `RemoteSeries` to retrieve from it."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("PACS")
        self.resize(1000, 460)
        self._series: list[RemoteSeries] = []
        self._searched = Node()
        self.worker: Worker | None = None
        self.messages = MessageBar()
        self.status = label(role="muted", wrap=True)
        self.form = SettingsForm(Node, fold=False)
        self.test_button = button("Save and test", self._test)
        self.patient = QLineEdit(placeholderText="Patient's name or ID")
        self.accession = QLineEdit(placeholderText="Accession number")
        for line in (self.patient, self.accession):
            line.returnPressed.connect(self._search)
        self.search_button = button("Search", self._search, "magnify")
        self.results = table(*_COLUMNS)
        self.results.itemActivated.connect(self._open)
        self.results.itemSelectionChanged.connect(self._show_buttons)
        self.open_button = button("Open the series", self._open, role="primary")
        # Enter in a search field must not press a button too.
        for push_button in (self.test_button, self.search_button, self.open_button):
            push_button.setAutoDefault(False)
        self._lay_out()
        self._show_saved_node()
        self._show_buttons()

    def _lay_out(self) -> None:
        fit_columns(self.results)
        self.open_button.setFixedWidth(150)
        connection = holding(column(heading("Connection"), self.form, self.test_button, STRETCH))
        connection.setFixedWidth(240)
        query = row(self.patient, self.accession, self.search_button)
        search = column(query, self.results, row(self.status, self.open_button))
        self.setLayout(column(self.messages, row(connection, search, spacing=14), margin=10))

    def _show_saved_node(self) -> None:
        try:
            self.form.show_settings(next(iter(load_nodes()), Node()))
        except UserError as error:
            self.messages.show_error(str(error))

    def _ask(
        self, waiting_text: str, question: Callable[[Node, Progress], Outcome], done: Callable[[Node, Outcome], object]
    ) -> None:
        """Save the node's settings as they are typed, then put a question to it on a worker."""
        if self.worker:
            return
        self.messages.clear()
        try:
            node = Node.parse(self.form.values())
            if not node.host:
                raise UserError("Give the node's host.")
            save_nodes([node])
        except UserError as error:
            self.messages.show_error(str(error))
            return

        def work(control: Control, emit: Emit) -> Outcome:
            return question(node, reporter(control, emit))

        def ended() -> None:
            self.worker = None
            self.status.setText(self.status.text().removeprefix(waiting_text))
            self._show_buttons()

        self.status.setText(waiting_text)
        self.worker = Worker(self, work, lambda answer: done(node, answer), self.messages.show_error, ended=ended)
        self._show_buttons()

    def _test(self) -> None:
        from mrigui.clinic.archive.pacs import echo

        self._ask("Connecting…", lambda node, _: echo(node), lambda node, _: self.status.setText(f"{node} answers."))

    def _search(self) -> None:
        from mrigui.clinic.archive.pacs import search

        patient = self.patient.text()
        accession = self.accession.text()
        self._ask("Searching…", lambda node, progress: search(node, patient, accession, progress), self._show_series)

    def _show_series(self, node: Node, matches: list[RemoteSeries]) -> None:
        self._searched = node
        self._series = sorted(matches, key=_sort_key)
        self.results.clear()
        for series in self._series:
            QTreeWidgetItem(self.results, _cells(series))
        fit_columns(self.results)
        self.status.setText(f"{len(matches) or 'No'} series found.")

    def _open(self) -> None:
        if selected := self.results.selectedItems():
            series = self._series[self.results.indexOfTopLevelItem(selected[0])]
            self.series_chosen.emit(self._searched, series)
            self.hide()

    def _show_buttons(self) -> None:
        self.test_button.setEnabled(not self.worker)
        self.search_button.setEnabled(not self.worker)
        self.open_button.setEnabled(bool(self.results.selectedItems()))


def _sort_key(series: RemoteSeries) -> list[str]:
    return [series.patient, series.patient_id, series.study_date, series.study_uid, series.number.zfill(_NUMBER_DIGITS)]


def _cells(series: RemoteSeries) -> list[str]:
    """Give a series' row of the table, in the order of `_COLUMNS`."""
    return [
        series.patient,
        series.patient_id,
        series.study_date,
        series.accession,
        series.number,
        series.description,
        series.modality,
        series.images,
    ]
