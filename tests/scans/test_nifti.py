import gzip
import json

import nibabel as nib
import numpy as np
import pytest

from mrigui.errors import UserError
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.opening import open_case
from mrigui.scans.volume import Kind, Origin
from tests.helpers import oblique_affine, ramp, save_nifti


def read(path):
    [volume] = open_case(path).volumes
    return volume


def with_header(path, **fields):
    """Change a stored header without nibabel's repairs."""
    content = path.read_bytes()
    header = nib.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


@pytest.mark.parametrize(
    ("saved", "renamed", "stem"),
    [("a.nii.gz", "Tête de l'œuf.v2.NII.GZ", "Tête de l'œuf.v2"), ("a.nii", "A.Nii", "A"), ("a.mgz", "b c.MGZ", "b c")],
)
def test_any_name_opens(tmp_path, saved, renamed, stem):
    volume = read(save_nifti(tmp_path / saved, ramp(), oblique_affine()).rename(tmp_path / renamed))
    assert (volume.name, volume.notes) == (stem, ())
    np.testing.assert_array_equal(volume.voxels, ramp())
    np.testing.assert_allclose(volume.affine, oblique_affine(), atol=1e-4)


def test_a_pair_opens_once_from_either_file_or_its_folder(tmp_path):
    nib.save(nib.Nifti1Pair(ramp(), np.eye(4)), tmp_path / "a.hdr")
    for path in (tmp_path / "a.hdr", tmp_path / "a.img", tmp_path):
        np.testing.assert_array_equal(read(path).voxels, ramp())
    (tmp_path / "a.img").unlink()
    with pytest.raises(UserError, match=r"a\.img"):
        read(tmp_path / "a.hdr")


def test_contradicting_forms_are_said_and_both_are_written_back(tmp_path):
    image = nib.Nifti1Image(ramp(), oblique_affine())
    image.set_qform(np.eye(4), "scanner")
    image.header["descrip"] = "Jane Doe"
    nib.save(image, tmp_path / "a.nii")
    volume = read(tmp_path / "a.nii")
    assert "qform and sform disagree" in volume.notes[0]
    write_nifti(volume.derive(volume.voxels * 2, "double"), tmp_path / "b.nii")
    written = nib.load(tmp_path / "b.nii")
    np.testing.assert_allclose(written.get_qform(), np.eye(4), atol=1e-6)
    np.testing.assert_allclose(written.get_sform(), oblique_affine(), atol=1e-5)
    assert b"Jane" not in (tmp_path / "b.nii").read_bytes()
    assert read(tmp_path / "b.nii").origin is Origin.COMPUTED


def test_unknown_geometry_is_said_and_stays_unknown_in_a_result(tmp_path):
    path = with_header(
        save_nifti(tmp_path / "a.nii", ramp()), sform_code=0, qform_code=0, pixdim=[1, 0, 0, 0, 1, 1, 1, 1]
    )
    write_nifti(read(path), tmp_path / "b.nii")
    for volume in (read(path), read(tmp_path / "b.nii")):
        assert not volume.oriented
        assert not volume.calibrated
        assert len(volume.notes) == 2


def test_metres_become_millimetres(tmp_path):
    path = with_header(save_nifti(tmp_path / "a.nii", ramp(), np.diag([0.002, 0.002, 0.002, 1])), xyzt_units=1)
    np.testing.assert_allclose(read(path).spacing, 2, rtol=1e-6)


@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 1), (6, 7, 8, 1), (6, 7, 8, 3), (6, 7, 8, 1, 3)])
def test_any_number_of_axes_is_written_back_as_it_came(tmp_path, shape):
    write_nifti(read(save_nifti(tmp_path / "a.nii", ramp(shape))), tmp_path / "b.nii.gz")
    np.testing.assert_array_equal(nib.load(tmp_path / "b.nii.gz").get_fdata(), ramp(shape))


def test_scaled_complex_and_nan_voxels(tmp_path):
    scaled = with_header(save_nifti(tmp_path / "a.nii", ramp(dtype=np.int16)), scl_slope=0.5, scl_inter=-3)
    np.testing.assert_array_equal(read(scaled).voxels, ramp() / 2 - 3)
    volume = read(save_nifti(tmp_path / "b.nii", (ramp() * (3 + 4j)).astype(np.complex64)))
    np.testing.assert_allclose(volume.voxels, 5 * ramp(), rtol=1e-6)
    assert "magnitude" in volume.notes[0]
    assert "2 of 336 voxels are NaN" in read(save_nifti(tmp_path / "c.nii", np.where(ramp() < 3, np.nan, 1))).notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sidecar_gives_parameters_but_keeps_no_name(tmp_path, encoding):
    (tmp_path / "a.json").write_text(json.dumps({"EchoTime": 0.01, "PatientName": "Doe^Jane"}), encoding)
    volume = read(save_nifti(tmp_path / "a.nii.gz", ramp()))
    assert (volume.acquisition, volume.patient.name) == ({"EchoTime": 0.01}, "Doe, Jane")
    assert "Doe" not in repr(volume)


def test_a_broken_sidecar_is_said(tmp_path):
    (tmp_path / "a.json").write_text("{'EchoTime': 1}")
    assert "a.json was left out" in read(save_nifti(tmp_path / "a.nii", ramp())).notes[0]


def test_labels_keep_their_names(tmp_path, heads):
    volume = read(heads / "labels" / "synthetic01.nii.gz")
    assert (volume.kind, volume.origin, volume.labels[5]) == (Kind.LABELS, Origin.SYNTHETIC, "white matter")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mgz"])
@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.5, 0.9])
def test_a_cut_off_file_is_refused_by_name(tmp_path, name, share):
    path = save_nifti(tmp_path / name, np.random.default_rng(0).random((12, 12, 12), np.float32))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=rf"{name} is (empty|cut off|damaged)"):
        read(path)


def test_a_changed_byte_in_a_compressed_file_is_noticed(tmp_path):
    content = bytearray(gzip.compress(save_nifti(tmp_path / "a.nii", ramp((30, 30, 30))).read_bytes(), 0))
    content[50_000] ^= 1
    (tmp_path / "b.nii.gz").write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        read(tmp_path / "b.nii.gz")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dim": [3, 30000, 30000, 30000, 1, 1, 1, 1]}, "past the limit of 2,000,000,000"),
        ({"dim": [3, 1200, 1200, 1200, 1, 1, 1, 1]}, "cut off"),
        ({"dim": [3, 6, -7, 8, 1, 1, 1, 1]}, "holds no image"),
        ({"srow_x": [0, 0, 0, 0]}, "not invertible"),
        ({"srow_x": [np.nan, 0, 0, 0]}, "not invertible"),
        ({"datatype": 77}, "damaged"),
    ],
)
def test_a_wrong_header_is_refused(tmp_path, fields, cause):
    with pytest.raises(UserError, match=cause):
        read(with_header(save_nifti(tmp_path / "a.nii", ramp()), **fields))


@pytest.mark.parametrize("name", ["a.nii", "a.mgh", "a.npy"])
def test_random_damage_to_a_header_is_never_a_crash(tmp_path, name):
    path, rng, refused = tmp_path / name, np.random.default_rng(0), 0
    np.save(path, ramp()) if name == "a.npy" else save_nifti(path, ramp())
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(300):
        content = whole.copy()
        content[rng.integers(0, 340 if name == "a.nii" else 100, 4)] = rng.integers(0, 256, 4)
        path.write_bytes(content.tobytes())
        try:
            assert read(path).voxels.ndim in (3, 4)
        except UserError:
            refused += 1
    assert refused > 10
