import shutil

import pytest

from mrigui.scans.opening import open_case
from mrigui.scans.visits import Visit
from tests.helpers import ramp, save_nifti


@pytest.mark.parametrize(
    ("name", "session"),
    [
        ("sub-01_ses-02_T1w.nii", "ses-02"),
        ("sub-01/ses-pre/anat/T1w.nii", "ses-pre"),
        ("ses-02/T1w.nii", "ses-02"),
        ("ses-01/anat/sub-01_ses-02_T1w.nii", "ses-02"),
        ("sub-01/anat/sub-01_T1w.nii", ""),
        ("cases-01/doses-2.nii", ""),
        ("ses-01 notes/T1w.nii", ""),
        ("ses-01/study/sub-01/anat/T1w.nii", ""),
    ],
)
def test_a_visit_is_known_from_the_name_or_a_bids_folder(tmp_path, name, session):
    [volume] = open_case(save_nifti(tmp_path / name, ramp())).volumes
    assert volume.visit == Visit(session=session)
    assert volume.derive(volume.voxels, "result").visit == volume.visit


def test_two_visits_are_told_apart_in_a_folder_and_in_a_zip(tmp_path):
    for session in ("ses-1", "ses-2"):
        save_nifti(tmp_path / "sub-01" / session / "anat" / "T1w.nii", ramp())
    for path in (tmp_path / "sub-01", shutil.make_archive(tmp_path / "study", "zip", tmp_path / "sub-01")):
        assert [volume.visit.title for volume in open_case(path).volumes] == ["ses-1", "ses-2"]


def test_a_relative_path_finds_its_visit(tmp_path, monkeypatch):
    monkeypatch.chdir(save_nifti(tmp_path / "ses-1" / "anat" / "T1w.nii", ramp()).parent)
    save_nifti(tmp_path / "ses-1" / "dwi" / "b0.nii", ramp())
    for name in ("T1w.nii", "../dwi/b0.nii"):
        assert open_case(name).volumes[0].visit.session == "ses-1"


@pytest.mark.parametrize(
    ("earlier", "later", "is_sure"),
    [
        (Visit(session="ses-2"), Visit(session="ses-10"), True),
        (Visit(session="ses-preop"), Visit(session="ses-postop"), True),
        (Visit(session="ses-baseline"), Visit(session="ses-12m"), True),
        (Visit("2020-01-01", "ses-2"), Visit("2021-01-01", "ses-1"), True),
        (Visit(session="ses-autumn"), Visit(session="ses-spring"), False),
        (Visit(session="ses-2"), Visit("2021-01-01", "ses-1"), False),
    ],
)
def test_visits_sort_by_time_and_know_when_that_is_a_guess(earlier, later, is_sure):
    assert sorted([later, earlier]) == [earlier, later]
    assert earlier.is_surely_before(later) == is_sure
    assert not later.is_surely_before(earlier)
