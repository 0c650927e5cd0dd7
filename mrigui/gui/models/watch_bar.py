"""The queue window's switch that watches a folder, and its list of the studies that have arrived."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QSpinBox, QTreeWidgetItem, QWidget

from mrigui.clinic.archive.node_list import load_nodes
from mrigui.engine.control import Control
from mrigui.engine.events import Notice
from mrigui.errors import UserError
from mrigui.gui.models.case_lines import (
    CASE,
    STATUS,
    Drawing,
    documents_from_main_thread,
    show_end,
    show_progress,
    show_status,
)
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import button, label, table, tooltip
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.workflow.queue import Format
from mrigui.workflow.routines.library import find_question
from mrigui.workflow.watching import QUIET_SECONDS
from mrigui.workflow.watching.records import Record, Stage
from mrigui.workflow.watching.watcher import Began, Turn, Watcher, Withdrawn

_LONGEST_WAIT_SECONDS = 86400
_DETAILS_HEIGHT = 90


class WatchBar(QWidget):
    """The switch with its settings. It is remembered, so the watch goes on when the app is started again."""

    switched = Signal()
    """The watch has begun or ended."""

    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self.worker: Worker | None = None
        self._routine = ""
        self._out = ""
        self._format = Format.NIFTI
        self._retries = False
        self._lines: dict[str, QTreeWidgetItem] = {}
        self._in_turn = ""
        self.table = table("Study", "Status")
        self.table.setColumnWidth(CASE, 260)
        self.details = QPlainTextEdit(readOnly=True, placeholderText="Select a study to read all of its status.")
        self.details.setFixedHeight(_DETAILS_HEIGHT)
        self.table.currentItemChanged.connect(self._show_details)
        self.table.itemChanged.connect(self._show_details)
        self.listing = holding(column(self.table, self.details))
        """It takes the place of the queue's cases while the switch is on."""
        self.switch = QCheckBox("Watch the folder")
        self.switch.clicked.connect(self._switch)
        self.folder_button = button("", self._ask_for_folder, "folder-open-outline")
        self.wait = QSpinBox(suffix=" s", maximum=_LONGEST_WAIT_SECONDS)
        self.wait.setAccessibleName("How long a study must not grow")
        remembered = preferences.text("watch/wait")
        self.wait.setValue(int(remembered) if remembered.isdecimal() else QUIET_SECONDS)
        self.node = Choice()
        self.node.setAccessibleName("Where to send the results")
        self.node.setMinimumContentsLength(18)
        self.node.activated.connect(lambda: preferences.remember("watch/node", self.node.currentData()))
        self.retry_button = button("Run the failed ones again", self._retry)
        waiting = (label("and run each study once it has not grown for"), self.wait)
        self.setLayout(row(self.switch, self.folder_button, *waiting, self.node, STRETCH, self.retry_button))
        self._show_controls()

    @property
    def was_on(self) -> bool:
        """Whether the switch was on when the app last ended."""
        return preferences.flag("watch/on")

    def list_nodes(self) -> None:
        """Offer the nodes that are set up now. One that was chosen and is gone stays, so that its loss is told."""
        chosen = preferences.text("watch/node")
        try:
            names = [node.name for node in load_nodes()]
        except UserError as error:
            self._messages.show_notes([str(error)])
            names = []
        self.node.clear()
        for name in dict.fromkeys(["", *names, chosen]):
            self.node.addItem(f"Send to {name}" if name else "Send nothing", name)
        self.node.setCurrentIndex(self.node.findData(chosen))

    def use(self, routine: str, out: str, output_format: Format) -> None:
        """Take the queue's own choices. The first two are empty until the user has made them."""
        self._routine = routine
        self._out = out
        self._format = output_format

    def use_folder(self, folder: Path) -> None:
        preferences.remember("watch/folder", str(folder))
        self._show_controls()

    def _ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Choose the folder in which studies arrive", "watch", self.use_folder)

    def _switch(self, is_on: bool) -> None:
        # Only the user turns it off for good. A watch that an error has ended is tried again at the next start.
        preferences.remember("watch/on", False)
        if is_on:
            self.start()
        else:
            self._cancel()

    def _retry(self) -> None:
        self._retries = True
        self._cancel()

    def _cancel(self) -> None:
        if self.worker:
            self.switch.setEnabled(False)
            self.retry_button.setEnabled(False)
            self.worker.control.cancel()

    def start(self, retry: bool = False) -> None:
        self._messages.clear()
        try:
            watcher = self._watcher()
        except UserError as error:
            self._messages.show_error(str(error))
            self._end()
            return

        def work(control: Control, emit: Emit) -> None:
            watcher.control = control
            watcher.listener = emit
            watcher.reporter = partial(documents_from_main_thread, control, emit)
            watcher.run(retry=retry)

        preferences.remember("watch/wait", self.wait.value())
        self.worker = Worker(self, work, lambda _: None, self._messages.show_error, self._take, self._end)
        self._show_controls()

    def _watcher(self) -> Watcher:
        folder = preferences.text("watch/folder")
        wanted = {"the folder to watch": folder, "a routine": self._routine, "a folder for the results": self._out}
        for words, value in wanted.items():
            if not value:
                raise UserError(f"Choose {words} first.")
        node = self.node.currentData() or ""
        question = find_question(self._routine)  # its file may have been changed
        return Watcher(question, Path(folder), Path(self._out), node, self._format, self.wait.value())

    def _end(self) -> None:
        self.worker = None
        if self._retries:
            self._retries = False
            self.start(retry=True)
            return
        self._show_controls()

    def _show_controls(self) -> None:
        folder = preferences.text("watch/folder")
        self.folder_button.setText(Path(folder).name.replace("&", "&&") or folder or "Choose…")
        self.folder_button.setToolTip(tooltip(folder))
        is_on = self.worker is not None
        self.switch.setChecked(is_on)
        self.switch.setEnabled(True)
        self.retry_button.setEnabled(True)
        self.retry_button.setVisible(is_on)
        for control in (self.folder_button, self.wait, self.node):
            control.setEnabled(not is_on)
        self.switched.emit()

    def _show_details(self) -> None:
        line = self.table.currentItem()
        text = line.text(STATUS) if line else ""
        if text != self.details.toPlainText():  # or it would scroll back while another study runs
            self.details.setPlainText(text)

    def _take(self, event: object) -> None:
        match event:
            case Drawing():
                event.fulfil()
            case Began(records):
                preferences.remember("watch/on", self.switch.isChecked())
                self.table.clear()
                self._lines = {}
                for record in sorted(records, key=lambda record: record.time):
                    self._show_record(record)
            case Record():
                self._show_record(event)
            case Withdrawn(key):
                self.table.takeTopLevelItem(self.table.indexOfTopLevelItem(self._lines.pop(key)))
            case Turn(key):
                self._in_turn = key
            case Notice(text):
                self._messages.show_notes([text])
            case _ if self._in_turn in self._lines:
                show_progress(self._lines[self._in_turn], event)

    def _show_record(self, record: Record) -> None:
        if record.key not in self._lines:
            self._lines[record.key] = QTreeWidgetItem([record.name])
            self.table.insertTopLevelItem(0, self._lines[record.key])  # the newest is on top
        line = self._lines[record.key]
        line.setToolTip(CASE, tooltip(f"{record.place}\n{record.time}"))
        stage = record.shown_stage
        if stage in (Stage.ARRIVING, Stage.RUNNING):
            show_status(line, stage)
        elif record.reasons:
            show_status(line, " ".join([f"{stage}:", *record.reasons]), theme.ERROR)
        else:
            show_end(line, stage, record.warnings, record.notes)
