"""Labelled data as it lies on researchers' disks."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import mrigui
from mrigui.engine.task import DataSource
from mrigui.errors import UserError
from mrigui.scans.datasets.scan_sets import for_testing, labelled_cases
from mrigui.tasks import find_task
from tests.helpers import BLOB_AFFINE, TINY_SEGMENTER, blobs, save_nifti, write_blobs

SEGMENT = find_task("segment")
MANIFEST = """subject,T1,FLAIR,age,label,split
a,images/case1_T1.nii.gz,images/case1_FLAIR.nii.gz,40,labels/case1.nii.gz,train
a,images/case2_T1.nii.gz,images/case2_FLAIR.nii.gz,41,labels/case2.nii.gz,train
b,images/case3_T1.nii.gz,images/case3_FLAIR.nii.gz,n/a,labels/case3.nii.gz,val
c,images/case4_T1.nii.gz,images/case4_FLAIR.nii.gz,60,labels/case4.nii.gz,test
"""


def loaded(place, **settings):
    return SEGMENT.load_data(DataSource(place), SEGMENT.training_settings.parse(settings), lambda _: None)


def write(folder, image, labels, numbers=(1, 2, 3)):
    for number in numbers:
        scans, label_map = blobs(number)
        for contrast, voxels in scans.items():
            save_nifti(folder / image.format(n=number, c=contrast), voxels, BLOB_AFFINE)
        save_nifti(folder / labels.format(n=number), label_map, BLOB_AFFINE)
    return folder


def assert_same_as_plain(data, folder):
    plain = loaded(write_blobs(folder / "plain", 3))
    assert (data.inputs.contrasts, data.report.problems) == (plain.inputs.contrasts, ())
    by_name = [sorted((*each.training, *each.validation), key=lambda case: case.name) for each in (data, plain)]
    for found, expected in zip(*by_name, strict=True):
        assert np.array_equal(found.images, expected.images)
        assert np.array_equal(found.labels, expected.labels)


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("p{n}/{c}.nii.gz", "p{n}/Label.nii.gz"),
        ("p{n}/p{n}_{c}.nii.gz", "p{n}/p{n}_seg.nii.gz"),
        (
            "sub-{n}/ses-1/anat/sub-{n}_ses-1_{c}.nii.gz",
            "derivatives/manual/sub-{n}/ses-1/anat/sub-{n}_ses-1_dseg.nii.gz",
        ),
    ],
)
def test_a_folder_for_each_case_and_bids_give_what_the_plain_layout_does(tmp_path, image, labels):
    assert_same_as_plain(loaded(write(tmp_path / "data", image, labels)), tmp_path)


def test_nrrd_and_metaimage_in_case_folders(tmp_path):
    folder = write(tmp_path / "data", "p{n}/{c}.nii.gz", "p{n}/Segmentation.nii.gz")
    for file in list(folder.rglob("*.nii.gz")):
        suffix = ".seg.nrrd" if file.name.startswith("Seg") else ".mha"
        sitk.WriteImage(sitk.ReadImage(file), str(file).replace(".nii.gz", suffix))
        file.unlink()
    assert_same_as_plain(loaded(folder), tmp_path)


def test_a_persons_visits_stay_together_and_two_label_files_are_not_chosen_between(tmp_path):
    for visit in (1, 2):
        write(tmp_path, f"p{{n}}/v{visit}/{{c}}.nii.gz", f"p{{n}}/v{visit}/seg.nii.gz")
    save_nifti(tmp_path / "p3/v2/brain_mask.nii.gz", blobs(3)[1], BLOB_AFFINE)
    labelled = labelled_cases(for_testing(tmp_path))
    assert [case.subject for case in labelled.cases] == ["p1", "p1", "p2", "p2", "p3"]
    assert "could both be meant" in labelled.problems[0]


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", ";;\r\n").replace("/case", "\\case") + ";;;\r\n",
        lambda text: text.replace(",", " , ").replace("subject", "Subject ID").replace("train", "Training"),
    ],
)
def test_a_manifest_gives_the_files_the_subjects_and_the_split(tmp_path, as_saved):
    manifest = write_blobs(tmp_path, 4) / "cases.csv"
    manifest.write_text(as_saved(MANIFEST), "utf-8")
    (tmp_path / "images/case4_T1.nii.gz").write_bytes(b"a test case is never read")
    data = loaded(manifest)
    assert [[case.name for case in side] for side in (data.training, data.validation)] == [["a", "a-2"], ["b"]]
    assert (data.inputs.contrasts, data.report.problems) == (("T1", "FLAIR"), ())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("b,images", "a,images", "subject a under both training and validation"),
        (",val", ",holdout", "line 4, has the split 'holdout'"),
        (",label,", ",truths,", "a column named label"),
        (",age,", ",mask,", "only one can be the labels"),
        (",age,", ",T1,", "two columns named T1"),
        (",41,", ",4,1,", "line 3, has more cells"),
    ],
)
def test_a_mistake_in_a_manifest_is_named(tmp_path, old, new, cause):
    (tmp_path / "cases.csv").write_text(MANIFEST.replace(old, new))
    with pytest.raises(UserError, match=cause):
        labelled_cases(for_testing(tmp_path / "cases.csv"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_model_of_some_contrasts_is_scored_on_a_manifests_test_cases(tmp_path):
    manifest = write_blobs(tmp_path / "data", 4) / "cases.csv"
    manifest.write_text(MANIFEST)
    whole, part = loaded(manifest), loaded(manifest, only_contrasts="flair")
    assert np.array_equal(part.training[0].images, whole.training[0].images[1:])
    with pytest.raises(UserError, match="names T2, and the data has T1, FLAIR"):
        loaded(manifest, only_contrasts="T2")
    best = mrigui.train("segment", manifest, tmp_path / "run", steps=1, only_contrasts="FLAIR", **TINY_SEGMENTER)
    assert [case["name"] for case in mrigui.evaluate(best, manifest)["cases"]] == ["c"]


def test_the_chosen_frames_of_4d_files_are_used(tmp_path):
    for number in (1, 2):
        scans, labels = blobs(number)
        save_nifti(tmp_path / f"imagesTr/c{number}.nii.gz", np.stack(list(scans.values()), -1), BLOB_AFFINE)
        save_nifti(tmp_path / f"labelsTr/c{number}.nii.gz", labels, BLOB_AFFINE)
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"0": "T1", "1": "FLAIR"}}))
    whole = loaded(tmp_path).training[0].images
    assert np.array_equal(loaded(tmp_path, only_contrasts="FLAIR").training[0].images, whole[1:])
    assert np.array_equal(loaded(tmp_path, only_contrasts="FLAIR, T1").training[0].images, whole[::-1])


@pytest.fixture
def nnunet(tmp_path):
    """Four cases in nnU-Net's layout, in which nobody has labelled one half."""
    for number in range(4):
        scans, labels = blobs(number)
        labels[12:] = 3
        save_nifti(tmp_path / f"data/imagesTr/c{number}_0000.nii.gz", scans["FLAIR"] - scans["T1"] / 2, BLOB_AFFINE)
        save_nifti(tmp_path / f"data/labelsTr/c{number}.nii.gz", labels, BLOB_AFFINE)
    described = {"channel_names": {"0": "FLAIR"}, "labels": {"background": 0, "ball": 1, "core": 2, "ignore": 3}}
    (tmp_path / "data/dataset.json").write_text(json.dumps(described))
    return tmp_path / "data"


@pytest.mark.parametrize("regions", ["exclusive", "ball=1+2, core=2"])
def test_ignored_voxels_give_no_gradient(nnunet, regions):
    settings = SEGMENT.training_settings.parse({"rotation": 0, "zoom": 0, "flips": "none", "regions": regions})
    data = loaded(nnunet, regions=regions)
    recipe = SEGMENT.recipe(data, settings, SEGMENT.blueprint(data, settings, None))
    batch = recipe.batch(np.random.default_rng(0))
    torch.manual_seed(0)
    _, targets, is_ignored = recipe._augmented(batch)
    logits = torch.zeros_like(targets, requires_grad=True)
    torch.manual_seed(0)
    sum(recipe.losses(lambda _: logits, batch, 0).terms.values()).backward()
    assert 0.2 < is_ignored.float().mean() < 0.6
    assert torch.equal((logits.grad == 0).all(1, keepdim=True), is_ignored)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_model_labels_what_nobody_did_and_is_not_blamed_for_it(nnunet, tmp_path):
    best = mrigui.train("segment", nnunet, tmp_path / "run", steps=120, **TINY_SEGMENTER)
    found = mrigui.infer(best, nnunet / "imagesTr/c0_0000.nii.gz")["labels"].voxels
    assert (found[12:] > 0).sum() > 0.7 * (blobs(0)[1][12:] > 0).sum()
    assert mrigui.evaluate(best, nnunet)["mean"]["metrics"]["dice"] > 0.8


def test_nnunets_own_folds_are_used_when_folds_are_asked_for(nnunet):
    folds = [{"train": ["c0", "c1"], "val": ["c2", "c3"]}, {"train": ["c2", "c3"], "val": ["c1"]}]
    (nnunet / "splits_final.json").write_text(json.dumps(folds))
    data = loaded(nnunet, folds=2, fold=2)
    assert [[case.name for case in side] for side in (data.training, data.validation)] == [["c2", "c3"], ["c1"]]
    assert "leaves out 1 of the cases" in data.report.notes[-1]
    assert "only if the setting folds" in loaded(nnunet).report.notes[-1]
    with pytest.raises(UserError, match=r"folds is 3, and .* has 2"):
        loaded(nnunet, folds=3)
