"""The PACS window: the node's settings, and finding and retrieving a series."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QLineEdit, QTreeWidgetItem, QWidget

from mrigui.clinic.node import Node
from mrigui.errors import UserError
from mrigui.gui.widgets.basics import button, fit_columns, heading, label, table
from mrigui.gui.widgets.forms import SettingsForm
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Worker, reporter
from mrigui.scans.opening import Progress

if TYPE_CHECKING:
    from mrigui.clinic.pacs import RemoteSeries

Outcome = TypeVar("Outcome")


class PacsWindow(QDialog):
    series_chosen = Signal(object, object)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("PACS")
        self.resize(1000, 460)
        self._found: list[RemoteSeries] = []
        self._searched = Node()
        self.worker: Worker | None = None
        self.messages, self.status, self.form = (
            MessageBar(),
            label(role="muted", wrap=True),
            SettingsForm(Node, fold=False),
        )
        self.test_button = button("Save and test", self._test)
        self.patient, self.accession = (
            QLineEdit(placeholderText="Patient's name or ID"),
            QLineEdit(placeholderText="Accession number"),
        )
        self.search_button = button("Search", self._search, "magnify")
        self.results = table("Patient", "ID", "Study date", "Accession", "Series", "Description", "Modality", "Images")
        fit_columns(self.results)
        self.results.itemActivated.connect(self._open)
        self.results.itemSelectionChanged.connect(self._show_buttons)
        self.open_button = button("Open the series", self._open, role="primary")
        for each in (self.test_button, self.search_button, self.open_button):
            each.setAutoDefault(False)
        for line in (self.patient, self.accession):
            line.returnPressed.connect(self._search)
        node = holding(column(heading("Node"), self.form, self.test_button, STRETCH))
        node.setFixedWidth(240)
        finding = column(
            row(self.patient, self.accession, self.search_button), self.results, row(self.status, self.open_button)
        )
        self.setLayout(column(self.messages, row(node, finding, spacing=14), margin=10))
        self.open_button.setFixedWidth(150)
        try:
            self.form.show_settings(Node.load())
        except UserError as error:
            self.messages.show_error(str(error))
        self._show_buttons()

    def _ask(
        self, text: str, work: Callable[[Node, Progress], Outcome], done: Callable[[Node, Outcome], object]
    ) -> None:
        def ended() -> None:
            self.worker = None
            self.status.setText(self.status.text().removeprefix(text))
            self._show_buttons()

        if self.worker:
            return
        self.messages.clear()
        try:
            (node := Node.parse(self.form.values()).checked()).save()
        except UserError as error:
            self.messages.show_error(str(error))
            return
        self.status.setText(text)
        self.worker = Worker(
            self,
            lambda *how: work(node, reporter(*how)),
            lambda found: done(node, found),
            self.messages.show_error,
            ended=ended,
        )
        self._show_buttons()

    def _test(self) -> None:
        from mrigui.clinic.pacs import echo

        self._ask("Calling…", lambda node, _: echo(node), lambda node, _: self.status.setText(f"{node} answers."))

    def _search(self) -> None:
        from mrigui.clinic.pacs import search

        wanted = self.patient.text(), self.accession.text()
        self._ask("Searching…", lambda node, progress: search(node, *wanted, progress), self._show_found)

    def _show_found(self, node: Node, found: list[RemoteSeries]) -> None:
        self._searched, self._found = (
            node,
            sorted(
                found,
                key=lambda each: (each.patient, each.patient_id, each.study_date, each.study_uid, each.number.zfill(9)),
            ),
        )
        self.results.clear()
        for each in self._found:
            cells = (
                each.patient,
                each.patient_id,
                each.study_date,
                each.accession,
                each.number,
                each.description,
                each.modality,
                each.images,
            )
            QTreeWidgetItem(self.results, cells)
        fit_columns(self.results)
        self.status.setText(f"{len(found) or 'No'} series found.")

    def _open(self) -> None:
        if chosen := self.results.selectedItems():
            self.series_chosen.emit(self._searched, self._found[self.results.indexOfTopLevelItem(chosen[0])])
            self.hide()

    def _show_buttons(self) -> None:
        for each in (self.test_button, self.search_button):
            each.setEnabled(not self.worker)
        self.open_button.setEnabled(bool(self.results.selectedItems()))
