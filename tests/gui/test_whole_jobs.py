"""A clinician's whole jobs on real scans, with the bundled models: from the drop to the PDF, and back after a crash."""

import shutil

import numpy as np
import pytest

from mrigui.scans.geometry.sections import value_at
from tests.gui.test_questions import ask, click, lines_of, needs_poppler, numbers, report_text
from tests.gui.test_viewer import LEFT, drag
from tests.helpers import SHARED, needs_real_data

pytestmark = [needs_real_data, needs_poppler]


@pytest.fixture
def window(new_window, monkeypatch):
    monkeypatch.setattr("tests.gui.conftest.PATIENCE", 280_000)
    return new_window(on_models=False)


@pytest.fixture
def reported_alike_after_a_crash(window, new_window, user, tmp_path):
    """Write a comment and save the report. Then do so again from what a kill would leave on disk."""

    def check():
        user.click(window.side.report_button)
        user.qtbot.keyClicks(window.side.report.text, "Read and checked.")
        before = report_text(window, user, tmp_path / "before.pdf")
        document = window.autosaver.own.folder / "workspace.json"
        user.wait(lambda: document.exists() and "Read and checked." in document.read_text("utf-8"))
        user.wait_for_workers(window)
        shutil.copytree(document.parent, document.parent.with_name("killed"))
        restarted = new_window(on_models=False)
        user.will_answer("Recover")
        restarted.autosaver.offer_recovery()
        user.wait(lambda: restarted.scene.patient)
        user.wait_for_workers(restarted)
        assert list(lines_of(restarted)) == list(lines_of(window))
        assert restarted.scene.patient.viewports == window.scene.patient.viewports
        assert report_text(restarted, user, tmp_path / "after.pdf") == before
        return before

    return check


def test_brain_volumes_from_a_zip_in_three_clicks(window, user, reported_alike_after_a_crash):
    user.drop(window, SHARED / "anatomy/studyforrest_T1w_dicom.zip")
    ask(window, user, "brain-volumes")
    both, left, right = numbers(lines_of(window)["Hippocampus"])
    assert 3 < float(left) < 5.5
    assert 3 < float(right) < 5.5
    text = reported_alike_after_a_crash()
    assert f"Hippocampus {both} {left} {right}" in text
    assert "Note: With no FLAIR scan" in text
    assert "Left-Hippocampus" in text.partition("Key images")[2]


def test_a_glioma_is_outlined_corrected_measured_and_reported(window, user, qtbot, reported_alike_after_a_crash):
    case = SHARED / "glioma/train/Brats18_TCIA01_201_1"
    user.drop(window, *case.glob("*_t*"), *case.glob("*_flair*"))
    ask(window, user, "tumour")
    patient = window.scene.patient
    assert len({viewport.base for viewport in patient.viewports}) == 4
    assert value_at(patient.editable.volume, patient.display.position), "the crosshair is in the tumour"
    [outlined] = numbers(lines_of(window)["whole tumour, left"])
    assert float(outlined) == pytest.approx(154, rel=0.15)

    view = window.viewer.current
    ends = [view.to_pixel(patient.display.position + np.array([0, step, 0])).toPoint() for step in (-30, 30)]
    window.panels.labels.brush.setValue(20)
    for tool in ("Eraser", "Length"):
        user.trigger(window, tool)
        drag(qtbot, view, LEFT, *ends)
    user.wait_for_workers(window)
    [corrected] = numbers(lines_of(window)["whole tumour, left"])
    assert float(corrected) < float(outlined)
    [length] = window.scene.patient.measured(window.scene.patient.measurements[0]).lengths
    assert length == pytest.approx(60, abs=2)

    text = reported_alike_after_a_crash()
    for expected in ("edited by hand", f"whole tumour, left {corrected}", f"Length 1 {length:.1f} mm"):
        assert expected in text


def test_a_patient_is_compared_with_their_prior(window, user, reported_alike_after_a_crash):
    user.drop(window, SHARED / "followup/sub-01")
    user.click(window.side.questions.buttons["follow-up"])
    user.wait(lambda: window.scene.patient.key_images)
    user.click(window.side.cancel_button)  # the volumes of both visits would take twice as long again
    user.wait_for_workers(window)
    name, line = next(entry for entry in lines_of(window).items() if entry[0].startswith("New 1"))
    assert name.endswith("left")
    window.workspace.move_to(np.zeros(3))
    click(user, line)
    now, then = (window.scene.patient.in_viewport(place) for place in (0, 1))
    assert then.is_prior(then.base)
    brightness = [value_at(each.base.volume, each.display.position) for each in (now, then)]
    assert brightness[0] > 1.2 * brightness[1]

    text = reported_alike_after_a_crash()
    for expected in ("ses-1, registered", name, "New, left"):
        assert expected in text
