"""What the window says a model will run on, and whose settings it uses."""

import shutil
import subprocess

import numpy as np
import pytest
from PySide6.QtCore import Qt

from tests.helpers import ramp, save_nifti, write_series
from tests.kspace import head_slices, scanned
from tests.workspace.helpers import names
from tests.workspace.test_inputs import save_visit


def test_the_input_is_shown_before_run_and_follows_the_selection(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "scan.nii", ramp((16, 16, 8))))
    assert window.models.inputs.text() == "Runs on scan"
    user.run(window, "denoise")
    assert window.models.inputs.text() == "Runs on scan · denoise"
    assert window.models.cautions.isVisible()
    user.select(window, "scan")
    assert (window.models.inputs.text(), window.models.cautions.isVisible()) == ("Runs on scan", False)


def test_a_visit_that_is_laid_on_top_is_named_in_the_header_and_is_the_input(window, user, tmp_path):
    write_series(tmp_path / "new", StudyDate="20260302")
    write_series(tmp_path / "old", StudyDate="20241120")
    user.drop(window, tmp_path / "new")
    user.drop(window, tmp_path / "old", shift=True)
    user.trigger(window, "Three planes")
    _, earlier = window.scene.patient.scans
    window.workspace.set_visible([earlier.id], True)
    user.select(window, earlier.name)
    assert window.banner.text().endswith("Study 2026-03-02, with 2024-11-20 on top")
    assert window.models.inputs.text() == "Runs on 1_T1_axial (2024-11-20)"
    assert user.run(window, "denoise").volume.visit.date == "2024-11-20"
    assert window.banner.text().endswith("Study 2024-11-20")
    tree = window.scans.tree
    assert [tree.topLevelItem(place).text(0) for place in (0, 2)] == ["STUDY  2026-03-02", "PRIOR  2024-11-20"]


def test_settings_do_not_carry_over_to_the_next_patient_or_to_the_queue(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "a.nii", ramp()))
    editors = window.models.settings.form.editors
    user.type(editors["sigma"], "12")
    user.type(editors["memory"], "0.5")
    user.drop(window, save_nifti(tmp_path / "b.nii", ramp()))
    assert (editors["sigma"].text(), editors["memory"].text()) == ("", "0.5")
    assert "sigma" not in user.run(window).provenance.settings
    user.qtbot.keyClick(window.scans.cases, Qt.Key.Key_Up)
    assert editors["sigma"].text() == "12"
    assert user.run(window).provenance.settings["sigma"] == 12
    assert "sigma" not in window.side_windows.queue.form.values()


def test_a_value_that_is_still_being_typed_stays_with_its_patient_and_its_task(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "a.nii", ramp()))
    sigma = window.models.settings.form.editors["sigma"]
    user.type_without_enter(sigma, "12")
    user.drop(window, save_nifti(tmp_path / "b.nii", ramp()))
    assert (sigma.text(), window.scene.patient.choices.settings) == ("", {})
    user.type_without_enter(sigma, "7")
    user.trigger(window, "Close this case")
    assert window.scene.patient.choices.settings["denoise"]["sigma"] == sigma.text() == "12"
    user.type_without_enter(sigma, "3")
    window.models.reload("hippocampus")
    assert list(window.scene.patient.choices.settings) == ["denoise"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler-utils is not installed")
def test_a_warning_stays_with_its_result_also_in_a_report_that_names_no_scan(window, user, blob_model, tmp_path):
    save_visit(tmp_path / "in", 1, 99, ["T1"])
    user.drop(window, blob_model, save_visit(tmp_path / "in", 2, 99, ["FLAIR"]))
    user.select(window, "sub-01_ses-1_T1")
    user.qtbot.keyClick(window.models.picker.choices["FLAIR"], Qt.Key.Key_End)
    assert "different visits" in window.models.cautions.text()
    assert user.run(window).provenance.settings["channels"] == "FLAIR=sub-01_ses-2_FLAIR"
    assert "different visits" in window.scans.notes.text()
    assert "WARNING" in window.viewer.current.badge()
    window.results.anonymous_action.trigger()
    user.save_report(window, tmp_path / "report")
    text = subprocess.run(
        ["pdftotext", tmp_path / "report.pdf", "-"], capture_output=True, text=True, check=True
    ).stdout
    assert "Warning: The inputs come from 2" in text
    assert "mirror = false" in " ".join(text.split())
    assert "sub-01" not in text
    assert "ses-" not in text


def test_choosing_other_axes_keeps_the_results(window, user, tmp_path):
    np.save(tmp_path / "stack.npy", scanned(head_slices(3))[:, 0])
    user.drop(window, tmp_path / "stack.npy")
    for _ in range(2):
        user.qtbot.keyClick(window.panels.kspace.axes, Qt.Key.Key_Down)
        user.wait_for_workers(window)
        user.run(window, "zero-filled")
    assert names(window.workspace.items) == ["stack", "stack · zero-filled", "stack (2)", "stack (2) · zero-filled"]


def test_what_a_run_found_is_not_shown_beside_the_next_patient(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "a.nii", ramp()))
    user.run(window, "denoise")
    assert "sigma" in window.models.status.text()
    user.drop(window, save_nifti(tmp_path / "b.nii", ramp()))
    assert window.models.status.text() == ""
