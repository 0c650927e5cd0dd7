"""The left panel: the open cases, the current one's layers, and how the selected layer is shown."""

from weakref import WeakKeyDictionary

from PySide6.QtCore import QRect, QRectF, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QColor, QIcon, QMouseEvent, QPainter, QPixmap
from PySide6.QtWidgets import QFormLayout, QSlider, QTreeWidget, QTreeWidgetItem, QWidget

from mrigui.gui.viewer.colours import COLOUR_MAPS
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Scene, Study
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import heading, label, pixmap_of, tooltip
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import column
from mrigui.scans.volume import Kind, Origin, Volume

_THUMBNAIL, _TICK_WIDTH = 44, 24
_TIMES = {"TR": "RepetitionTime", "TE": "EchoTime", "TI": "InversionTime"}


class _Tree(QTreeWidget):
    """Ticking a row lays it over the scan on show. Qt would select the row first, which replaces that scan."""

    def __init__(self) -> None:
        super().__init__()
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.setIndentation(12)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # contrasts differ at the end of their names
        self.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = event.position().toPoint()
        if (item := self.itemAt(at)) and self.tick_box(item).contains(at):
            ticked = item.checkState(0) == Qt.CheckState.Checked
            item.setCheckState(0, Qt.CheckState.Unchecked if ticked else Qt.CheckState.Checked)
        else:
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def tick_box(self, item: QTreeWidgetItem) -> QRect:
        row = self.visualItemRect(item)
        return QRect(row.left(), row.top(), _TICK_WIDTH, row.height())


class ScanList(QWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._layers: dict[QTreeWidgetItem, Layer] = {}
        self._thumbnails: WeakKeyDictionary[Layer, tuple[object, QIcon]] = WeakKeyDictionary()
        self.hide_names = False
        self.cases = Choice()
        self.cases.activated.connect(lambda index: scene.show_study(scene.studies[index]))
        self.tree = _Tree()
        self.tree.currentItemChanged.connect(self._chosen)
        self.tree.itemChanged.connect(self._toggled)
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setMaximum(100)
        self.opacity.valueChanged.connect(self._restyle)
        self.colour_map = Choice(COLOUR_MAPS)
        self.colour_map.activated.connect(self._restyle)
        form = QFormLayout()
        form.addRow(label("Opacity", "muted"), self.opacity)
        form.addRow(label("Colours", "muted"), self.colour_map)
        self.details, self.notes = label(role="muted", wrap=True), label(role="warning", wrap=True)
        self.setLayout(column(heading("Scans"), self.cases, self.tree, self.details, self.notes, form, margin=8))
        scene.rearranged.connect(self.refresh)
        self.refresh()

    def item_of(self, layer: Layer) -> QTreeWidgetItem:
        return next(item for item, other in self._layers.items() if other is layer)

    def refresh(self) -> None:
        scene, study = self._scene, self._scene.study
        self.cases.clear()
        self.cases.addItems([f"Case {n}" if self.hide_names else each.name for n, each in enumerate(scene.studies, 1)])
        self.cases.setVisible(len(scene.studies) > 1)
        self.setEnabled(study is not None)
        with QSignalBlocker(self.tree):
            self._fill(study)
        if study:
            self.cases.setCurrentIndex(scene.studies.index(study))
            with QSignalBlocker(self.opacity):
                self.opacity.setValue(100 if study.selected is study.base else round(100 * study.selected.opacity))
            self.opacity.setEnabled(study.selected is not study.base)
            self.colour_map.setCurrentText(study.selected.look.colour_map)
            self.colour_map.setEnabled(study.selected.volume.kind in (Kind.IMAGE, Kind.MAP))
        self.details.setText(_details(study.selected.volume) if study else "")
        self.notes.setText("\n".join(study.selected.volume.notes) if study else "")
        self.notes.setVisible(bool(self.notes.text()))

    def _fill(self, study: Study | None) -> None:
        # Rows are rebuilt only when the layers change, since a click on a row is still using it.
        if set(self._layers.values()) != set(study.layers if study else ()):
            self._layers = {}
            self.tree.clear()
            for layer in study.layers if study else ():
                self._layers[QTreeWidgetItem(self.item_of(layer.source) if layer.source else self.tree)] = layer
            self.tree.expandAll()
        for item, layer in self._layers.items():
            volume = layer.volume
            origin = "" if volume.origin is Origin.MEASURED else str(volume.origin)
            origin = "edits not saved" if layer.edits.unsaved else "edited" if layer.edits.done else origin
            item.setText(0, f"{volume.name}\n{origin or '×'.join(map(str, volume.shape))}")
            item.setToolTip(0, tooltip("\n".join([volume.name, volume.describe(), *volume.notes])))
            item.setForeground(0, QColor(theme.WARNING if volume.notes else theme.TEXT))
            item.setIcon(0, self._thumbnail(layer))
            item.setCheckState(0, Qt.CheckState.Checked if layer.visible else Qt.CheckState.Unchecked)
        if study:
            self.tree.setCurrentItem(self.item_of(study.selected))

    def _thumbnail(self, layer: Layer) -> QIcon:
        if self._thumbnails.get(layer, (None,))[0] != layer.revision:
            pixels, aspect = layer.thumbnail()
            side, square = 2 * _THUMBNAIL, QPixmap(2 * _THUMBNAIL, 2 * _THUMBNAIL)
            square.fill(QColor("black"))
            width, height = side * min(1, aspect), side * min(1, 1 / aspect)
            mode = Qt.AspectRatioMode.IgnoreAspectRatio, Qt.TransformationMode.SmoothTransformation
            small = pixmap_of(pixels).scaled(max(1, round(width)), max(1, round(height)), *mode)
            with QPainter(square) as painter:
                painter.drawPixmap(QRectF((side - width) / 2, (side - height) / 2, width, height).topLeft(), small)
            icon = QIcon(square)
            icon.addPixmap(square, QIcon.Mode.Selected)
            self._thumbnails[layer] = layer.revision, icon
        return self._thumbnails[layer][1]

    def _chosen(self, item: QTreeWidgetItem | None) -> None:
        if item and self._scene.study:
            self._scene.select(self._layers[item], self._scene.study)

    def _toggled(self, item: QTreeWidgetItem) -> None:
        self._layers[item].visible = item.checkState(0) == Qt.CheckState.Checked
        self._scene.rearranged.emit()

    def _restyle(self) -> None:
        if study := self._scene.study:
            if study.selected is not study.base:
                study.selected.opacity = self.opacity.value() / 100
            study.selected.look.colour_map = self.colour_map.currentText()
            self._scene.changed.emit()


def _details(volume: Volume) -> str:
    times = {name: volume.acquisition.get(key) for name, key in _TIMES.items()}
    known = [f"{name} {1000 * seconds:.4g} ms" for name, seconds in times.items() if isinstance(seconds, int | float)]
    return "\n".join(filter(None, [*volume.describe().rsplit(", ", 1), ", ".join(known)]))
