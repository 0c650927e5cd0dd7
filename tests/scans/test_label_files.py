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


def ball(radius):
    return np.linalg.norm(np.indices((24, 26, 20)) - 10.5, axis=0) < radius


def parcels():
    """A hundred blocks in a background, numbered in no order."""
    numbers = np.random.default_rng(0).permutation(100).reshape(5, 5, 4) + 1
    return np.pad(np.kron(numbers, np.ones((4, 4, 4), int)), 2)


def grey(levels):
    distance = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0)
    return np.clip(1 - distance / 18, 0, 1) * levels


MASKS = {
    "ones": ball(6),
    "bright": 255 * ball(6),
    "specks": np.random.default_rng(0).random((24, 26, 20)) < 0.01,
    "BraTS": ball(8) * 2 - ball(6) + 3 * ball(3),
    "FreeSurfer": ball(8) * 17 + ball(4) * 36,
    "atlas": parcels(),
}
SCANS = {
    "noisy": ball(9) * blobs(1)[0]["FLAIR"],
    "one sagittal slice": (ball(9) * blobs(1)[0]["FLAIR"])[10:11],
    "enlarged": np.kron(grey(250) * np.random.default_rng(0).uniform(0.8, 1, (40, 40, 40)), np.ones((3, 3, 3))),
    "dim and smooth": np.kron(grey(30), np.ones((2, 2, 2))),
    "phantom": ball(9) * 100 + ball(4) * 100,
    "blank": 0 * ball(1),
    "uniform": 1 + 0 * ball(1),
}


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_known_by_its_voxels(tmp_path, name, dtype):
    volume = read(save_nifti(tmp_path / "tumour_x.nii.gz", MASKS[name].astype(dtype)))
    assert volume.kind is Kind.LABELS
    np.testing.assert_array_equal(volume.voxels, MASKS[name])


@pytest.mark.parametrize("name", SCANS)
def test_an_8_bit_scan_of_the_same_name_is_a_scan(tmp_path, name):
    assert read(save_nifti(tmp_path / "tumour_x.nii.gz", SCANS[name].astype("uint8"))).kind is Kind.IMAGE


def test_a_file_with_an_echo_time_is_a_scan_unless_its_name_says_labels(tmp_path):
    for name, kind in (("a", Kind.IMAGE), ("a_mask", Kind.LABELS)):
        (tmp_path / f"{name}.json").write_text('{"EchoTime": 0.01}')
        assert read(save_nifti(tmp_path / f"{name}.nii", ball(6).astype("uint8"))).kind is kind
