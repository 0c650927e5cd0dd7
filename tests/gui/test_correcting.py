"""Outlining with the mouse, from nothing."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from mrigui.gui.viewer.interaction import Tool
from mrigui.scans.measures.overlap import dice
from tests.gui.test_viewer import LEFT, drag
from tests.helpers import save_nifti
from tests.scans.test_outlining import MIDDLE, ball, scan_with

CORE = ball(MIDDLE, 6)
HALO = ball(MIDDLE, 13)
ISLAND = ball([6, 6, 24], 3)


@pytest.fixture
def view(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "flair.nii.gz", scan_with(0.65 * CORE + 0.35 * HALO + ISLAND, 200).voxels))
    return window.viewer.views["axial"]


def at(view, *point):
    return view.to_pixel(np.array(point, float)).toPoint()


def drawn(window):
    return window.scene.patient.editable.volume.voxels > 0


def test_a_click_outlines_a_drag_widens_it_live_and_an_island_is_removed(window, view, user, qtbot):
    window.menus.tools[Tool.GROW].trigger()
    middle = at(view, *MIDDLE)
    qtbot.mousePress(view.viewport(), LEFT, pos=middle)
    assert dice(drawn(window), CORE) > 0.85
    qtbot.mouseMove(view.viewport(), middle + QPoint(130, 0))
    user.wait(lambda: dice(drawn(window), HALO) > 0.85)
    qtbot.mouseRelease(view.viewport(), LEFT, pos=middle + QPoint(130, 0))
    lesion = drawn(window)
    assert window.panels.labels.table.topLevelItem(0).text(2) == f"{lesion.sum() / 1000:.2f}"

    qtbot.mouseClick(view.viewport(), LEFT, pos=at(view, 6, 6, 24))
    assert drawn(window)[6, 6, 24]
    window.menus.tools[Tool.ISLAND].trigger()
    qtbot.mouseClick(view.viewport(), LEFT, pos=at(view, 6, 6, 24))
    assert np.array_equal(drawn(window), lesion)
    qtbot.mouseClick(view.viewport(), LEFT, pos=at(view, 6, 6, 24))
    assert "There is no label there" in window.messages.lines[0]


def test_a_wide_brush_keeps_to_the_crosshairs_values_and_the_slices_between_are_filled(window, view, user, qtbot):
    user.trigger(window, "New empty labels")
    panel = window.panels.labels
    user.click(panel.options.fill_button)
    assert "nothing to fill" in panel.options.problem.text()
    panel.brush.setValue(30)
    panel.options.keeps_to_range.click()
    assert panel.options.low.value() < 300 < panel.options.high.value()
    window.menus.tools[Tool.BRUSH].trigger()
    for height in (19, 22, 26, 29):
        window.workspace.move_to(np.array([24.0, 24, height]))
        drag(qtbot, view, LEFT, at(view, 22, 24, height), at(view, 26, 24, height))
        assert np.array_equal(drawn(window)[..., height], CORE[..., height])
    user.click(panel.options.fill_button)
    assert dice(drawn(window), CORE) > 0.9
