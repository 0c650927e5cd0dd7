"""Choosing the panel for the selected item."""

from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QWidget

from mrigui.gui.panels.image import ImagePanel
from mrigui.gui.panels.kspace import KSpacePanel, raw_scan
from mrigui.gui.panels.labels import LabelsPanel
from mrigui.gui.panels.maps import MapsPanel
from mrigui.gui.panels.steps import StepsPanel
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.viewer import HISTOGRAM
from mrigui.scans.volume import Kind
from mrigui.workspace.patient import OpenPatient


class Panels(QStackedWidget):
    """All the panels, of which the one that suits the selected item is on top."""

    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self.image = ImagePanel(scene)
        self.labels = LabelsPanel(scene, saver)
        self.kspace = KSpacePanel(scene, saver.report)
        self.steps = StepsPanel(scene)
        self.maps = MapsPanel(scene, saver)
        self._titles: dict[QWidget, str] = {
            self.image: HISTOGRAM,
            self.labels: "Labels",
            self.kspace: "K-space",
            self.steps: "Actions",
            self.maps: "Maps",
        }
        for panel in self._titles:
            self.addWidget(panel)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        scene.rearranged.connect(self._choose)

    def _choose(self) -> None:
        if patient := self._scene.patient:
            panel = self._panel_for(patient)
            self.setCurrentWidget(panel)
            self.setWindowTitle(self._titles[panel])

    def _panel_for(self, patient: OpenPatient) -> QWidget:
        if patient.selected.maps:
            return self.maps
        match patient.selected.volume.kind:
            case Kind.LABELS:
                return self.labels
            case Kind.STEPS:
                return self.steps
            case Kind.IMAGE if raw_scan(patient):
                return self.kspace
        return self.image
