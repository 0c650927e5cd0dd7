import shutil
import zipfile

import nibabel as nib
import numpy as np
import pytest

from mrigui.errors import UserError
from mrigui.scans import opening
from mrigui.scans.formats import archive
from mrigui.scans.opening import open_case, open_scans
from tests.helpers import SHARED, needs_real_data, ramp, save_nifti, write_series


def assert_is_the_series(volume):
    assert volume.shape == (10, 12, 8)
    np.testing.assert_allclose(volume.spacing, (0.5, 0.5, 2))
    heights = volume.to_world(np.array([(0, 0, k) for k in range(8)]))[:, 2]
    np.testing.assert_array_equal(volume.voxels[0, 0], 100 + heights / 2)
    assert volume.notes == ()


def test_a_series_opens_from_a_folder_loose_files_or_a_zip_among_other_files(tmp_path):
    folder = tmp_path / "Müller & fils" / "IRM 1"
    files = write_series(folder)
    (folder / "report.pdf").write_bytes(b"%PDF" + bytes(400))
    (folder / "._s1_000.dcm").write_bytes(b"resource fork")
    (folder / "empty.txt").touch()
    shutil.copy(files[0], folder / "copy of the first")
    zipped = tmp_path / "STUDY.ZIP"
    shutil.move(shutil.make_archive(tmp_path / "z", "zip", folder.parent), zipped)
    for paths in ([folder.parent], files[::-1], [zipped]):
        opened = open_scans(paths)
        [case] = opened.cases
        [volume] = case.volumes
        assert_is_the_series(volume)
        assert opened.problems == []
        assert (case.patient.name, volume.study_date, volume.name) == ("Phantom, One", "2024-02-29", "1_T1_axial")
        assert volume.acquisition["EchoTime"] == 0.01
        assert "Phantom" not in str(volume.acquisition)


def test_a_missing_slice_is_said_and_the_others_keep_their_place(tmp_path):
    write_series(tmp_path)[3].unlink()
    [volume] = open_case(tmp_path).volumes
    assert "1 slice is missing" in volume.notes[0]
    assert "interpolated" in volume.notes[1]
    heights = volume.to_world(np.array([(0, 0, k) for k in range(volume.shape[2])]))[:, 2]
    np.testing.assert_allclose(volume.voxels[0, 0], 100 + heights / 2, atol=1e-4)
    assert volume.shape[2] == 8


def test_a_misoriented_slice_is_said_and_set_apart(tmp_path):
    def tilt(header, index):
        if index == 4:
            header.ImageOrientationPatient = [1, 0, 0, 0, 0.8, 0.6]

    write_series(tmp_path, edit=tilt)
    stack, stray = open_case(tmp_path).volumes
    assert any("2 orientations" in note for note in stack.notes)
    assert stray.shape[2] == 1


def test_unknown_pixel_spacing_is_said(tmp_path):
    write_series(tmp_path, edit=lambda header, _: delattr(header, "PixelSpacing"))
    [volume] = open_case(tmp_path).volumes
    assert not volume.calibrated
    assert any("no pixel spacing" in note for note in volume.notes)


@pytest.mark.parametrize("keep", [0, 100, 200, 600, -1])
def test_a_cut_off_slice_is_named(tmp_path, keep):
    path = write_series(tmp_path)[7]
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UserError, match=path.name):
        open_case(tmp_path)


def test_one_bad_file_does_not_hide_the_good_ones(tmp_path):
    write_series(tmp_path)
    (tmp_path / "bad.nii").write_text("not a scan")
    opened = open_scans([tmp_path])
    assert_is_the_series(opened.cases[0].volumes[0])
    assert ["bad.nii" in problem for problem in opened.problems] == [True]


def test_two_patients_are_never_one_case(tmp_path):
    write_series(tmp_path / "dicom")
    write_series(tmp_path / "dicom", number=2, PatientID="P2")
    for subject in ("01", "02"):
        save_nifti(tmp_path / "bids" / f"sub-{subject}_T1w.nii", ramp())
    for folder in (tmp_path / "dicom", tmp_path / "bids"):
        assert [len(case.volumes) for case in open_scans([folder]).cases] == [1, 1]
        with pytest.raises(UserError, match="2 patients"):
            open_case(folder)


def test_numpy_arrays_say_that_they_have_no_geometry(tmp_path):
    np.save(tmp_path / "a.npy", ramp(dtype=">i2"))
    np.savez(tmp_path / "b.npz", first=ramp(dtype="f2"), second=ramp() > 9, echo_time=3)
    volumes = open_case(tmp_path).volumes
    assert [volume.name for volume in volumes] == ["a", "first", "second"]
    assert all("no spacing or orientation" in volume.notes[0] and not volume.oriented for volume in volumes)
    np.testing.assert_array_equal(volumes[0].voxels, ramp())


def test_a_pickled_array_is_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]]), allow_pickle=True)
    with pytest.raises(UserError, match="not numbers"):
        open_case(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"hello", "is not a NIfTI"),
        ("a", b"", "is empty"),
        ("a.zip", b"PK\x03\x04 cut", "not a zip"),
        ("a.dcm", b"hello", "not a DICOM"),
        ("a.npy", b"hello", "not a NumPy file"),
        ("a.nii.gz", b"hello", "damaged"),
    ],
)
def test_a_foreign_file_is_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} .*{cause}"):
        open_case(tmp_path / name)


def test_nothing_to_open(tmp_path):
    with pytest.raises(UserError, match="is empty"):
        open_case(tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        open_case(tmp_path / "absent")


def test_limits_on_zips_and_folders(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.nii", bytes(2000))
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1999)
    with pytest.raises(UserError, match=r"big\.zip unpacks to .* past the limit"):
        open_case(tmp_path / "big.zip")
    monkeypatch.setattr(opening, "MAX_FILES", 7)
    with pytest.raises(UserError, match="more than the limit of 7 files"):
        open_case(write_series(tmp_path / "many")[0].parent)


def test_a_fault_inside_a_zip_names_the_zip_and_the_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        file.writestr("inner/b.nii", "not a scan")
    with pytest.raises(UserError, match=r"a\.zip.inner.b\.nii is damaged") as refused:
        open_case(tmp_path / "a.zip")
    assert "mrigui-" not in str(refused.value)


def frames_in_ras(image):
    image = nib.as_closest_canonical(image)
    return image.get_fdata().reshape(*image.shape[:3], -1), image.affine


@needs_real_data
@pytest.mark.parametrize("name", [path.parent.name for path in sorted(SHARED.glob("formats/[!n]*/input"))])
def test_real_dicom_matches_its_reference_and_raises_no_false_alarm(name):
    folder = SHARED / "formats" / name
    volumes = open_case(next(folder.glob("input/DICOMDIR"), folder / "input")).volumes
    for volume, path in zip(volumes, sorted(folder.glob("expected/*.nii.gz")), strict=True):
        voxels, affine = frames_in_ras(nib.Nifti1Image(volume.voxels, volume.affine))
        wanted, wanted_affine = frames_in_ras(nib.load(path))
        np.testing.assert_allclose(voxels, wanted, atol=1e-4 * np.abs(wanted).max())
        np.testing.assert_allclose(affine, wanted_affine, atol=0.01)
        assert volume.notes == ()


@needs_real_data
def test_a_slice_missing_from_a_real_4d_series_is_said(tmp_path):
    files = sorted((SHARED / "formats/canon_dwi_oblique_4d/input").iterdir())
    with pytest.raises(UserError, match="1 slice is missing from some of the series' frames"):
        open_scans(files[:49] + files[50:])


@needs_real_data
@pytest.mark.parametrize("name", ["t1_7t_oblique_slab", "uih_t1_sagittal_jpeg2000", "ge_mprage_no_extension"])
def test_a_real_series_with_a_slice_missing_keeps_every_other_slice_in_place(name):
    files = sorted((SHARED / "formats" / name / "input").iterdir())
    whole, gapped = (open_scans(paths).cases[0].volumes[0] for paths in (files, files[:3] + files[4:]))
    (voxels, affine), (wanted, wanted_affine) = (
        frames_in_ras(nib.Nifti1Image(v.voxels, v.affine)) for v in (gapped, whole)
    )
    np.testing.assert_allclose(affine, wanted_affine, atol=0.01)
    assert min(np.count_nonzero((voxels != wanted).any(axis=axes)) for axes in ((0, 1), (0, 2), (1, 2))) <= 1
    assert "1 slice is missing" in gapped.notes[0]
