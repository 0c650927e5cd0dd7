import csv

import numpy as np
import pytest
from PySide6.QtCore import Qt

import mrigui
from mrigui.scans.geometry.sections import Plane, value_at
from mrigui.scans.labels import label_colour
from mrigui.scans.measures.overlap import dice
from mrigui.scans.volume import Volume
from mrigui.workspace.labelling import voxels_under_brush
from tests.gui.test_viewer import LEFT, colour_at, drag
from tests.helpers import BLOB_AFFINE, blobs, oblique_affine, save_nifti, write_blob_case


def run(window, user):
    user.click(window.models.run_button)
    user.wait(lambda: not window.models.worker)
    assert window.messages.lines == []
    return window.scene.patient.selected


@pytest.fixture
def labels(window, user, blob_model, tmp_path):
    write_blob_case(tmp_path / "patient")
    user.drop(window, blob_model, tmp_path / "patient")
    return run(window, user)


def stroke(qtbot, window, start, end):
    view = window.viewer.current
    height = window.scene.patient.display.position[2]
    drag(qtbot, view, LEFT, *(view.to_pixel(np.array([*point, height])).toPoint() for point in (start, end)))


def test_the_table_gives_volumes_jumps_to_a_structure_and_saves_as_csv(window, user, labels, qtbot, tmp_path):
    panel, voxels = window.panels.labels, labels.volume.voxels
    assert dice(voxels == 2, blobs(99)[1] == 2) > 0.9
    core = panel.table.topLevelItem(1)
    assert core.text(2) == f"{0.008 * (voxels == 2).sum():.2f}"
    window.workspace.move_to(np.zeros(3))
    qtbot.mouseClick(panel.table.viewport(), LEFT, pos=panel.table.visualItemRect(core).center())
    position, view = window.scene.patient.display.position, window.viewer.current
    assert value_at(labels.volume, position) == 2
    window.scans.opacity.setValue(100)
    assert colour_at(view, position + np.array([1, 1, 0])) == label_colour(2)
    panel.contours.click()
    assert len(set(colour_at(view, position + np.array([1, 1, 0])))) == 1, "grey inside a contour"
    core.setText(0, "=core")
    user.wait(lambda: window.scene.patient.selected.volume.labels[2] == "=core")
    user.click(panel.csv_button)
    user.choose_file(window, tmp_path / "volumes")
    rows = list(csv.reader((tmp_path / "volumes.csv").read_text("utf-8-sig").splitlines()))
    assert rows[2][:3] == ["'=core", "2", str((voxels == 2).sum())]
    user.select(window, "patient_T1")
    assert window.scene.patient.base.name == "patient_T1"
    assert window.scene.patient.is_visible(labels), "labels stay over another of their contrasts"


def test_brush_eraser_undo_and_redo(window, user, labels, qtbot):
    voxels, before = labels.volume.voxels, labels.volume.voxels.copy()
    window.workspace.mark_saved([labels])
    window.panels.labels.brush.setValue(1)
    user.trigger(window, "Brush")
    stroke(qtbot, window, (2, 2), (20, 2))
    assert np.argwhere(voxels != before).tolist() == [[x, 1, 10] for x in range(1, 11)]
    painted = voxels.copy()
    user.trigger(window, "Eraser")
    stroke(qtbot, window, (2, 2), (6, 2))
    assert np.count_nonzero(voxels != before) == 7
    for action, expected, unsaved in (("Undo", painted, True), ("Undo", before, False), ("Redo", painted, True)):
        user.trigger(window, action)
        np.testing.assert_array_equal(voxels, expected)
        assert bool(window.workspace.unsaved()) == unsaved
    assert window.panels.labels.table.topLevelItem(0).text(2) == f"{0.008 * (painted == 1).sum():.2f}"


def test_the_brush_is_round_in_millimetres_on_any_grid():
    volume = Volume(np.zeros((40, 40, 40)), oblique_affine((1, 1.2, 3)))
    centre, plane = volume.centre, Plane.of("coronal", np.eye(3))
    indices = voxels_under_brush(volume, plane, centre, centre, 10)
    assert 9 < np.linalg.norm(plane.project(volume.to_world(indices) - centre)[:, :2], axis=1).max() <= 10
    volume.voxels[tuple(indices.T)] = 1
    assert all(
        value_at(volume, centre + plane.to_world(np.array([x, y, 0]))) for x in range(-5, 6) for y in range(-5, 6)
    )


def test_unsaved_edits_are_never_dropped_without_asking(window, user, labels, qtbot, tmp_path):
    user.trigger(window, "Brush")
    stroke(qtbot, window, (2, 2), (20, 2))
    assert "edits not saved" in window.scans.tree.line_of(labels).text(0)
    for action in (window.editing.close_case, window.editing.remove_selected, window.close):
        user.will_answer("Cancel")
        action()
        assert window.isVisible()
        assert labels.id in window.scene.patient.items
    user.click(window.panels.labels.collect_button)
    (tmp_path / "set").mkdir()
    user.choose_file(window, tmp_path / "set")
    [saved] = mrigui.open_case(tmp_path / "set/labelsTr").volumes
    np.testing.assert_array_equal(saved.voxels, labels.volume.voxels)
    assert len(list(tmp_path.glob("set/imagesTr/*"))) == 2
    window.editing.close_case()
    assert window.scene.patient is None


def test_a_missing_contrast_is_named_and_the_match_can_be_corrected(window, user, blob_model, tmp_path):
    scans, truth = blobs(99)
    for name, contrast in (("a_FLAIR", "FLAIR"), ("unnamed", "T1")):
        save_nifti(tmp_path / f"{name}.nii", scans[contrast], BLOB_AFFINE)
    user.drop(window, blob_model, tmp_path)
    assert "has no T1 scan" in window.models.why_not.text()
    assert not window.models.run_button.isEnabled()
    user.qtbot.keyClick(window.models.picker.choices["T1"], Qt.Key.Key_End)
    assert dice(run(window, user).volume.voxels == 2, truth == 2) > 0.9


def test_a_box_lies_where_the_crosshair_was_at_run_and_only_it_joins_a_training_set(window, user, blob_model, tmp_path):
    for name, voxels in blobs(99)[0].items():
        save_nifti(tmp_path / "in" / f"{name}.nii", np.tile(voxels, (3, 3, 3)), BLOB_AFFINE)
    user.drop(window, blob_model, tmp_path / "in")
    window.workspace.move_to(np.array([23.0, 25, 19]))
    user.wait(lambda: window.models.inputs.text().endswith("around R 23.0  A 25.0  S 19.0 mm"))
    user.click(window.models.run_button)
    window.workspace.move_to(np.array([110.0, 120, 90]))
    window.scene.moved_lately.emit()
    user.wait(lambda: not window.models.worker)
    layer = window.scene.patient.selected
    assert layer.provenance.settings["centre"] == [23, 25, 19]
    assert np.count_nonzero(layer.volume.voxels) == np.count_nonzero(layer.volume.voxels[:24, :26, :20]) > 0
    window.saver.add_to_training_set(window.scene.patient, layer, tmp_path / "set")
    user.wait_for_workers(window)
    assert {volume.shape for volume in mrigui.open_case(tmp_path / "set").volumes} == {(24, 26, 20)}


def test_labels_from_scratch(window, user, tmp_path, qtbot):
    user.drop(window, save_nifti(tmp_path / "a.nii", blobs(1)[0]["T1"], BLOB_AFFINE))
    user.trigger(window, "Brush")
    stroke(qtbot, window, (2, 2), (20, 2))
    assert "no labels to paint on" in window.messages.lines[0]
    user.trigger(window, "New empty labels")
    user.click(window.panels.labels.new_button)
    stroke(qtbot, window, (2, 2), (20, 2))
    assert np.unique(window.scene.patient.selected.volume.voxels).tolist() == [0, 2]


@pytest.fixture
def drawn(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "a.nii", blobs(1)[0]["T1"], BLOB_AFFINE))
    user.trigger(window, "New empty labels")
    return window.scene.patient.selected


def test_a_name_goes_to_the_labels_that_it_was_typed_for(window, user, drawn):
    window.panels.labels.table.topLevelItem(0).setText(0, "cyst")
    user.trigger(window, "New empty labels")
    user.wait(window.workspace.unsaved)
    assert [item.volume.labels for item in window.workspace.items[1:]] == [{1: "cyst"}, {1: "label 1"}]


def test_a_stroke_keeps_its_labels_and_its_value_when_others_arrive(window, user, drawn, qtbot):
    user.click(window.panels.labels.new_button)
    window.panels.labels.brush.setValue(1)
    user.trigger(window, "Brush")
    view, height = window.viewer.current, window.scene.patient.display.position[2]
    start, end = (view.to_pixel(np.array([x, 2, height])).toPoint() for x in (2, 20))
    qtbot.mousePress(view.viewport(), LEFT, pos=start)
    window.editing.new_labels()
    qtbot.mouseMove(view.viewport(), end)
    qtbot.mouseRelease(view.viewport(), LEFT, pos=end)
    assert not window.scene.patient.selected.volume.voxels.any()
    assert drawn.volume.voxels[drawn.volume.voxels > 0].tolist() == [2] * 10
