"""Exports and reports, the queue and the model library."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest

import mrigui
from mrigui.gui.clinic.anonymous import without_details
from mrigui.gui.viewer.pictures import coloured_slice
from mrigui.scans.formats.nifti import write_nifti
from mrigui.tasks import find_model
from mrigui.workspace.edits import Edit
from mrigui.workspace.storage.volumes import restored_volume, stored_volume
from tests.helpers import ramp, save_nifti, write_series
from tests.workspace.helpers import opened, run


def denoise(window, user):
    window.models.reload("denoise")
    user.click(window.models.run_button)
    user.wait(lambda: not window.models.worker)


def test_a_result_is_exported_as_dicom(window, user, tmp_path):
    write_series(tmp_path / "study")
    user.drop(window, tmp_path / "study")
    assert not window.results.dicom_action.isEnabled()
    denoise(window, user)
    window.results.dicom_action.trigger()
    user.choose_file(window, tmp_path)
    assert mrigui.open_case(tmp_path / "1_T1_axial_denoised").volumes[0].shape == (10, 12, 8)


def test_all_is_exported_as_dicom_and_a_seg_that_is_dropped_joins_its_scan(window, user, tmp_path):
    write_series(tmp_path / "study")
    user.drop(window, tmp_path / "study")
    assert not window.results.all_dicom_action.isEnabled()
    denoise(window, user)
    window.editing.new_labels()
    drawn = window.scene.patient.selected
    drawn.volume.voxels[2:8, 2:9, 3:6] = 1
    window.workspace.edit(Edit("", window.scene.patient.id, [drawn.revised(edited=True)]))
    window.results.all_dicom_action.trigger()
    user.choose_file(window, tmp_path)
    series = [pydicom.dcmread(path) for path in sorted(tmp_path.glob("study_dicom/*/mrigui00001.dcm"))]
    assert [each.Modality for each in series] == ["MR", "SEG", "MR", "SR", "DOC"]
    assert series[-1].EncapsulatedDocument.startswith(b"%PDF")

    segmentation = series[1]
    assert segmentation.SegmentSequence[0].SegmentAlgorithmType == "MANUAL"
    segmentation.SegmentSequence[0].RecommendedDisplayCIELabValue = [65535, 32896, 32896]
    segmentation.save_as(tmp_path / "white.dcm")
    user.drop(window, tmp_path / "white.dcm")
    [patient] = window.workspace.patients.values()
    opened = patient.selected
    assert (opened.is_scan, opened.volume.notes, opened in patient.drawn) == (True, (), True)
    np.testing.assert_array_equal(opened.volume.voxels, drawn.volume.voxels)
    assert coloured_slice(patient, opened, opened.volume.voxels[:, :, 4])[4, 4].tolist() == [255] * 4
    user.drop(window, tmp_path / "study", tmp_path / "study_dicom")
    assert [item.name.partition("_")[2] for item in window.scene.patient.drawn] == ["T1_axial", "drawn_by_hand_labels"]
    arrays = {}
    assert restored_volume(stored_volume(opened.volume, "key", arrays), arrays.get).colours == {1: (255, 255, 255)}


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler-utils is not installed")
@pytest.mark.parametrize("anonymous", [False, True])
def test_in_a_report_header_text_stays_text_or_is_left_out(window, user, tmp_path, anonymous):
    write_series(tmp_path / "study", PatientName="<b>Bold</b>&amp;^Ann", SeriesDescription="Anns scan")
    user.drop(window, tmp_path / "study")
    denoise(window, user)
    result = window.scene.patient.selected
    window.editing.new_labels()
    window.scene.patient.selected.volume.voxels[:] = ramp((10, 12, 8)) % 60
    window.workspace.select(result)
    (window.results.anonymous_action if anonymous else window.results.report_action).trigger()
    user.save_report(window, tmp_path / "report")
    text = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "report.pdf", "-"], capture_output=True, text=True, check=True
    ).stdout
    words, model = " ".join(text.split()), find_model("denoise")
    for expected in (
        model.sha256(),
        model.metadata.card.limits[:30],
        "strength = 1",
        "label 1 0.01",
        "label 59 0.01",
        "not a medical device",
    ):
        assert expected in words
    assert [each in words for each in ("<b>Bold</b>&amp;, Ann", "P1", "2024-02-29", "Anns")] == [not anonymous] * 4


def test_dropped_patients_queue_up_run_past_a_bad_one_and_are_remembered(new_window, user, tmp_path):
    window = new_window()
    for number in (1, 2):
        write_series(tmp_path / f"p{number}", PatientID=f"P{number}")
    user.drop(window, tmp_path / "p1", tmp_path / "p2")
    (tmp_path / "empty").mkdir()
    user.drop(window.side_windows.queue, tmp_path / "empty", save_nifti(tmp_path / "last.nii", ramp()))
    window.side_windows.queue.use_folder(tmp_path / "out")
    for done in ("done", "done before"):
        (queue := window.side_windows.queue).show()
        user.click(queue.start_button)
        user.wait_for_workers(window)
        statuses = [queue.table.topLevelItem(index).text(1).split(".")[0].split(":")[0] for index in range(4)]
        assert statuses == [done, done, "failed", done]
        window = new_window()
    assert len(list(tmp_path.glob("out/*.nii.gz"))) == 3


def test_a_model_is_exported_imported_renamed_and_deleted(window, user, tmp_path):
    window.side_windows.show_library()
    library = window.side_windows.library
    assert find_model("denoise").sha256() in library.card.toPlainText()
    assert not library.delete_button.isEnabled()
    user.click(library.export_button)
    user.choose_file(library, tmp_path / "denoise")
    user.click(library.import_button)
    user.choose_file(library, tmp_path / "denoise.safetensors")
    assert window.models.model.name == "denoise-2"
    for name in ("Hippocampus", "../up", "mine"):
        user.type(library.name, name)
        user.wait_for_workers(library)
        assert bool(library.messages.lines) == (name != "mine")
    assert find_model("mine").sha256() == find_model("denoise").sha256()
    user.will_answer("Delete")
    user.click(library.delete_button)
    user.wait_for_workers(library)
    assert "mine" not in [model.name for model in window.models.models]


def test_the_warnings_of_a_reopened_result_lose_the_names_and_dates_of_scans_that_are_not_open(tmp_path):
    workspace = opened(save_nifti(tmp_path / "Ann Lee (T1).nii", ramp()))
    [first] = run(workspace, "denoise")
    write_nifti(first.volume, tmp_path / "Lee_first.nii", first.sidecar())
    [second] = run(opened(tmp_path / "Lee_first.nii"), "denoise")
    write_nifti(second.volume, tmp_path / "second.nii", second.sidecar())
    warning = "Ann Lee (T1) and Lee_first come from 2 visits (2024-11-20, ses-preop)."
    patient = opened(tmp_path / "second.nii").patient
    assert without_details(patient, warning) == "a scan and a scan come from 2 visits (a visit, a visit)."


def test_the_users_own_text_loses_the_patients_name_and_id_and_keeps_its_numbers(tmp_path):
    write_series(tmp_path, PatientName="Jane_Doe", PatientID="02")
    text = without_details(opened(tmp_path).patient, "Ms doe (02) has a lesion of 0.02 mL.")
    assert text == "Ms … (…) has a lesion of 0.02 mL."
