"""Estimating a scan's noise, and what the user can ask for or set about it."""

import numpy as np
import pytest
from scipy import ndimage, signal

import mrigui
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks.denoise.noise import noise_of


@pytest.fixture(scope="module")
def anatomy():
    """Winding bands of two tissues, as (slices, rows, columns)."""
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(16, 128, 128)), 6)
    return ndimage.gaussian_filter(np.where(field > 0, 1000.0, 650.0), 0.7)


def white(shape):
    return np.random.default_rng(1).normal(size=shape)


def doubled(voxels):
    return signal.resample(signal.resample(voxels, 2 * voxels.shape[1], axis=1), 2 * voxels.shape[2], axis=2)


def averaged(voxels):
    return ndimage.uniform_filter(voxels, (2, 1, 2))


@pytest.mark.parametrize(
    ("filtered", "sigma", "next_voxel"),
    [(np.array, 40, (0, 0, 0)), (doubled, 40, (0, 2 / np.pi, 2 / np.pi)), (averaged, 20, (0.5, 0, 0.5))],
)
def test_the_level_and_the_correlation_are_found(anatomy, filtered, sigma, next_voxel):
    noise = noise_of(filtered(anatomy + 40 * white(anatomy.shape)).astype(np.float32), is_white=False)
    assert noise.sigma == pytest.approx(sigma, rel=0.08)
    np.testing.assert_allclose(noise.correlation[:, 0], next_voxel, atol=0.07)


@pytest.mark.parametrize("codes", [(0, 1, 2), (2, 0, 1)])
def test_the_noise_map_follows_an_uneven_level(tiny_model, anatomy, codes):
    level = np.broadcast_to(np.linspace(20, 50, 128), anatomy.shape).transpose(codes)
    voxels = anatomy.transpose(codes) + level * white(level.shape)
    voxels[:2, :2, :2] = 0
    noise = mrigui.infer(tiny_model, Volume(voxels, np.eye(4)), noise_map=True, strength=2)["noise"]
    assert noise.kind is Kind.MAP
    assert not noise.voxels[:2, :2, :2].any()
    assert np.quantile(np.abs(noise.voxels / level - 1), 0.8) < 0.08


def test_the_noise_map_is_given_only_on_request_and_shows_a_sigma_that_is_set(tiny_model, anatomy):
    scan = Volume(anatomy + 40 * white(anatomy.shape), np.eye(4))
    assert list(mrigui.infer(tiny_model, scan)) == ["denoised"]
    np.testing.assert_allclose(mrigui.infer(tiny_model, scan, noise_map=True, sigma=25)["noise"].voxels, 25)


def test_the_folds_in_a_scan_with_coarse_pixels_are_not_taken_for_noise(tiny_model):
    folds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(16, 48, 48)), 1)
    scan = Volume(1000 + 100 * folds / folds.std() + 10 * white(folds.shape), np.diag([3.0, 3, 3, 1]))
    np.testing.assert_allclose(mrigui.infer(tiny_model, scan, noise_map=True)["noise"].voxels, 10, rtol=0.15)
