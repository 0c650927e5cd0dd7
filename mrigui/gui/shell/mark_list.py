"""The list of a patient's measurements and key images."""

from functools import partial

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSignalBlocker, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QColor, QKeySequence, QPainter
from PySide6.QtWidgets import (
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from mrigui.gui.scene import Scene
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import heading, tooltip
from mrigui.gui.widgets.layouts import column
from mrigui.scans.measures.figures import Shape
from mrigui.workspace.marks import KeyImage, Mark, Measurement
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading import marking

SHAPE_ICONS = {
    Shape.LENGTH: "ruler",
    Shape.DIAMETERS: "plus",
    Shape.ANGLE: "angle-acute",
    Shape.ELLIPSE: "ellipse-outline",
    Shape.FREEHAND: "lasso",
}
KEY_IMAGE_ICON = "star-outline"
_MARK_ID = Qt.ItemDataRole.UserRole
_MOST_HEIGHT = 230
_PADDING = 4
_ICON_SIDE = 16
_Index = QModelIndex | QPersistentModelIndex


class _Entry(QStyledItemDelegate):
    """Draws an entry's name, its numbers and its series, each line in its own colour, and edits the name."""

    named = Signal(str, str)
    """A mark's id, and what was typed."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        area = option.rect.adjusted(2 * _PADDING + _ICON_SIDE, _PADDING, -_PADDING, 0)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(theme.SELECTED))
        icon = index.data(Qt.ItemDataRole.DecorationRole)
        icon.paint(painter, option.rect.left() + _PADDING, area.top(), _ICON_SIDE, _ICON_SIDE)
        lines = index.data().split("\n")
        for number, line in enumerate(lines):
            is_series = number == len(lines) - 1
            painter.setPen(QColor(theme.MUTED if is_series else theme.MEASUREMENT if number else theme.TEXT))
            text = option.fontMetrics.elidedText(line, Qt.TextElideMode.ElideMiddle, area.width())
            painter.drawText(area.translated(0, number * option.fontMetrics.height()), text)

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return QSize(_ICON_SIDE, len(index.data().split("\n")) * option.fontMetrics.height() + 2 * _PADDING)

    def setEditorData(self, editor: QWidget, index: _Index) -> None:
        if isinstance(editor, QLineEdit) and not editor.isModified():
            editor.setText(index.data().partition("\n")[0])

    def setModelData(self, editor: QWidget, _model: object, index: _Index) -> None:
        if isinstance(editor, QLineEdit):
            self.named.emit(index.data(_MARK_ID), editor.text())


class MarkList(QWidget):
    """A click leads back to a mark, a double click names it, and Delete removes it. It hides while it is empty."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self._listed: list[str] = []
        self._numbers: dict[tuple[str, str], list[str]] = {}
        """By the revisions of a measurement and of its item."""
        self.list = QListWidget()
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        editor = _Entry(self.list)
        editor.named.connect(self._rename_soon)
        self.list.setItemDelegate(editor)
        self.list.itemClicked.connect(self._go_to)
        self.list.itemActivated.connect(self._go_to)
        self._add_actions()
        self.setLayout(column(heading("Measurements, key images"), self.list))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        scene.rearranged.connect(self._refresh)
        self.hide()

    def _add_actions(self) -> None:
        rename = QAction("Name…", self.list)
        rename.triggered.connect(lambda: self.list.editItem(self.list.currentItem()))
        remove = QAction("Remove", self.list)
        remove.setShortcuts([QKeySequence(Qt.Key.Key_Delete), QKeySequence(Qt.Key.Key_Backspace)])
        remove.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        remove.triggered.connect(self._remove_current)
        self.list.addActions([rename, remove])
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    def _mark_of(self, line: QListWidgetItem | None) -> Mark | None:
        patient = self._workspace.patient
        return patient.marks.get(line.data(_MARK_ID)) if patient and line else None

    def _go_to(self, line: QListWidgetItem) -> None:
        match self._mark_of(line):
            case Measurement() as measurement:
                marking.go_to_measurement(self._workspace, measurement)
            case KeyImage() as key:
                marking.go_to_key_image(self._workspace, key)

    def _remove_current(self) -> None:
        if mark := self._mark_of(self.list.currentItem()):
            self._workspace.remove_mark(mark)

    def _rename_soon(self, mark_id: str, name: str) -> None:
        QTimer.singleShot(0, self, partial(self._rename, mark_id, name))  # Qt is still editing the line

    def _rename(self, mark_id: str, name: str) -> None:
        for patient in list(self._workspace.patients.values()):
            if mark := patient.marks.get(mark_id):
                marking.rename(self._workspace, patient, mark, name)

    def _refresh(self) -> None:
        patient = self._workspace.patient
        marks: list[Measurement | KeyImage] = [*patient.measurements, *patient.key_images] if patient else []
        self.setVisible(bool(marks))
        ids = [mark.id for mark in marks]
        new_rows = [place for place, mark_id in enumerate(ids) if mark_id not in self._listed]
        with QSignalBlocker(self.list):
            if ids != self._listed:  # only then, since a click on a line is still using it
                self._listed = ids
                self.list.clear()
                self.list.addItems([""] * len(marks))
            known = self._numbers
            self._numbers = {}
            for place, mark in enumerate(marks):
                assert patient is not None
                self._describe(self.list.item(place), patient, mark, known)
        height = sum(map(self.list.sizeHintForRow, range(len(marks)))) + 2 * self.list.frameWidth()
        self.list.setMaximumHeight(min(height, _MOST_HEIGHT))
        if new_rows:
            self.list.setCurrentRow(new_rows[-1])

    def _describe(
        self,
        line: QListWidgetItem,
        patient: OpenPatient,
        mark: Measurement | KeyImage,
        known: dict[tuple[str, str], list[str]],
    ) -> None:
        item = patient.items[mark.needs[0]]
        if isinstance(mark, Measurement):
            key = (mark.revision, item.revision)
            self._numbers[key] = known.get(key) or patient.measured(mark).lines
            details = self._numbers[key]
            icon = theme.icon(SHAPE_ICONS[mark.figure.shape], theme.MEASUREMENT)
        else:
            details = []
            icon = theme.icon(KEY_IMAGE_ICON, theme.ACCENT)
        line.setData(_MARK_ID, mark.id)
        line.setFlags(line.flags() | Qt.ItemFlag.ItemIsEditable)
        line.setIcon(icon)
        line.setText("\n".join([" ".join(mark.name.split()), *details, " ".join(patient.dated_name(item).split())]))
        line.setToolTip(tooltip(f"{line.text()}\n\nClick to go there, double-click to name it."))
