import nibabel as nib
import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QAction, QWheelEvent
from PySide6.QtWidgets import QApplication, QLabel, QMenu

from mrigui.gui.viewer import colours
from tests.helpers import oblique_affine, ramp, save_nifti, stored_as, write_series

LEFT, RIGHT, MIDDLE = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton, Qt.MouseButton.MiddleButton


def colour_at(view, world):
    return view.viewport().grab().toImage().pixelColor(view.to_pixel(np.array(world, float)).toPoint()).getRgb()[:3]


def drag(qtbot, view, button, start, end):
    qtbot.mousePress(view.viewport(), button, pos=start)
    qtbot.mouseMove(view.viewport(), end)
    qtbot.mouseRelease(view.viewport(), button, pos=end)


def turn_wheel(view, eighths, keys=Qt.KeyboardModifier.NoModifier):
    at = QPointF(150, 100)
    event = QWheelEvent(
        at, at, QPoint(), QPoint(0, eighths), Qt.MouseButton.NoButton, keys, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(view.viewport(), event)


def marked_scan(path, codes="RAS"):
    """80 mm each way in thick slices, grey, and bright in its right, anterior, superior part."""
    voxels = np.full((40, 80, 20), 100, np.int16)
    voxels[24:, 48:, 12:], voxels[:4] = 200, 0
    nib.save(stored_as(nib.Nifti1Image(voxels, np.diag([2.0, 1.0, 4.0, 1.0])), codes), path)
    return path


@pytest.fixture
def axial(window, user, tmp_path):
    user.drop(window, marked_scan(tmp_path / "marked.nii"))
    return window.viewer.views["axial"]


@pytest.mark.parametrize("codes", ["RAS", "LPS", "SLA"])
def test_the_patients_right_is_on_the_screens_left_in_true_proportions(window, user, tmp_path, codes):
    user.drop(window, marked_scan(tmp_path / "a.nii", codes))
    window.workspace.move_to(np.array([72.0, 72, 72]))

    def bright_box(name):
        view = window.viewer.views[name]
        image = view.viewport().grab().toImage()
        pixels = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)
        rows, columns = np.nonzero((pixels[..., :3] > 250).all(-1))
        assert np.ptp(rows) == pytest.approx(np.ptp(columns), abs=8)
        return columns.mean() < image.width() / 2, rows.mean() < image.height() / 2, view.annotations.letters[::2]

    assert bright_box("axial") == (True, True, ("R", "A"))
    assert bright_box("coronal") == (True, True, ("R", "S"))
    assert bright_box("sagittal") == (True, True, ("A", "S"))
    window.findChild(QAction, "radiological").trigger()
    assert bright_box("axial") == (False, True, ("L", "A"))


def test_wheel_keys_slider_and_clicks_move_one_linked_crosshair(window, axial, qtbot, user):
    slider, views = window.viewer.sliders["axial"], window.viewer.views
    for eighths in (120, 60, 60):
        turn_wheel(axial, eighths)
    qtbot.keyClick(axial, Qt.Key.Key_Up)
    assert (axial.index, window.scene.patient.display.position[2]) == (13, 52)
    user.wait(lambda: slider.value() == 13)
    slider.setValue(15)
    qtbot.mouseClick(axial.viewport(), LEFT, pos=axial.to_pixel(np.array([60.0, 70, 60])).toPoint())
    assert [views[name].index for name in ("sagittal", "coronal", "axial")] == [30, 70, 15]
    user.wait(lambda: "S 60.0 mm      value 200" in window.readout.text())
    qtbot.keyClick(axial, Qt.Key.Key_PageUp)
    assert axial.title == "Axial  20/20"


def test_window_zoom_pan_and_maximise(window, axial, qtbot):
    before = colour_at(axial, (20, 20, 40))
    drag(qtbot, axial, RIGHT, QPoint(100, 100), QPoint(100, 160))
    look = window.scene.patient.window_of(window.scene.patient.base)
    assert (look.width, look.level) == pytest.approx((200, 140))
    assert colour_at(axial, (20, 20, 40)) < before
    assert window.panels.image.level_box.text() == "140"
    anchor, scale = axial.to_world(QPointF(150, 100)), axial.scale_factor
    turn_wheel(axial, 240, Qt.KeyboardModifier.ControlModifier)
    assert axial.scale_factor == pytest.approx(1.44 * scale)
    drag(qtbot, axial, MIDDLE, QPoint(150, 100), QPoint(170, 90))
    np.testing.assert_allclose(axial.to_world(QPointF(170, 90)), anchor)
    width = axial.width()
    qtbot.mouseDClick(axial.viewport(), LEFT)
    qtbot.waitUntil(lambda: axial.width() > 1.9 * width)
    assert not window.viewer.views["coronal"].isVisible()


def test_a_layer_on_another_grid_lies_where_it_is_in_the_world(window, axial, user, tmp_path):
    affine = oblique_affine((1.5, 1.5, 1.5))
    affine[:3, 3] += (20, 20, 40) - nib.affines.apply_affine(affine, (5, 5, 5))
    user.drop(window, save_nifti(tmp_path / "blob.nii", np.full((11, 11, 11), 7.0), affine), shift=True)
    assert colour_at(axial, (20, 20, 40))[0] == pytest.approx((128 + 255) / 2, abs=3)
    window.scans.opacity.setValue(100)
    window.scans.colour_map.setCurrentText("viridis")
    window.scans.colour_map.activated.emit(0)
    assert colour_at(axial, (20, 20, 40)) == pytest.approx((253, 231, 37), abs=2)
    assert colour_at(axial, (20, 60, 40)) == pytest.approx((128,) * 3, abs=2)


def test_the_frame_slider_and_colour_scans(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "a.nii", ramp((6, 7, 8))[..., None] * np.float32([1, 2, 3])))
    window.viewer.frames.setValue(2)
    user.wait(lambda: f"value {3 * ramp()[3, 3, 4]:.0f}" in window.readout.text())
    user.drop(
        window, save_nifti(tmp_path / "b.nii", np.full((6, 7, 8), np.array((200, 0, 100), [(c, "u1") for c in "RGB"])))
    )
    assert not window.viewer.frames.isVisible()
    assert colour_at(window.viewer.views["axial"], (1, 1, 4)) == pytest.approx((200, 0, 100), abs=1)
    assert "does not fit" in window.models.list.currentItem().text(1)
    assert "holds colours" in window.models.why_not.text()
    assert not window.models.run_button.isEnabled()


def test_a_click_shows_a_series_and_a_tick_lays_it_over(window, user, tmp_path, qtbot):
    for number in (1, 2):
        write_series(tmp_path, number=number)
    user.drop(window, tmp_path)
    tree = window.scans.tree
    first, second = window.scene.patient.items.values()
    assert not window.scans.tree.line_of(second).icon(0).isNull()
    qtbot.mouseClick(tree.viewport(), LEFT, pos=tree.visualItemRect(window.scans.tree.line_of(second)).center())
    assert window.scene.patient.drawn == [second]
    qtbot.mouseClick(tree.viewport(), LEFT, pos=tree.tick_box(window.scans.tree.line_of(first)).center() - QPoint(3, 0))
    assert window.scene.patient.drawn == [second, first]


def test_patients_stay_apart_and_header_text_stays_text(window, user, tmp_path):
    write_series(tmp_path / "a", PatientName="<b>Doe</b>^Jane")
    write_series(tmp_path / "b", PatientID="P2")
    user.drop(window, tmp_path / "a")
    assert window.banner.text() == "<b>Doe</b>, Jane  ·  ID P1  ·  Study 2024-02-29"
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in window.findChildren(QLabel) if label.text())
    user.drop(window, tmp_path / "b", shift=True)
    assert "2 patients" in window.messages.lines[0]
    assert len(window.scene.patient.items) == 1
    user.drop(window, tmp_path)
    assert [len(patient.items) for patient in window.workspace.patients.values()] == [1, 1, 1]
    window.findChild(QAction, "hide_patient").trigger()
    assert window.banner.text() == "Patient hidden"


def test_faults_are_shown_in_place_and_the_open_scan_stays(window, axial, user, tmp_path):
    patient = window.scene.patient
    (tmp_path / "empty.nii").touch()
    user.drop(window, tmp_path / "empty.nii")
    assert (window.messages.isVisible(), window.messages.lines) == (True, [f"{tmp_path / 'empty.nii'} is empty."])
    assert window.scene.patient is patient
    np.save(tmp_path / "a.npy", ramp())
    user.drop(window, tmp_path / "a.npy")
    assert "no spacing or orientation" in window.messages.lines[0]
    assert (axial.annotations.letters[0], axial.annotations.unit) == ("?", "voxels")


def test_layout_options_and_recent_files_are_remembered(new_window, user, tmp_path):
    first = new_window()
    first.opener.ask_for_files()
    user.choose_file(first, marked_scan(tmp_path / "R&D.nii"))
    first.findChild(QAction, "radiological").trigger()
    first.viewer.maximise("coronal")
    first.close()
    second = new_window()
    assert (second.workspace.options.radiological, second.viewer.maximised) == (False, "coronal")
    recent = second.findChild(QMenu, "recent")
    recent.aboutToShow.emit()
    recent.actions()[0].trigger()
    user.wait(lambda: second.scene.patient)
    assert second.scene.patient.name == "R&D"


def test_the_sample_is_marked_and_everything_fits_a_small_screen(window, user):
    window.opener.open_sample()
    user.wait_for_workers(window)
    assert window.viewer.current.badge() == "SYNTHETIC"
    assert "not a real person" in window.banner.text()
    for each in (window, window.show_training()):
        assert each.minimumSizeHint().width() <= 1280
        assert each.minimumSizeHint().height() <= 660
    window.editing.close_case()
    assert (window.scene.patient, window.viewer.isVisible()) == (None, False)


def test_the_tab_key_reaches_the_views_the_lists_and_run(window, user):
    window.opener.open_sample()
    user.wait_for_workers(window)
    window.activateWindow()
    user.wait(window.isActiveWindow)
    window.scans.tree.setFocus()
    reached = set()
    for _ in range(60):
        user.qtbot.keyClick(window.focusWidget(), Qt.Key.Key_Tab)
        reached.add(window.focusWidget())
    assert reached >= {*window.viewer.on_show, window.scans.tree, window.models.list, window.models.run_button}


@pytest.mark.parametrize("kind", ["i1", "u1", "i2", "u2", ">i2"])
def test_whole_numbers_get_the_colours_that_their_values_would(kind):
    limits = np.iinfo(kind)
    pixels = np.random.default_rng(0).integers(limits.min, limits.max + 1, (40, 30)).astype(kind)[::-1].T
    window = limits.min / 2 + 3, limits.max / 2
    expected = colours.shaded(pixels.astype(np.float32), *window, "viridis", veiled=False)
    np.testing.assert_array_equal(colours.shaded(pixels, *window, "viridis", veiled=False), expected)


def test_the_readout_and_the_other_views_end_where_a_quick_scroll_ends(window, axial, user):
    for _ in range(5):
        turn_wheel(axial, 120)
    coronal, position = window.viewer.views["coronal"], window.scene.patient.display.position
    user.wait(lambda: f"S {position[2]:.1f} mm" in window.readout.text())
    user.wait(lambda: window.viewer.sliders["axial"].value() == 15)
    on_the_line, beside_it = (colour_at(coronal, position - (25, 0, below)) for below in (0, 4))
    assert on_the_line[2] > on_the_line[0]
    assert beside_it[2] == beside_it[0]
