"""A prior joins its case, is registered in the background, and all of it outlives a kill."""

import os
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from PySide6.QtCore import Qt

from mrigui.scans.geometry.sections import value_at
from mrigui.scans.sample import head_labels, head_scan
from mrigui.workspace import labelling
from tests.gui.test_viewer import LEFT, turn_wheel
from tests.helpers import ROOT, SHARED, needs_real_data, oblique_affine, ramp, save_nifti, write_series

MOVEMENT = oblique_affine((1, 1, 1), (9, -4, 6))
"""From the later visit's world to the earlier one's."""


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bids") / "sub-01"
    labels = head_labels(spacing=2.5)
    for session, movement in ((1, MOVEMENT), (2, np.eye(4))):
        scan = head_scan(labels, noise=0.02, seed=session)
        save_nifti(folder / f"ses-{session}" / f"sub-01_ses-{session}_T1w.nii", scan.voxels, movement @ scan.affine)
    return folder


def likeness(one, other):
    """The correlation of the middles of two pictures of views."""
    middles = []
    for image in (one, other):
        pixels = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)
        row, column = image.height() // 2, image.width() // 2
        middles.append(pixels[row - 90 : row + 90, column - 70 : column + 70, 1].ravel())
    return np.corrcoef(*middles)[0, 1]


def shot(view):
    return view.viewport().grab().toImage()


def test_a_prior_joins_is_lined_up_can_be_flickered_and_taken_back(window, user, subject, qtbot):
    user.trigger(window, "Show the crosshair")
    user.drop(window, subject / "ses-2")
    user.drop(window, subject / "ses-1")
    assert len(window.workspace.patients) == 1
    current, prior = window.viewer.on_show
    assert [(view.annotations.date, view.badge()) for view in (current, prior)] == [
        ("ses-2", ""),
        ("ses-1", "PRIOR\nregistered"),
    ]
    assert window.banner.text().endswith("Study ses-2, beside ses-1")
    assert (window.workspace.is_worth_an_autosave, window.workspace.unsaved_work()) == (True, [])
    turn_wheel(prior, 360)
    turn_wheel(prior, 120, Qt.KeyboardModifier.ControlModifier)
    assert likeness(shot(current), shot(prior)) > 0.95
    qtbot.mouseClick(prior.viewport(), LEFT, pos=prior.rect().center() * 0.9)
    here, there = (view.patient.display.position for view in (current, prior))
    assert np.linalg.norm(nib.affines.apply_affine(MOVEMENT, here) - there) < 1

    qtbot.mouseClick(current.viewport(), LEFT)
    before = shot(current)
    user.click(window.priors.flicker)
    user.wait(lambda: current.badge() == "PRIOR\nregistered")
    assert current.annotations.date == "ses-1"
    assert 0.95 < likeness(before, shot(current)) < 1
    user.click(window.priors.flicker)

    user.click(window.priors.undo)
    assert prior.badge() == "PRIOR\nnot registered"
    assert "may show other anatomy" in window.priors.text.text()
    assert likeness(shot(current), shot(prior)) < 0.8
    window.workspace.undo()
    assert prior.badge() == "PRIOR\nregistered"
    assert window.workspace.undo_title == "registering ses-1"

    labels = labelling.start_labels(window.workspace, window.scene.patient, window.scene.patient.base)
    assert [labels in view.patient.drawn for view in (current, prior)] == [True, False]


def test_a_failed_registration_is_a_warning_and_a_later_visit_leads(window, user, tmp_path):
    write_series(tmp_path / "old", StudyDate="20241120")
    write_series(tmp_path / "new", StudyDate="20260302")
    user.drop(window, tmp_path / "old")
    user.drop(window, tmp_path / "new")
    assert [(view.annotations.date, view.badge()) for view in window.viewer.on_show] == [
        ("2026-03-02", ""),
        ("2024-11-20", "PRIOR\nnot registered"),
    ]
    assert "could not be registered" in window.priors.text.text()
    user.click(window.priors.by_hand)
    current, prior = window.viewer.on_show
    for view, index in ((current, 1), (prior, 5)):
        assert view.annotations.date in window.priors.text.text()
        view.go_to_slice(index)
        user.click(window.priors.by_hand)
    assert (prior.badge(), current.index) == ("PRIOR\nroughly matched", 1)
    assert "by hand at one point" in window.priors.text.text()
    current.go_to_slice(3)
    assert value_at(prior.patient.base.volume, prior.patient.display.position) == 107
    window.workspace.undo()
    assert window.priors.again.isVisible()
    window.workspace.undo()
    assert (len(window.scene.patient.items), window.priors.isVisible()) == (1, False)


def test_the_prior_that_was_dropped_last_is_the_one_to_compare_with(window, user, tmp_path):
    for date in ("20260302", "20250101", "20241120"):
        write_series(tmp_path / date, StudyDate=date)
        user.drop(window, tmp_path / date)
    assert [view.annotations.date for view in window.viewer.on_show] == ["2026-03-02", "2024-11-20"]
    user.click(window.priors.flicker)
    user.wait(lambda: window.viewer.current.annotations.date == "2024-11-20")


@pytest.mark.parametrize(
    "other", [{"PatientID": "P2"}, {"PatientName": "Phantom^Two"}, {"PatientBirthDate": "19610101"}]
)
def test_another_patients_visit_opens_a_case_of_its_own(window, user, tmp_path, other):
    write_series(tmp_path / "one", StudyDate="20241120", PatientBirthDate="19600101")
    write_series(tmp_path / "other", StudyDate="20260302", **other)
    user.drop(window, tmp_path / "one")
    user.drop(window, tmp_path / "other")
    assert [len(patient.items) for patient in window.workspace.patients.values()] == [1, 1]


def test_the_first_subjects_of_two_data_sets_are_two_people(window, user, tmp_path):
    for session, data_set in enumerate(("one", "other")):
        user.drop(
            window, save_nifti(tmp_path / data_set / "sub-01" / f"sub-01_ses-{session}_T1w.nii", ramp() + session)
        )
    assert len(window.workspace.patients) == 2


@pytest.mark.parametrize(
    ("sessions", "is_guessed"), [(("9", "10"), False), (("pre", "post"), False), (("ge", "siemens"), True)]
)
def test_the_order_of_undated_visits_is_not_guessed_in_silence(window, user, tmp_path, sessions, is_guessed):
    user.drop(window, *(save_nifti(tmp_path / f"sub-01_ses-{session}_T1w.nii", ramp()) for session in sessions))
    assert window.scene.patient.base.visit.session == f"ses-{sessions[1]}"
    assert ("which visit came first" in window.priors.text.text()) == is_guessed


def test_three_contrasts_hang_above_their_priors(window, user, tmp_path):
    for session in (1, 2):
        for contrast in ("T1w", "T2w", "FLAIR", "PDw")[: 2 + session]:
            save_nifti(tmp_path / "in" / f"sub-01_ses-{session}_{contrast}.nii", ramp())
    user.drop(window, tmp_path / "in")
    series = [view.annotations.series.removeprefix("sub-01_ses-") for view in window.viewer.on_show]
    assert series == ["2_FLAIR", "2_T2w", "2_T1w", "1_FLAIR", "1_T2w", "1_T1w"]


@needs_real_data
def test_a_real_prior_shows_the_anatomy_that_the_data_sets_own_registration_gives(window, user):
    user.drop(window, SHARED / "followup" / "sub-01")
    here, there = (view.patient.display.position for view in window.viewer.on_show)
    to_earlier = np.loadtxt(SHARED / "followup" / "answers" / "sub-01_later_to_earlier.txt")
    assert np.linalg.norm(nib.affines.apply_affine(to_earlier, here) - there) < 1.5


_KILLED = """
import os, sys
from pathlib import Path
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from mrigui.gui import app
from mrigui.gui.viewer.interaction import Tool

def work():
    [window] = [each for each in app.QApplication.topLevelWidgets() if isinstance(each, app.MainWindow)]
    patient = window.scene.patient
    if patient and len(patient.marks) == 1:
        prior = window.viewer.viewports[1]
        window.viewer.set_tool(Tool.LENGTH)
        QTest.mousePress(prior.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(90, 200))
        QTest.mouseMove(prior.viewport(), QPoint(130, 230))
        QTest.mouseRelease(prior.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(130, 230))
        window.viewer.mark_key_image()
        window.workspace.set_report_text("No change.")
        print(*prior.measurements.figures()[0].lines, sep="|", flush=True)
    autosave = window.autosaver.own.folder / "workspace.json"
    if autosave.exists() and "No change." in autosave.read_text():
        os.kill(os.getpid(), 9)

application = app.create_application()
app.MainWindow.load_engine = lambda window: None
timer = QTimer(interval=20)
timer.timeout.connect(work)
timer.start()
app.run([Path(sys.argv[1])], False)
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs signals")
def test_layout_registration_and_marks_are_there_after_a_kill(window, user, subject):
    killed = subprocess.run([sys.executable, "-c", _KILLED, subject], cwd=ROOT, timeout=120, capture_output=True)
    user.will_answer("Recover")
    window.autosaver.offer_recovery()
    user.wait(lambda: window.scene.patient)
    _, prior = window.viewer.on_show
    [figure] = prior.measurements.figures()
    assert (prior.is_active, prior.badge()) == (True, "PRIOR\nregistered")
    assert figure.lines == killed.stdout.decode().strip().split("|")
    patient = window.scene.patient
    assert ([key.name for key in patient.key_images], patient.report_text) == (["Key image 1"], "No change.")
