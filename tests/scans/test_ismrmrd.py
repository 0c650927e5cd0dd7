"""ISMRMRD files, written by the format's own libraries."""

import shutil
import subprocess

import h5py
import ismrmrd
import numpy as np
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.tasks.kspace.settings import Undersampling
from mrigui.tasks.kspace.simulation import undersampled
from tests.kspace import gain, head_slices, lines, rss, scanned, xml_header

IMAGES = np.pad(head_slices(3, 3.0), ((0, 0), (1, 1), (1, 2)))
KSPACE = scanned(IMAGES, 4)
MATRIX = KSPACE.shape[2:]
needs_tools = pytest.mark.skipif(
    not shutil.which("ismrmrd_recon_cartesian_2d"), reason="ismrmrd-tools is not installed"
)


def line(values, step=0, flag=None, counters=(), **fields):
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(values, "c8"))
    for name, value in ({"center_sample": values.shape[1] // 2} | fields).items():
        setattr(acquisition, name, value)
    for name, value in {"kspace_encode_step_1": step, **dict(counters)}.items():
        setattr(acquisition.idx, name, value)
    if flag:
        acquisition.set_flag(flag)
    return acquisition


def lines_of(kspace, steps=None, **fields):
    return [line(kspace[..., step], step, **fields) for step in (range(kspace.shape[2]) if steps is None else steps)]


@pytest.fixture
def written(tmp_path):
    def write(acquisitions, header=None):
        with ismrmrd.Dataset(path := tmp_path / "scan.mrd") as dataset:
            dataset.write_xml_header(header or xml_header(MATRIX))
            for acquisition in acquisitions:
                dataset.append_acquisition(acquisition)
        return mrigui.open_case(path).volumes[0]

    return write


@needs_tools
@pytest.mark.parametrize("options", [["-m", "64", "-c", "4"], ["-m", "48", "-c", "8", "-C"]])
def test_the_generators_file_gives_the_packages_own_reference_image(tmp_path, options):
    path = tmp_path / "phantom.h5"
    subprocess.run(["ismrmrd_generate_cartesian_shepp_logan", *options, "-o", path], check=True, capture_output=True)
    image = mrigui.infer("zero-filled", path)["reconstruction"].voxels[..., 0].T
    subprocess.run(["ismrmrd_recon_cartesian_2d", path], check=True, capture_output=True)
    with h5py.File(path) as file:
        reference = file["dataset/cpp/data"][()].squeeze()
    # The package's transform is not orthonormal, and it leaves a noise scan unused.
    np.testing.assert_allclose(
        image * reference.sum() / image.sum(), reference, atol=reference.max() * (0.02 if "-C" in options else 1e-4)
    )


def test_interleaved_oblique_slices_lie_where_their_headers_say(written):
    read, phase, across = np.array([[0, 0.6, 0.8], [1, 0, 0], [0, 0.8, -0.6]])
    positions = [np.array([10, 20, 30]) + 5 * place * across for place in range(3)]
    directions = {"read_dir": tuple(read), "phase_dir": tuple(phase), "slice_dir": tuple(across)}
    volume = written(
        acquisition
        for number, place in enumerate((0, 2, 1))
        for acquisition in lines_of(
            KSPACE[place], counters={"slice": number}, position=tuple(positions[place]), **directions
        )
    )
    np.testing.assert_allclose(np.moveaxis(volume.voxels, 2, 0), rss(KSPACE), atol=1e-5)
    lps = positions[2] + 2 * read + 3 * 2 * phase
    np.testing.assert_allclose(volume.to_world(np.array([31, 39, 2])), lps * [-1, -1, 1], atol=1e-4)
    assert (volume.oriented, volume.notes, volume.patient.name) == (True, (), "Phantom, Raw")


def test_readout_oversampling_is_removed(written):
    oversampled = scanned(np.pad(IMAGES[:1], ((0, 0), (30, 30), (0, 0))), 4)[0]
    volume = written(lines_of(oversampled), xml_header((120, 72), MATRIX))
    assert volume.raw.samples.shape[3:] == MATRIX
    np.testing.assert_allclose(volume.voxels[..., 0], rss(oversampled)[30:90], atol=1e-5)


@pytest.mark.parametrize("encoded_lines", [72, 54])
def test_partial_fourier_and_an_asymmetric_echo_keep_the_centre(written, encoded_lines):
    partial = lines_of(KSPACE[0, :, 12:, 18:], center_sample=18)
    volume, expected = written(partial, xml_header((60, encoded_lines), centre=18)), KSPACE[0].copy()
    expected[:, :12] = expected[:, :, :18] = 0
    np.testing.assert_allclose(volume.raw.samples[0, 0], expected, atol=1e-5)
    assert volume.shape == (60, 72, 1)


def test_averages_are_averaged_repetitions_are_frames_and_navigators_are_left_out(written):
    volume = written(
        [
            *lines_of(KSPACE[0]),
            *lines_of(3 * KSPACE[0], counters={"average": 1}),
            *lines_of(KSPACE[1, :, ::-1], counters={"repetition": 1}, flag=ismrmrd.ACQ_IS_REVERSE),
            line(np.ones((4, 60)), 36, ismrmrd.ACQ_IS_NAVIGATION_DATA),
        ]
    )
    np.testing.assert_allclose(volume.raw.samples[:, 0], [2 * KSPACE[0], KSPACE[1]], atol=1e-5)


def test_a_noise_scan_whitens_the_coils(written):
    rng = np.random.default_rng(0)
    mixing = np.diag([1, 2, 3, 4]) + 0.7j * np.eye(4, k=1)

    def noise(*shape):
        return np.tensordot(mixing, rng.standard_normal((4, *shape, 2)) @ [1, 1j], 1)

    volume = written([line(noise(20_000), flag=ismrmrd.ACQ_IS_NOISE_MEASUREMENT), *lines_of(noise(*MATRIX))])
    covariance = np.cov(volume.raw.samples[0, 0].reshape(4, -1))
    np.testing.assert_allclose(covariance / (2 * np.linalg.norm(mixing) ** 2 / 4), np.eye(4), atol=0.06)


def test_a_separate_reference_scan_gives_the_maps_and_stays_out_of_the_image(written):
    steps, other_contrast = np.arange(0, 72, 2), scanned(np.sqrt(IMAGES[:1]), 4, seed=1)[0] * 5j
    volume = written(
        [
            *lines_of(KSPACE[0], steps),
            *lines_of(other_contrast, range(24, 48), flag=ismrmrd.ACQ_IS_PARALLEL_CALIBRATION),
        ],
        xml_header(MATRIX, extra="<parallelImaging><calibrationMode>separate</calibrationMode></parallelImaging>"),
    )
    assert volume.raw.acceleration == 2
    image = mrigui.infer("compressed-sensing", volume)["reconstruction"].voxels
    assert gain(image, volume.raw.samples[0], IMAGES[0]) > 20


def test_a_simulated_faster_scan_keeps_the_separate_reference_scan(written):
    volume = written(
        [*lines_of(KSPACE[0]), *lines_of(5j * KSPACE[0], range(24, 48), flag=ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)],
        xml_header(MATRIX, extra="<parallelImaging><calibrationMode>separate</calibrationMode></parallelImaging>"),
    )
    faster = undersampled(volume, Undersampling(acceleration=2), Control())
    np.testing.assert_allclose(faster.raw.calibration[0, ..., 24:48], 5j * KSPACE[0, ..., 24:48], atol=1e-4)


def test_embedded_calibration_lines_count_as_measured(written):
    extra = np.flatnonzero(lines(72, 2) & (np.arange(72) % 2 == 1))
    volume = written(
        [*lines_of(KSPACE[0], range(0, 72, 2)), *lines_of(KSPACE[0], extra, flag=ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)]
    )
    np.testing.assert_allclose(volume.raw.samples[0, 0], KSPACE[0] * lines(72, 2), atol=1e-5)


@pytest.mark.parametrize(
    ("cause", "trajectory", "second"),
    [
        ("non-Cartesian k-space .its trajectory is spiral", "spiral", {}),
        ("3D-encoded", "cartesian", {"counters": {"kspace_encode_step_2": 1}}),
    ],
)
def test_other_encodings_are_refused_by_name(written, cause, trajectory, second):
    with pytest.raises(mrigui.UserError, match=cause):
        written([line(KSPACE[0, ..., 0]), line(KSPACE[0, ..., 1], **second)], xml_header(MATRIX, trajectory=trajectory))
