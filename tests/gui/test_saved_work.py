"""Saving work from the window, being asked before any is lost, and recovering it after a kill."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from mrigui.engine.control import Control
from mrigui.tasks import simulators
from mrigui.workspace.scans import add_simulation
from tests.helpers import ROOT, ramp, save_nifti
from tests.workspace.helpers import names, run


@pytest.fixture
def scan(tmp_path):
    return save_nifti(tmp_path / "in/scan.nii", ramp((16, 16, 8)))


@pytest.fixture
def result(window, user, scan):
    user.drop(window, scan)
    return user.run(window, "denoise")


def autosaves(home):
    return list(home.glob("autosaves/*/workspace.json"))


def picture(window):
    """Without the title, whose colour follows the focus."""
    image = window.viewer.views["coronal"].viewport().grab().toImage()
    return image.copy(0, 50, image.width(), image.height() - 50)


def test_a_saved_workspace_comes_back_from_recent_looking_the_same(window, new_window, user, result, tmp_path):
    window.viewer.maximise("coronal")
    window.viewer.views["coronal"].zoom_by(2, QPointF(100, 100))
    window.viewer.views["coronal"].go_to_slice(3)
    user.trigger(window, "Save workspace")
    user.choose_file(window, tmp_path / "visit 2.1")
    assert window.windowTitle() == "visit 2.1 - mrigui"
    assert "not saved" not in window.scans.tree.line_of(result).text(0)
    other = new_window()
    recent = other.findChild(QMenu, "recent")
    recent.aboutToShow.emit()
    recent.actions()[0].trigger()
    user.wait_for_workers(other)
    assert names(other.workspace.items) == ["scan", "scan · denoise"]
    assert other.workspace.unsaved() == []
    window.messages.clear()
    user.wait(lambda: picture(other) == picture(window))


def test_no_way_of_closing_loses_a_result_without_asking(window, user, result, tmp_path):
    for action in (window.editing.close_case, window.editing.remove_selected, window.close):
        user.will_answer("Cancel")
        action()
        assert window.isVisible()
        assert result in window.workspace.items
    user.will_answer("Cancel")
    user.drop(window, tmp_path / "other.mrigui")
    assert (result in window.workspace.items, window.messages.lines) == (True, [])
    user.will_answer("Discard")
    user.drop(window, tmp_path / "other.mrigui")
    assert result in window.workspace.items, "nothing is closed for a workspace that cannot be read"
    assert "could not be read" in window.messages.lines[0]
    user.will_answer("Discard")
    user.trigger(window, "Close this case")
    assert window.workspace.items == []


def test_saving_on_the_way_out_closes_only_once_it_has_worked(window, user, result, tmp_path, home):
    user.will_answer("Save workspace")
    assert not window.close()
    window.saved_work.save_to(tmp_path / "in/scan.nii/work.mrigui", window.close)
    user.wait_for_workers(window)
    assert (window.isVisible(), "could not be written" in window.messages.lines[0]) == (True, True)
    user.choose_file(window, tmp_path / "work")
    assert (window.isVisible(), (tmp_path / "work.mrigui").is_file()) == (False, True)
    assert list(home.glob("autosaves/*")) == []


def test_save_never_drops_a_closed_patient_from_the_file(window, user, result, scan, tmp_path):
    window.saved_work.save_to(path := tmp_path / "work.mrigui")
    user.wait_for_workers(window)
    saved = path.read_bytes()
    user.trigger(window, "Close this case")
    user.drop(window, scan)
    user.trigger(window, "Save workspace")
    user.choose_file(window, tmp_path / "next")
    assert (path.read_bytes(), (tmp_path / "next.mrigui").is_file()) == (saved, True)


def test_save_never_puts_a_new_patient_into_anothers_file_unasked(window, user, result, tmp_path):
    window.saved_work.save_to(path := tmp_path / "first.mrigui")
    user.wait_for_workers(window)
    saved = path.read_bytes()
    user.drop(window, save_nifti(tmp_path / "second.nii", ramp()))
    assert window.windowTitle() == "mrigui"
    user.trigger(window, "Save workspace")
    user.choose_file(window, tmp_path / "both")
    assert (path.read_bytes(), window.windowTitle()) == (saved, "both - mrigui")


def test_a_result_that_undo_brings_back_is_unsaved_if_the_file_has_lost_it(window, user, result, tmp_path):
    window.saved_work.save_to(tmp_path / "work.mrigui")
    user.wait_for_workers(window)
    for command in ("Remove the selected", "Save workspace", "Undo"):
        user.trigger(window, command)
        user.wait_for_workers(window)
    assert window.workspace.unsaved() == [result]


def test_a_result_is_unsaved_again_once_another_has_replaced_its_nifti_file(window, user, result, tmp_path):
    for item in (result, user.run(window)):
        window.saver.save_nifti(item, tmp_path / "result.nii")
        user.wait_for_workers(window)
    assert window.workspace.unsaved() == [result]


def test_a_simulation_is_not_saved_by_a_file_without_its_kspace(window, user, scan, tmp_path):
    user.drop(window, scan)
    patient, [simulator] = window.scene.patient, simulators()
    volume = simulator.simulate(patient.base.volume, simulator.first_offer(patient.base.volume), Control())
    add_simulation(window.workspace, patient.id, patient.base.id, volume)
    user.click(window.results.nifti_button)
    user.choose_file(window, tmp_path / "simulated")
    assert "image only" in window.statusBar().currentMessage()
    assert window.workspace.unsaved() == [window.scene.patient.selected]


@pytest.mark.parametrize(
    ("command", "yes"), [("Close this case", "Discard"), ("Quit", "Discard"), ("Remove the selected", "Remove")]
)
def test_a_result_that_finishes_behind_the_question_is_asked_about_too(window, user, result, command, yes):
    def finish_another():
        run(window.workspace, "denoise")
        user.will_answer("Cancel")

    user.will_answer(yes, meanwhile=finish_another)
    user.trigger(window, command)
    assert (window.isVisible(), len(window.workspace.unsaved())) == (True, 2)


def test_a_moved_scan_is_marked_and_found_again(window, user, result, scan, tmp_path):
    window.saved_work.save_to(tmp_path / "work.mrigui")
    user.wait_for_workers(window)
    scan.parent.rename(tmp_path / "moved")
    user.drop(window, tmp_path / "work.mrigui")
    assert "Find moved scans" in window.messages.lines[0]
    assert "SCAN NOT FOUND" in window.viewer.views["axial"].badge()
    user.trigger(window, "Find moved scans")
    user.choose_file(window, tmp_path / "moved")
    assert (window.messages.lines, window.viewer.views["axial"].badge()) == ([], "COMPUTED")
    np.testing.assert_array_equal(window.scene.patient.base.volume.voxels, ramp((16, 16, 8)))


def test_the_autosave_lasts_only_while_work_is_unsaved_and_the_preference_allows_it(
    window, user, result, home, tmp_path
):
    option = window.findChild(QAction, "autosave")
    for _ in range(2):
        user.wait(lambda: autosaves(home))
        user.wait_for_workers(window)
        option.trigger()
        assert list(home.glob("autosaves/*")) == []
        option.trigger()
    user.wait(lambda: autosaves(home))
    user.click(window.results.nifti_button)
    user.choose_file(window, tmp_path / "denoised")
    user.wait(lambda: not list(home.glob("autosaves/*")))


_KILLED = """
import os, sys
from pathlib import Path
import numpy as np
from PySide6.QtCore import QTimer
from mrigui.gui import app

def work():
    [window] = [each for each in app.QApplication.topLevelWidgets() if isinstance(each, app.MainWindow)]
    if window.scene.patient and not window.scene.patient.editable:
        window.editing.new_labels()
        window.workspace.paint(window.scene.patient.editable, np.array([[1, 2, 3]]), 1)
        window.workspace.end_stroke()
    is_autosaved = (window.autosaver.own.folder / "workspace.json").exists()
    if window.workspace.unsaved() and (sys.argv[2] == "15" or is_autosaved):
        timer.stop()
        os.kill(os.getpid(), int(sys.argv[2]))

application = app.create_application()
app.MainWindow.load_engine = lambda window: None
timer = QTimer(interval=20)
timer.timeout.connect(work)
timer.start()
app.run([Path(sys.argv[1])], False)
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs signals")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM"])
def test_work_is_offered_after_a_kill_and_stays_recoverable_until_it_is_saved(new_window, user, scan, home, how):
    subprocess.run([sys.executable, "-c", _KILLED, scan, str(int(getattr(signal, how)))], cwd=ROOT, timeout=120)
    [left] = autosaves(home)
    window = new_window()
    user.will_answer("Ask next time")
    window.autosaver.offer_recovery()
    assert (window.workspace.items, autosaves(home)) == ([], [left])
    user.will_answer("Recover")
    window.autosaver.offer_recovery()
    user.wait(window.workspace.unsaved)
    assert np.argwhere(window.scene.patient.editable.volume.voxels).tolist() == [[1, 2, 3]]
    user.wait(lambda: not left.exists())
    assert len(autosaves(home)) == 1
    new_window().autosaver.offer_recovery()  # asks nothing, since that work is open
    user.will_answer("Discard")
    assert window.close()
    assert list(home.glob("autosaves/*")) == []
