"""A segmentation model warns of scans that are unlike its training data, and of implausible labels."""

import nibabel as nib
import numpy as np
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.models import read_model
from mrigui.engine.weights import read_weights, save_model
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.volume import Volume
from mrigui.tasks import find_model, task_of
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.doubting.certainty import Certainty
from mrigui.tasks.segment.doubting.doubts import Doubter
from mrigui.tasks.segment.doubting.edges import cut_off_values
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.record.traits import traits_of
from mrigui.workflow.jobs import jobs_in
from mrigui.workflow.running import run_model, run_to_end
from tests.helpers import BLOB_AFFINE, SHARED, TINY_SEGMENTER, blobs, needs_real_data, save_nifti

SCANS, TRUTH = blobs(99)


def record(model, scans=SCANS, affine=BLOB_AFFINE, **values):
    model = find_model(str(model))
    settings = task_of(model).inference_settings(device="cpu", **values)
    [job] = jobs_in(model, Case("c", tuple(Volume(voxels, affine, name) for name, voxels in scans.items())), settings)
    return run_to_end(run_model(model, job, settings, Control())).provenance


def warned(*arguments, **values):
    return " ".join(record(*arguments, **values).warnings)


def with_training(path, destination, training):
    model = read_model(path)
    blueprint = model.metadata.blueprint.model_copy(update={"training": training})
    save_model(destination, read_weights(model), model.metadata.model_copy(update={"blueprint": blueprint}))
    return destination


@pytest.mark.parametrize("seed", [97, 98, 99])
def test_a_case_like_the_training_cases_gets_its_volumes_and_no_warning(blob_model, seed):
    scans, truth = blobs(seed)
    made = record(blob_model, {name: 7 * voxels for name, voxels in scans.items()})
    assert (made.warnings, made.found["cut_off"]) == ((), [])
    assert made.found["millilitres"]["label 1"] == pytest.approx((truth == 1).sum() * 0.008, rel=0.1)


def test_thick_slices_are_doubted_and_finer_voxels_are_not(blob_model):
    thick = {name: voxels[..., 1::3] for name, voxels in SCANS.items()}
    assert "voxels of 2 × 2 × 6 mm" in warned(blob_model, thick, np.diag([2, 2, 6, 1.0]))
    fine = {name: voxels.repeat(2, 0) for name, voxels in SCANS.items()}
    assert warned(blob_model, fine, np.diag([1, 2, 2, 1.0])) == ""


def test_another_contrast_is_doubted_by_its_name_or_by_its_voxels(blob_model):
    assert "T1 scan is T2 by its name" in warned(
        blob_model, {"T2": SCANS["T1"], "FLAIR": SCANS["FLAIR"]}, channels="T1=T2"
    )
    assert "T1 scan does not look like" in warned(blob_model, SCANS | {"T1": 200 - SCANS["T1"]})
    two_tissues = SCANS["T1"] + 100 * (np.indices(TRUTH.shape)[0] > 14)
    assert "grey levels of the T1 scan" in warned(blob_model, SCANS | {"T1": two_tissues})


def test_a_scan_without_the_structures_is_doubted(blob_model):
    noise = np.random.default_rng(0).normal(100, 4, TRUTH.shape)
    assert "label 2" in warned(blob_model, {"T1": noise, "FLAIR": noise.copy()})


def test_a_far_larger_field_of_view_is_doubted(blob_model):
    tiled = {name: np.tile(voxels, (3, 1, 1)) for name, voxels in SCANS.items()}
    warnings = warned(blob_model, tiled)
    assert "The scan covers 144 × 52 × 40 mm" in warnings
    assert "label 1 lies in scattered parts" in warnings
    assert "The volume of label 1" in warnings


def test_a_contrast_that_covers_only_a_part_is_doubted(blob_model):
    assert "T1 covers only 70% of what FLAIR shows" in warned(blob_model, SCANS | {"T1": SCANS["T1"][..., :14]})


@pytest.mark.parametrize("how", ["cropped", "blanked", "boxed"])
def test_a_structure_that_is_cut_off_gets_no_volume(blob_model, how):
    end = np.argwhere(TRUTH == 2)[:, 1].max() + 2
    if how == "cropped":
        made = record(blob_model, {name: voxels[:, :end] for name, voxels in SCANS.items()})
    elif how == "blanked":
        made = record(blob_model, {name: voxels * (np.indices(TRUTH.shape)[1] < end) for name, voxels in SCANS.items()})
    else:
        made = record(blob_model, centre=(24, 0, 20), box=(48, 2 * end, 40))
    assert made.found["cut_off"] == ["label 1"]
    assert list(made.found["millilitres"]) == ["label 2"]
    assert "cuts through label 1," in made.warnings[0]


def test_a_lesion_at_the_surface_of_a_masked_brain_is_not_cut_off():
    offsets = np.moveaxis(np.indices((61, 61, 61)), 0, -1) - 30
    brain = np.linalg.norm(offsets, axis=-1) < 28
    labels = (brain & (offsets[..., 0] > 20)).astype(np.uint16)
    assert cut_off_values(labels, brain, (slice(3, 58),) * 3, np.ones(3)) == []
    assert cut_off_values(labels, brain, (slice(3, 54), slice(3, 58), slice(3, 58)), np.ones(3)) == [1]


@pytest.mark.parametrize(("probability", "expected"), [(1, 1), (0.6, 0.75), (0.3, 0), (0.01, 1)])
def test_the_expected_dice_has_its_known_values(probability, expected):
    certainty = Certainty()
    certainty.add(np.full((1, 4, 4, 4), probability))
    assert certainty.expected_dice == pytest.approx(expected)


def test_an_unsure_network_is_doubted_with_no_record_at_all():
    doubter = Doubter(Inputs(contrasts=("image",), labels={1: "a", 2: "b"}), Scope())
    traits = traits_of([Volume(SCANS["T1"], BLOB_AFFINE)], [SCANS["T1"]], TRUTH, np.full(3, 2.0))
    assert doubter.doubts(traits, Certainty(100, 97, 95)) == []
    assert "unsure" in doubter.doubts(traits, Certainty(100, 90, 60))[0]


def test_a_file_of_the_first_release_gets_the_doubts_that_are_possible(blob_model, tmp_path):
    released = with_training(blob_model, tmp_path / "old.safetensors", {"batch_size": 2})
    assert warned(released) == ""
    thick = {name: voxels[..., 1::3] for name, voxels in SCANS.items()}
    assert "voxels of 2 × 2 × 6 mm" in warned(released, thick, np.diag([2, 2, 6, 1.0]))
    assert "covers only" in warned(released, {name: voxels[..., 6:12] for name, voxels in SCANS.items()})


def test_a_damaged_record_is_named(blob_model, tmp_path):
    damaged = with_training(blob_model, tmp_path / "bad.safetensors", {"scope": {"experiences": [{"cases": 0}]}})
    with pytest.raises(UserError, match="its record of the training data cannot be read"):
        record(damaged)


def test_a_fine_tuned_model_knows_both_of_its_data_sets(blob_model, tmp_path):
    thick_affine = np.diag([2, 2, 6, 1.0])
    for number in range(4):
        scans, labels = blobs(number)
        for contrast, voxels in scans.items():
            save_nifti(tmp_path / f"data/images/case{number}_{contrast}.nii", voxels[..., 1::3], thick_affine)
        save_nifti(tmp_path / f"data/labels/case{number}.nii", labels[..., 1::3], thick_affine)
    settings = TINY_SEGMENTER | {"steps": 2, "learning_rate": 1e-5, "start_from": str(blob_model)}
    tuned = mrigui.train("segment", tmp_path / "data", tmp_path / "run", **settings)
    assert warned(tuned) == ""
    assert "voxels of" not in warned(tuned, {name: voxels[..., 1::3] for name, voxels in SCANS.items()}, thick_affine)


@needs_real_data
def test_the_bundled_model_is_silent_on_a_hippocampus_alone():
    image = nib.load(min(SHARED.glob("hippocampus/train/imagesTr/*.gz")))
    crop = Volume(image.get_fdata(), image.affine)
    assert warned("hippocampus", {"scan": crop.voxels}, crop.affine) == ""
    assert warned("hippocampus", {"scan": crop.voxels[..., ::-1]}, crop.affine)
    head = nib.load(SHARED / "anatomy/train/colin27_T1w.nii.gz")
    assert warned("hippocampus", {"scan": head.get_fdata()}, head.affine, centre=(-25, 35, 25))
