from dataclasses import replace

import numpy as np
import pytest

from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, find_entries
from mrigui.scans.datasets.splitting import held_out, subject_of
from mrigui.scans.volume import Patient, Volume
from tests.helpers import ramp, save_nifti, write_series

VOLUME = Volume(ramp(), np.eye(4))


@pytest.mark.parametrize(
    ("name", "subject"),
    [
        ("p01_T1w", "p01"),
        ("p01_FLAIR_stripped", "p01"),
        ("site/p02-t2", "site/p02"),
        ("p03/T1", "p03"),
        ("sub-7/ses-1/anat/scan", "sub-7"),
        ("t1000", "t1000"),
    ],
)
def test_the_subject_is_the_name_before_the_contrast(name, subject):
    assert subject_of(Entry(name, ()), VOLUME) == subject


def test_a_pattern_or_a_header_names_the_subject():
    assert subject_of(Entry("visit2_pat17_left", ()), VOLUME, r"pat(\d+)") == "17"
    assert subject_of(Entry("a", ()), replace(VOLUME, patient=Patient("P9"))) == "P9"
    with pytest.raises(UserError, match="subject_pattern"):
        subject_of(Entry("a", ()), VOLUME, "b")


def test_the_split_holds_out_some_and_never_all():
    subjects = [f"s{number}" for number in range(10)]
    assert len(held_out(subjects, 0.2, 0)) == 2
    assert held_out(subjects, 0.2, 0) == held_out(subjects[::-1] * 2, 0.2, 0) != held_out(subjects, 0.2, 1)
    assert [len(held_out(subjects[:count], share, 0)) for count, share in ((1, 0.2), (2, 0.01), (2, 0.99))] == [0, 1, 1]


def test_files_and_dicom_folders_are_entries(tmp_path):
    save_nifti(tmp_path / "b" / "scan10.nii.gz", ramp())
    save_nifti(tmp_path / "b" / "scan2.nii.gz", ramp())
    write_series(tmp_path / "a")
    (tmp_path / "notes.txt").write_text("x")
    entries = find_entries(tmp_path)
    assert [(entry.name, len(entry.paths)) for entry in entries] == [("b/scan2", 1), ("b/scan10", 1), ("a", 8)]
