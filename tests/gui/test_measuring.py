"""Measurements and key images: drawing, changing, listing and keeping them."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtWidgets import QLineEdit

from mrigui.gui.viewer.key_images import key_picture
from mrigui.scans.labels import label_colour
from mrigui.workspace import labelling
from tests.gui.test_reading import SPOT, save_contrast
from tests.gui.test_viewer import LEFT, drag, marked_scan, turn_wheel
from tests.helpers import ramp, save_nifti


@pytest.fixture
def coronal(window, user, tmp_path):
    """It has pixels of 2 by 4 mm."""
    user.drop(window, marked_scan(tmp_path / "marked.nii"))
    window.workspace.move_to(np.array([40.0, 60, 40]))
    return window.viewer.views["coronal"]


def at(view, x, z):
    return view.to_pixel(np.array([x, 60, z], float)).toPoint()


def draw(qtbot, view, *points):
    qtbot.mousePress(view.viewport(), LEFT, pos=at(view, *points[0]))
    for point in points[1:]:
        qtbot.mouseMove(view.viewport(), at(view, *point))
    qtbot.mouseRelease(view.viewport(), LEFT, pos=at(view, *points[-1]))


def measured(window):
    patient = window.scene.patient
    return [patient.measured(each) for each in patient.measurements]


def click_line(window, qtbot, row):
    marks = window.scans.marks.list
    qtbot.mouseClick(marks.viewport(), LEFT, pos=marks.visualItemRect(marks.item(row)).center())


def test_each_tool_measures_in_millimetres_across_thick_slices(window, coronal, user, qtbot):
    user.trigger(window, "Length")
    draw(qtbot, coronal, (10, 10), (40, 50))
    user.trigger(window, "Paired diameters")
    draw(qtbot, coronal, (45, 20), (75, 20))
    draw(qtbot, coronal, (60, 10), (65, 30))
    user.trigger(window, "Angle")
    draw(qtbot, coronal, (10, 70), (10, 50))
    qtbot.mouseClick(coronal.viewport(), LEFT, pos=at(coronal, 30, 70))
    user.trigger(window, "Ellipse")
    draw(qtbot, coronal, (55, 58), (75, 74))
    user.trigger(window, "Freehand")
    draw(qtbot, coronal, (43, 50), (51, 50), (51, 58), (43, 58))
    length, diameters, angle, ellipse, freehand = measured(window)
    assert length.lengths == pytest.approx((50,), abs=0.5)
    assert (*diameters.lengths, diameters.degrees) == pytest.approx((30, 20, 90), abs=0.5)
    assert angle.degrees == pytest.approx(45, abs=1)
    assert (ellipse.area, *ellipse.values[:2]) == pytest.approx((np.pi * 80, 200, 0), rel=0.04)
    assert (freehand.area, freehand.values.mean, freehand.values.voxels) == (pytest.approx(64, rel=0.08), 150, 8)
    assert [figure.lines[0] for figure in coronal.measurements.figures()][:2] == ["Length 1", "Diameters 1"]
    assert window.viewer.views["axial"].measurements.figures() == []


def test_a_click_a_change_of_slice_or_escape_leaves_no_half_made_figure(window, coronal, user, qtbot):
    user.trigger(window, "Paired diameters")
    qtbot.mouseClick(coronal.viewport(), LEFT)
    assert coronal.measurements.figures() == []
    for give_up in (lambda: turn_wheel(coronal, 120), lambda: qtbot.keyClick(coronal, Qt.Key.Key_Escape)):
        draw(qtbot, coronal, (45, 20), (75, 20))
        assert len(coronal.measurements.figures()) == 1
        give_up()
        assert (coronal.measurements.figures(), measured(window)) == ([], [])


def test_a_measurement_is_moved_named_removed_and_each_step_is_undone(window, coronal, user, qtbot):
    user.trigger(window, "Length")
    draw(qtbot, coronal, (10, 10), (40, 10))
    draw(qtbot, coronal, (40, 10), (45, 10), (50, 10))
    draw(qtbot, coronal, (30, 10), (30, 30))
    [length] = window.scene.patient.measurements
    np.testing.assert_allclose(length.figure.points, [(10, 60, 30), (50, 60, 30)], atol=0.6)
    marks = window.scans.marks.list
    marks.editItem(marks.item(0))
    user.type(marks.findChild(QLineEdit), "<b>lesion")
    user.wait(lambda: marks.item(0).text().startswith("<b>lesion\n"))
    qtbot.mouseMove(coronal.viewport(), at(coronal, 20, 30))
    qtbot.keyClick(coronal, Qt.Key.Key_Delete)
    assert not marks.isVisible()
    titles = []
    for _ in range(4):
        titles.append(window.workspace.undo_title)
        user.trigger(window, "Undo")
    assert titles == ["removing <b>lesion", "naming Length 1", "moving Length 1", "moving Length 1"]
    assert measured(window)[0].lengths == pytest.approx((30,), abs=0.5)


def test_the_list_leads_back_to_the_series_the_plane_and_the_slice(window, coronal, user, qtbot, tmp_path):
    user.trigger(window, "Length")
    draw(qtbot, coronal, (10, 10), (40, 50))
    turn_wheel(coronal, 120)
    assert coronal.measurements.figures() == []
    user.drop(window, save_contrast(tmp_path, "T1", (2, 2, 2)), shift=True)
    user.trigger(window, "One viewport")
    scan = window.scene.patient.base
    window.workspace.remove(scan)
    assert window.scene.patient.measurements == []
    user.trigger(window, "Undo")
    window.workspace.set_plane("sagittal")
    click_line(window, qtbot, 0)
    [view] = window.viewer.on_show
    assert (view.patient.base.name, view.title, len(view.measurements.figures())) == ("marked", "Coronal  61/80", 1)


def test_a_region_keeps_to_its_frame(window, user, qtbot, tmp_path):
    user.drop(window, save_nifti(tmp_path / "a.nii", ramp((9, 9, 3))[..., None] * 0 + np.float32([1, 2, 3])))
    window.viewer.frames.setValue(1)
    view = window.viewer.views["axial"]
    user.trigger(window, "Ellipse")
    drag(qtbot, view, LEFT, view.rect().center(), view.rect().center() + QPoint(60, 60))
    window.viewer.frames.setValue(2)
    assert (measured(window)[0].values.mean, view.measurements.figures()) == (2, [])
    click_line(window, qtbot, 0)
    assert window.viewer.frames.value() == 1


def test_a_key_image_keeps_its_view_and_shows_the_outline_as_it_is_now(window, user, qtbot, tmp_path):
    user.drop(window, save_contrast(tmp_path, "T1", (2, 2, 2)))
    workspace = window.workspace
    scan = workspace.patient.base
    labels = labelling.start_labels(workspace, workspace.patient, scan)
    window.scans.opacity.setValue(100)
    view = window.viewer.views["sagittal"]
    workspace.move_to(SPOT)
    view.pan_by(QPointF(view.rect().center()) - view.to_pixel(SPOT))
    view.zoom_by(3, view.to_pixel(SPOT))
    qtbot.mouseMove(view.viewport(), QPoint(50, 50))
    user.trigger(window, "Mark as a key image")
    workspace.move_to(np.zeros(3))
    workspace.set_window(scan, workspace.patient.window_of(scan).spanning(0, 2000))
    user.trigger(window, "Fit")

    def colours():
        [key] = workspace.patient.key_images
        picture = key_picture(workspace.patient, key, replace(workspace.options, smooth=False))
        return [
            picture.pixelColor(round(picture.width() * share), picture.height() // 2).getRgb()[:3]
            for share in (0.65, 0.85)
        ]

    assert colours() == [(255, 255, 255), (128, 128, 128)]
    workspace.paint(labels, np.argwhere(scan.volume.voxels == 200), 1)
    workspace.end_stroke()
    assert colours() == [label_colour(1), (128, 128, 128)]
    click_line(window, qtbot, 0)
    assert (view.index, view.framing.zoom) == (26, pytest.approx(3, 0.01))
    assert workspace.patient.window_of(scan).high == 200


def test_marks_are_work_that_is_asked_about_and_saved(window, new_window, coronal, user, qtbot, tmp_path):
    user.trigger(window, "Ellipse")
    draw(qtbot, coronal, (55, 58), (75, 74))
    user.trigger(window, "Mark as a key image")
    window.workspace.set_report_text("Unchanged.")
    user.will_answer("Cancel")
    assert not window.close()
    user.trigger(window, "Save workspace")
    user.choose_file(window, tmp_path / "work")
    assert window.workspace.unsaved_work() == []
    other = new_window()
    user.drop(other, tmp_path / "work.mrigui")
    assert other.scene.patient.marks == window.scene.patient.marks
    assert (measured(other), other.scene.patient.report_text) == (measured(window), "Unchanged.")
    assert other.workspace.unsaved_work() == []
