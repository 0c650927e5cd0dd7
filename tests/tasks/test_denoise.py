from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.events import TileDone
from mrigui.engine.models import read_model
from mrigui.engine.task import DataSource
from mrigui.errors import UserError
from mrigui.physics.noise import add_rician
from mrigui.scans.case import Case
from mrigui.scans.intensity import peak_of
from mrigui.scans.measures import quality
from mrigui.scans.volume import Volume
from mrigui.tasks import find_model, find_task
from tests.helpers import SHARED, TINY_DENOISER, needs_real_data, ramp, save_nifti, stored_as

TASK = find_task("denoise")


def denoise(volume, model="denoise", **chosen):
    return mrigui.infer(model, volume, **chosen)["denoised"].voxels


def gain(output, noisy, clean):
    return quality.psnr(output, clean, peak_of(clean)) - quality.psnr(noisy, clean, peak_of(clean))


@pytest.fixture(scope="module")
def block(head):
    return [replace(volume, voxels=volume.voxels[5:50, 10:60, 22:34].copy()) for volume in head]


def test_a_short_training_learns_to_denoise(tiny_model, head):
    assert gain(denoise(head[1], tiny_model), head[1].voxels, head[0].voxels) > 1


@settings(max_examples=12)
@given(st.tuples(st.integers(1, 70), st.integers(1, 70), st.integers(1, 9)), st.integers(8, 40))
def test_tiled_equals_untiled_for_any_shape(shape, tile):
    volume = Volume(100 + 10 * np.random.default_rng(0).standard_normal(shape), np.eye(4))
    whole = denoise(volume, sigma=10)
    np.testing.assert_allclose(denoise(volume, sigma=10, tile=tile), whole, atol=1e-4 * np.ptp(whole), rtol=1e-6)


def test_a_border_that_is_too_thin_does_show_seams(block):
    whole = denoise(block[1])
    assert np.abs(denoise(block[1], tile=16, border=0) - whole).max() > 1e-3 * np.ptp(whole)


@pytest.mark.parametrize("codes", ["LPS", "SLA", "PIR"])
def test_any_axis_order_gives_the_same_result_in_the_world(block, codes):
    image = stored_as(nib.Nifti1Image(block[1].voxels, block[1].affine), codes)
    result = nib.Nifti1Image(denoise(Volume(np.asarray(image.dataobj), image.affine)), image.affine)
    np.testing.assert_allclose(nib.as_closest_canonical(result).get_fdata(), denoise(block[1]), atol=1e-2)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_results_are_in_the_scans_own_units(block, scale):
    scaled = denoise(replace(block[1], voxels=block[1].voxels * scale))
    np.testing.assert_allclose(scaled / scale, denoise(block[1]), atol=0.5)


def test_nan_does_not_spread_and_masked_voxels_stay_zero(block):
    voxels = block[1].voxels.copy()
    voxels[20, 20, 6], voxels[:8] = np.nan, 0
    output = denoise(replace(block[1], voxels=voxels))
    np.testing.assert_array_equal(np.isnan(output), np.isnan(voxels))
    assert not output[:8].any()
    assert np.abs(output[21, 20, 6] - block[0].voxels[21, 20, 6]) < 150


def test_each_frame_is_denoised_at_its_own_level(block):
    frames = np.stack([block[1].voxels, 10 * block[1].voxels], -1)
    output = denoise(replace(block[1], voxels=frames))
    np.testing.assert_allclose(output[..., 1] / 10, output[..., 0], atol=0.5)


def test_a_scan_with_no_noise_is_left_alone_and_that_is_said():
    for voxels in (np.zeros((9, 9, 9)), np.full((9, 9, 9), 5.0)):
        with pytest.warns(UserWarning, match="little will change"):
            np.testing.assert_allclose(denoise(Volume(voxels, np.eye(4))), voxels, atol=1e-2)


def test_the_first_tile_is_at_the_focus_whatever_the_axis_order(head):
    image = stored_as(nib.Nifti1Image(head[1].voxels, head[1].affine), "ILP")
    volume, control = Volume(np.asarray(image.dataobj), image.affine), Control()
    control.focus = volume.to_world(np.array([5, 40, 60]))
    events = TASK.predictor(find_model("denoise"), TASK.inference_settings(tile=16)).predict(
        Case("a", (volume,)), control
    )
    first = next(event for event in events if isinstance(event, TileDone))
    assert all(part.start <= at < part.stop for part, at in zip(first.region, (5, 40, 60), strict=True))


def test_the_check_names_problem_files_and_keeps_a_subject_on_one_side(tmp_path):
    for name in ("a_T1w", "a_T2w", "b_T1w", "b_FLAIR"):
        save_nifti(tmp_path / f"{name}.nii", ramp())
    save_nifti(tmp_path / "blank.nii", 0 * ramp())
    (tmp_path / "broken.nii.gz").write_text("x")
    report = TASK.load_data(DataSource(tmp_path), TASK.training_settings(), lambda _: None).report
    assert report.split == "2 for training, 2 for validation"
    assert len({case.name[0] for case in report.cases if case.held_out}) == 1
    assert ["blank.nii" in report.problems[0], "broken.nii.gz" in report.problems[1]] == [True, True]


def test_pairs_teach_what_added_noise_cannot(tmp_path, head):
    clean, noisy = head[0].voxels, head[1].voxels + 60
    for name in ("a", "b", "lonely", "other grid"):
        save_nifti(tmp_path / "data/Noisy" / f"{name}.nii.gz", noisy)
    for name, voxels in {"a": clean, "b": clean, "other grid": clean[1:]}.items():
        save_nifti(tmp_path / "data/Clean" / f"{name}.nii", voxels)
    with pytest.warns(UserWarning, match="lonely.*no partner|other grid.*not on the same grid|a is b") as told:
        model = mrigui.train(
            "denoise", tmp_path / "data", tmp_path / "run", steps=120, validate_every=120, **TINY_DENOISER
        )
    assert len(told) == 3
    offset = (denoise(Volume(noisy, np.eye(4)), model) - clean)[clean > 200].mean()
    assert abs(offset) < 25


def test_one_subject_trains_with_a_warning_and_a_validation_folder_lifts_it(tmp_path, heads):
    save_nifti(tmp_path / "data/only.nii", ramp((3, 9, 40)))
    with pytest.warns(UserWarning, match="one subject"):
        model = mrigui.train("denoise", tmp_path / "data", tmp_path / "a", steps=1, **TINY_DENOISER)
    assert read_model(model).metadata.card.scored_on == "its training scans"
    model = mrigui.train(
        "denoise", tmp_path / "data", tmp_path / "b", heads, steps=1, validate_on_cpu=True, **TINY_DENOISER
    )
    assert "1 for training, 4 for validation" in read_model(model).metadata.card.credit


def test_labels_are_refused(heads):
    with pytest.raises(UserError, match="synthetic01 holds labels"):
        mrigui.infer("denoise", heads / "labels" / "synthetic01.nii.gz")


@needs_real_data
@pytest.mark.parametrize(("slices", "least"), [(slice(80, 96), 5), (slice(88, 89), 3)])
def test_the_bundled_model_on_a_real_scan(slices, least):
    [scan] = mrigui.open_case(SHARED / "anatomy/validation/seg3d_T1w.nii.gz").volumes
    clean = scan.voxels[:, :, slices].astype(np.float32)
    noisy = add_rician(torch.from_numpy(clean), 0.05 * peak_of(clean), torch.Generator().manual_seed(0)).numpy()
    assert gain(denoise(Volume(noisy, scan.affine)), noisy, clean) > least


@needs_real_data
def test_the_bundled_model_removes_the_noise_of_a_doubled_matrix_and_keeps_lesions():
    [scan] = mrigui.open_case(SHARED / "anatomy/train/mscross_p19_FLAIR_stripped.nii.gz").volumes
    clean = scan.voxels[50:130, 70:150, 86:98] / peak_of(scan.voxels)
    noise = np.random.default_rng(0).normal(0, 0.05, clean.shape)
    lesions = quality.small_lesions(clean, scan.spacing, 1)
    with_lesions, without = (denoise(Volume(clean + change + noise, np.eye(4))) for change in (lesions, 0))
    assert quality.contrast_kept(with_lesions, without, lesions) > 0.77
    truth, noisy = (signal.resample(signal.resample(each, 160), 160, axis=1) for each in (clean, clean + noise))
    assert gain(denoise(Volume(noisy, np.diag([0.5, 0.5, 1, 1]))), noisy, truth) > 2.3


@pytest.mark.cuda
def test_cuda_trains_in_mixed_precision_and_agrees_with_the_cpu(tmp_path, heads, block):
    model = mrigui.train("denoise", heads, tmp_path / "run", steps=200, **TINY_DENOISER | {"device": "cuda"})
    on_cpu = denoise(block[1], model, device="cpu")
    assert gain(on_cpu, block[1].voxels, block[0].voxels) > 0.5
    np.testing.assert_allclose(denoise(block[1], model, device="cuda"), on_cpu, atol=1e-3 * np.ptp(on_cpu))
