"""What lies beside and above an image: b-values, directions, and inherited sidecars. And the time between frames."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import mrigui
from mrigui.scans.volume import Gradients, Kind
from tests.helpers import ramp, save_nifti

GRADIENTS = Gradients((0, 1000, 1000, 2500.5), ((0, 0, 0), (1, 0, 0), (0, -0.6, 0.8), (0.28, 0.96, 0)))
BVAL = "0 1000 1000 2500.5\n"
BVEC = "0 1 0 0.28\n0 0 -0.6 0.96\n0 0 0.8 0\n"


def read(path):
    [volume] = mrigui.open_case(path).volumes
    return volume


def series(path, bval=BVAL, bvec=BVEC):
    save_nifti(path, ramp((4, 5, 6, 4)))
    for suffix, text in ((".bval", bval), (".bvec", bvec)):
        if text:
            path.with_suffix(suffix).write_text(text)
    return path


def timed(path, step, unit):
    image = nib.Nifti1Image(ramp((4, 5, 6, 3)), np.eye(4))
    image.header.set_zooms((1, 1, 1, step))
    image.header.set_xyzt_units("mm", unit)
    nib.save(image, path)
    return path


@pytest.mark.parametrize("bvec", [BVEC, "nan nan nan\r\n1 0 0\r\n0 -.6 .8\r\n.28 .96 0\r\n\r\n"])
def test_convert_keeps_b_values_and_directions(cli, tmp_path, bvec):
    volume = read(series(tmp_path / "dwi.nii", bvec=bvec))
    assert (volume.gradients, volume.notes) == (GRADIENTS, ())
    assert cli("convert", tmp_path / "dwi.nii", "-o", tmp_path / "out")[0] == 0
    assert [(tmp_path / "out" / name).read_text() for name in ("dwi.bval", "dwi.bvec")] == [BVAL, BVEC]


@pytest.mark.parametrize(
    ("bval", "bvec", "kept", "note"),
    [
        ("0 1000", "", None, "b-values is 2, and that of the scan's frames is 4"),
        ("a b c d", "", None, "not a table of numbers"),
        ("", BVEC, None, "no b-values"),
        (BVAL, "0 1\n0 0\n0 0", Gradients(GRADIENTS.b_values), "one direction for each"),
    ],
)
def test_a_table_that_does_not_fit_is_left_out_and_said(tmp_path, bval, bvec, kept, note):
    volume = read(series(tmp_path / "dwi.nii", bval, bvec))
    assert volume.gradients == kept
    assert note in volume.notes[0]


def test_gradients_that_no_longer_hold_are_not_left_beside_a_file(tmp_path):
    volume = read(series(tmp_path / "dwi.nii"))
    flipped = replace(volume, voxels=volume.voxels[:, ::-1], affine=np.diag([1.0, -1, 1, 1]))
    for changed, expected in [
        (flipped, Gradients(GRADIENTS.b_values)),
        (replace(volume, voxels=volume.voxels[..., :2]), None),
        (volume.derive(volume.voxels, "error", Kind.MAP), None),
    ]:
        mrigui.save(volume, tmp_path / "new.nii")
        assert read(tmp_path / "new.nii").gradients == GRADIENTS
        mrigui.save(changed, tmp_path / "new.nii")
        again = read(tmp_path / "new.nii")
        assert (again.gradients, again.notes) == (expected, ())


def test_an_inputs_own_gradients_are_never_changed(tmp_path):
    volume = read(series(tmp_path / "dwi.nii"))
    with pytest.raises(mrigui.UserError, match=r"dwi\.bval is one of the inputs"):
        mrigui.save(replace(volume, voxels=volume.voxels[..., 0]), tmp_path / "dwi.nii.gz")
    assert not (tmp_path / "dwi.nii.gz").exists()
    mrigui.save(volume, tmp_path / "dwi.nii.gz")
    assert (tmp_path / "dwi.bval").read_text() == BVAL


@pytest.mark.parametrize(
    ("step", "unit", "seconds"),
    [(2.5, "sec", 2.5), (800, "msec", 0.8), (2.5, None, 2.5), (1, None, None), (2000, None, None), (3, "hz", None)],
)
def test_the_time_between_frames_outlives_the_header(tmp_path, step, unit, seconds):
    volume = read(timed(tmp_path / "a.nii", step, unit))
    mrigui.save(replace(volume, header=None), tmp_path / "b.nii")
    assert volume.frame_seconds == read(tmp_path / "b.nii").frame_seconds == seconds


def test_a_changed_time_between_frames_is_saved_and_mgz_gives_one(tmp_path):
    mrigui.save(replace(read(timed(tmp_path / "a.nii", 800, "msec")), frame_seconds=3), tmp_path / "b.nii")
    header = nib.load(tmp_path / "b.nii").header
    assert (header.get_zooms()[3], header.get_xyzt_units()) == (3, ("mm", "sec"))
    image = nib.MGHImage(ramp((4, 5, 6, 3)), np.eye(4))
    image.header["tr"] = 1500
    nib.save(image, tmp_path / "c.mgz")
    assert read(tmp_path / "c.mgz").frame_seconds == 1.5


@pytest.mark.parametrize("with_form", [False, True])
def test_an_unknown_voxel_size_is_saved_in_a_valid_header_and_stays_unknown(tmp_path, with_form):
    image = nib.Nifti1Image(ramp(), None)
    image.header["qform_code"] = with_form
    image.header["pixdim"][1:4] = 0
    nib.save(image, tmp_path / "a.nii")
    np.save(tmp_path / "b.npy", ramp())
    for name in ("a.nii", "b.npy"):
        mrigui.save(read(tmp_path / name), tmp_path / "c.nii")
        stored = nib.Nifti1Header((tmp_path / "c.nii").read_bytes()[:348], check=False)
        assert stored["pixdim"][1:4].tolist() == [1, 1, 1]
        assert (read(tmp_path / name).calibrated, read(tmp_path / "c.nii").calibrated) == (False, False)


def test_sidecars_and_gradients_are_inherited_and_the_nearest_counts(tmp_path, monkeypatch):
    scan = series(tmp_path / "set/sub-01/ses-2/dwi/sub-01_ses-2_acq-fast_dwi.nii", bval="", bvec=BVEC)
    sidecars = {
        "dwi.json": {"Above": "the data set"},
        "set/dwi.json": {"EchoTime": 1, "RepetitionTime": 1, "FlipAngle": 90, "PatientID": "anonymous"},
        "set/acq-fast_dwi.json": {"EchoTime": 2, "RepetitionTime": 2},
        "set/acq-slow_dwi.json": {"Other": "acquisition"},
        "set/T1w.json": {"Other": "contrast"},
        "set/sub-01/sub-01_dwi.json": {"RepetitionTime": 3, "InversionTime": 3},
        "set/sub-01/ses-2/dwi/sub-01_ses-2_dwi.json": {"Other": "image"},
        "set/sub-01/ses-2/dwi/sub-01_ses-2_acq-fast_dwi.json": {"InversionTime": 4},
    }
    for name, fields in sidecars.items():
        (tmp_path / name).write_text(json.dumps(fields))
    series(scan.with_name("sub-01_ses-2_dwi.nii"), bval="1 2 3 4")
    (tmp_path / "set/dwi.bval").write_text(BVAL)
    (tmp_path / "set/dwi.bvec").write_text("1 1 1 1\n" * 3)
    monkeypatch.chdir(scan.parent)
    for volume in (read(scan), read(scan.name)):
        assert volume.acquisition == {"EchoTime": 2, "RepetitionTime": 3, "FlipAngle": 90, "InversionTime": 4}
        assert (volume.gradients, volume.patient.id, volume.notes) == (GRADIENTS, "sub-01", ())
        assert tmp_path / "set/dwi.bval" in volume.sources
