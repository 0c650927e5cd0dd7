"""Every task finds and splits its scans in the same ways."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mrigui
from mrigui.engine.task import DataSource
from mrigui.errors import UserError
from mrigui.scans.datasets import read_volumes
from mrigui.scans.datasets.scan_sets import for_training
from mrigui.scans.datasets.splitting import subject_of
from mrigui.scans.volume import Volume
from mrigui.tasks import TASKS
from tests.cases import CASES, data_for
from tests.helpers import picture_width, ramp, save_nifti
from tests.relaxometry import save_case, spin_echoes

SPLIT = (("anna", "train"), ("ben", "train"), ("cleo", "val"), ("dan", "test"))


def loaded(case, place, validation=None, **further):
    name, tiny = CASES[case]
    task = TASKS[name]
    return task.load_data(DataSource(place, validation), task.training_settings.parse(tiny | further), lambda _: None)


def listed(report):
    return [(case.name, case.subject, case.use) for case in report.cases]


@pytest.fixture
def manifest(heads, tmp_path):
    scans = sorted((heads / "images").glob("*.nii.gz"))
    rows = [f"{subject},{scan},{side}" for (subject, side), scan in zip(SPLIT, scans, strict=False)]
    path = tmp_path / "cases.csv"
    path.write_text("\n".join(["subject,image,split", *rows]))
    return path


@pytest.mark.parametrize("case", ["denoise", "reconstruct", "planner", "diffusion", "interpolate", "relaxometry"])
def test_a_manifests_subjects_and_split_are_kept_and_each_case_has_a_picture(case, manifest):
    report = loaded(case, manifest).report
    assert listed(report) == [("anna", "anna", "training"), ("ben", "ben", "training"), ("cleo", "cleo", "validation")]
    assert "1 test cases are kept for evaluating" in report.notes[0]
    anna, ben, _ = (next(iter(case.picture().values())).pixels for case in report.cases)
    assert anna.std() > 0
    assert not np.array_equal(anna, ben)
    with pytest.raises(UserError, match="folds cannot go with cases that are set aside"):
        loaded(case, manifest, folds=2, fold=1)


@pytest.mark.parametrize("model", ["denoise", "zero-filled", "slices-fuse", "relaxometry-fit"])
def test_only_a_manifests_test_cases_are_scored(model, manifest):
    assert [case["name"] for case in mrigui.evaluate(model, manifest)["cases"]] == ["dan"]


def test_a_manifests_validation_cases_are_never_trained_on(manifest, heads):
    assert listed(loaded("denoise", manifest, manifest).report) == listed(loaded("denoise", manifest).report)
    report = loaded("denoise", manifest, heads).report
    assert [case.name for case in report.cases if not case.held_out] == ["anna", "ben"]
    with pytest.raises(UserError, match="has a split, which this task would not keep"):
        next(read_volumes(manifest, lambda _: None))


@pytest.mark.parametrize("as_manifest", [False, True])
def test_pairs_lie_in_columns_or_in_the_folder_of_their_case(tmp_path, as_manifest):
    for number in (1, 2):
        save_nifti(tmp_path / f"p{number}/p{number}_clean.nii", ramp() * number)
        save_nifti(tmp_path / f"p{number}/noisy.nii", 2 * ramp() * number)
    rows = "case,Clean,noisy\np1,p1/p1_clean.nii,p1/noisy.nii\np2,p2/p2_clean.nii,p2/noisy.nii"
    (tmp_path / "pairs.csv").write_text(rows)
    data = loaded("denoise", tmp_path / "pairs.csv" if as_manifest else tmp_path)
    assert sorted(case.name for case in data.report.cases) == ["p1", "p2"]
    np.testing.assert_allclose(data.training[0].noisy, 2 * data.training[0].target, rtol=1e-2)


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        ("p1/image p1/other p1/seg p2/image p2/other p2/p2_mask", "p1 p1 p2 p2"),
        ("p1/a/T1 p1/b/T1 p2/a/T1", "p1 p1 p2"),
        ("all/p1/scan1 all/p1/scan2 all/p2/scan1 all/p3/scan1", "all/p1 all/p1 all/p2 all/p3"),
        ("north/p1 north/p2 south/p1 south/p2", "north/p1 north/p2 south/p1 south/p2"),
        ("sub-01/anat/sub-01_T1w sub-02/anat/sub-02_T1w derivatives/x/sub-01/anat/sub-01_T1w", "sub-01 sub-02"),
        (" ".join(f"{site}/{n}/T1" for site in "ab" for n in range(11)), None),
    ],
)
def test_folders_tell_the_subjects_and_labels_are_no_scans(tmp_path, files, subjects):
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.nii").touch()
    sets = for_training(tmp_path, None)
    found = [subject_of(entry, Volume(ramp(), np.eye(4))) for entry in sets.training.entries()]
    assert found == (subjects.split() if subjects else [str(Path(name).parent) for name in files.split()])
    assert bool(sets.notes) == (len(found) < len(files.split()))


def test_a_manifests_rows_are_the_cases_of_relaxometry(tmp_path):
    for visit in ("first", "second", "third"):
        save_case(tmp_path, spin_echoes(), prefix=f"{visit}_")
    rows = [
        f"{who},{v}_T1w.nii.gz,{v}_T2w.nii.gz,{v}_PDw.nii.gz"
        for who, v in zip("aab", ("first", "second", "third"), strict=True)
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["subject,T1w,T2w,PDw", *rows]))
    report = loaded("relaxometry", tmp_path / "cases.csv").report
    assert sorted((case.name, case.subject) for case in report.cases) == [("a", "a"), ("a-2", "a"), ("b", "b")]
    assert list(report.cases[0].picture()) == ["T1w", "PDw", "T2w"]


def test_brain_takes_label_maps_from_a_manifest_and_scans_from_the_folders_of_cases(heads, tmp_path):
    first, second = sorted((data_for("brain", heads) / "labelmaps").glob("*.nii.gz"))
    (tmp_path / "maps.csv").write_text(f"subject,label,split\na,{first},val\nb,{second},train")
    assert listed(loaded("brain", tmp_path / "maps.csv").report) == [("b", "b", "training"), ("a", "a", "validation")]
    for subject, file in (("a", first), ("b", second)):
        labels = mrigui.open_case(file).volumes[0]
        save_nifti(tmp_path / f"cases/{subject}/T1.nii.gz", np.sqrt(labels.voxels, dtype=np.float32), labels.affine)
        shutil.copy(file, tmp_path / f"cases/{subject}/seg.nii.gz")
    report = loaded("brain", tmp_path / "cases").report
    assert {case.subject for case in report.cases if case.detail.startswith("real scan")} == {"a", "b"}
    assert all(case.picture()["Labels"].pixels.any() for case in report.cases)


def test_the_command_line_lists_and_draws_the_cases(cli, manifest, tmp_path):
    status, printed, notes = cli("check", "denoise", "--data", manifest, "-o", tmp_path / "pictures")
    assert status == 0
    assert [line.split()[:2] for line in printed.splitlines()[2:4]] == [["ben", "training"], ["cleo", "validation"]]
    assert "test cases are kept" in notes
    assert picture_width(tmp_path / "pictures/cleo.png") == 256
