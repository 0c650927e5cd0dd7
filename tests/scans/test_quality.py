import numpy as np
import pytest
from scipy import ndimage

from mrigui.scans.intensity import filled
from mrigui.scans.measures import quality
from mrigui.scans.sample import TISSUES, sample_case
from mrigui.scans.volume import Origin


def test_psnr_leaves_the_air_out():
    truth = np.array([0.0, 0.0, 50.0, 100.0])
    assert quality.psnr(truth + np.array([99, 99, 10, -10]), truth, 100) == pytest.approx(20)


def test_a_blur_loses_lesion_contrast_and_a_copy_does_not():
    scan = np.ones((40, 40, 40), np.float32)
    lesions = quality.small_lesions(scan, np.ones(3), 1.0)
    assert sorted(np.unique(lesions)) == pytest.approx([-0.15, 0, 0.15])
    assert quality.contrast_kept(scan + lesions, scan, lesions) == pytest.approx(1)
    assert quality.contrast_kept(ndimage.gaussian_filter(scan + lesions, 1.5), scan, lesions) < 0.3


def test_unknown_voxels_are_filled_from_their_neighbours():
    voxels = np.full((5, 5, 5), 7.0)
    voxels[2, 2, 2], voxels[0, 0, 0] = np.nan, np.inf
    np.testing.assert_allclose(filled(voxels), 7, rtol=1e-5)


def test_the_sample_is_synthetic_and_has_every_tissue_with_true_contrasts():
    t1, t2, _, labels = volumes = sample_case().volumes
    assert {volume.origin for volume in volumes} == {Origin.SYNTHETIC}
    assert set(np.unique(labels.voxels)) == {0, *TISSUES}
    fluid, grey, white = ([scan.voxels[labels.voxels == value].mean() for scan in (t1, t2)] for value in (3, 4, 5))
    assert fluid[0] < grey[0] < white[0]
    assert fluid[1] > grey[1] > white[1]
