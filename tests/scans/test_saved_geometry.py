"""A saved file puts each voxel where the volume has it, whatever the source's header said."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import mrigui
from mrigui.scans.volume import unplaced_affine
from tests.helpers import oblique_affine, ramp

MOVED = oblique_affine((0.5, 2.0, 1.5), (-5, 30, 10))
SOURCES = ["mm", "meter", "micron", "qform", "nifti2", "flat", "unoriented", "unoriented flat", "unknown", "numpy"]


def read(path):
    [volume] = mrigui.open_case(path).volumes
    return volume


def source(folder, kind, shape=(6, 7, 8)):
    if kind == "numpy":
        np.save(folder / "a.npy", ramp(shape))
        return read(folder / "a.npy")
    image_type = nib.Nifti2Image if kind == "nifti2" else nib.Nifti1Image
    image = image_type(ramp(shape[:2] if "flat" in kind else shape), None)
    per_mm = {"meter": 0.001, "micron": 1000}.get(kind, 1)
    affine = np.diag([per_mm, per_mm, per_mm, 1]) @ oblique_affine()
    image.header.set_qform(affine, 0 if kind.startswith("un") else "scanner")
    image.header.set_sform(affine, 0 if kind.startswith("un") or kind == "qform" else "mni")
    image.header.set_xyzt_units(kind if per_mm != 1 else "mm", "msec")
    image.header["pixdim"][4] = 800
    if kind == "unknown":
        image.header["pixdim"][1:4] = 0
    nib.save(image, folder / "a.nii")
    return read(folder / "a.nii")


def assert_saved_as_it_is(volume, path):
    mrigui.save(volume, path)
    again = read(path)
    np.testing.assert_array_equal(again.voxels, volume.voxels)
    np.testing.assert_allclose(again.affine, volume.affine, atol=1e-4)
    assert (again.oriented, again.calibrated) == (volume.oriented, volume.calibrated)
    assert not any("disagree" in note for note in again.notes)
    return again


@pytest.mark.parametrize("kind", SOURCES)
def test_a_changed_affine_is_saved_and_what_was_unknown_stays_unknown(tmp_path, kind):
    again = assert_saved_as_it_is(replace(source(tmp_path, kind), affine=MOVED), tmp_path / "b.nii")
    written = nib.load(tmp_path / "b.nii")
    np.testing.assert_allclose(written.affine, MOVED, atol=1e-4)
    np.testing.assert_allclose(written.get_qform(), MOVED, atol=1e-4)
    assert written.header.get_xyzt_units()[0] == "mm"
    assert_saved_as_it_is(again, tmp_path / "c.nii")
    assert (tmp_path / "c.nii").read_bytes() == (tmp_path / "b.nii").read_bytes()


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("change", ["crop", "transpose", "nudge", "shear", "rescale", "vouch"])
def test_any_other_change_of_grid_is_saved(tmp_path, kind, change):
    volume = source(tmp_path, kind)
    changes = {
        "crop": {"voxels": volume.voxels[:3]},
        "transpose": {"voxels": volume.voxels.transpose(1, 0, 2), "affine": volume.affine[:, [1, 0, 2, 3]]},
        "nudge": {"affine": volume.affine + 0.005 * np.eye(4, k=3)},
        "shear": {"affine": volume.affine @ (np.eye(4) + 0.4 * np.diag([1, 0, 0], k=1))},
        "rescale": {"affine": unplaced_affine(volume.shape, np.array([2, 3, 4]))},
        "vouch": {"oriented": True, "calibrated": True},
    }
    assert_saved_as_it_is(replace(volume, **changes[change]), tmp_path / "b.nii")


@pytest.mark.parametrize("kind", SOURCES[:-1])
def test_an_unmoved_result_keeps_the_forms_codes_and_units_of_its_source(tmp_path, kind):
    volume = source(tmp_path, kind)
    assert_saved_as_it_is(volume.derive(volume.voxels * 2, "double"), tmp_path / "b.nii")
    before, after = (nib.load(tmp_path / name).header for name in ("a.nii", "b.nii"))
    marks = ["descrip", "aux_file"] if kind == "unknown" else ["descrip"]
    assert [name for name in before if before[name].tobytes() != after[name].tobytes()] == marks


def test_a_moved_series_keeps_its_timing(tmp_path):
    mrigui.save(replace(source(tmp_path, "meter", (6, 7, 8, 3)), affine=MOVED), tmp_path / "b.nii")
    header = nib.load(tmp_path / "b.nii").header
    assert (header.get_zooms()[3], header.get_xyzt_units()) == (800, ("mm", "msec"))


@pytest.mark.parametrize("affine", [np.zeros((4, 4)), np.full((4, 4), np.nan), np.eye(3)])
def test_an_impossible_affine_is_refused(tmp_path, affine):
    with pytest.raises(mrigui.UserError, match=r"b\.nii was not saved: .* invertible"):
        mrigui.save(replace(source(tmp_path, "mm"), affine=affine), tmp_path / "b.nii")
    assert not (tmp_path / "b.nii").exists()
