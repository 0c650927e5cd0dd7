"""What a scan's voxels are is told from its headers and its name, and results keep it."""

import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom.uid import CTImageStorage

import mrigui
from mrigui.clinic.export import write_series as write_exported
from mrigui.scans.content import content_of
from mrigui.scans.volume import Content, Gradients, Kind, Volume
from tests.dicom import as_dicom
from tests.helpers import ramp, save_nifti, write_series


def opened_series(folder, image_type, **tags):
    write_series(folder, slices=3, ImageType=image_type.split("\\"), **tags)
    [volume] = mrigui.open_case(folder).volumes
    return volume


@pytest.mark.parametrize(
    ("image_type", "description", "content"),
    [
        (r"ORIGINAL\PRIMARY\M\ND", "T2 map", Content.MAGNITUDE),
        (r"DERIVED\PRIMARY\M\DIS2D", "se_T2map", Content.MAGNITUDE),
        (r"DERIVED\SECONDARY\MPR\CSA MPR", "T1 cor", Content.MAGNITUDE),
        (r"DERIVED\PRIMARY\DIFFUSION\TRACEW", "dwi", Content.MAGNITUDE),
        (r"DERIVED\PRIMARY\DIXON\IN_PHASE", "vibe", Content.MAGNITUDE),
        (r"DERIVED\PRIMARY\DIXON\OUT_OF_PHASE", "vibe", Content.MAGNITUDE),
        (r"ORIGINAL\PRIMARY\T2\NONE", "T2 arterial phase", Content.MAGNITUDE),
        (r"ORIGINAL\PRIMARY\P\ND", "gre", Content.PHASE),
        (r"ORIGINAL\PRIMARY\R_IR\R\IR", "ir", Content.REAL),
        (r"ORIGINAL\PRIMARY\I_IR\I\IR", "ir", Content.IMAGINARY),
        (r"DERIVED\PRIMARY\DIFFUSION\ADC\ND", "dwi", Content.MAP),
        (r"DERIVED\PRIMARY\T1 MAP\ND", "molli", Content.MAP),
        (r"ORIGINAL\PRIMARY\T2_UNSPECIFIED\T2\UNSPECIFIED", "grase", Content.MAP),
        (r"DERIVED\SECONDARY\PROCESSED", "Apparent Diffusion Coefficient (mm2/s)", Content.MAP),
        (r"DERIVED\SECONDARY\PROCESSED", "T2* Map [ms]", Content.MAP),
        (r"DERIVED\PRIMARY\FLIP ANGLE MAP\ND", "tfl", Content.TRANSMIT_FIELD),
        (r"ORIGINAL\PRIMARY\M_B1\M\B1", "dream", Content.TRANSMIT_FIELD),
    ],
)
def test_dicom_says_what_it_holds_and_a_result_says_the_same(tmp_path, image_type, description, content):
    scan = opened_series(tmp_path / "in", image_type, SeriesDescription=description)
    assert scan.content is content
    write_exported(as_dicom(scan.derive(scan.voxels, "denoised"), "my ADC"), tmp_path / "out", ())
    [again] = mrigui.open_case(tmp_path / "out").volumes
    assert again.content is content


@pytest.mark.parametrize(("code", "content"), [(0, Content.MAGNITUDE), (1, Content.PHASE), (3, Content.IMAGINARY)])
def test_ge_says_it_in_a_private_field(tmp_path, code, content):
    def mark(header, _):
        header.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", code)

    scan = opened_series(tmp_path, r"ORIGINAL\PRIMARY\OTHER", edit=mark, Manufacturer="GE MEDICAL SYSTEMS")
    assert scan.content is content
    assert content_of(replace(scan, acquisition={}, content=Content.MAGNITUDE)) is content


@pytest.mark.parametrize(
    ("name", "sidecar", "content"),
    [
        ("sub-01_part-mag_T2starw", {}, Content.MAGNITUDE),
        ("sub-b1_T1w", {}, Content.MAGNITUDE),
        ("T1_B1_corrected", {}, Content.MAGNITUDE),
        ("vfa_high_FA", {}, Content.MAGNITUDE),
        ("T1map_TI400", {}, Content.MAGNITUDE),
        ("t1_in_phase", {}, Content.MAGNITUDE),
        ("patient7_CT", {}, Content.MAGNITUDE),
        ("t1_real", {}, Content.MAGNITUDE),
        ("scan", {"Modality": "T1w", "ImageType": 3}, Content.MAGNITUDE),
        ("sub-01_part-phase_T2starw", {}, Content.PHASE),
        ("sub-01_phasediff", {}, Content.PHASE),
        ("sub-01_inv-1_part-real_IRT1", {}, Content.REAL),
        ("sub-01_inv-1_part-imag_IRT1", {}, Content.IMAGINARY),
        ("sub-01_T2map", {"ImageType": ["ORIGINAL", "PRIMARY", "M"], "EchoTime": 0.01}, Content.MAP),
        ("dwi_ADC_denoised", {}, Content.MAP),
        ("sub-01_TB1map", {}, Content.TRANSMIT_FIELD),
        ("b1_resampled", {}, Content.TRANSMIT_FIELD),
        ("sub-01_RB1map", {}, Content.RECEIVE_FIELD),
        ("head", {"Modality": "CT"}, Content.CT),
        ("head", {"Modality": "PT"}, Content.OTHER_MODALITY),
    ],
)
def test_a_name_or_a_sidecar_says_what_a_file_holds(tmp_path, name, sidecar, content):
    save_nifti(tmp_path / f"{name}.nii", ramp())
    (tmp_path / f"{name}.json").write_text(json.dumps(sidecar))
    assert mrigui.open_case(tmp_path).volumes[0].content is content


def test_a_word_with_two_meanings_counts_where_the_voxels_agree():
    assert content_of(Volume(ramp() - 1000, np.eye(4), "head_CT")) is Content.CT
    assert content_of(Volume(ramp() / ramp().max(), np.eye(4), "dti_FA")) is Content.MAP


def test_a_ct_goes_back_as_ct_and_a_pet_not_at_all(tmp_path):
    scan = opened_series(tmp_path / "ct", r"ORIGINAL\PRIMARY\AXIAL", Modality="CT", SOPClassUID=CTImageStorage)
    result = scan.derive(scan.voxels - np.float32(1000), "denoised")
    [first, *_] = write_exported(as_dicom(result, "denoise"), tmp_path / "out", ())
    header = pydicom.dcmread(first)
    assert (header.Modality, header.SOPClassUID, header.RescaleType) == ("CT", CTImageStorage, "HU")
    assert "EchoTime" not in header
    np.testing.assert_allclose(mrigui.open_case(tmp_path / "out").volumes[0].voxels, result.voxels, atol=0.1)
    pet = opened_series(tmp_path / "pet", r"ORIGINAL\PRIMARY", Modality="PT")
    with pytest.raises(mrigui.UserError, match="comes from a PT scan"):
        as_dicom(pet.derive(pet.voxels, "denoised"), "denoise")


def test_a_result_keeps_what_is_known_of_the_frames_only_if_it_has_them():
    gradients = Gradients((0, 1000))
    scan = Volume(ramp((4, 4, 4, 2)), np.eye(4), content=Content.REAL, gradients=gradients, frame_seconds=2)

    def kept(voxels, kind=Kind.IMAGE):
        result = scan.derive(voxels, "result", kind)
        return result.content, result.gradients, result.frame_seconds

    assert kept(np.zeros((4, 4, 8, 2))) == (Content.REAL, gradients, 2)
    assert kept(scan.frame(0)) == (Content.REAL, None, None)
    assert kept(np.zeros((4, 4, 4, 6))) == (Content.REAL, None, None)
    assert kept(scan.voxels, Kind.MAP) == (Content.MAP, None, 2)
    assert kept(scan.frame(0), Kind.LABELS) == (Content.MAP, None, None)
