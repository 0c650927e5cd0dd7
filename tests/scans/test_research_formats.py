"""NRRD, MetaImage, PAR/REC, MINC and AFNI. The headers are typed here, or are among nibabel's samples."""

import gzip
import json
import shutil
import zipfile
import zlib
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import mrigui
from mrigui.scans.datasets.entries import find_entries
from mrigui.scans.datasets.scan_sets import for_testing, labelled_cases
from mrigui.scans.opening import open_scans
from mrigui.scans.volume import Content, Kind
from mrigui.workflow.case_input import CaseInput
from tests.helpers import save_nifti

SAMPLES = Path(nib.__file__).parent / "tests/data"
PHANTOM = "phantom_EPI_asc_CLEAR_2_1"
VOXELS = np.arange(4 * 5 * 6, dtype="<i2").reshape(4, 5, 6) + 100
SERIES = np.stack([VOXELS, 2 * VOXELS, 3 * VOXELS], axis=-1)
AFFINE = np.array([[0, -3, 0, -10], [-2, 0, 0, -20], [0, 0, 4, 30], [0, 0, 0, 1]])
LPS = "space: left-posterior-superior\nspace origin: (10,20,30)\n"
AXES = "(0,2,0) (3,0,0) (0,0,4)"
META = "ElementSpacing = 2 3 4\nOffset = 10 20 30\nTransformMatrix = 0 1 0 1 0 0 0 0 1\n"


def read(path):
    [volume] = mrigui.open_case(path).volumes
    return volume


def nrrd(path, fields=f"{LPS}space directions: {AXES}\n", voxels=VOXELS, encoding="raw"):
    sizes = " ".join(map(str, voxels.shape))
    header = f"NRRD0005\ntype: short\ndimension: {voxels.ndim}\nsizes: {sizes}\nendian: little\n"
    header += f"encoding: {encoding}\n{fields}"
    data = gzip.compress(voxels.tobytes("F")) if encoding == "gzip" else voxels.tobytes("F")
    if path.suffix == ".nhdr":
        path.with_suffix(".raw").write_bytes(data)
        path.write_text(f"{header}data file: {path.stem}.raw\n")
    else:
        path.write_bytes(f"{header}\n".encode() + data)
    return path


def meta(path, fields=META, voxels=VOXELS, packed=False):
    sizes = " ".join(map(str, voxels.shape))
    header = f"ObjectType = Image\nNDims = {voxels.ndim}\nDimSize = {sizes}\nBinaryData = True\n"
    header += f"ElementType = MET_SHORT\n{fields}"
    data = voxels.tobytes("F")
    if packed:
        data = zlib.compress(data)
        header += f"CompressedData = True\nCompressedDataSize = {len(data)}\n"
    if path.suffix == ".mhd":
        path.with_suffix(".raw").write_bytes(data)
        path.write_text(f"{header}ElementDataFile = {path.stem}.raw\n")
    else:
        path.write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + data)
    return path


def samples(folder, pattern):
    return [Path(shutil.copy(path, folder)) for path in sorted(SAMPLES.glob(pattern))]


def par_with_rec(folder, name):
    """One of nibabel's headers, with images that each hold their own number in the REC file."""
    [path] = samples(folder, f"{name}.PAR")
    with path.open() as text:
        _, lines = nib.parrec.parse_PAR_header(text)
    np.arange(len(lines), dtype="<u2").repeat(lines["recon resolution"][0].prod()).tofile(path.with_suffix(".REC"))
    return path, lines


WRITERS = {
    "a.nrrd": nrrd,
    "a.nhdr": nrrd,
    "packed.nrrd": lambda path: nrrd(path, encoding="gzip"),
    "ras.nrrd": lambda path: nrrd(
        path, "space: RAS\nspace origin: (-10,-20,30)\nspace directions: (0,-2,0) (-3,0,0) (0,0,4)\n"
    ),
    "cm.nrrd": lambda path: nrrd(
        path,
        'space: LPS\nspace units: "cm" "cm" "cm"\nspace origin: (1,2,3)\n'
        "space directions: (0,.2,0) (.3,0,0) (0,0,.4)\n",
    ),
    "a.mha": meta,
    "a.mhd": meta,
    "packed.mha": lambda path: meta(path, packed=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_convert_puts_each_voxel_where_the_header_says(cli, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert cli("convert", tmp_path, "-o", tmp_path / "out")[::2] == (0, "")
    [converted] = map(nib.load, (tmp_path / "out").glob("*.nii.gz"))
    assert Path(converted.get_filename()).name == f"{Path(name).stem}.nii.gz"
    np.testing.assert_array_equal(converted.dataobj, VOXELS)
    np.testing.assert_allclose(converted.affine, AFFINE, atol=1e-5)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_off_is_refused_in_one_line(tmp_path, name):
    data = read(WRITERS[name](tmp_path / name)).sources[-1]
    data.write_bytes(data.read_bytes()[:-30])
    with pytest.raises(mrigui.UserError, match=rf"^[^\n]*{name} is damaged or cut off[^\n]*$"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("fields", "stored", "seconds"),
    [
        (f"kinds: list domain domain domain\nspace directions: none {AXES}\n", np.moveaxis(SERIES, 3, 0), None),
        (f"kinds: domain domain domain list\nspace directions: {AXES} none\n", SERIES, None),
        (f"space directions: {AXES} none\n", SERIES, None),
        (
            f"kinds: space space space time\nspace directions: {AXES} none\n"
            'spacings: nan nan nan 800\nunits: "" "" "" "ms"\n',
            SERIES,
            0.8,
        ),
    ],
)
def test_an_nrrd_series_has_its_frames_last(tmp_path, fields, stored, seconds):
    volume = read(nrrd(tmp_path / "a.nrrd", LPS + fields, stored))
    np.testing.assert_array_equal(volume.voxels, SERIES)
    np.testing.assert_allclose(volume.affine, AFFINE)
    assert volume.frame_seconds == seconds


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_a_series_that_itk_wrote_keeps_its_place_and_its_time(tmp_path, name):
    frame = sitk.GetImageFromArray(VOXELS.T)
    frame.SetSpacing((2, 3, 4))
    frame.SetOrigin((10, 20, 30))
    frame.SetDirection((0, 1, 0, 1, 0, 0, 0, 0, 1))
    sitk.WriteImage(sitk.JoinSeries([frame, 2 * frame, 3 * frame], 0, 2.5), tmp_path / name)
    volume = read(tmp_path / name)
    np.testing.assert_array_equal(volume.voxels, SERIES)
    np.testing.assert_allclose(volume.affine, AFFINE)
    assert (volume.frame_seconds, volume.notes) == (2.5, ())


def test_nrrd_diffusion_directions_follow_the_measurement_frame_and_the_voxel_axes(tmp_path):
    fields = (
        f"{LPS}kinds: domain domain domain list\nspace directions: {AXES} none\n"
        "measurement frame: (0,0,1) (1,0,0) (0,1,0)\nDWMRI_b-value:=1000\n"
        "DWMRI_gradient_0000:=0 0 0\nDWMRI_gradient_0001:=1 0 0\nDWMRI_gradient_0002:=0 0.3 0.4\n"
    )
    gradients = read(nrrd(tmp_path / "a.nrrd", fields, SERIES)).gradients
    assert gradients.b_values == (0, 1000, 250)
    # The first is superior, which is the third axis. The other is 0.6 left, the second axis, and 0.8 posterior.
    np.testing.assert_allclose(gradients.directions, [(0, 0, 0), (0, 0, 1), (0.8, 0.6, 0)])


def test_a_slicer_segmentation_has_its_names_and_a_label_map_for_each_layer(tmp_path):
    fields = f"{LPS}kinds: list domain domain domain\nspace directions: none {AXES}\n"
    for number, (name, layer, value) in enumerate([("oedema", 0, 2), ("whole", 1, 1)]):
        fields += f"Segment{number}_Name:={name}\nSegment{number}_Layer:={layer}\nSegment{number}_LabelValue:={value}\n"
    layers = np.array([2 * (VOXELS > 200), VOXELS > 150], "<i2")
    volumes = mrigui.open_case(nrrd(tmp_path / "a.seg.nrrd", fields, layers)).volumes
    found = [(volume.name, volume.kind, volume.labels) for volume in volumes]
    assert found == [("a", Kind.LABELS, {2: "oedema"}), ("a_layer2", Kind.LABELS, {1: "whole"})]
    np.testing.assert_array_equal([volume.voxels for volume in volumes], layers)


def test_what_a_header_leaves_open_is_unknown(tmp_path):
    spaced = [nrrd(tmp_path / "a.nrrd", "spacings: 2 3 4\n"), meta(tmp_path / "a.mha", "ElementSpacing = 2 3 4\n")]
    for volume in map(read, spaced):
        assert (volume.oriented, volume.calibrated, volume.spacing.tolist()) == (False, True, [2, 3, 4])
    for volume in map(read, [nrrd(tmp_path / "b.nrrd", ""), meta(tmp_path / "b.mha", "")]):
        assert (volume.oriented, volume.calibrated, len(volume.notes)) == (False, False, 2)


def test_a_metaimage_has_its_intensity_scale_and_its_dicom_fields(tmp_path):
    fields = "ElementToIntensityFunctionSlope = 0.5\nElementToIntensityFunctionOffset = -7\n0018|0081 = 80\n"
    volume = read(meta(tmp_path / "a.mha", META + fields))
    np.testing.assert_array_equal(volume.voxels, VOXELS / 2 - 7)
    assert volume.acquisition == {"EchoTime": 0.08}


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_a_header_and_its_data_are_one_scan_however_they_are_chosen(tmp_path, name):
    header = WRITERS[name](tmp_path / name)
    data = tmp_path / "a.raw"
    for chosen in ([data], [header, data], [data, header]):
        opened = open_scans(chosen)
        assert ([volume.sources for volume in opened.cases[0].volumes], opened.problems) == ([(header, data)], [])
    assert set(CaseInput.at(header).files) == {header, data}
    data.unlink()
    with pytest.raises(mrigui.UserError, match=r"data file a\.raw is not beside it"):
        read(header)


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_a_data_file_outside_the_headers_folder_is_refused(tmp_path, name):
    text = WRITERS[name](tmp_path / name).read_text()
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / name).write_text(text.replace("a.raw", "../a.raw"))
    with pytest.raises(mrigui.UserError, match="outside its own folder"):
        read(tmp_path / "inner" / name)


def test_other_files_with_these_endings_do_not_spoil_a_folder(tmp_path):
    save_nifti(tmp_path / "bold.nii", VOXELS)
    (tmp_path / "bold_mcf.par").write_text("0.001 0.002 0 0.1 0.2 0.3\n")
    (tmp_path / "physio.raw").write_bytes(b"1234")
    assert read(tmp_path).name == "bold"
    assert [entry.name for entry in find_entries(tmp_path)] == ["bold"]


def test_a_training_set_may_be_in_these_formats(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    truth = (VOXELS > 180).astype("<i2")
    meta(tmp_path / "images/a.mhd")
    nrrd(tmp_path / "labels/a.seg.nrrd", voxels=truth)
    labelled = labelled_cases(for_testing(tmp_path))
    [case] = labelled.cases
    assert (case.name, labelled.problems) == ("a", [])
    np.testing.assert_array_equal(case.images[0].read()[0].voxels, VOXELS)
    np.testing.assert_array_equal(case.labels.read()[0].voxels, truth)


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # nibabel.load leaves a REC file open
@pytest.mark.parametrize("pattern", [f"{PHANTOM}.*", "example4d+orig.*", "scaled+tlrc.*", "small.mnc", "minc2_1_s*"])
def test_nibabels_samples_have_the_values_and_the_place_that_it_gives(tmp_path, pattern):
    files = samples(tmp_path, pattern)
    [header] = [file for file in files if file.suffix in (".PAR", ".HEAD", ".mnc")]
    expected = nib.load(header)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in files:
            archive.write(file, file.name)
    for path in (*files, tmp_path, tmp_path / "all.zip"):
        volume = read(path)
        np.testing.assert_allclose(volume.voxels, expected.get_fdata().squeeze(), rtol=1e-6)
        np.testing.assert_allclose(volume.affine, expected.affine)
        assert volume.name == header.stem


def test_par_parameters_and_the_time_between_frames_reach_the_converted_file(cli, tmp_path):
    header, _ = samples(tmp_path, f"{PHANTOM}.*")
    assert cli("convert", header, "-o", tmp_path / "out")[0] == 0
    fields = json.loads((tmp_path / f"out/{PHANTOM}.json").read_text())
    assert [fields[key] for key in ("RepetitionTime", "EchoTime", "FlipAngle")] == [2, 0.03, 90]
    assert nib.load(tmp_path / f"out/{PHANTOM}.nii.gz").header.get_zooms() == (3.75, 3.75, 8, 2)


def test_each_echo_and_each_part_of_a_par_file_is_a_scan(tmp_path):
    path, lines = par_with_rec(tmp_path, "T1_3echo_mag_real_imag_phase")
    volumes = {volume.name.removeprefix(path.stem): volume for volume in mrigui.open_case(path).volumes}
    assert set(volumes) == {f"_e{echo}{part}" for echo in "123" for part in ("", "_real", "_imaginary", "_ph")}
    own = np.sort(lines[(lines["echo number"] == 2) & (lines["image_type_mr"] == 3)], order="slice number")
    expected = own["index in REC file"] * own["rescale slope"] + own["rescale intercept"]
    phase = volumes["_e2_ph"]
    np.testing.assert_allclose(phase.voxels[0, 0], expected, rtol=1e-5)
    assert (phase.content, phase.acquisition["EchoTime"]) == (Content.PHASE, pytest.approx(own["echo_time"][0] / 1000))


def test_par_diffusion_directions_are_those_of_dcm2niix(tmp_path):
    volume = read(par_with_rec(tmp_path, "DTI")[0])
    assert volume.gradients.b_values == (0, *[1000] * 7)
    # dcm2niix stores the scan as LAS, and gives (-0.36, 0.66, -0.65). FSL reads LPS as RPS.
    assert nib.aff2axcodes(volume.affine) == ("L", "P", "S")
    np.testing.assert_allclose(volume.gradients.directions[1], (0.36, -0.66, -0.65), atol=0.01)


def test_a_scanners_map_and_a_stopped_scan_are_read(tmp_path):
    path, _ = par_with_rec(tmp_path, "ADC_Map")
    assert (read(path).shape[2], read(path).acquisition["ImageType"][-1]) == (22, "MAP")
    stopped = read(samples(tmp_path, "phantom_truncated.*")[0])
    assert (stopped.frames, stopped.notes) == (3, ("It has 3 of the 4 dynamics that its header announces.",))


@pytest.mark.parametrize("name", ["ADC_Map", PHANTOM])
def test_a_par_file_that_lacks_a_slice_is_refused(tmp_path, name):
    path, _ = par_with_rec(tmp_path, name)
    lines = path.read_text().splitlines()
    last_image = max(index for index, line in enumerate(lines) if line.strip()[:1].isdigit())
    path.write_text("\n".join(lines[:last_image]))
    with pytest.raises(mrigui.UserError, match="some of its slices are missing"):
        read(path)


@pytest.mark.parametrize("name", ["minc1_4d.mnc", "minc2_4d.mnc"])
def test_a_minc_series_has_time_last_packed_or_not(tmp_path, name):
    expected = nib.load(SAMPLES / name)
    (tmp_path / "a.mnc.gz").write_bytes(gzip.compress((SAMPLES / name).read_bytes()))
    for volume in map(read, [SAMPLES / name, tmp_path / "a.mnc.gz"]):
        np.testing.assert_allclose(volume.voxels, np.moveaxis(expected.get_fdata(), 0, 3), rtol=1e-6)
        np.testing.assert_allclose(volume.affine, expected.affine)
        assert volume.frame_seconds == 1


def test_minc_gives_its_parameters(tmp_path):
    [path] = samples(tmp_path, "small.mnc")
    with h5py.File(path, "r+") as file:
        stated = file["minc-2.0"].require_group("info").create_dataset("acquisition", data=0)
        stated.attrs.update(repetition_time=2.3, echo_time=0.003, flip_angle=9.0)
    assert read(path).acquisition == {"RepetitionTime": 2.3, "EchoTime": 0.003, "FlipAngle": 9}


def test_minc_labels_that_are_stretched_over_a_byte_are_whole_numbers(tmp_path):
    [path] = samples(tmp_path, "small.mnc")
    labels = np.zeros((18, 28, 29))
    labels[4:9, 5:20, 5:20] = 1
    labels[9:12, 5:20, 5:20] = 4
    with h5py.File(path, "r+") as file:
        group = file["minc-2.0/image/0"]
        attributes = dict(group["image"].attrs) | {"valid_range": [0.0, 255.0]}
        del group["image"]
        group.create_dataset("image", data=np.rint(labels * 255 / 4).astype("u1")).attrs.update(attributes)
        group["image-min"][...] = 0
        group["image-max"][...] = 4
    assert read(path).kind is Kind.LABELS
    np.testing.assert_array_equal(read(path).voxels, labels)


def test_an_older_afni_header_gives_the_same_place_and_time(tmp_path):
    _, header = samples(tmp_path, "example4d+orig.*")
    expected = nib.load(header).affine
    header.write_text(header.read_text().replace("IJK_TO_DICOM_REAL", "UNUSED"))
    np.testing.assert_allclose(read(header).affine, expected)
    assert read(header).frame_seconds == 3


def test_infer_writes_on_the_grid_of_an_nrrd_and_sees_a_change_in_its_data_file(cli, tmp_path):
    header = nrrd(tmp_path / "a.nhdr")
    means = []
    for voxels in (VOXELS, 2 * VOXELS):
        nrrd(header, voxels=voxels)
        assert cli("infer", "denoise", header, "-o", tmp_path / "out")[0] == 0
        result = nib.load(tmp_path / "out/a_denoised.nii.gz")
        np.testing.assert_allclose(result.affine, AFFINE)
        means.append(result.get_fdata().mean())
    assert means == pytest.approx([VOXELS.mean(), 2 * VOXELS.mean()], rel=0.05)
