import errno
import gzip
import shutil
import subprocess

import numpy as np
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian

from mrigui.errors import UserError
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.opening import open_case
from tests.dicom import as_enhanced, assert_in_place, item, levels_of, mr_slice, write_classic, write_enhanced

both_kinds = pytest.mark.parametrize("write", [write_classic, write_enhanced])
HEIGHTS = (0, 2, 4)


@both_kinds
@pytest.mark.parametrize("maker", ["SIEMENS", "GE MEDICAL SYSTEMS", "Philips"])
@pytest.mark.parametrize(("key", "unit"), [("InversionTime", 1000), ("RepetitionTime", 1000), ("FlipAngle", 1)])
def test_each_frame_has_its_own_parameters(tmp_path, write, maker, key, unit):
    values = (40, 10, 160)
    write(tmp_path, [mr_slice(z, value, Manufacturer=maker, **{key: value}) for value in values for z in HEIGHTS])
    found = []
    for volume in open_case(tmp_path).volumes:
        stated = np.atleast_1d(volume.acquisition[key]) * unit
        assert_in_place(volume, 3, levels=stated)
        assert volume.notes == ()
        found += list(stated)
    assert sorted(found) == pytest.approx(sorted(values))


def test_inversion_times_in_another_order_at_each_slice_are_sorted_into_frames(tmp_path):
    times = np.array([100, 400, 900])
    slices = [mr_slice(2 * z, time, InversionTime=int(time)) for z in range(3) for time in np.roll(times, z)]
    write_classic(tmp_path, slices)
    [volume] = open_case(tmp_path).volumes
    assert volume.acquisition["InversionTime"] == [0.1, 0.4, 0.9]
    assert_in_place(volume, 3, levels=times)


def test_slices_of_one_frame_with_different_times_are_said(tmp_path):
    write_classic(tmp_path, [mr_slice(z, InversionTime=100 + 50 * z) for z in HEIGHTS])
    [volume] = open_case(tmp_path).volumes
    assert volume.acquisition["InversionTime"] == 0.2
    assert "inversion time, from 100 to 300 ms" in volume.notes[0]


@both_kinds
def test_each_scan_of_a_series_has_the_header_of_its_own_images(tmp_path, write):
    slices = []
    for letter, part, level in (("M", "MAGNITUDE", 0), ("P", "PHASE", 1000)):
        for echo in (1, 2):
            fields = {"ImageType": ["ORIGINAL", "PRIMARY", letter, "ND"], "ComplexImageComponent": part}
            slices += [mr_slice(z, level + 10 * echo, EchoTime=10 * echo, EchoNumbers=echo, **fields) for z in HEIGHTS]
    write(tmp_path, slices)
    volumes = open_case(tmp_path).volumes
    assert sorted(volume.name for volume in volumes) == ["1_T1_e1", "1_T1_e1_ph", "1_T1_e2", "1_T1_e2_ph"]
    for volume in volumes:
        is_phase = volume.name.endswith("_ph")
        echo_time = 1000 * volume.acquisition["EchoTime"]
        header = volume.dicom.header
        assert_in_place(volume, 3, levels=[1000 * is_phase + echo_time])
        assert header.ImageType[2] == volume.acquisition["ImageType"][2] == ("P" if is_phase else "M")
        if write is write_classic:
            assert (header.EchoTime, len(volume.dicom.instances)) == (echo_time, 3)
        else:
            frames = header.PerFrameFunctionalGroupsSequence
            assert [frame.MREchoSequence[0].EffectiveEchoTime for frame in frames] == [echo_time] * 3


@pytest.mark.parametrize("flips", [(5, 20), (20, 20)])
def test_philips_frames_with_scales_of_their_own_are_put_on_one(tmp_path, flips):
    slices = []
    for flip, rescale, scale in zip(flips, (1.5, 4), (0.25, 0.5), strict=True):
        for height in HEIGHTS:
            image = mr_slice(height, Manufacturer="Philips", FlipAngle=flip, RescaleSlope=rescale, RescaleIntercept=0)
            image.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", scale)
            slices.append(image)
    write_classic(tmp_path, slices)
    [volume] = open_case(tmp_path).volumes
    np.testing.assert_allclose(volume.frame(0), 2 * volume.frame(1), rtol=1e-5)  # equal numbers, at twice the scale
    assert volume.voxels[..., 0].min() == pytest.approx(1.5 * 3000)
    assert (volume.acquisition["PhilipsRescaleSlope"], volume.acquisition["PhilipsScaleSlope"]) == (1.5, 0.25)


@pytest.mark.parametrize(
    ("characters", "text"), [(["", "ISO 2022 IR 87"], "頭部表本"), ("ISO_IR 192", "頭部"), ("ISO_IR 144", "Голова")]
)
def test_text_in_any_character_set_is_decoded_and_costs_no_parameter(tmp_path, characters, text):
    fields = {"SpecificCharacterSet": characters, "InstitutionName": text, "SeriesDescription": text}
    write_classic(tmp_path, [mr_slice(height, InversionTime=900, **fields) for height in HEIGHTS])
    [volume] = open_case(tmp_path).volumes
    keys = ("RepetitionTime", "EchoTime", "InversionTime", "FlipAngle", "SeriesDescription")
    assert [volume.acquisition[key] for key in keys] == [0.5, 0.01, 0.9, 90, text]
    assert volume.notes == ()


@pytest.mark.parametrize(
    ("agent", "contrast"),
    [
        *((agent, "T1c") for agent in ("Gadovist", "15 ml Dotarem", "0.1 mmol/kg", "YES", "Nonionic Gd")),
        *((agent, "T1") for agent in ("", " ", "NONE", "No", "no contrast", "N/A", "0", "0.0 ml", "-")),
    ],
)
def test_the_contrast_agent_is_read(tmp_path, agent, contrast):
    write_classic(tmp_path, [mr_slice(0, ContrastBolusAgent=agent)])
    assert contrast_of(open_case(tmp_path).volumes[0]) == contrast


@pytest.mark.parametrize(("given", "contrast"), [("YES", "T1c"), ("NO", "T1")])
def test_an_enhanced_file_says_whether_its_agent_was_given(tmp_path, given, contrast):
    whole = as_enhanced([mr_slice(height) for height in HEIGHTS])
    whole.ContrastBolusAgentSequence = [item(CodeMeaning="Gadobutrol")]
    usage = item(ContrastBolusAgentAdministered=given)
    whole.SharedFunctionalGroupsSequence = [item(ContrastBolusUsageSequence=[usage])]
    write_classic(tmp_path, [whole])
    assert contrast_of(open_case(tmp_path).volumes[0]) == contrast


@pytest.mark.parametrize("packing", ["gzip", "deflate", "both"])
def test_packed_files_are_read(tmp_path, packing):
    slices = [mr_slice(height) for height in HEIGHTS]
    if packing != "gzip":
        for image in slices:
            image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    write_classic(tmp_path, slices)
    if packing != "deflate":
        for path in list(tmp_path.iterdir()):
            path.with_suffix(".dcm.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
    (tmp_path / "log.gz").write_bytes(gzip.compress(bytes(500)))
    [volume] = open_case(tmp_path).volumes
    assert_in_place(volume, 3)
    assert "ConversionSoftware" in volume.acquisition


def test_a_cut_off_gzipped_file_is_named(tmp_path):
    write_classic(tmp_path, [mr_slice(height) for height in HEIGHTS])
    path = tmp_path / "002.dcm"
    path.write_bytes(gzip.compress(path.read_bytes())[:-40])
    with pytest.raises(UserError, match=r"002\.dcm is a damaged or cut-off"):
        open_case(tmp_path)


def test_a_series_that_dcm2niix_gives_up_on_is_read_from_its_headers(tmp_path, monkeypatch):
    write_classic(tmp_path, [mr_slice(height, RescaleSlope=1, RescaleIntercept=-50) for height in HEIGHTS])
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 1, "Unsupported"))
    [volume] = open_case(tmp_path).volumes
    np.testing.assert_allclose(levels_of(volume), -50, atol=0.7)
    assert (volume.acquisition["EchoTime"], volume.acquisition["Modality"]) == (0.01, "MR")


@pytest.mark.parametrize(("status", "printed"), [(-9, ""), (-6, "what():  std::bad_alloc")])
def test_dcm2niix_running_out_of_memory_is_named(tmp_path, monkeypatch, status, printed):
    write_classic(tmp_path, [mr_slice(0)])
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], status, printed))
    with pytest.raises(UserError, match="not enough memory"):
        open_case(tmp_path)


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_classic(tmp_path, [mr_slice(0)])
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(UserError, match=r"temporary folder .*: No space left on device"):
        open_case(tmp_path)


def test_a_converted_series_that_does_not_fit_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    write_classic(tmp_path, [mr_slice(2 * index) for index in range(40)])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"temporary folder .*: File too large"):
            open_case(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
