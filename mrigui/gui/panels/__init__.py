"""One panel a kind of volume. The selected layer's panel fills the viewer's fourth place."""

from PySide6.QtWidgets import QSizePolicy, QStackedWidget

from mrigui.gui.panels.image import ImagePanel
from mrigui.gui.panels.labels import LabelsPanel
from mrigui.gui.saving import Saver
from mrigui.gui.viewer.scene import Scene
from mrigui.scans.volume import Kind


class Panels(QStackedWidget):
    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self.image, self.labels = ImagePanel(scene), LabelsPanel(scene, saver)
        self._by_kind = dict.fromkeys((Kind.IMAGE, Kind.COLOUR, Kind.MAP), self.image) | {Kind.LABELS: self.labels}
        for panel in dict.fromkeys(self._by_kind.values()):
            self.addWidget(panel)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        scene.rearranged.connect(self._choose)

    def _choose(self) -> None:
        if self._scene.study:
            self.setCurrentWidget(self._by_kind[self._scene.study.selected.volume.kind])
