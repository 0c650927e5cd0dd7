"""Training a denoiser without clean scans."""

import numpy as np
import pytest
from scipy import ndimage

import mrigui
from mrigui.engine.task import DataSource
from mrigui.errors import UserError
from mrigui.scans.volume import Volume
from mrigui.tasks import find_task
from mrigui.tasks.denoise.patches import Patch
from tests.helpers import TINY_DENOISER, save_nifti

TASK = find_task("denoise")


def measured(clean, seed):
    """A scan whose noise is correlated along one axis."""
    noise = ndimage.uniform_filter1d(np.random.default_rng(seed).normal(0, 70, clean.shape), 2, 0)
    return np.abs(clean + noise).astype(np.float32)


@pytest.mark.parametrize("folders", [["noisy"], ["noisy", "repeat"]])
def test_noisy_scans_teach_denoising_with_no_clean_ones(tmp_path, head, folders):
    clean = head[0].voxels
    for number, folder in enumerate(folders):
        save_nifti(tmp_path / "data" / folder / "a.nii", measured(clean, number))
        save_nifti(tmp_path / "data" / folder / "b.nii", measured(clean[2:], 2 + number))
    with pytest.warns(UserWarning, match="no clean scans to validate on"):
        model = mrigui.train(
            "denoise", tmp_path / "data", tmp_path / "run", steps=150, validate_every=150, **TINY_DENOISER
        )
    noisy = measured(clean, 9)
    output = mrigui.infer(model, Volume(noisy, np.eye(4)))["denoised"].voxels
    errors = [np.mean((image - clean)[clean > 200] ** 2) for image in (output, noisy)]
    assert errors[0] < 0.8 * errors[1]
    with pytest.raises(UserError, match="no clean/ beside it, to score against"):
        list(TASK.score(mrigui.tasks.find_model("denoise"), tmp_path / "data", TASK.inference_settings(), None))


def test_a_repeat_must_differ_by_its_noise_alone(tmp_path, head):
    clean = head[0].voxels
    scan = measured(clean, 0)
    repeats = {
        "brighter": 3 * measured(clean, 1),
        "copied": 2 * scan,
        "moved": measured(np.roll(clean, 1, 1), 1),
        "other": measured(np.roll(clean, 25, 1), 1),
    }
    for name, repeat in repeats.items():
        save_nifti(tmp_path / "noisy" / f"{name}.nii", scan)
        save_nifti(tmp_path / "repeat" / f"{name}.nii", repeat)
    data = TASK.load_data(DataSource(tmp_path), TASK.training_settings(), lambda _: None)
    [kept] = data.training
    assert kept.target.mean(dtype=float) == pytest.approx(kept.noisy.mean(dtype=float), rel=0.02)
    for problem, words in zip(data.report.problems, ["are copies", "movement", "not show the same"], strict=True):
        assert words in problem


def test_a_patch_that_reaches_past_a_scan_is_filled_with_zeros():
    voxels = np.arange(1, 25).reshape(4, 3, 2)
    patch = Patch((slice(-3, 5, 2), slice(1, 4, 1), slice(0, 1, 1)), axes=(0, 2, 1), flipped_axes=(2,))
    np.testing.assert_array_equal(patch.cut_from(voxels)[:, 0], [[0, 0, 0], [0, 0, 0], [0, 11, 9], [0, 23, 21]])
