import json
from dataclasses import replace

import numpy as np
import pytest

from mrigui.engine.task import DataSource
from mrigui.errors import UserError
from mrigui.tasks import find_task
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.learning.planning import Hardware, plan
from tests.helpers import BLOB_AFFINE, SHARED, blobs, needs_real_data, save_nifti, write_blobs

TASK = find_task("segment")
CPU, GPU = Hardware.of("cpu", 16 * 2**30), Hardware.of("cuda", 24 * 2**30)


def load(folder, **settings):
    return TASK.load_data(DataSource(folder), TASK.training_settings.parse(settings), lambda _: None)


def planned(data, hardware=CPU, **settings):
    return plan(data, TASK.training_settings.parse(settings), None, hardware)


def write_cases(folder, image_names, label_name, values=(0, 1, 2), description=None):
    """Names hold {} for the case's number. A single image name gets a 4D file."""
    for number in (1, 2, 3):
        scans, labels = blobs(number)
        channels = [*scans.values()] * 2 if len(image_names) > 1 else [np.stack([*scans.values()], -1)]
        for name, voxels in zip(image_names, channels, strict=False):
            save_nifti(folder / name.format(number), voxels)
        save_nifti(folder / label_name.format(number), np.array(values, np.uint8)[labels])
    if description:
        (folder / "dataset.json").write_text(json.dumps(description), "utf-8-sig")
    return folder


def test_decathlon_with_4d_files(tmp_path):
    description = {"modality": {"0": "T1w", "1": "FLAIR"}, "labels": {"0": "background", "1": "rim", "2": "core"}}
    write_cases(tmp_path, ["imagesTr/x_{}.nii.gz"], "labelsTr/x_{}.nii.gz", description=description)
    (tmp_path / "imagesTr/._x_1.nii.gz").write_text("resource fork")
    data = load(tmp_path)
    assert (data.inputs.contrasts, data.inputs.labels, data.report.problems) == (
        ("T1", "FLAIR"),
        {1: "rim", 2: "core"},
        (),
    )
    assert data.training[0].images.shape == (2, 24, 26, 20)


def test_nnunet_with_regions(tmp_path):
    labels = {"background": 0, "whole": [1, 2], "core": 2}
    description = {"channel_names": {"0": "T1", "1": "FLAIR"}, "labels": labels, "regions_class_order": [1, 2]}
    data = load(
        write_cases(
            tmp_path, ["imagesTr/x_{}_0000.nii", "imagesTr/x_{}_0001.nii"], "labelsTr/x_{}.nii", description=description
        )
    )
    assert data.report.layout.startswith("nnU-Net")
    assert data.inputs.targets().tolist() == [[0, 0], [1, 0], [1, 1]]
    assert data.inputs.to_labels(np.array([[0.1, 0.9, 0.9], [0.1, 0.1, 0.9]])).tolist() == [0, 1, 2]


def test_both_brats_namings_in_one_folder_get_one_numbering(tmp_path):
    write_cases(
        tmp_path,
        [f"old{{0}}/old{{0}}_{part}.nii" for part in ("t1", "t1ce", "t2", "flair")],
        "old{0}/old{0}_seg.nii",
        (0, 2, 4),
    )
    write_cases(
        tmp_path,
        [f"new/GLI-7-00{{}}-{part}.nii" for part in ("t1n", "t1c", "t2w", "t2f")],
        "new/GLI-7-00{}-seg.nii",
        (0, 2, 3),
    )
    (tmp_path / "old3/old3_t2.nii").unlink()
    data = load(tmp_path)
    cases = data.training + data.validation
    assert data.inputs.scored == {"whole tumour": (1, 2, 4), "tumour core": (1, 4), "enhancing tumour": (4,)}
    assert {tuple(np.unique(case.labels)) for case in cases} == {(0, 2, 4)}
    assert sorted({case.subject for case in cases}) == ["GLI-7", "old1", "old2"]
    assert data.report.problems == (f"{tmp_path / 'old3/old3'} has no t2 file.",)


def test_the_check_names_each_kind_of_problem(tmp_path):
    write_blobs(tmp_path, cases=9)
    (tmp_path / "dataset.json").write_text('{"labels": {"0": "background", "1": "rim", "2": "core", "3": "rare"}}')
    labels = blobs(1)[1]
    (tmp_path / "labels/case1.nii.gz").unlink()
    (tmp_path / "images/case2_T1.nii.gz").unlink()
    save_nifti(tmp_path / "labels/case3.nii.gz", labels[1:], BLOB_AFFINE)
    save_nifti(tmp_path / "labels/case4.nii.gz", labels, BLOB_AFFINE * [-1, 1, 1, 1])
    save_nifti(tmp_path / "labels/case5.nii.gz", labels * 7, BLOB_AFFINE)
    save_nifti(tmp_path / "labels/case6.nii.gz", labels / 3, BLOB_AFFINE)
    report = load(tmp_path).report
    expected = [
        "case1_FLAIR.nii.gz has no labels",
        "case1_T1.nii.gz has no labels",
        "case2.nii.gz has no T1 image",
        "case3.nii.gz is not on the grid",
        "another position or orientation",
        "case5.nii.gz has the unexpected label value 7, 14",
        "case6.nii.gz is not a 3D label map",
    ]
    assert [words in problem for words, problem in zip(expected, report.problems, strict=True)] == [True] * 7
    assert (len(report.cases), report.notes) == (3, ("Label 3 (rare) is in no case.",))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{'a': 1}", "not valid JSON"),
        ("[1]", "does not list"),
        ('{"labels": {"background": 0, "a": 3, "ignore": 3}}', "ignore label"),
    ],
)
def test_a_wrong_description_is_named(tmp_path, text, cause):
    (write_blobs(tmp_path, 1) / "dataset.json").write_text(text)
    with pytest.raises(UserError, match=rf"dataset\.json .*{cause}"):
        load(tmp_path)


def test_an_unknown_layout_says_what_is_expected(heads):
    with pytest.raises(UserError, match="images/ beside labels/"):
        load(heads / "images")


def test_regions_by_setting_and_one_persons_files_on_one_side(tmp_path):
    data = load(write_blobs(tmp_path), regions="ball=1+2, core=2", cases_per_subject=2, validation_share=0.3)
    assert data.inputs.scored == {"ball": (1, 2), "core": (2,)}
    assert [case.name for case in data.validation] in (["case1", "case2"], ["case3", "case4"], ["case5", "case6"])
    with pytest.raises(UserError, match="regions uses the label value 5"):
        load(tmp_path, regions="ball=1+5")


def write_large(folder, shape, spacing, labels=None):
    for number in (1, 2):
        if labels is None:
            labels = np.zeros(shape, np.uint8)
            labels[4:8, 4:8, 4:8] = 1
        save_nifti(folder / f"images/{number}.nii", np.ones(shape, np.uint8), np.diag([*spacing, 1.0]))
        save_nifti(folder / f"labels/{number}.nii", labels, np.diag([*spacing, 1.0]))
    return load(folder)


def test_the_plan_follows_the_device_and_the_budget_and_can_be_overridden(tmp_path):
    data = write_large(tmp_path, (140, 170, 140), (1, 1, 1))
    short, long, gpu = planned(data, minutes=5), planned(data, minutes=600), planned(data, GPU, minutes=600)
    assert np.prod(short.inputs["patch"]) < 50**3
    assert (long.inputs["patch"], long.network["widths"]) == ([96, 96, 96], [16, 32, 64, 128])
    assert (gpu.inputs["patch"], gpu.network["widths"][0]) == ([128, 128, 128], 32)
    own = planned(data, patch="32x32x16", depth=2, width=4, batch_size=5)
    assert (own.inputs["patch"], own.network["widths"], own.training["batch_size"]) == ([32, 32, 16], [4, 8], 5)
    assert load(tmp_path, spacing="2,2,2").training[0].labels.shape == (70, 86, 70)


def test_a_budget_too_short_for_the_usual_network_gets_a_light_one(tmp_path):
    data = write_large(tmp_path, (40, 50, 40), (1, 1, 1))
    light = planned(data, minutes=0.5)
    assert (light.network["widths"], light.network["blocks"]) == ([8, 16, 32], [0, 1, 2])
    assert light.inputs["patch"] == [24, 24, 24]
    for settings in ({"minutes": 2.5}, {"steps": 10}, {"minutes": 0.5, "depth": 3}):
        assert planned(data, **settings).network["widths"][0] == 16
    assert planned(data, GPU, minutes=0.5).network["widths"][0] == 32


def test_a_light_network_learns_without_flips_unless_it_would_go_through_the_data_often(tmp_path):
    few = write_large(tmp_path / "few", (40, 50, 40), (1, 1, 1))
    assert planned(few, minutes=0.5).inputs["mirror_axes"] == [0]
    many = replace(few, training=few.training * 200)
    assert planned(many, minutes=0.5).inputs["mirror_axes"] == []
    assert planned(many, minutes=0.5, flips="left-right").inputs["mirror_axes"] == [0]
    assert planned(many, minutes=2.5).inputs["mirror_axes"] == [0]


def test_thick_slices_are_not_pooled_until_the_plane_has_caught_up(tmp_path):
    blueprint = planned(write_large(tmp_path, (160, 160, 24), (1, 1, 4)), steps=10)
    assert blueprint.network["strides"] == [[2, 2, 1], [2, 2, 1], [2, 2, 2]]


def test_labels_that_tell_left_from_right_are_not_flipped(tmp_path):
    labels = np.zeros((20, 20, 20), np.uint8)
    labels[2:6, 8:12, 8:12], labels[14:18, 8:12, 8:12] = 1, 2
    assert Inputs(**planned(write_large(tmp_path / "a", labels.shape, (1, 1, 1), labels)).inputs).mirror_axes == ()
    assert Inputs(**planned(write_large(tmp_path / "b", labels.shape, (1, 1, 1), labels.T)).inputs).mirror_axes == (0,)


@needs_real_data
def test_real_brats_is_recognised():
    data = load(SHARED / "tumour")
    assert data.report.layout == "BraTS (T1, T1c, T2, FLAIR; 3 nested regions)"
    assert (data.report.split, data.report.problems) == ("1 for training, 1 for validation", ())
    tissue = data.training[0].images[3][data.training[0].images[3] != 0].astype(float)
    assert (tissue.mean(), tissue.std()) == pytest.approx((0, 1), abs=0.01)
