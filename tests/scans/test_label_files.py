"""Which files open as labels, and with which numbers."""

import nibabel as nib
import numpy as np
import pytest

from mrigui.scans.labels import as_label_map
from mrigui.scans.opening import open_case
from mrigui.scans.volume import Kind
from tests.helpers import blobs, save_nifti


def read(path):
    [volume] = open_case(path).volumes
    return volume


def save_scaled(path, voxels, dtype):
    nib.save(nib.Nifti1Image(voxels.astype(float), np.eye(4), dtype=dtype), path)
    return path


@pytest.mark.parametrize(
    ("values", "dtype"), [((0, 17, 2035), "int16"), ((0, 17, 14175), "uint16"), ((0, 17, 53), "uint8")]
)
def test_labels_with_a_scale_slope_are_their_whole_numbers(tmp_path, values, dtype):
    labels = np.array(values)[blobs(1)[1]]
    path = save_scaled(tmp_path / "a_seg.nii", labels, dtype)
    assert np.abs(nib.load(path).get_fdata() - labels).max() > 0.005
    assert read(path).kind is Kind.LABELS
    np.testing.assert_array_equal(read(path).voxels, labels)


def test_a_copy_that_lost_the_slope_is_labels_too(tmp_path):
    labels = np.array([0, 17, 2035])[blobs(1)[1]]
    copy = nib.load(save_scaled(tmp_path / "a.nii", labels, "int16")).get_fdata(dtype=np.float32)
    np.testing.assert_array_equal(read(save_nifti(tmp_path / "b_seg.nii", copy)).voxels, labels)


@pytest.mark.parametrize(("values", "dtype"), [((0, 0.5, 1), "uint8"), ((0, 16.7, 53), "int16"), ((0, 17, 2035), "u1")])
def test_fractions_and_labels_that_scaling_has_mixed_up_are_not_labels(tmp_path, values, dtype):
    assert as_label_map(read(save_scaled(tmp_path / "a_seg.nii", np.array(values)[blobs(1)[1]], dtype))) is None
