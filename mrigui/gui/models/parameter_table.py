"""The scans' acquisition parameters, for the user to correct or fill in."""

from weakref import WeakKeyDictionary

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QDialog, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from mrigui.gui.viewer.scene import Study
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.parameters import PARAMETERS, USE, FrameParameters, frame_parameters
from mrigui.scans.volume import Volume

_COLUMNS = (USE, *PARAMETERS)


class ParameterTable(QDialog):
    edited = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Scan parameters")
        self.resize(820, 380)
        self._rows: list[FrameParameters] = []
        self._typed: WeakKeyDictionary[Volume, dict[tuple[int, str], str]] = WeakKeyDictionary()
        self.table, self.verdict = QTableWidget(0, len(_COLUMNS)), label(role="warning", wrap=True)
        titles = (f"{key} ({each.unit})" if each.unit else key for key, each in PARAMETERS.items())
        self.table.setHorizontalHeaderLabels(["Scan", *titles])
        self.table.horizontalHeader().setDefaultSectionSize(76)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().hide()
        self.table.itemChanged.connect(self._take)
        about = label(
            "From the headers. Type to correct a value or to fill one in, and untick a scan to leave it out.", "muted"
        )
        close = button("Close", self.accept)
        close.setAutoDefault(False)
        self.setLayout(column(about, self.table, self.verdict, row(STRETCH, close), margin=10))

    def show_study(self, study: Study | None) -> None:
        rows = frame_parameters(study.case) if study else []
        if rows == self._rows:
            return
        self._rows = rows
        with QSignalBlocker(self.table):
            self.table.setRowCount(len(rows))
            for line, each in enumerate(rows):
                typed, name = self._typed.get(each.volume, {}), QTableWidgetItem(each.name)
                name.setFlags(name.flags() & ~Qt.ItemFlag.ItemIsEditable)
                name.setCheckState(
                    Qt.CheckState.Unchecked if typed.get((each.frame, USE)) == "no" else Qt.CheckState.Checked
                )
                self.table.setItem(line, 0, name)
                for place, (key, parameter) in enumerate(PARAMETERS.items(), 1):
                    stated = f"{each.values[key] * parameter.typed_per_stored:g}" if key in each.values else ""
                    self.table.setItem(line, place, QTableWidgetItem(typed.get((each.frame, key), stated)))

    def _take(self, item: QTableWidgetItem) -> None:
        each, key = self._rows[item.row()], _COLUMNS[item.column()]
        ticked = "yes" if item.checkState() == Qt.CheckState.Checked else "no"
        self._typed.setdefault(each.volume, {})[each.frame, key] = ticked if key == USE else item.text().strip()
        with QSignalBlocker(self.table):
            item.setForeground(QColor(theme.TEXT if key == USE else theme.ACCENT))
        self.edited.emit()

    def values(self) -> dict[str, object]:
        parts = [
            f"#{line}: {key}={text or 0}"
            for line, each in enumerate(self._rows, 1)
            for (frame, key), text in self._typed.get(each.volume, {}).items()
            if frame == each.frame
        ]
        return {"parameters": "; ".join(parts)} if parts else {}
