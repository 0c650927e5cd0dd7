"""Importing nnU-Net's results, against what nnU-Net 2.8.1 gave for the same made-up folders."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch

import mrigui
from mrigui.errors import UserError
from mrigui.tasks import find_model, find_task, import_model
from tests.helpers import SEGMENT_DOUBTS, save_nifti, stored_as, write_blobs
from tests.nnunet_results import VARIANTS, recorded, write_results, write_scans

pytestmark = pytest.mark.filterwarnings(SEGMENT_DOUBTS, "ignore:.*scan has voxels of")


def imported(folder):
    return import_model(find_task("segment"), folder)


def limits_of(folder):
    return find_model(imported(folder)).metadata.card.limits


def edit_json(path, edit):
    fields = json.loads(path.read_text())
    edit(fields)
    path.write_text(json.dumps(fields))


def edit_checkpoint(folder, edit):
    path = folder / "fold_0/checkpoint_final.pth"
    checkpoint = torch.load(path, weights_only=False)
    edit(checkpoint)
    torch.save(checkpoint, path)


def base(plans):
    return plans["configurations"]["base"]


def arguments(plans):
    return base(plans)["architecture"]["arch_kwargs"]


def assert_as_nnunet(model, name, folder):
    write_scans(folder, name)
    outputs = mrigui.infer(model, folder, mirror=VARIANTS[name].mirror, confidence="probability")
    expected = recorded(f"{name}/labels")
    assert len(np.unique(expected)) > 1
    # The answers are stored in 8 bits.
    np.testing.assert_allclose(outputs["probability"].voxels, recorded(f"{name}/probability") / 255, atol=0.003)
    assert np.mean(outputs["labels"].voxels == expected) > 0.9995


@pytest.mark.parametrize("name", VARIANTS)
def test_an_imported_model_gives_nnunets_result(tmp_path, name):
    assert_as_nnunet(imported(write_results(tmp_path / "results", name)), name, tmp_path / "case")


def test_plans_of_the_first_releases_are_read(tmp_path):
    def make_early(plans):
        network = base(plans).pop("architecture")["arch_kwargs"]
        base(plans).update(
            UNet_class_name="PlainConvUNet",
            UNet_base_num_features=3,
            unet_max_num_features=4,
            n_conv_per_stage_encoder=network["n_conv_per_stage"],
            n_conv_per_stage_decoder=network["n_conv_per_stage_decoder"],
            pool_op_kernel_sizes=network["strides"],
            conv_kernel_sizes=network["kernel_sizes"],
        )

    edit_json(write_results(tmp_path / "results", "2d") / "plans.json", make_early)
    assert_as_nnunet(imported(tmp_path / "results"), "2d", tmp_path / "case")


def test_a_checkpoint_that_numpy_1_pickled_is_read(tmp_path):
    path = write_results(tmp_path / "results", "2d") / "fold_0/checkpoint_final.pth"
    torch.save(torch.load(path, weights_only=False), path, _use_new_zipfile_serialization=False)
    assert b"numpy._core" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    assert_as_nnunet(imported(tmp_path / "results"), "2d", tmp_path / "case")


def test_the_command_takes_a_data_sets_folder_or_one_fold(cli, tmp_path):
    results = write_results(tmp_path / "Dataset001/nnUNetTrainer__nnUNetPlans__mine", "as it is")
    status, out, errors = cli("import", "segment", results.parent)
    assert (status, out.strip(), "mirror=true" in errors) == (0, "it is listed as Dataset001", True)
    assert "2 folds" in find_model("Dataset001").metadata.card.about
    assert cli("import", "segment", results / "fold_1", "--name", "one")[0] == 0
    assert "1 fold," in find_model("one").metadata.card.about
    shutil.copytree(results, results.with_name("other"))
    status, _, errors = cli("import", "segment", results.parent)
    assert (status, "choose one of nnUNetTrainer__nnUNetPlans__mine, other" in errors) == (2, True)


def test_the_card_names_the_folds_that_are_left_out(tmp_path):
    results = write_results(tmp_path / "results", "as it is")
    shutil.copytree(results / "fold_0", results / "fold_all")
    (results / "fold_1/checkpoint_final.pth").rename(results / "fold_1/checkpoint_best.pth")
    assert "It has fold_0, and leaves out fold_1, fold_all." in limits_of(results)
    assert "so it has checkpoint_best.pth" in limits_of(results / "fold_1")
    (results / "fold_1/checkpoint_best.pth").unlink()
    with pytest.raises(UserError, match="no trained fold"):
        imported(results / "fold_1")


@pytest.mark.parametrize("known_from", ["validation", "reader"])
def test_a_scan_is_turned_to_the_order_of_the_training_scans(tmp_path, known_from):
    name = "thick scan"
    results = write_results(tmp_path / "results", name)
    scan = nib.load(write_scans(tmp_path, name)[0])
    if known_from == "reader":
        edit_json(results / "plans.json", lambda plans: plans.update(image_reader_writer="NibabelIOWithReorient"))
    else:
        save_nifti(results / "fold_0/validation/a.nii.gz", recorded(f"{name}/labels"), scan.affine)
    nib.save(stored_as(scan, "PIL"), tmp_path / "turned.nii")
    labels = mrigui.infer(imported(results), tmp_path / "turned.nii")["labels"].voxels
    expected = stored_as(nib.Nifti1Image(recorded(f"{name}/labels"), scan.affine), "PIL").get_fdata()
    assert np.mean(labels == expected) > 0.9995


def test_a_result_is_doubted_if_the_order_or_the_trainer_is_not_known(cli, tmp_path):
    def warnings(results):
        assert cli("infer", imported(results), write_scans(tmp_path, "2d")[0], "-o", results / "out")[0] == 0
        return " ".join(json.loads((results / "out/case_0000_labels.json").read_text())["warnings"])

    known = write_results(tmp_path / "known", "2d", trainer="nnUNetTrainer_4000epochs_NoMirroring")
    mixed = write_results(tmp_path / "mixed", "2d", trainer="nnUNetTrainerGELU")
    for results, signs in ((known, (1, 1)), (mixed, (1, -1))):
        for number, sign in enumerate(signs):
            save_nifti(
                results / f"fold_0/validation/{number}.nii.gz", np.ones((4, 4, 4), "u1"), np.diag([sign, 1, 1, 1])
            )
    for words in ("stores them (RAS)", "custom trainer"):
        assert (words in warnings(known), words in warnings(mixed)) == (False, True)


def test_little_memory_changes_hardly_a_label(tmp_path, monkeypatch):
    model = imported(write_results(tmp_path / "results", "2d across"))
    write_scans(tmp_path / "case", "2d across")
    monkeypatch.setattr("mrigui.engine.hardware.devices.tile_budget", lambda *_: 1000)
    labels = mrigui.infer(model, tmp_path / "case", mirror=True)["labels"].voxels
    assert np.mean(labels == recorded("2d across/labels")) > 0.99


@pytest.mark.parametrize("name", ["thick model", "2d"])
def test_fine_tuning_starts_from_nnunets_result(tmp_path, name):
    results = write_results(tmp_path / "results", name)
    edit_json(results / "dataset.json", lambda dataset: dataset.update(channel_names={"0": "FLAIR"}))
    data = write_blobs(tmp_path / "data", 2)
    for scan in data.rglob("*T1*"):
        scan.unlink()
    settings = {"steps": 1, "learning_rate": 1e-7, "patch": "10,10,10", "batch_size": 1}
    tuned = mrigui.train("segment", data, tmp_path / "run", start_from=imported(results), **settings)
    assert_as_nnunet(tuned, name, tmp_path / "case")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda plans: base(plans).update(previous_stage="3d_lowres"), "a cascade.*import 3d_lowres"),
        (lambda plans: base(plans).update(normalization_schemes=["Mine"]), "normalisation Mine"),
        (lambda plans: base(plans).update(preprocessor_name="Mine"), "preprocessor_name Mine"),
        (lambda plans: base(plans).update(resampling_fn_data="resample_torch_fornnunet"), "resample_torch_fornnunet"),
        (lambda plans: base(plans)["resampling_fn_data_kwargs"].update(order=1), "resampling_fn_data_kwargs"),
        (lambda plans: base(plans)["architecture"].update(network_class_name="my.PlainConvUNet"), "my.PlainConvUNet"),
        (lambda plans: base(plans).update(inherits_from="mine"), "in a circle"),
        (lambda plans: base(plans).pop("patch_size"), "lacks 'patch_size'"),
        (lambda plans: base(plans).update(patch_size=[0, 8]), "window size 1 is not supported"),
        (lambda plans: arguments(plans).update(nonlin="torch.nn.GELU"), "nonlin torch.nn.GELU"),
        (lambda plans: arguments(plans).update(nonlin_first=True), "nonlin_first True"),
        (lambda plans: arguments(plans).update(features_per_stage=[3, 4, 5]), "does not fit the network"),
        (lambda plans: plans.update(image_reader_writer="NaturalImage2DIO"), "NaturalImage2DIO"),
        (lambda plans: plans.update(transpose_forward=[0, 1]), "can be read"),
    ],
)
def test_plans_that_are_not_supported_are_refused_by_name(tmp_path, edit, cause):
    edit_json(write_results(tmp_path, "2d") / "plans.json", edit)
    with pytest.raises(UserError, match=cause):
        imported(tmp_path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda stored: stored["network_weights"].update(gate=torch.ones(1)), "trainer nnUNetTrainerMine builds"),
        (lambda stored: stored["network_weights"]["decoder.transpconvs.0.bias"].fill_(np.nan), "not numbers"),
        (lambda stored: stored.update(logging=shutil.which), "code in a file is never run"),
        (lambda stored: stored.pop("network_weights"), "not a checkpoint of nnU-Net v2"),
    ],
)
def test_checkpoints_that_are_not_supported_are_refused(tmp_path, edit, cause):
    edit_checkpoint(write_results(tmp_path, "2d", trainer="nnUNetTrainerMine"), edit)
    with pytest.raises(UserError, match=cause):
        imported(tmp_path)


def test_other_folders_are_refused(tmp_path):
    with pytest.raises(UserError, match="not a MONAI bundle or nnU-Net's results"):
        imported(tmp_path)
    (tmp_path / "plans.pkl").touch()
    with pytest.raises(UserError, match="nnU-Net v1"):
        imported(tmp_path)
