"""The tree of a patient's studies, scans and results."""

from typing import NamedTuple

from PySide6.QtCore import QPoint, QPointF, QRect, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QColor, QDrag, QIcon, QMouseEvent, QPainter, QPixmap
from PySide6.QtWidgets import QApplication, QTreeWidget, QTreeWidgetItem

from mrigui.gui.scene import Scene
from mrigui.gui.viewer.captions import origin_of
from mrigui.gui.viewer.pictures import thumbnail_of
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import pixmap_of, tooltip
from mrigui.gui.widgets.drops import item_drag
from mrigui.scans.volume import Origin
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient, Study

_THUMBNAIL_SIDE = 44
_TICK_WIDTH = 24
_ITEM_ID = Qt.ItemDataRole.UserRole


class _Icon(NamedTuple):
    revision: str
    icon: QIcon


class _Press(NamedTuple):
    item_id: str
    at: QPoint


class ItemTree(QTreeWidget):
    """Lists each result under what it was made from.

    A click selects an item, a tick lays it over the others, and a drag takes it to a viewport.
    """

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self._lines: dict[str, QTreeWidgetItem] = {}
        self._icons: dict[str, _Icon] = {}
        self._listed_patient: str | None = None
        self._pressed: _Press | None = None
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.setIndentation(10)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # contrasts differ at the end of their names
        self.setIconSize(QSize(_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        self.currentItemChanged.connect(self._select)
        self.itemChanged.connect(self._tick)
        scene.rearranged.connect(self._refresh)

    def line_of(self, item: Item) -> QTreeWidgetItem:
        return self._lines[item.id]

    def tick_box(self, line: QTreeWidgetItem) -> QRect:
        area = self.visualItemRect(line)
        return QRect(area.left(), area.top(), _TICK_WIDTH, area.height())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Select nothing yet. That would replace the scan on show, though this may be a tick or the start of a drag."""
        point = event.position().toPoint()
        line = self.itemAt(point)
        if line and line.data(0, _ITEM_ID) and self.tick_box(line).contains(point):
            was_ticked = line.checkState(0) == Qt.CheckState.Checked
            line.setCheckState(0, Qt.CheckState.Unchecked if was_ticked else Qt.CheckState.Checked)
        elif line and line.data(0, _ITEM_ID):
            self._pressed = _Press(line.data(0, _ITEM_ID), point)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed = self._pressed
        self._pressed = None
        patient = self._workspace.patient
        if pressed and patient and pressed.item_id in patient.items:
            self._workspace.select(patient.items[pressed.item_id])

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def drawBranches(self, *_: object) -> None:
        """Draw no arrows, since nothing can be folded."""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        pressed = self._pressed
        if not pressed or pressed.item_id not in self._icons:
            return
        if (event.position().toPoint() - pressed.at).manhattanLength() >= QApplication.startDragDistance():
            self._pressed = None
            drag = QDrag(self)
            drag.setMimeData(item_drag(pressed.item_id))
            drag.setPixmap(self._icons[pressed.item_id].icon.pixmap(_THUMBNAIL_SIDE))
            drag.exec(Qt.DropAction.CopyAction)

    def _select(self, line: QTreeWidgetItem | None) -> None:
        patient = self._workspace.patient
        if line and patient and line.data(0, _ITEM_ID):
            self._workspace.select(patient.items[line.data(0, _ITEM_ID)])

    def _tick(self, line: QTreeWidgetItem) -> None:
        self._workspace.set_visible([line.data(0, _ITEM_ID)], line.checkState(0) == Qt.CheckState.Checked)

    def _refresh(self) -> None:
        patient = self._workspace.patient
        patient_id = patient.id if patient else None
        item_ids = set(patient.items) if patient else set()
        with QSignalBlocker(self):
            # Lines are made anew only when the items change, since a click on a line is still using it.
            if patient_id != self._listed_patient or item_ids != self._lines.keys():
                self._listed_patient = patient_id
                self._icons = {item_id: icon for item_id, icon in self._icons.items() if item_id in item_ids}
                self._make_lines(patient)
            if patient:
                for item in patient.items.values():
                    self._describe(patient, item)
                self.setCurrentItem(self.line_of(patient.selected))

    def _make_lines(self, patient: OpenPatient | None) -> None:
        self._lines = {}
        self.clear()
        if not patient:
            return
        studies = patient.studies
        for study in studies:
            if len(studies) > 1:
                self._add_heading(study, patient.is_prior(study.items[0]))
            for item in study.items:
                parent = patient.parent_of(item)
                self._lines[item.id] = QTreeWidgetItem(self.line_of(parent) if parent else self)
                self._lines[item.id].setData(0, _ITEM_ID, item.id)
        self.expandAll()

    def _add_heading(self, study: Study, is_prior: bool) -> None:
        line = QTreeWidgetItem(self, [f"{'PRIOR' if is_prior else 'STUDY'}  {study.visit.title}"])
        line.setFlags(Qt.ItemFlag.NoItemFlags)
        line.setForeground(0, QColor(theme.MUTED))

    def _describe(self, patient: OpenPatient, item: Item) -> None:
        line = self.line_of(item)
        remarks = remarks_on(item)
        line.setText(0, f"{patient.short_name(item)}\n{self._state_of(item)}")
        line.setToolTip(0, tooltip("\n".join([item.name, item.volume.describe(), *remarks])))
        line.setForeground(0, QColor(theme.WARNING if remarks else theme.TEXT))
        line.setCheckState(0, Qt.CheckState.Checked if patient.is_visible(item) else Qt.CheckState.Unchecked)
        if item.id not in self._icons or self._icons[item.id].revision != item.revision:
            self._icons[item.id] = _Icon(item.revision, _icon_of(patient, item))
        line.setIcon(0, self._icons[item.id].icon)

    def _state_of(self, item: Item) -> str:
        """The second line of an item's text."""
        if item.missing:
            return "not found"
        if self._workspace.unsaved([item]):
            return "edits not saved" if item.edited else "not saved"
        if origin_of(item) == Origin.MEASURED:
            return "×".join(map(str, item.volume.shape))
        return str(origin_of(item))


def remarks_on(item: Item) -> list[str]:
    """An item's warnings and notes, a sentence each."""
    remarks = [f"Warning: {warning}" for warning in item.warnings]
    if item.missing:
        remarks.append("Its files were not found. Choose File > Find moved scans.")
    return [*remarks, *item.volume.notes]


def _icon_of(patient: OpenPatient, item: Item) -> QIcon:
    """An item's thumbnail in true proportions on a black square, at twice its size for sharp screens."""
    thumbnail = thumbnail_of(patient, item)
    side = 2 * _THUMBNAIL_SIDE
    width = max(1, round(side * min(1, thumbnail.aspect)))
    height = max(1, round(side * min(1, 1 / thumbnail.aspect)))
    square = QPixmap(side, side)
    square.fill(QColor("black"))
    with QPainter(square) as painter:
        for layer in thumbnail.layers:
            small = pixmap_of(layer).scaled(width, height, mode=Qt.TransformationMode.SmoothTransformation)
            painter.drawPixmap(QPointF((side - width) / 2, (side - height) / 2), small)
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)  # or Qt would tint it
    return icon
