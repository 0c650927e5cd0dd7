from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from nibabel.processing import resample_from_to
from scipy import ndimage
from skimage.metrics import structural_similarity

import mrigui
from mrigui.engine.task import DataSource
from mrigui.engine.training.history import read_history
from mrigui.engine.training.runs import Run
from mrigui.physics import profiles
from mrigui.scans.sample import head_labels, head_scan
from mrigui.scans.volume import Volume
from mrigui.tasks import find_task
from mrigui.tasks.slices.losses import ssim
from tests.helpers import TINY_DENOISER, oblique_affine, ramp, save_nifti, stored_as

TINY = TINY_DENOISER | {"validate_every": 1000, "precision": "float32"}
THIN = head_scan(head_labels(spacing=2.0)).voxels[10:60, 20:76, 20:68]
AFFINE = oblique_affine((1, 1, 1))


def thick_scan(factor, **acquisition):
    step = np.diag([1.0, 1, factor, 1])
    step[2, 3] = (factor - 1) / 2
    thin = THIN[:, :, : 48 // factor * factor]
    return Volume(thin.reshape(50, 56, -1, factor).mean(-1), AFFINE @ step, acquisition=acquisition), thin


def interpolated(scan, model="slices-interpolate", **settings):
    return mrigui.infer(model, scan, **settings)["interpolated"]


def error(image, truth):
    return np.sqrt(np.mean((image - truth) ** 2))


def test_profiles_have_their_widths():
    np.testing.assert_allclose(profiles.box_profile(4, 0.75), [1 / 6, 1 / 3, 1 / 3, 1 / 6], atol=1e-6)
    bell = profiles.gaussian_profile(2, 7)
    assert bell[len(bell) // 2 + 3] / bell.max() == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(profiles.thickened(np.arange(40.0), 2, bell)[8:12], [16.5, 18.5, 20.5, 22.5], atol=1e-4)


def test_cubic_interpolation_is_nibabels():
    scan, thin = thick_scan(3)
    expected = resample_from_to(nib.Nifti1Image(scan.voxels, scan.affine), (thin.shape, AFFINE), 3, "nearest")
    np.testing.assert_allclose(profiles.cubic(scan.voxels.T, 3).T, expected.get_fdata(), atol=0.05)


def test_the_ssim_loss_is_scikit_images():
    first, second = THIN[:, :, 10:12].T / THIN.max()
    found = ssim(torch.from_numpy(first)[None, None], torch.from_numpy(second)[None, None])
    assert float(found) == pytest.approx(structural_similarity(first, second, data_range=1), abs=1e-4)


@pytest.mark.parametrize("factor", [2, 3, 4, 5, 6])
def test_thick_slices_become_cubes_in_their_place_that_thicken_to_the_input_and_beat_cubic(factor):
    scan, thin = thick_scan(factor)
    result = interpolated(scan)
    np.testing.assert_allclose(result.affine, AFFINE, atol=1e-6)
    np.testing.assert_allclose(result.voxels.reshape(50, 56, -1, factor).mean(-1), scan.voxels, atol=0.01)
    assert result.voxels.min() >= 0
    assert error(result.voxels, thin) < 0.9 * error(profiles.cubic(scan.voxels.T, factor).T, thin)


def test_a_slice_gap_in_the_header_is_taken_into_account():
    scan = replace(
        thick_scan(4, SliceThickness=3)[0], voxels=THIN.reshape(50, 56, -1, 4) @ (weights := np.array([1, 2, 2, 1]) / 6)
    )
    result = interpolated(scan).voxels
    np.testing.assert_allclose(result.reshape(50, 56, -1, 4) @ weights, scan.voxels, atol=0.01)
    assert error(result, THIN) < error(interpolated(scan, thickness=4).voxels, THIN)


@pytest.mark.parametrize("codes", ["SLP", "AIR"])
def test_any_axis_order_and_any_tiling_give_the_same_scan(codes):
    scan = thick_scan(4)[0]
    stored = stored_as(nib.Nifti1Image(scan.voxels, scan.affine), codes)
    result = interpolated(Volume(stored.get_fdata(), stored.affine), tile=24)
    back = stored_as(nib.Nifti1Image(result.voxels, result.affine), "RAS")
    np.testing.assert_allclose(back.affine, AFFINE, atol=1e-4)
    np.testing.assert_allclose(back.get_fdata(), interpolated(scan).voxels, atol=1e-4 * THIN.max())


def test_frames_stay_frames_and_a_nan_stays_in_its_own_thick_voxel():
    scan = thick_scan(3)[0]
    frames = np.stack([scan.voxels, 2 * scan.voxels], -1)
    frames[5, 6, 7, 0] = np.nan
    result = interpolated(replace(scan, voxels=frames)).voxels
    assert np.argwhere(np.isnan(result)).tolist() == [[5, 6, place, 0] for place in (21, 22, 23)]
    np.testing.assert_allclose(result[..., 1], 2 * interpolated(scan).voxels, atol=0.1)


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (Volume(THIN, AFFINE), "hardly thicker than its pixels are wide"),
        (Volume(THIN, AFFINE, calibrated=False), "gives no voxel size: set factor"),
        (Volume(THIN[:, :, :1], oblique_affine()), "has a single slice"),
    ],
)
def test_a_scan_that_gives_no_factor_is_refused(scan, cause):
    with pytest.raises(mrigui.UserError, match=cause):
        interpolated(scan)


def test_fusing_gives_the_pairs_place_beats_their_mean_and_reports_an_odd_slice():
    with pytest.warns(UserWarning, match="It has 47 slices, so the last thick slice"):
        fused = mrigui.infer("slices-fuse", Volume(THIN[:, :, :47], AFFINE))["fused"]
    mean, truth = thick_scan(2)[0], profiles.thickened(THIN.T, 2, profiles.gaussian_profile(2, 2.5)).T
    np.testing.assert_allclose(fused.affine, mean.affine, atol=1e-6)
    assert fused.shape == (50, 56, 24)
    assert error(fused.voxels[..., 1:-1], truth[..., 1:-1]) < 0.95 * error(mean.voxels[..., 1:-1], truth[..., 1:-1])


def test_a_folder_of_two_large_slices_fuses_to_one(tmp_path):
    pair = ndimage.zoom(THIN[:, :, 20:22], (720 / 50, 512 / 56, 1), order=1)
    for number in (0, 1):
        np.save(tmp_path / f"hr_mouse_{9 + number}.npy", pair[..., number])
    fused = mrigui.infer("slices-fuse", tmp_path)["fused"].voxels
    np.testing.assert_allclose(
        fused, mrigui.infer("slices-fuse", Volume(pair, np.eye(4)))["fused"].voxels, atol=0.02 * pair.max()
    )


def write_pairs(folder, layout, thin_scans):
    """The scanner weighs the first slice of a pair three times as much as the second, and has twice the gain."""
    for number, thin in enumerate(thin_scans):
        thick = 1.5 * thin[..., ::2] + 0.5 * thin[..., 1::2]
        if layout == "volumes":
            save_nifti(folder / "thin" / f"s{number}.nii", thin, AFFINE)
            save_nifti(folder / "thick" / f"s{number}.nii", thick, thick_scan(2)[0].affine)
        for kind, stack in {"hr": thin, "lr": thick}.items() if layout == "slices" else ():
            (folder / kind).mkdir(parents=True, exist_ok=True)
            for index in range(stack.shape[2]):
                np.save(folder / kind / f"{kind}_s_{number}_{index}.npy", stack[..., index])
    return folder


@pytest.mark.parametrize("layout", ["volumes", "slices"])
def test_pairs_are_read_in_step_and_strays_are_named(tmp_path, layout):
    write_pairs(tmp_path, layout, [ramp((20, 18, 12))] * 2)
    next(tmp_path.glob("thick/s1.nii" if layout == "volumes" else "hr/hr_s_1_3.npy")).unlink()
    task = find_task("slices")
    data = task.load_data(DataSource(tmp_path), task.training_settings(mode="fuse"), lambda _: None)
    for scan in (*data.training, *data.validation):
        np.testing.assert_allclose(scan.thick, 1.5 * scan.thin[::2] + 0.5 * scan.thin[1::2], atol=3e-3)
    assert ("s1 has no partner in thick/" if layout == "volumes" else "has no hr_s_1_3") in data.report.problems[0]
    assert data.gain == pytest.approx(2, rel=0.01)


def test_a_scanners_profile_is_learnt_from_pairs_and_then_inverted(tmp_path):
    data = write_pairs(
        tmp_path / "data", "volumes", [head_scan(head_labels(seed, 4.0)).voxels[..., 4:36] for seed in (1, 2)]
    )
    fuser = mrigui.train(
        "slices", data, tmp_path / "fuse", mode="fuse", steps=150, loss="l1+ssim", learning_rate=0.01, **TINY
    )
    assert read_history(Run(tmp_path / "fuse").history).keys() >= {"loss/l1", "loss/ssim"}
    thick = replace(thick_scan(2)[0], voxels=1.5 * THIN[..., ::2] + 0.5 * THIN[..., 1::2])
    fused = mrigui.infer(fuser, Volume(THIN, AFFINE))["fused"].voxels
    assert error(fused, thick.voxels) < 0.5 * error(THIN[..., ::2] + THIN[..., 1::2], thick.voxels)

    inverse = mrigui.train(
        "slices", data, tmp_path / "inverse", forward_model=str(fuser), steps=150, learning_rate=0.01, **TINY
    )
    assert error(interpolated(thick, inverse).voxels, THIN) < 0.9 * error(profiles.cubic(thick.voxels.T / 2, 2).T, THIN)
    with pytest.raises(mrigui.UserError, match="factor can only be 2"):
        interpolated(thick, inverse, factor=3)


def test_training_to_interpolate_learns_and_evaluation_gives_every_factor(tmp_path, heads, cli):
    model = mrigui.train("slices", heads, tmp_path / "run", steps=200, learning_rate=0.01, **TINY)
    assert np.diff(read_history(Run(tmp_path / "run").history)["validation/gain"].values)[0] > 0.2
    save_nifti(tmp_path / "test" / "a.nii", THIN, AFFINE)
    assert cli("evaluate", model, tmp_path / "test", "-o", tmp_path / "out")[0] == 0
    assert "gain_2x,gain_3x,gain_4x,gain_5x,gain_6x" in (tmp_path / "out" / "scores.csv").read_text()
    prediction = nib.load(tmp_path / "out" / "a_interpolated.nii.gz")
    np.testing.assert_allclose(prediction.affine, AFFINE, atol=1e-5)
    np.testing.assert_allclose(
        prediction.get_fdata().reshape(50, 56, -1, 4).mean(-1), thick_scan(4)[0].voxels, atol=0.01
    )


def test_an_affine_of_whole_numbers_gives_the_right_grid():
    result = interpolated(Volume(THIN[:, :, :6], np.diag([1, 1, 3, 1])), factor=2)
    np.testing.assert_array_equal(result.affine[2], [0, 0, 1.5, -0.75])
