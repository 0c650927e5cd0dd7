"""Drawing a key image away from the screen."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.viewer.slice_view import SliceView
from mrigui.workspace.display import Compare, Layout, Options
from mrigui.workspace.marks import KeyImage
from mrigui.workspace.patient import OpenPatient

_SIZE = QSize(440, 440)
_SHARPNESS = 2
"""Pixels of the picture to one of a screen, for print."""


def key_picture(patient: OpenPatient, key: KeyImage, options: Options) -> QImage:
    """Draw a key image, on the main thread. With `options.hide_patient`, it has no file's name and no date on it."""
    owner = QWidget()
    owner.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    owner.resize(_SIZE)
    scene = Scene(owner)
    view = SliceView(scene, place=0)
    view.setParent(owner)
    view.resize(_SIZE)
    view.pixel_ratio = _SHARPNESS
    owner.show()
    scene.workspace.set_options(replace(options, crosshair=False))
    scene.workspace.set_layout(Layout(compare=Compare.RESULT))
    scene.workspace.open([_as_marked(patient, key)])
    picture = QImage(_SIZE * _SHARPNESS, QImage.Format.Format_RGB32)
    picture.setDevicePixelRatio(_SHARPNESS)
    QWidget.render(view, picture)
    picture.setDevicePixelRatio(1)
    scene.workspace.close([patient.id])
    owner.close()
    owner.deleteLater()
    return picture


def _as_marked(patient: OpenPatient, key: KeyImage) -> OpenPatient:
    """The patient with one viewport, which shows what the key image did as far as that is still there."""
    viewport = key.viewport
    display = replace(
        patient.display,
        base=viewport.base,
        selected=viewport.base,
        visible=frozenset([viewport.base, *viewport.layers]).intersection(patient.items),
        looks={**patient.display.looks, **key.looks},
        position=np.array(key.position),
        frame=key.frame,
        viewports=(viewport,),
        active=0,
        focus=key.focus,
    )
    return replace(patient, display=display)
