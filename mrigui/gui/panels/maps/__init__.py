"""The panel of parameter maps: one voxel's fit, a region's statistics, and synthetic contrasts."""

from PySide6.QtWidgets import QTabWidget

from mrigui.gui.panels.image import ImagePanel
from mrigui.gui.panels.maps.contrast import ContrastPage
from mrigui.gui.panels.maps.region import RegionPage
from mrigui.gui.panels.maps.voxel import VoxelPage
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene


class MapsPanel(QTabWidget):
    """Has one page for each thing that can be asked of the selected maps."""

    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self.voxel = VoxelPage(scene)
        self.region = RegionPage(scene, saver)
        self.contrast = ContrastPage(scene, saver)
        self.addTab(self.voxel, "Voxel")
        self.addTab(self.region, "Region")
        self.addTab(self.contrast, "Contrast")
        self.addTab(ImagePanel(scene), "Window")
        scene.rearranged.connect(self._refresh)

    def _refresh(self) -> None:
        patient = self._scene.patient
        maps = patient.selected.maps if patient else None
        if not maps:
            return
        if self.currentWidget() is self.contrast and not maps.can_synthesise:
            self.setCurrentWidget(self.voxel)
        self.setTabVisible(self.indexOf(self.contrast), maps.can_synthesise)
