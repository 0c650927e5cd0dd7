"""The scans' acquisition parameters, for the user to correct or fill in."""

from collections.abc import Mapping

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QDialog, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.parameters import PARAMETERS, USE, FrameParameters
from mrigui.workspace.inputs import Inputs
from mrigui.workspace.workspace import Workspace

_COLUMNS = (USE, *PARAMETERS)
_ABOUT = "These come from the headers. Type to correct a value or to fill one in, and untick a scan to leave it out."


class ParameterTable(QDialog):
    """A table with one line for each frame of each scan that the chosen model is offered."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self.setWindowTitle("Scan parameters")
        self.resize(820, 380)
        self._workspace = workspace
        self._frame_keys: list[str] = []
        """Of each line, as `Choices.parameters` has them."""
        self.verdict = label(role="warning", wrap=True)
        self.table = QTableWidget(0, len(_COLUMNS))
        titles = (f"{key} ({parameter.unit})" if parameter.unit else key for key, parameter in PARAMETERS.items())
        self.table.setHorizontalHeaderLabels(["Scan", *titles])
        self.table.horizontalHeader().setDefaultSectionSize(76)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().hide()
        self.table.itemChanged.connect(self._take)
        close = button("Close", self.accept)
        close.setAutoDefault(False)
        self.setLayout(column(label(_ABOUT, "muted"), self.table, self.verdict, row(STRETCH, close), margin=10))

    def show_inputs(self, inputs: Inputs | None) -> None:
        frames = inputs.frames if inputs else {}
        typed = inputs.patient.choices.parameters if inputs else {}
        self._frame_keys = list(frames)
        with QSignalBlocker(self.table):
            self.table.setRowCount(len(frames))
            for line, (key, frame) in enumerate(frames.items()):
                self._show_line(line, frame, typed.get(key, {}))

    def _show_line(self, line: int, frame: FrameParameters, typed: Mapping[str, str]) -> None:
        name = self._cell(line, 0)
        name.setText(frame.name)
        name.setFlags(name.flags() & ~Qt.ItemFlag.ItemIsEditable)
        is_used = typed[USE] != "no" if USE in typed else frame.used
        name.setCheckState(Qt.CheckState.Checked if is_used else Qt.CheckState.Unchecked)
        for place, (key, parameter) in enumerate(PARAMETERS.items(), 1):
            stated = f"{frame.values[key] * parameter.typed_per_stored:g}" if key in frame.values else ""
            cell = self._cell(line, place)
            cell.setText(typed.get(key, stated))
            cell.setForeground(QColor(theme.ACCENT if key in typed else theme.TEXT))

    def _cell(self, line: int, place: int) -> QTableWidgetItem:
        """A cell, which is made only once: Qt may still be editing it when the table is shown anew."""
        cell = self.table.item(line, place)
        if cell is None:
            cell = QTableWidgetItem()
            self.table.setItem(line, place, cell)
        return cell

    def _take(self, cell: QTableWidgetItem) -> None:
        parameter = _COLUMNS[cell.column()]
        text = cell.text().strip()
        if parameter == USE:
            text = "yes" if cell.checkState() == Qt.CheckState.Checked else "no"
        if patient := self._workspace.patient:
            self._workspace.set_choices(patient.choices.with_parameter(self._frame_keys[cell.row()], parameter, text))
