import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import mrigui
from mrigui.engine.models import Blueprint, read_model
from mrigui.engine.training.history import read_history
from mrigui.engine.training.samples import newest_samples
from mrigui.engine.weights import read_weights, save_model
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.datasets.collecting import add_to_training_set
from mrigui.scans.labels import PALETTE
from mrigui.scans.measures.overlap import dice
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks import find_model, find_task
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.channels import jobs_in
from mrigui.tasks.segment.learning.training import dice_and_cross_entropy
from mrigui.tasks.segment.learning.variety.augmentation import warped
from mrigui.tasks.segment.settings import SegmentInference, SegmentTraining
from tests.helpers import (
    BLOB_AFFINE,
    SHARED,
    TINY_SEGMENTER,
    blobs,
    needs_real_data,
    save_nifti,
    stored_as,
    write_blob_case,
    write_blobs,
)

SCANS, TRUTH = blobs(99)


def case_of(scans=SCANS, affine=BLOB_AFFINE):
    return Case("case", tuple(Volume(voxels, affine, name) for name, voxels in scans.items()))


def segment(model, case, **settings):
    return mrigui.infer(model, case, **settings)["labels"]


def worst_dice(found, truth=TRUTH):
    return min(dice(found == value, truth == value) for value in (1, 2))


def test_training_learns_and_logs_each_loss_and_each_labels_scores(blob_model):
    labels = segment(blob_model, case_of())
    assert (labels.kind, worst_dice(labels.voxels) > 0.9) == (Kind.LABELS, True)
    history = read_history(blob_model.parent / "history.csv")
    assert {"loss/dice", "loss/cross-entropy", "validation/dice/label 2", "validation/hd95/label 1"} < history.keys()
    assert read_model(blob_model).metadata.card.scores["dice"] == pytest.approx(history["validation/dice"].values.max())
    output = newest_samples(blob_model.parent / "samples").rows[0]["Output"].pixels
    assert 0 < (output == PALETTE[1]).all(-1).mean() < 0.05, "contours, not a fill"


def test_nested_regions_learn_too(tmp_path):
    settings = TINY_SEGMENTER | {"steps": 120, "regions": "ball=1+2, core=2"}
    model = mrigui.train("segment", write_blobs(tmp_path / "data"), tmp_path / "run", **settings)
    assert worst_dice(segment(model, case_of()).voxels) > 0.85


def test_the_losses_have_their_known_values():
    targets = torch.zeros(1, 2, 10, 10, 10)
    targets[:, 0, :5], targets[:, 1, 5:] = 1, 1
    for exclusive in (True, False):
        assert dice_and_cross_entropy(0 * targets, targets, exclusive) == pytest.approx((0.5, np.log(2)), abs=1e-3)
        assert dice_and_cross_entropy(60 * targets - 30, targets, exclusive) == pytest.approx((0, 0), abs=1e-6)


def test_turning_keeps_shapes_true_in_millimetres_and_no_turn_is_a_plain_crop():
    torch.manual_seed(0)
    spacing = torch.tensor([1.0, 1.5, 2.0])
    offsets = (
        torch.from_numpy(np.moveaxis(np.indices((40, 30, 24)), 0, -1)) - torch.tensor([19.5, 14.5, 11.5])
    ) * spacing
    stack, middle = (
        torch.stack([offsets.norm(dim=-1), offsets[..., 0]]).expand(8, -1, -1, -1, -1),
        np.s_[..., 10:30, 9:21, 7:17],
    )
    turned = warped(stack, (20, 12, 10), spacing.expand(8, 3), SegmentTraining(rotation=60, zoom=0))
    torch.testing.assert_close(turned[:, 0], stack[middle][:, 0], atol=0.5, rtol=0)
    assert (turned[:, 1] - stack[middle][:, 1]).abs().max() > 4
    plain = warped(stack, (20, 12, 10), spacing.expand(8, 3), SegmentTraining(rotation=0, zoom=0))
    torch.testing.assert_close(plain, stack[middle], atol=1e-4, rtol=0)


@pytest.mark.parametrize("spacing", [(2, 2, 2), (1.7, 2.3, 3)])
@pytest.mark.parametrize("codes", ["LPS", "PIR", "SLA"])
def test_any_axis_order_gives_the_same_labels_in_the_world(blob_model, codes, spacing):
    affine = np.diag([*spacing, 1.0])
    images = {name: stored_as(nib.Nifti1Image(voxels, affine), codes) for name, voxels in SCANS.items()}
    found = segment(blob_model, case_of({n: np.asarray(i.dataobj) for n, i in images.items()}, images["T1"].affine))
    in_ras = nib.as_closest_canonical(nib.Nifti1Image(found.voxels, found.affine)).get_fdata()
    np.testing.assert_array_equal(in_ras, segment(blob_model, case_of(affine=affine)).voxels)


@pytest.mark.parametrize("tile", [None, 8])
def test_another_spacing_gives_labels_on_the_inputs_own_grid(blob_model, tile):
    fine = {name: voxels.repeat(3, 0).repeat(2, 1) for name, voxels in SCANS.items()}
    found = segment(blob_model, case_of(fine, np.diag([2 / 3, 1, 2, 1])), tile=tile)
    assert worst_dice(found.voxels, TRUTH.repeat(3, 0).repeat(2, 1)) > 0.8
    assert found.voxels.max() == 2


def test_channels_are_matched_by_name_or_header_corrected_by_setting_or_refused_by_name(blob_model):
    t1, flair = case_of().volumes
    by_header = replace(flair, name="7", acquisition={"SeriesDescription": "t2_flair_tra"})
    assert worst_dice(segment(blob_model, Case("c", (by_header, replace(t1, name="sub-1_T1w")))).voxels) > 0.9
    unnamed = Case("c", (replace(t1, name="first"), replace(flair, name="second, really")))
    assert worst_dice(segment(blob_model, unnamed, channels="t1=first, FLAIR=second, really").voxels) > 0.9
    with pytest.warns(UserWarning, match="scan does not look like|label [12]|unsure"):
        assert worst_dice(segment(blob_model, unnamed, channels="T1=second,FLAIR=first").voxels) < 0.5
    for case, settings, cause in (
        (Case("c", (t1,)), {}, "has no FLAIR scan"),
        (Case("c", (t1, flair, replace(t1, name="again_T1"))), {}, r"several scans that could be T1 \(T1, again_T1\)"),
        (case_of(), {"channels": "T1=FLAIR"}, "more than one channel"),
        (case_of(), {"channels": "T2=T1"}, "the model's channels are FLAIR, T1"),
    ):
        with pytest.raises(UserError, match=cause):
            segment(blob_model, case, **settings)


def assigned(contrasts, names, others=()):
    """The names of the scans that are taken, when `names` are passed for the channels as the window passes them."""
    text = ", ".join(f"{contrast}={name}" for contrast, name in zip(contrasts, names, strict=True))
    case = Case("c", tuple(Volume(np.ones((2, 2, 2)), np.eye(4), name) for name in sorted({*names, *others})))
    [job] = jobs_in(tuple(contrasts), case, SegmentInference.parse({"channels": text}).channels)
    return [volume.name for volume in job.volumes]


@pytest.mark.parametrize(
    "name", ["a, b", "a; b", "a,", ";a", "a, FLAIR", "a (2)", "[a]", "a*+?\\", " a", "a ", "a  b", " ", "auto", "A"]
)
def test_an_exact_name_is_found_whatever_it_holds(name):
    others = ["a", "b", f"{name} again", f"x{name}"]
    assert assigned(["T1"], [name], others) == [name]
    assert assigned(["T1", "FLAIR"], [name, "a"], others) == [name, "a"]
    assert assigned(["T1", "FLAIR"], ["a", name], others) == ["a", name]


@given(st.lists(st.text("aT1,; ()[]\t", min_size=1, max_size=6), min_size=3, max_size=6, unique=True))
def test_exact_names_are_told_apart_even_where_the_channels_hold_commas(names):
    assert assigned(["T1, pre", "T1", "T1; post (Gd)"], names[:3], names) == names[:3]


@pytest.mark.parametrize("text", ["first", "=first", "T1=", "T1=, FLAIR=second"])
def test_an_assignment_with_a_part_missing_is_refused(text):
    with pytest.raises(UserError, match="NAME=VALUE"):
        SegmentInference.parse({"channels": text})


def with_inputs(path, destination, **changes):
    """A copy of a model file, with some of its inputs changed."""
    model = read_model(path)
    inputs = Inputs.model_validate(Inputs.of(model).model_dump() | changes)
    blueprint = model.metadata.blueprint.model_copy(update={"inputs": inputs.stored()})
    save_model(destination, read_weights(model), model.metadata.model_copy(update={"blueprint": blueprint}))
    return destination


def test_a_network_that_is_not_monais_can_have_fixed_windows(blob_model, tmp_path):
    window = {"size": (16, 16, 16), "overlap": 0.5, "gaussian": True}
    windowed = with_inputs(blob_model, tmp_path / "windowed.safetensors", window=window)
    assert Inputs.of(read_model(windowed)).preparation == "standard"
    in_air = case_of({name: np.pad(voxels, 5) for name, voxels in SCANS.items()})
    tiled, blended = (mrigui.infer(model, in_air, confidence="probability") for model in (blob_model, windowed))
    assert worst_dice(blended["labels"].voxels, tiled["labels"].voxels) > 0.9
    assert not np.allclose(blended["probability"].voxels, tiled["probability"].voxels, atol=1e-4)
    assert not blended["probability"].voxels[:5].any(), "it is still cropped to its non-zero box"
    assert find_task("segment").network_inputs(read_model(windowed)) == {"images": (2, 16, 16, 16)}

    settings = TINY_SEGMENTER | {"steps": 2, "start_from": str(windowed)}
    tuned = Inputs.of(read_model(mrigui.train("segment", write_blobs(tmp_path / "data"), tmp_path / "run", **settings)))
    assert (tuned.preparation, tuned.window.size) == ("standard", (16, 16, 16))


def test_a_listed_preparation_needs_no_windows(blob_model, tmp_path):
    listed = with_inputs(blob_model, tmp_path / "listed.safetensors", preparation="listed")
    in_air = case_of({name: np.pad(voxels, 4) for name, voxels in SCANS.items()})
    outputs = mrigui.infer(listed, in_air, confidence="probability")
    assert worst_dice(outputs["labels"].voxels, np.pad(TRUTH, 4)) > 0.85
    assert outputs["probability"].voxels[:4].any(), "it is not cropped"


def test_windows_that_do_not_suit_the_network_are_refused(blob_model, tmp_path):
    odd = with_inputs(blob_model, tmp_path / "odd.safetensors", window={"size": (15, 16, 16)})
    with pytest.raises(UserError, match="must be a multiple of 2 × 2 × 2"):
        segment(odd, case_of())
    inputs = read_model(blob_model).metadata.blueprint.inputs
    with pytest.raises(UserError, match="SegResNet needs windows"):
        find_task("segment").network(Blueprint(network={"monai": "SegResNet", "arguments": {}}, inputs=inputs))


def test_a_trained_model_is_read_and_written_in_the_first_releases_form(blob_model):
    released = find_model("hippocampus")
    inputs = Inputs.of(released)
    assert "preparation" not in released.metadata.blueprint.inputs
    assert (inputs.preparation, inputs.window) == ("standard", None)
    assert inputs.stored() == released.metadata.blueprint.inputs
    assert read_model(blob_model).metadata.blueprint.inputs.keys() == released.metadata.blueprint.inputs.keys()


def test_contrasts_on_different_grids_meet_in_the_world(blob_model):
    t1, flair = case_of().volumes
    moved = stored_as(nib.Nifti1Image(t1.voxels, t1.affine).slicer[1:], "SPL")
    assert (
        worst_dice(segment(blob_model, Case("c", (flair, Volume(moved.get_fdata(), moved.affine, "T1")))).voxels) > 0.85
    )
    far = replace(t1, affine=t1.affine + 500 * np.eye(4, k=3))
    with pytest.raises(UserError, match="do not overlap"):
        segment(blob_model, Case("c", (flair, far)))


def test_confidence_mirroring_and_small_components(blob_model):
    outputs = mrigui.infer(blob_model, case_of(), confidence="probability", mirror=True)
    assert dice(outputs["probability"].voxels > 0.5, TRUTH > 0) > 0.95
    flipped = mrigui.infer(
        blob_model, case_of({n: v[::-1] for n, v in SCANS.items()}), confidence="probability", mirror=True
    )
    np.testing.assert_allclose(flipped["probability"].voxels[::-1], outputs["probability"].voxels, atol=1e-4)
    entropy = mrigui.infer(blob_model, case_of(), confidence="entropy")["entropy"].voxels
    edge = ndimage.morphological_gradient(TRUTH, 3) > 0
    assert 0 <= entropy[~edge].mean() < entropy[edge].mean() <= entropy.max() <= 1
    speck = SCANS["FLAIR"].copy()
    speck[1:5, 1:5, 1:5] += 80
    with pytest.warns(UserWarning, match="does not look like|scattered"):
        kept = segment(blob_model, case_of(SCANS | {"FLAIR": speck})).voxels
    dropped = segment(blob_model, case_of(SCANS | {"FLAIR": speck}), min_component=0.2).voxels
    assert (kept[:6, :6, :6].any(), dropped[:6, :6, :6].any(), worst_dice(dropped) > 0.85) == (True, False, True)


def test_a_large_scan_needs_a_box_and_gets_labels_only_there(blob_model):
    large = case_of({name: np.tile(voxels, (3, 3, 3)) for name, voxels in SCANS.items()})
    with pytest.raises(UserError, match="set centre=R,A,S"):
        segment(blob_model, large)
    with pytest.raises(UserError, match="lies outside"):
        segment(blob_model, large, centre=(-50, 0, 0))
    found = segment(blob_model, large, centre=(71, 77, 59)).voxels
    np.testing.assert_array_equal(found[24:48, 26:52, 20:40], segment(blob_model, case_of()).voxels)
    assert np.count_nonzero(found) == np.count_nonzero(found[24:48, 26:52, 20:40])


def test_corrected_labels_make_a_set_that_fine_tunes_the_model(blob_model, tmp_path):
    for seed in (1, 2, 2, 3):
        scans, truth = blobs(seed)
        volumes = {volume.name: volume for volume in case_of(scans).volumes[::-1]}
        labels = Volume(
            (truth > 0).astype(np.uint16), BLOB_AFFINE, kind=Kind.LABELS, labels={1: "label 1", 2: "label 2"}
        )
        add_to_training_set(tmp_path / "set", volumes, labels)
    assert len({path.name[:12] for path in tmp_path.glob("set/labelsTr/*")}) == 3
    with pytest.raises(UserError, match="holds cases of FLAIR, T1"):
        add_to_training_set(tmp_path / "set", {"T1": volumes["T1"]}, labels)
    with pytest.raises(UserError, match="neither empty nor a training set"):
        add_to_training_set(tmp_path, volumes, labels)
    seen_before = pytest.warns(UserWarning, match="also a training case of the model that this run goes on from")
    with seen_before, pytest.warns(UserWarning, match="Label 2 .* is in no case"):
        tuned = mrigui.train(
            "segment", tmp_path / "set", tmp_path / "run", start_from=str(blob_model), steps=60, **TINY_SEGMENTER
        )
    assert dice(segment(tuned, case_of()).voxels == 1, TRUTH > 0) > 0.9


def test_the_command_line_infers_and_evaluates(cli, blob_model, tmp_path):
    truth = write_blob_case(tmp_path / "patient")
    assert cli("infer", blob_model, tmp_path / "patient", "-o", tmp_path / "out")[0] == 0
    found = nib.load(tmp_path / "out/patient_labels.nii.gz")
    assert (found.get_data_dtype(), worst_dice(found.get_fdata(), truth) > 0.9) == (np.uint8, True)
    record = json.loads((tmp_path / "out/patient_labels.json").read_text())
    assert record["Found"]["millilitres"]["label 2"] == pytest.approx(0.008 * (found.get_fdata() == 2).sum())
    scores = json.loads(cli("evaluate", blob_model, write_blobs(tmp_path / "test", 3), "--json")[1])["mean"]
    assert scores["baseline"]["dice"] < 0.7 < 0.9 < scores["metrics"]["dice"]


def test_a_resumed_run_ends_like_one_left_alone(tmp_path):
    data, settings = write_blobs(tmp_path / "data"), TINY_SEGMENTER | {"steps": 6, "checkpoint_every": 3}
    mrigui.train("segment", data, tmp_path / "run", **settings)
    whole = read_model(tmp_path / "run/last.safetensors").metadata.weights_sha256
    max(tmp_path.glob("run/checkpoints/*")).unlink()
    mrigui.train("segment", data, tmp_path / "run")
    assert read_model(tmp_path / "run/last.safetensors").metadata.weights_sha256 == whole


@needs_real_data
@pytest.mark.parametrize("codes", ["RAS", "LIP", "PSR"])
def test_the_bundled_model_on_a_real_scan_in_any_axis_order(tmp_path, codes):
    path = min(SHARED.glob("hippocampus/validation/imagesTr/*"))
    nib.save(stored_as(nib.load(path), codes), tmp_path / "scan.nii")
    found = segment("hippocampus", tmp_path / "scan.nii")
    in_ras = nib.as_closest_canonical(nib.Nifti1Image(found.voxels, found.affine)).get_fdata()
    np.testing.assert_array_equal(in_ras, segment("hippocampus", path).voxels)
    assert worst_dice(in_ras, nib.load(path.parent.with_name("labelsTr") / path.name).get_fdata()) > 0.8


def test_a_single_channel_model_refuses_another_contrast_unless_told(tmp_path):
    path = save_nifti(tmp_path / "a_T2w.nii", SCANS["T1"])
    with pytest.raises(UserError, match="a_T2w is T2, and the model needs T1"):
        segment("hippocampus", path)
    with pytest.warns(UserWarning, match=r"\.$") as warned:
        assert segment("hippocampus", path, channels="T1=a_T2w").shape == TRUTH.shape
    assert "The T1 scan is T2 by its name or header" in str(warned[0].message)
