import re
import shutil
import subprocess
from dataclasses import replace

import highdicom
import nibabel as nib
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.sr.codedict import codes
from skimage.color import lab2rgb

import mrigui
from mrigui.clinic.export import result_series, write_series
from mrigui.clinic.objects.anatomy_codes import codes_of
from mrigui.clinic.objects.derived import Making
from mrigui.clinic.outgoing import Delivery, Outgoing
from mrigui.scans import freesurfer
from mrigui.scans.formats.dicom_labels.reading import read_segmentation
from mrigui.scans.volume import Kind, Origin
from tests.dicom import as_dicom, errors_in, mr_slice, needs_dciodvfy, write_enhanced
from tests.helpers import SHARED, needs_real_data, ramp, save_nifti
from tests.helpers import write_series as write_source

REAL = sorted(path.name for path in SHARED.glob("formats/*") if path.is_dir() and not path.name.startswith("nifti"))


def canonical(voxels, affine):
    image = nib.as_closest_canonical(nib.Nifti1Image(np.asarray(voxels, float), affine))
    return image.get_fdata(), nib.affines.apply_affine(
        image.affine, np.array(list(np.ndindex(2, 2, 2))) * image.shape[:3]
    )


def assert_same(voxels, affine, volume):
    (found, corners), (expected, its_corners) = canonical(voxels, affine), canonical(volume.voxels, volume.affine)
    np.testing.assert_allclose(corners, its_corners, atol=0.05)
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 1e-3 * np.ptp(expected)


def assert_reads_back(folder, volume):
    [found] = mrigui.open_case(folder).volumes
    assert_same(found.voxels, found.affine, volume)
    assert (found.origin, found.patient, found.notes) == (Origin.COMPUTED, volume.patient, ())


def assert_segments_read_back(path, labels):
    segmentation = highdicom.seg.segread(path)
    found = segmentation.get_volume(combine_segments=True)
    values = [0, *(int(segment.SegmentDescription.split()[-1]) for segment in segmentation.SegmentSequence)]
    assert_same(np.take(values, found.array), np.diag([-1, -1, 1, 1]) @ found.affine, labels)


def labels_on(scan):
    voxels = np.select([scan.frame(0) > np.quantile(scan.frame(0), share) for share in (0.95, 0.8)], [4, 1]).astype(
        np.uint16
    )
    return replace(scan.derive(voxels, "labels", Kind.LABELS), labels={1: "bright", 4: "brighter"})


@pytest.fixture
def source(tmp_path):
    def shade(header, index):
        header.PixelData = (ramp((12, 10), np.uint16) * (index + 1)).tobytes()

    tags = {"PatientName": "Müller^Zoë", "FrameOfReferenceUID": "1.2.3.4", "PatientBirthDate": "", "SliceThickness": 2}
    return write_source(tmp_path / "study", edit=shade, **tags)


@needs_real_data
@pytest.mark.parametrize("case", REAL)
def test_real_series_get_results_in_their_place_with_no_fault_and_open_them_again(tmp_path, case):
    scan = mrigui.open_case(SHARED / "formats" / case / "input").volumes[0]
    result = scan.derive((0.37 * scan.voxels - 5).astype(np.float32), "result")
    labels = labels_on(scan)
    outputs = [Outgoing(result, Making("model")), Outgoing(labels, Making("model"), [scan])]
    files = Delivery(outputs, report_pdf=b"%PDF-1.4").write(tmp_path).files
    image, segmentation, *_ = firsts = [path for path in files if path.name == "mrigui00001.dcm"]
    assert_reads_back(image.parent, result)
    assert_segments_read_back(segmentation, labels)
    [opened] = read_segmentation(segmentation, "it", [scan])
    np.testing.assert_array_equal(opened.voxels, labels.voxels)
    assert (opened.labels, opened.notes, opened.same_grid(scan)) == (labels.labels, (), True)
    if not shutil.which("dciodvfy"):
        pytest.skip("dicom3tools is not installed")
    assert list(map(errors_in, firsts)) == [set()] * 5


def test_the_command_line_writes_a_new_series_on_a_changed_grid_into_the_same_study(tmp_path, cli, source):
    assert cli("infer", "slices-interpolate", tmp_path / "study", "-o", tmp_path / "out", "--format", "DICOM")[0] == 0
    assert_reads_back(
        tmp_path / "out/study_interpolated", mrigui.infer("slices-interpolate", tmp_path / "study")["interpolated"]
    )
    written, original = (
        [pydicom.dcmread(path) for path in (tmp_path / "out").rglob("*.dcm")],
        pydicom.dcmread(source[0]),
    )
    assert len({each.SOPInstanceUID for each in written}) == 32
    for key in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientName", "ImageOrientationPatient"):
        assert written[0][key].value == original[key].value
    assert written[0].SeriesInstanceUID != original.SeriesInstanceUID
    assert written[0].SeriesDescription == "interpolated by slices-interpolate - research use only"


def test_a_map_has_its_unit_and_a_shorter_series_replaces_a_longer_one(tmp_path, source):
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    times = replace(scan.derive(scan.voxels / np.float32(500), "T1map", Kind.MAP), unit="s")
    write_series(as_dicom(times, "x" * 99 + "\\"), tmp_path / "out", ())
    [path, *_] = write_series(
        as_dicom(short := replace(times, voxels=times.voxels[:, :, :3]), "m"), tmp_path / "out", ()
    )
    assert_reads_back(tmp_path / "out", short)
    assert pydicom.dcmread(path).RealWorldValueMappingSequence[0].MeasurementUnitsCodeSequence[0].CodeValue == "s"
    with pytest.raises(mrigui.UserError, match="never overwritten"):
        write_series(as_dicom(times, "m"), tmp_path / "out", [tmp_path / "out"])


def test_results_of_an_enhanced_file_name_their_source_frames(tmp_path):
    frames = [(height, echo) for height in (4, 0, 2) for echo in (10, 30)]
    slices = [mr_slice(height, EchoTime=echo, FrameOfReferenceUID="2.25.3") for height, echo in frames]
    write_enhanced(tmp_path / "study", slices)
    _, scan = mrigui.open_case(tmp_path / "study").volumes
    [segmentation] = as_dicom(scan.derive(np.ones(scan.shape, np.uint8), "labels", Kind.LABELS), "m")
    in_segmentation = [each.DerivationImageSequence[0] for each in segmentation.PerFrameFunctionalGroupsSequence]
    for derived in (in_segmentation, as_dicom(scan.derive(scan.voxels, "copy", scan.kind), "m")):
        numbers = [each.SourceImageSequence[0].ReferencedFrameNumber for each in derived]
        assert [frames[number - 1] for number in numbers] == [(0, 30), (2, 30), (4, 30)]


def test_a_segmentation_refers_to_its_slices_and_does_not_spoil_the_study_folder(tmp_path, source):
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    [path] = write_series(as_dicom(labels := labels_on(scan), "m", edited=True), tmp_path / "study", ())
    assert_segments_read_back(path, labels)
    segmentation, places = (
        pydicom.dcmread(path),
        {each.SOPInstanceUID: each.ImagePositionPatient for each in map(pydicom.dcmread, source)},
    )
    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        referred = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert frame.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(places[referred], abs=1e-4)
    assert [(each.SegmentLabel, each.SegmentAlgorithmType) for each in segmentation.SegmentSequence] == [
        ("bright", "SEMIAUTOMATIC"),
        ("brighter", "SEMIAUTOMATIC"),
    ]
    assert [volume.kind for volume in mrigui.open_case(tmp_path / "study").volumes] == [Kind.IMAGE, Kind.LABELS]


def test_a_scan_with_no_study_is_refused(tmp_path, cli):
    status, _, errors = cli(
        "infer", "denoise", save_nifti(tmp_path / "a.nii", ramp()), "-o", tmp_path / "out", "--format", "dicom"
    )
    assert (status, "a does not come from DICOM" in errors, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_header_values_that_break_the_standard_do_not_stop_an_export(tmp_path):
    write_source(
        tmp_path / "study",
        AccessionNumber="A" * 30,
        StudyDate="***",
        PatientSex="unknown",
        BodyPartExamined="Head / neck",
    )
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    [path, *_] = write_series(as_dicom(scan.derive(scan.voxels, "copy"), "m"), tmp_path / "out", ())
    header = pydicom.dcmread(path)
    assert (header.AccessionNumber, header.StudyDate, header.PatientSex) == ("A" * 30, "", "")


@pytest.mark.parametrize("first", ["The scan is\tnoisy \\ blurred: σ = 3.\udc80", "σ" * 9000])
@pytest.mark.parametrize("as_labels", [False, True])
def test_warnings_are_valid_text_in_every_instance_and_mark_the_series(tmp_path, source, first, as_labels):
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    result = labels_on(scan) if as_labels else scan.derive(scan.voxels, "copy")
    [plain, *_] = write_series(as_dicom(result, "m" * 60), tmp_path / "plain", ())
    assert "ImageComments" not in pydicom.dcmread(plain)
    paths = write_series(as_dicom(result, "m" * 60, warnings=[first, "Check it."]), tmp_path / "warned", ())
    for header in map(pydicom.dcmread, paths):
        one, other = header.ImageComments.splitlines()
        assert (one.startswith("WARNING: "), "σ" in one, other) == (True, True, "WARNING: Check it.")
        assert re.fullmatch("WARNING: .* - research use only", header.SeriesDescription)
    if not shutil.which("dciodvfy"):
        pytest.skip("dicom3tools is not installed")
    assert errors_in(paths[0]) == errors_in(plain) == set()


@needs_dciodvfy
def test_a_brain_has_freesurfers_colours_and_coded_structures_with_their_sides(tmp_path, source):
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    plain = labels_on(scan)
    [plain_path] = write_series(as_dicom(plain, "m"), tmp_path / "plain", ())
    [path] = write_series(as_dicom(replace(plain, labels=freesurfer.NAMES), "m"), tmp_path / "brain", ())
    assert errors_in(path) == errors_in(plain_path) == set()
    segments = {each.SegmentLabel: each for each in pydicom.dcmread(path).SegmentSequence}
    [kind] = segments["Right-Hippocampus"].SegmentedPropertyTypeCodeSequence
    [side] = kind.SegmentedPropertyTypeModifierCodeSequence
    assert (kind.CodeValue, side.CodeValue) == (codes.SCT.Hippocampus.value, codes.SCT.Right.value)
    lab = np.divide(segments["Right-Hippocampus"].RecommendedDisplayCIELabValue, 65535) * (100, 255, 255)
    assert 255 * lab2rgb(lab - (0, 128, 128)) == pytest.approx([220, 216, 20], abs=0.5)
    assert segments["label 1"].SegmentedPropertyTypeCodeSequence[0].CodeMeaning == "Tissue"


@pytest.mark.parametrize(("model", "words"), [("tumour", "edited by hand"), ("", "drawn by hand")])
def test_a_segs_description_says_that_it_is_hand_work(tmp_path, model, words):
    write_source(tmp_path)
    [scan] = mrigui.open_case(tmp_path).volumes
    [seg] = as_dicom(scan.derive(np.ones(scan.shape, np.uint16), "labels", Kind.LABELS), model, edited=True)
    assert seg.SeriesDescription.startswith(words)


def map_on(scan, name, top, unit=""):
    voxels = (top * scan.voxels / scan.voxels.max()).astype(np.float32)
    return replace(scan.derive(voxels, name, Kind.MAP), unit=unit)


def values_of(image):
    """An image's values by its real-world mapping, which must agree with its rescaling, and their unit."""
    [mapping] = image.RealWorldValueMappingSequence
    values = mapping.RealWorldValueIntercept + mapping.RealWorldValueSlope * image.pixel_array
    np.testing.assert_allclose(values, pydicom.pixels.apply_rescale(image.pixel_array, image))
    return values, mapping.MeasurementUnitsCodeSequence[0].CodeValue


@pytest.mark.parametrize(
    ("name", "top", "unit", "milliseconds", "written"),
    [
        ("T2map", 0.12, "s", True, (120, "ms")),
        ("T2map", 0.12, "s", False, (0.12, "s")),
        ("probability", 1, "", True, (100, "%")),
        ("probability", 1, "", False, (1, "1")),
        ("change", 40, "", True, (40, "%")),
    ],
)
def test_a_map_has_its_unit_and_a_window_that_shows_it(tmp_path, source, name, top, unit, milliseconds, written):
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    image = result_series(map_on(scan, name, top, unit), Making("m"), milliseconds)[-1]
    values, its_unit = values_of(image)
    assert (values.max(), its_unit) == (pytest.approx(written[0]), written[1])
    # DICOM's own formula, from part 3, C.11.2.1.2.1
    shown = np.clip((values - (image.WindowCenter - 0.5)) / (image.WindowWidth - 1) + 0.5, 0, 1)
    assert shown.min() < 0.05
    assert np.mean((shown > 0) & (shown < 1)) > 0.5, "most of even the brightest slice is grey"
    if milliseconds and shutil.which("dcm2pnm"):
        [path] = write_series([image], tmp_path / "out", ())
        subprocess.run(["dcm2pnm", "+Wi", "1", path, tmp_path / "shown.pgm"], check=True)
        assert np.abs(np.asarray(Image.open(tmp_path / "shown.pgm")) / 255 - shown).max() < 0.04


def test_results_that_are_exported_one_by_one_get_numbers_of_their_own_and_keep_their_type(tmp_path, source):
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    results = [map_on(scan, "T1map", 2, "s"), map_on(scan, "T1map", 3, "s"), map_on(scan, "T2map", 2, "s")]
    images = [as_dicom(result, "m")[0] for result in (*results, labels_on(scan))]
    assert len({1, *(image.SeriesNumber for image in images)}) == 5
    assert [image.ImageType[2] for image in images[:3]] == ["T1 MAP", "T1 MAP", "T2 MAP"]


@needs_dciodvfy
@pytest.mark.parametrize("part", ["", "BRAIN", "KNEE", "LSPINE"])
def test_a_side_is_given_just_where_the_standard_wants_one(tmp_path, part):
    write_source(tmp_path / "study", BodyPartExamined=part, **({"Laterality": ""} if part == "BRAIN" else {}))
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    [path, *_] = write_series(as_dicom(scan.derive(scan.voxels, "copy"), "m"), tmp_path / "out", ())
    assert errors_in(path) == set()


def test_each_structure_of_the_brain_has_a_code_of_its_own_from_the_standards_lists():
    found = {name: codes_of(name) for name in freesurfer.NAMES.values()}
    assert len(set(found.values())) == len(found)
    standard = [*codes.cid7151.concepts.values(), *codes.cid7140.concepts.values()]
    for name, each in found.items():
        assert each.type in standard
        assert each.type != codes.SCT.Tissue
        assert each.category in codes.cid7150
        assert (each.side.meaning if each.side else None) == re.match("(Left|Right)?", name)[1]


@pytest.mark.parametrize(
    ("name", "model", "meanings"),
    [
        ("oedema", "tumour", ["Morphologically Abnormal Structure", "Edema"]),
        ("necrotic core", "tumour", ["Morphologically Abnormal Structure", "Necrosis"]),
        ("enhancing tumour", "tumour", ["Morphologically Abnormal Structure", "Enhancing Lesion"]),
        ("Shrunk or gone", "change", ["Morphologically Abnormal Structure", "Lesion"]),
        ("left anterior", "hippocampus", ["Anatomical Structure", "Hippocampus", "Left", "Anterior"]),
        ("right_kidney", "mine", ["Anatomical Structure", "Kidney", "Right"]),
        ("anterior", "mine", ["Tissue", "Tissue"]),
        ("New", "", ["Tissue", "Tissue"]),
    ],
)
def test_other_labels_are_coded_by_their_names(name, model, meanings):
    assert [code.meaning for code in codes_of(name, model) if code] == meanings
