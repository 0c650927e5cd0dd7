"""Whose scan a file is, and of which session, by its BIDS name and folders."""

import json

import numpy as np
import pytest
import scipy.io

import mrigui
from mrigui.scans.case import Case
from mrigui.scans.opening import open_scans
from tests.helpers import ramp, save_nifti

ONE = {"PatientID": "P1", "PatientName": "Test^One"}


def save(folder, files):
    for name, fields in files.items():
        path = save_nifti(folder / f"{name}.nii", ramp())
        if fields:
            path.with_suffix(".json").write_text(json.dumps(fields))
    return sorted(folder.rglob("*.nii"))


def opened_one_by_one(paths):
    return Case("case", tuple(mrigui.open_case(path).volumes[0] for path in paths))


@pytest.mark.parametrize(
    "files",
    [
        {"sub-01_T1w": ONE, "sub-01_FLAIR": None},
        {"sub-01_T1w": ONE, "sub-01_FLAIR": {"PatientID": "P1"}, "sub-01_T2w": {"PatientName": "Test^One"}},
        {"sub-01_T1w": ONE, "sub-01_FLAIR": None, "exported": ONE},
        {"sub-01/anat/sub-01_T1w": ONE, "sub-01/drawn": None},
    ],
)
def test_one_subject_is_one_patient(tmp_path, files):
    paths = save(tmp_path, files)
    [case] = open_scans([tmp_path]).cases
    assert (case.patient.id, case.patient.name) == ("P1", "Test, One")
    assert [volume.notes for volume in case.volumes] == [()] * len(files)
    assert len(opened_one_by_one(paths).volumes) == len(files)


@pytest.mark.parametrize(
    "files",
    [
        {"sub-01_T1w": ONE, "sub-02_T1w": ONE},
        {"sub-01_T1w": None, "sub-010_T1w": None},
        {"sub-01/ses-1/anat/T1w": None, "sub-02/ses-1/anat/T1w": None},
        {"sub-01/T1w": ONE, "sub-02/T1w": ONE},
    ],
)
def test_two_subjects_are_never_one(tmp_path, files):
    paths = save(tmp_path, files)
    assert len(open_scans([tmp_path]).cases) == 2
    with pytest.raises(mrigui.UserError, match="2 patients"):
        mrigui.open_case(tmp_path)
    with pytest.raises(mrigui.UserError, match="2 patients"):
        opened_one_by_one(paths)


def test_sessions_with_different_ids_are_one_patient_with_a_note(tmp_path):
    save(tmp_path, {"sub-01_ses-1_T1w": {"PatientID": "A"}, "sub-01_ses-2_T1w": {"PatientID": "B"}})
    first, second = mrigui.open_case(tmp_path).volumes
    assert first.notes == ()
    assert "not that of the other scans of sub-01" in second.notes[0]


def test_a_subjects_folder_alone_does_not_part_files_that_name_nobody(tmp_path):
    save(tmp_path, {"sub-01/T1w": None, "drawn": None, "sub-cortical/other": None})
    assert len(open_scans([tmp_path]).cases) == 1


def test_arrays_and_raw_data_have_a_subject_and_a_session(tmp_path):
    folder = tmp_path / "sub-01/ses-2"
    folder.mkdir(parents=True)
    np.save(folder / "image.npy", ramp())
    scipy.io.savemat(folder / "sub-01_ses-3_raw.mat", {"raw": np.fft.fftshift(np.fft.fft2(ramp((16, 16))))})
    found = [(volume.patient.subject, volume.session) for volume in mrigui.open_case(folder).volumes]
    assert found == [("sub-01", "ses-2"), ("sub-01", "ses-3")]
