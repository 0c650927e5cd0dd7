"""Siemens raw files: real ones, and both containers written with twixtools' own structures."""

import struct
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from scipy import ndimage
from twixtools import mdh_def

import mrigui
from tests.helpers import SHARED, needs_real_data
from tests.kspace import gain, head_slices, lines, rss, scanned, scanned_slab

IMAGES = np.pad(head_slices(3, 3.0), ((0, 0), (1, 1), (1, 2)))
KSPACE = scanned(np.pad(IMAGES, ((0, 0), (30, 30), (0, 0))), 4)  # the readout is oversampled twice
PROTOCOL = {
    "sKSpace.lBaseResolution": 60,
    "sKSpace.lPhaseEncodingLines": 72,
    "sKSpace.ucDimension": "0x2",
    "sKSpace.ucTrajectory": "0x1",
    "sSliceArray.asSlice[0].dReadoutFOV": 120.0,
    "sSliceArray.asSlice[0].dPhaseFOV": 144.0,
    "sSliceArray.asSlice[0].dThickness": 4.0,
    "alTE[0]": 5000,
    "alTE[1]": 12000,
    "alTE[2]": 99000,
    "alTR[0]": 400000,
    "alTI[0]": 300000,
}
XPROTOCOL = '<ParamString."tPatientName"> { "Phantom^Raw" }'


def readout(values, *flags, centre=(60, 36, 0), position=(0, 0, 0), **counters):
    return values, flags, centre, position, counters


def readouts(kspace, *flags, steps=None, **fields):
    steps = range(kspace.shape[2]) if steps is None else steps
    return [readout(kspace[..., step], *flags, Lin=step, **fields) for step in steps]


def block(is_new, values, flags, centre, position, counters):
    head = mdh_def.Scan_header() if is_new else mdh_def.VB17_header()
    head.UsedChannels, head.SamplesInScan = values.shape
    head.CenterCol, head.CenterLin, head.CenterPar = centre
    head.Counter = mdh_def.LineCounter(**counters)
    head.SliceData = mdh_def.SliceData(mdh_def.SlicePos(*position), (1, 0, 0, 0))
    mdh_def.set_flags(head, list(flags))
    before_each = bytes(mdh_def.Channel_header() if is_new else head)
    return bytes(head) * is_new + b"".join(before_each + coil.astype("c8").tobytes() for coil in values)


def measurement(is_new, all_readouts, protocol=(), xprotocol=XPROTOCOL):
    assignments = "".join(f"{key} = {value}\n" for key, value in (PROTOCOL | dict(protocol)).items())
    sections = {"Config": "", "Meas": xprotocol, "MeasYaps": f"### ASCCONV BEGIN ###\n{assignments}### ASCCONV END ###"}
    header = b"".join(
        f"{name}\0".encode() + struct.pack("<I", len(text)) + text.encode() for name, text in sections.items()
    )
    blocks = [block(is_new, *each) for each in (*all_readouts, readout(np.ones((1, 16)), "ACQEND"))]
    return struct.pack("<II", 8 + len(header), len(sections)) + header + b"".join(blocks)


def new_container(*measurements):
    starts = np.cumsum([10240, *map(len, measurements)])
    entries = (struct.pack("<8xQQ128x", start, len(each)) for start, each in zip(starts, measurements, strict=False))
    return (struct.pack("<II", 0, len(measurements)) + b"".join(entries)).ljust(10240, b"\0") + b"".join(measurements)


@pytest.fixture(params=["VB", "VE"])
def saved(request, tmp_path):
    def save(*arguments, **options):
        content = measurement(request.param == "VE", *arguments, **options)
        (tmp_path / "meas.dat").write_bytes(new_container(content) if request.param == "VE" else content)
        return tmp_path / "meas.dat"

    return save


def opened(path):
    [volume] = mrigui.open_case(path).volumes
    return volume


def images_of(kspace):
    return np.moveaxis(rss(kspace)[:, 30:90], 0, 2)


@needs_real_data
def test_each_pixel_of_the_scanners_own_image_lies_where_ours_does():
    volume = opened(SHARED / "twix/flash_vb.dat")
    own = pydicom.dcmread(SHARED / "twix/flash_vb_scanner.dcm")
    along, down = np.reshape(own.ImageOrientationPatient, (2, 3))
    rows, columns = np.indices(own.pixel_array.shape)[..., None]
    ras = (np.array(own.ImagePositionPatient) + columns * along + rows * down) * [-1, -1, 1]  # its pixels are 1 mm
    indices = (ras - volume.affine[:3, 3]) @ np.linalg.inv(volume.affine[:3, :3]).T
    ours = ndimage.map_coordinates(volume.voxels, np.moveaxis(indices, -1, 0), order=1, mode="nearest")
    assert np.corrcoef(ours.ravel(), own.pixel_array.ravel())[0, 1] > 0.999
    assert "Pulseq" in volume.notes[0]
    assert not volume.acquisition  # the protocol's times are not the sequence's
    assert not volume.patient.name


@needs_real_data
def test_a_real_file_of_the_new_container_is_read_and_real_epi_is_refused():
    volume = opened(SHARED / "twix/gre_ve.dat")
    assert (volume.shape, volume.notes) == ((160, 160, 1), ())
    np.testing.assert_allclose(volume.spacing, (1.25, 1.25, 4), rtol=1e-5)
    np.testing.assert_allclose(volume.to_world(np.array([80, 80, 0])), (2.59, -53.92, -54.0), atol=0.01)
    assert volume.acquisition == {"EchoTime": 0.003, "RepetitionTime": 0.01, "FlipAngle": 15}
    with pytest.raises(mrigui.UserError, match="echo-planar"):
        opened(SHARED / "twix/epi_ve.dat")


def test_interleaved_slices_averages_and_echoes_are_sorted(saved):
    everything = [readout(np.full((4, 120), 99), "RTFEEDBACK", Lin=36)]
    for number, place in enumerate((0, 2, 1)):
        where = {"Sli": number, "position": (0, 0, -5 * place)}
        everything += readouts(KSPACE[place], **where) + readouts(3 * KSPACE[place], Ave=1, **where)
        everything += readouts(KSPACE[place, :, ::-1], "REFLECT", Eco=1, **where)
    volume = opened(saved(everything, {"lContrasts": 2, "sSliceArray.lSize": 3, "lScanRegionPosTra": 100}))
    np.testing.assert_allclose(volume.voxels, images_of(KSPACE)[..., None] * [2, 1], atol=1e-4)
    np.testing.assert_allclose(volume.to_world(np.array([30, 36, 2])), (0, 0, 90), atol=1e-4)
    assert volume.acquisition == {"EchoTime": [0.005, 0.012], "RepetitionTime": 0.4}
    assert (volume.notes, volume.patient.name) == ((), "Phantom, Raw")


def test_phase_oversampling_partial_fourier_and_an_asymmetric_echo(saved):
    protocol = {"sKSpace.dPhaseOversamplingForDialog": 0.2, "sSliceArray.asSlice[0].dPhaseFOV": 120.0}
    volume = opened(saved(readouts(KSPACE[0, :, 24:, 18:], centre=(36, 18, 0)), protocol))
    expected = KSPACE[:1].copy()
    expected[:, :, :24] = 0
    expected[..., :18] = 0
    np.testing.assert_allclose(volume.voxels, images_of(expected)[:, 6:66], atol=0.02)
    np.testing.assert_allclose(volume.spacing, (2, 2, 4))
    assert volume.notes == ()


def test_lines_that_the_protocol_does_not_explain_get_a_note(saved):
    assert "sizes along" in opened(saved(readouts(KSPACE[0]), {"sSliceArray.asSlice[0].dPhaseFOV": 120.0})).notes[0]


def test_integrated_reference_lines_count_as_measured(saved):
    between = readouts(KSPACE[0], "PATREFSCAN", steps=range(29, 44, 2))
    shared = readouts(KSPACE[0], "PATREFSCAN", "PATREFANDIMASCAN", steps=range(28, 44, 2))
    others = readouts(KSPACE[0], steps=[*range(0, 28, 2), *range(44, 72, 2)])
    volume = opened(saved(between + shared + others, {"sPat.ucRefScanMode": "0x2"}))
    np.testing.assert_allclose(volume.voxels, images_of(KSPACE[:1] * lines(72, 2)), atol=1e-4)


def test_a_separate_reference_scan_with_its_own_numbers_gives_the_maps(saved):
    reference = readouts(5j * KSPACE[0, :, 28:92, 24:48], "PATREFSCAN", centre=(32, 12, 0))
    volume = opened(saved(reference + readouts(KSPACE[0], steps=range(0, 72, 2)), {"sPat.ucRefScanMode": "0x4"}))
    assert (volume.raw.acceleration, volume.notes) == (2, ())
    image = mrigui.infer("compressed-sensing", volume)["reconstruction"].voxels
    assert gain(image, volume.raw.samples[0], IMAGES[0]) > 20


def test_channels_are_scaled_and_lines_received_with_less_gain_are_corrected(saved):
    gains = np.array([1, 2, 3, 4])[:, None, None]
    entries = " ".join(f'{{ {{ "H{n}" }} {{ {n}.0 }} {{ }} {{ -{n}.5 }} }}' for n in (1, 2, 3, 4))
    damped = readouts(KSPACE[0] / gains / (-1j * (gains + 0.5)), "RAWDATACORRECTION", steps=range(30, 42))
    everything = damped + readouts(KSPACE[0] / gains, steps=[*range(30), *range(42, 72)])
    volume = opened(saved(everything, xprotocol=f'<ParamDouble."dRawDataCorrectionFactorIm"> {{ }} {{ {entries} }}'))
    np.testing.assert_allclose(volume.voxels, images_of(KSPACE[:1]), atol=1e-4)
    assert volume.notes == ()
    assert "receiver correction" in opened(saved(everything)).notes[0]


def test_the_noise_scan_of_an_earlier_adjustment_whitens_the_last_measurement(tmp_path):
    rng = np.random.default_rng(0)
    noise = np.arange(1, 5)[:, None, None] * (rng.standard_normal((4, 120, 144, 2)) @ [1, 1j])
    adjustment = measurement(True, readouts(noise[..., :72], "NOISEADJSCAN") + readouts(KSPACE[1]))
    (tmp_path / "meas.dat").write_bytes(new_container(adjustment, measurement(True, readouts(noise[..., 72:]))))
    deviations = opened(tmp_path / "meas.dat").raw.samples[0, 0].std((1, 2))
    np.testing.assert_allclose(deviations, deviations.mean(), rtol=0.06)


def test_a_slab_loses_its_slice_oversampling_and_says_what_is_unchecked(saved):
    truth, kspace = scanned_slab(2)
    protocol = {
        "sKSpace.ucDimension": "0x4",
        "sKSpace.lBaseResolution": 12,
        "sKSpace.lPhaseEncodingLines": 40,
        "sKSpace.lPartitions": 32,
        "sKSpace.dSliceOversamplingForDialog": 1 / 3,
        "sSliceArray.asSlice[0].dReadoutFOV": 24.0,
        "sSliceArray.asSlice[0].dPhaseFOV": 80.0,
        "sSliceArray.asSlice[0].dThickness": 72.0,
    }
    everything = [each for z in range(32) for each in readouts(kspace[..., z], Par=z, centre=(12, 20, 16))]
    volume = opened(saved(everything, protocol))
    np.testing.assert_allclose(volume.voxels, truth[6:18, :, 4:28], atol=1e-4)
    np.testing.assert_allclose(volume.spacing, (2, 2, 3))
    np.testing.assert_allclose(volume.to_world(np.array([6, 20, 12])), 0, atol=1e-4)
    assert "has not been checked" in volume.notes[-1]


@pytest.mark.parametrize(
    ("cause", "protocol"),
    [
        ("trajectory is radial", {"sKSpace.ucTrajectory": "0x2"}),
        ("trajectory is spiral", {"sKSpace.ucTrajectory": "0x4"}),
        ("trajectory is BLADE", {"sKSpace.ucTrajectory": "0x8"}),
        ("echo-planar", {"ucSequenceType": "0x4"}),
        ("multiband", {"sSliceAcceleration.lMultiBandFactor": 2}),
        ("spectroscopy", {"tSequenceFileName": '"%SiemensSeq%\\csi_se"'}),
    ],
)
def test_other_kinds_are_refused_by_name(saved, cause, protocol):
    with pytest.raises(mrigui.UserError, match=cause):
        opened(saved(readouts(KSPACE[0]), protocol))


def test_lines_without_numbers_are_refused(saved):
    with pytest.raises(mrigui.UserError, match="no numbered image lines"):
        opened(saved(readouts(KSPACE[0], steps=[0] * 9)))


@pytest.mark.parametrize("filler", [b"", bytes(100_000)], ids=["cut", "zeroed"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_file_that_ends_early_is_refused(saved, share, filler):
    path = saved(readouts(KSPACE[0]))
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)] + filler)
    with pytest.raises(mrigui.UserError, match="damaged or cut off"):
        opened(path)


def test_other_files_named_dat_are_passed_over_without_loading_twixtools(saved, tmp_path):
    path = saved(readouts(KSPACE[0]))
    (tmp_path / "empty.dat").touch()
    (tmp_path / "register.dat").write_text("subject\n1.0\n1.0\n")
    script = "import sys, mrigui; print(mrigui.open_case(sys.argv[1]).volumes[0].name, 'twixtools' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script, path.parent], capture_output=True, text=True, check=True)
    assert printed.stdout == "meas False\n"
