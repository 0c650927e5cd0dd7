"""Viewports: how a study hangs, what is linked, and what each view says of itself."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from mrigui.gui.widgets.drops import item_drag
from mrigui.scans.labels import label_colour
from mrigui.scans.volume import Kind
from mrigui.workspace import labelling
from mrigui.workspace.edits import Edit
from mrigui.workspace.items import Item, Role
from mrigui.workspace.reading.hanging import hang_items
from mrigui.workspace.reading.marking import add_key_image, go_to_key_image
from tests.gui.test_viewer import LEFT, MIDDLE, colour_at, drag, turn_wheel
from tests.helpers import save_nifti, write_series
from tests.workspace.helpers import named

SPOT = np.array([52.0, 28, 40])


def save_contrast(folder, name, spacing):
    """80 mm each way and grey, with a bright cube around `SPOT`."""
    affine = np.diag([*spacing, 1.0])
    places = np.moveaxis(np.indices([round(80 / step) for step in spacing]), 0, -1) * spacing
    voxels = np.where((np.abs(places - SPOT) <= 6).all(-1), 200, 100).astype(np.int16)
    voxels[:2] = 0
    return save_nifti(folder / f"{name}.nii", voxels, affine)


@pytest.fixture
def study(window, user, tmp_path):
    for name, spacing in {"FLAIR": (1, 1, 4), "T1": (2, 2, 2), "T1c": (2, 2, 2), "T2": (1, 1, 4)}.items():
        save_contrast(tmp_path / "study", name, spacing)
    user.drop(window, tmp_path / "study")
    return window.viewer.on_show


def hung(window):
    return [(view.annotations.series, view.name) for view in window.viewer.on_show]


def drag_to_view(window, name, view):
    data = item_drag(named(window.scene.patient, name).id)
    at = QPointF(view.mapTo(window, view.rect().center()))
    how = (Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier)
    for event in (QDragEnterEvent(at, *how), QDragMoveEvent(at, *how), QDropEvent(at, *how)):
        QApplication.sendEvent(window.windowHandle(), event)
        assert event.isAccepted()


def test_four_contrasts_hang_two_by_two_and_each_says_what_it_shows(window, study):
    assert hung(window) == [(name, "axial") for name in ("T1", "T1c", "T2", "FLAIR")]
    corners = [view.mapTo(window, QPoint()) for view in study]
    assert corners[0].y() == corners[1].y() < corners[2].y() == corners[3].y()
    assert [(view.title, view.annotations.thickness) for view in study[1:3]] == [
        ("Axial  21/40", "2 mm"),
        ("Axial  11/20", "4 mm"),
    ]
    assert window.menus.layouts[4].isChecked()


def test_position_zoom_and_pan_are_linked_in_the_world(window, study, qtbot):
    first, *_, thick = study
    turn_wheel(thick, -120)
    assert (thick.index, first.index) == (9, 18)
    turn_wheel(first, 240, Qt.KeyboardModifier.ControlModifier)
    drag(qtbot, thick, MIDDLE, QPoint(150, 100), QPoint(190, 60))
    for view in study:
        assert view.scale_factor == pytest.approx(first.scale_factor, 0.01)
        assert (view.to_pixel(SPOT) - first.to_pixel(SPOT)).manhattanLength() < 2
        assert colour_at(view, SPOT) == (255, 255, 255)
    assert first.framing.zoom == pytest.approx(1.44, 0.01)
    qtbot.mouseClick(study[1].viewport(), LEFT, pos=study[1].to_pixel(SPOT).toPoint())
    np.testing.assert_allclose(window.scene.patient.display.position, (52, 28, 36), atol=0.5)
    assert window.models.inputs.text() == "Runs on T1c"


def test_a_zoomed_viewport_follows_a_crosshair_that_jumps_out_of_it(window, study):
    turn_wheel(study[0], 1200, Qt.KeyboardModifier.ControlModifier)
    window.workspace.move_to(np.array([8.0, 8, 8]))
    assert all(view.rect().contains(view.to_pixel(np.array([8.0, 8, 8])).toPoint()) for view in study)


def test_layouts_keep_what_the_user_put_on_show(window, study, user, qtbot):
    drag_to_view(window, "FLAIR", study[1])
    user.trigger(window, "Two viewports")
    assert hung(window) == [("T1", "axial"), ("FLAIR", "axial")]
    user.trigger(window, "Next plane")
    user.trigger(window, "Six viewports")
    assert [series for series, _ in hung(window)] == ["T1", "FLAIR", "T1c", "T2", "T1", "FLAIR"]
    user.click(window.viewer.bar.planes["sagittal"])
    assert {plane for _, plane in hung(window)} == {"sagittal"}
    user.select(window, "T2")
    assert window.viewer.current is window.viewer.viewports[3], "a series on show is not shown twice"
    qtbot.mouseDClick(window.viewer.current.viewport(), LEFT)
    assert hung(window) == [("T2", "sagittal")]
    user.trigger(window, "Three planes")
    assert hung(window) == [("T2", plane) for plane in ("axial", "coronal", "sagittal")]
    user.trigger(window, "One viewport")
    assert hung(window) == [("T2", "axial")]


def test_a_press_in_the_list_changes_nothing_until_it_is_a_click(window, study, qtbot):
    tree = window.scans.tree
    at = tree.visualItemRect(tree.line_of(named(window.scene.patient, "T2"))).center()
    qtbot.mousePress(tree.viewport(), LEFT, pos=at)
    assert window.scene.patient.base.name == "T1"
    qtbot.mouseRelease(tree.viewport(), LEFT, pos=at)
    assert window.scene.patient.base.name == "T2"


def test_a_removed_series_leaves_its_viewport_and_the_layout_is_saved(window, new_window, study, user, tmp_path):
    window.workspace.remove(named(window.scene.patient, "T2"))
    user.click(window.viewer.bar.planes["coronal"])
    turn_wheel(study[1], 240, Qt.KeyboardModifier.ControlModifier)
    assert [series for series, _ in hung(window)] == ["T1", "T1c", "T1", "FLAIR"]
    user.trigger(window, "Save workspace")
    user.choose_file(window, tmp_path / "work")
    other = new_window()
    user.drop(other, tmp_path / "work.mrigui")
    assert hung(other) == hung(window)
    assert other.scene.patient.display.focus == window.scene.patient.display.focus is not None


def test_outlines_show_on_every_series_and_the_status_bar_names_them(window, study, user, qtbot):
    workspace = window.workspace
    labels = labelling.start_labels(workspace, workspace.patient, workspace.patient.base)
    workspace.paint(labels, np.argwhere(workspace.patient.base.volume.voxels == 200), 1)
    workspace.end_stroke()
    labelling.name_label(workspace, workspace.patient, workspace.patient.selected, 1, "cyst")
    window.scans.opacity.setValue(100)
    assert [(colour_at(view, SPOT), view.badge()) for view in study] == [(label_colour(1), "DRAWN")] * 4
    user.trigger(window, "Three planes")
    user.select(window, "FLAIR")
    axial = window.viewer.views["axial"]
    assert colour_at(axial, SPOT) == label_colour(1)
    workspace.set_visible([labels.id], False)
    qtbot.mouseMove(axial.viewport(), axial.to_pixel(SPOT).toPoint())
    user.wait(lambda: "mm      cyst      value 200" in window.readout.text())


def test_a_signed_map_is_clear_where_nothing_changed_and_has_a_colour_bar(window, study):
    scan = window.scene.patient.base
    change = np.where(scan.volume.voxels == 200, 3.0, 0.1)
    change[5:10, 5:10] = -3
    item = Item("change", scan.volume.derive(change, "change", Kind.MAP), Role.RESULT, (scan.id,))
    window.workspace.edit(Edit("change", window.scene.patient.id, [item]), select=item.id)
    view = study[0]
    assert (view.annotations.colour_bar.low, view.annotations.colour_bar.high) == ("-3", "3")
    brighter, darker, same = (colour_at(view, place) for place in (SPOT, (14, 14, 40), (30, 60, 40)))
    assert (brighter[0] > brighter[2], darker[0] < darker[2], len(set(same))) == (True, True, 1)
    assert study[1].annotations.colour_bar is None


def test_a_view_gives_its_date_and_the_gap_between_slices_unless_the_patient_is_hidden(window, user, tmp_path):
    write_series(tmp_path, SliceThickness=1.5, SeriesDescription="T1 of Jane")
    user.drop(window, tmp_path)
    view = window.viewer.views["axial"]
    caption = view.annotations
    assert (caption.series, caption.date, caption.thickness) == ("1_T1_of_Jane", "2024-02-29", "1.5 mm, 2 apart")
    user.trigger(window, "Hide the patient")
    assert (view.annotations.series, view.annotations.date) == ("T1", "")


def test_the_histogram_folds_away_and_stays_so(window, new_window, user, tmp_path):
    scan = save_contrast(tmp_path, "T1", (2, 2, 2))
    user.drop(window, scan)
    axial = window.viewer.views["axial"]
    height = axial.height()
    user.click(window.viewer.fold)
    user.wait(lambda: axial.height() > 2 * height)
    other = new_window()
    user.drop(other, scan)
    assert not other.panels.isVisible()
    other.editing.new_labels()
    assert (other.viewer.fold.text(), other.panels.labels.isVisible()) == ("Labels", True)


def test_a_click_in_the_list_goes_to_the_viewport_that_shows_just_that(window, study, user):
    patient = window.scene.patient
    scan = patient.base
    result = Item("result", scan.volume.derive(scan.volume.voxels, "result"), Role.RESULT, (scan.id,))
    window.workspace.edit(Edit("result", patient.id, [result]))
    hang_items(window.workspace, patient.id, [scan, result])
    for name, place in (("result", 1), ("T1", 0)):
        user.select(window, name)
        assert (window.viewer.current.place, hung(window)) == (place, [("T1", "axial"), ("result", "axial")])
    add_key_image(window.workspace, study[1].patient, "axial", None)
    go_to_key_image(window.workspace, window.scene.patient.key_images[0])
    assert (window.viewer.current.place, hung(window)) == (1, [("T1", "axial"), ("result", "axial")])


def test_a_study_hangs_in_the_plane_of_its_thickest_slices(window, user, tmp_path):
    save_contrast(tmp_path / "study", "T1", (2, 1, 1))
    save_contrast(tmp_path / "study", "T2", (2, 4, 2))
    user.drop(window, tmp_path / "study")
    assert hung(window) == [("T1", "coronal"), ("T2", "coronal")]
