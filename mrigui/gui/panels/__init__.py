"""One panel a kind of volume. The selected layer's panel fills the viewer's fourth place."""

from PySide6.QtWidgets import QSizePolicy, QStackedWidget

from mrigui.gui.panels.image import ImagePanel
from mrigui.gui.panels.kspace import KSpacePanel, raw_layer
from mrigui.gui.panels.labels import LabelsPanel
from mrigui.gui.panels.maps import MapsPanel
from mrigui.gui.panels.steps import StepsPanel
from mrigui.gui.shell.saving import Saver
from mrigui.gui.viewer.scene import Scene
from mrigui.scans.volume import Kind


class Panels(QStackedWidget):
    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self.image, self.labels = ImagePanel(scene), LabelsPanel(scene, saver)
        self.kspace, self.steps = KSpacePanel(scene), StepsPanel(scene)
        self.maps = MapsPanel(scene, saver)
        for panel in (self.image, self.labels, self.kspace, self.steps, self.maps):
            self.addWidget(panel)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        scene.rearranged.connect(self._choose)

    def _choose(self) -> None:
        if study := self._scene.study:
            of_images = self.kspace if raw_layer(study.selected) else self.image
            panels = {Kind.IMAGE: of_images, Kind.LABELS: self.labels, Kind.STEPS: self.steps}
            self.setCurrentWidget(
                self.maps if study.selected.maps else panels.get(study.selected.volume.kind, self.image)
            )
