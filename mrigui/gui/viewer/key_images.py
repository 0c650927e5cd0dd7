"""Drawing a key image away from the screen."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QImage

from mrigui.gui.scene import Scene
from mrigui.gui.viewer.slice_view import SliceView
from mrigui.workspace.display import Compare, Layout, Options
from mrigui.workspace.marks import KeyImage
from mrigui.workspace.patient import OpenPatient

_SIZE = QSize(480, 480)


def key_picture(patient: OpenPatient, key: KeyImage, options: Options) -> QImage:
    """Draw a key image with its annotations, which hold no patient's name. Call it on the main thread."""
    owner = QObject()
    scene = Scene(owner)
    view = SliceView(scene, key.viewport.plane)
    view.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    view.resize(_SIZE)
    view.show()
    scene.workspace.set_options(replace(options, crosshair=False))
    scene.workspace.set_layout(Layout(compare=Compare.RESULT))
    shown = patient.seen_through(key.viewport)
    scene.workspace.open([replace(shown, display=replace(shown.display, position=np.array(key.position)))])
    picture: QImage = view.grab().toImage()
    scene.workspace.close([patient.id])
    view.deleteLater()
    return picture
