"""fastMRI, BART, NumPy and MATLAB files."""

import h5py
import numpy as np
import pytest
import scipy.io

import mrigui
from mrigui.scans.zero_filled import read_as
from tests.helpers import SHARED, needs_real_data, ramp, save_nifti
from tests.kspace import head_slices, lines, rss, save_bart, save_fastmri, save_matlab_73, save_npy, scanned, xml_header

IMAGES = head_slices(3, 4.0)
KSPACE = scanned(IMAGES, 4)


def opened(path):
    [volume] = mrigui.open_case(path).volumes
    return volume


def slices(volume):
    return np.moveaxis(volume.voxels, 2, 0)


@pytest.mark.parametrize("stored", [KSPACE, KSPACE[:, 0], np.stack([KSPACE.real, KSPACE.imag], -1), 1e-25 * KSPACE])
def test_fastmri_opens_as_its_zero_filled_image(tmp_path, stored):
    volume = opened(save_fastmri(tmp_path / "scan.H5", stored))
    expected = rss(KSPACE[:, :1] if stored.ndim == 3 else KSPACE)
    np.testing.assert_allclose(slices(volume) / volume.voxels.max(), expected / expected.max(), atol=1e-5)
    assert (volume.name, volume.raw.acceleration, volume.calibrated) == ("scan", 1, False)


def test_a_fastmri_header_crops_and_gives_the_spacing(tmp_path):
    rows, columns = KSPACE.shape[2:]
    volume = opened(save_fastmri(tmp_path / "a.h5", KSPACE, xml_header((rows, columns), (20, columns + 10))))
    np.testing.assert_allclose(slices(volume), rss(KSPACE)[:, rows // 2 - 10 : rows // 2 + 10], atol=1e-5)
    assert (volume.spacing.tolist(), volume.acquisition) == ([2, 2, 4], {"RepetitionTime": 0.5})


@pytest.mark.parametrize("name", ["a.cfl", "a.hdr", ""])
def test_bart_opens_by_either_file_or_its_folder(tmp_path, name):
    stored = KSPACE.transpose(2, 3, 1, 0)
    save_bart(tmp_path / "a.cfl", stored.reshape(*stored.shape[:2], 1, 4, *[1] * 9, 3))
    np.testing.assert_allclose(slices(opened(tmp_path / name)), rss(KSPACE), atol=1e-5)


def test_bart_may_hold_its_plane_in_the_two_phase_axes(tmp_path):
    volume = opened(save_bart(tmp_path / "a.cfl", KSPACE[0].transpose(1, 2, 0)[None]))
    np.testing.assert_allclose(slices(volume), rss(KSPACE[:1]), atol=1e-5)


@pytest.mark.parametrize(
    "save", [np.save, lambda path, array: scipy.io.savemat(path, {"k": array, "tr": 5}), save_matlab_73]
)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 1, 0), (1, 2, 3, 0)])
def test_a_bare_array_with_plain_coils_needs_no_question(tmp_path, save, order):
    save(path := tmp_path / ("a.npy" if save is np.save else "a.mat"), KSPACE.transpose(order))
    volume = opened(path)
    assert volume.raw.settled
    np.testing.assert_allclose(slices(volume), rss(KSPACE), atol=1e-5)


def test_an_axis_that_could_be_slices_is_asked_about(tmp_path, cli):
    path = save_npy(tmp_path / "stack.npy", stack := scanned(IMAGES)[:, 0])
    status, _, errors = cli("infer", "zero-filled", path, "-o", tmp_path / "out")
    assert status == 2
    assert "axes=coil,readout,phase or axes=slice,readout,phase" in errors
    image = mrigui.infer("zero-filled", path, axes="Slices, readout, phase")["reconstruction"]
    np.testing.assert_allclose(slices(image), rss(stack[:, None]), atol=1e-5)
    np.testing.assert_allclose(slices(read_as(opened(path), ("coil", "readout", "phase")))[0], rss(stack), atol=1e-5)
    with pytest.raises(mrigui.UserError, match="axes has 2 names, and stack has 3 axes"):
        mrigui.infer("zero-filled", path, axes="readout,phase")


def test_uncentred_kspace_gives_the_same_image_and_a_complex_image_stays_one(tmp_path):
    volume = opened(save_npy(tmp_path / "a.npy", np.fft.ifftshift(KSPACE[0, 0])))
    np.testing.assert_array_equal(volume.raw.stored, KSPACE[0, 0])
    image = opened(save_npy(tmp_path / "b.npy", IMAGES[0] * np.exp(1j)))
    assert image.raw is None
    np.testing.assert_allclose(image.voxels[..., 0], IMAGES[0], atol=1e-6)


def test_a_nan_sample_is_reported_and_does_not_spread(tmp_path):
    spoilt = KSPACE * lines(KSPACE.shape[3], 2)
    spoilt[0, 0, 0, 0] = np.nan
    volume = opened(save_fastmri(tmp_path / "a.h5", spoilt))
    assert np.isfinite(volume.voxels).all()
    assert any(note.startswith("1 of") for note in volume.notes)
    assert volume.raw.acceleration == pytest.approx(1 / lines(KSPACE.shape[3], 2).mean())


def cut(path, size=2000):
    path.write_bytes(path.read_bytes()[:size])
    return path


def huge(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("kspace", (10**4, 32, 640, 640), "c8", chunks=True)
    return path


def headerless(path):
    path.with_suffix(".hdr").unlink()
    return path


SPOKES = np.exp(-np.abs(np.arange(64) - 32)) * np.exp(2j * np.pi * np.random.default_rng(0).random((40, 1)))
VOLUME = np.fft.fftshift(np.fft.fftn(head_slices(20, 4.0))).astype("c8")
BAD_FILES = {
    "3D-encoded": lambda folder: save_bart(folder / "a.cfl", VOLUME),
    "is 3D-encoded": lambda folder: save_npy(folder / "a.npy", VOLUME),
    "non-Cartesian": lambda folder: save_bart(folder / "a.cfl", SPOKES.T[None]),
    "trajectory is radial": lambda folder: save_fastmri(
        folder / "a.h5", KSPACE, xml_header((8, 8), trajectory="radial")
    ),
    "cut off": lambda folder: cut(save_bart(folder / "a.cfl", KSPACE[0, 0])),
    "damaged": lambda folder: cut(save_fastmri(folder / "a.h5", KSPACE)),
    "is damaged": lambda folder: save_fastmri(folder / "a.h5", KSPACE, "<unclosed"),
    "a.hdr is not beside it": lambda folder: headerless(save_bart(folder / "a.cfl", KSPACE[0, 0])),
    "past the limit": lambda folder: huge(folder / "a.h5"),
    "fastMRI's is complex": lambda folder: save_fastmri(folder / "a.h5", KSPACE.real),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_raw_data_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    with pytest.raises(mrigui.UserError, match=cause) as refusal:
        mrigui.open_case(path := BAD_FILES[cause](tmp_path))
    assert path.name in str(refusal.value)


def test_other_programs_mat_and_h5_files_beside_a_scan_are_passed_over(tmp_path):
    save_nifti(tmp_path / "scan.nii", ramp())
    (tmp_path / "flirt.mat").write_text("1 0 0 0\n0 1 0 0\n")
    scipy.io.savemat(tmp_path / "scan.mat", {"M": np.eye(4)})
    with h5py.File(tmp_path / "transform.h5", "w") as file:
        file["parameters"] = np.ones(12)
    assert opened(tmp_path).shape == (6, 7, 8)
    with pytest.raises(mrigui.UserError, match=r"transform\.h5 holds neither"):
        opened(tmp_path / "transform.h5")


@needs_real_data
def test_the_real_raw_files_open_with_no_setting():
    found = {volume.name: volume.raw for volume in mrigui.open_case(SHARED / "kspace").volumes}
    assert {name: (raw.samples.shape[1:], raw.settled, round(raw.acceleration)) for name, raw in found.items()} == {
        "brain_flash_16ch": ((1, 16, 128, 128), True, 1),
        "brain_sag_se_1ch": ((1, 1, 256, 256), True, 1),
        "brain_undersampled_8ch": ((1, 8, 230, 180), True, 8),
        "phantom_gre_2ch": ((1, 2, 320, 160), True, 1),
    }
