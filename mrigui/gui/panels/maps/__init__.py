"""The panel of parameter maps: one voxel's fit, a region's statistics, and synthetic contrasts."""

from PySide6.QtWidgets import QTabWidget

from mrigui.gui.panels.image import ImagePanel
from mrigui.gui.panels.maps.contrast import ContrastPage
from mrigui.gui.panels.maps.region import RegionPage
from mrigui.gui.panels.maps.voxel import VoxelPage
from mrigui.gui.shell.saving import Saver
from mrigui.gui.viewer.scene import Scene


class MapsPanel(QTabWidget):
    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self.voxel, self.region, self.contrast = VoxelPage(scene), RegionPage(scene, saver), ContrastPage(scene, saver)
        for title, page in {"Voxel": self.voxel, "Region": self.region, "Contrast": self.contrast}.items():
            self.addTab(page, title)
        self.addTab(ImagePanel(scene), "Window")
        scene.rearranged.connect(self._refresh)

    def _refresh(self) -> None:
        if self._scene.study and (maps := self._scene.study.selected.maps):
            if self.currentWidget() is self.contrast and not maps.can_synthesise:
                self.setCurrentWidget(self.voxel)
            self.setTabVisible(self.indexOf(self.contrast), maps.can_synthesise)
