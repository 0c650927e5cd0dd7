import shutil
import subprocess
import zipfile
from dataclasses import replace
from datetime import date

import numpy as np
import pydicom
import pytest
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import BasicTextSRStorage, ImplicitVRLittleEndian

from mrigui.clinic.export import write_series
from mrigui.clinic.sharing import copying
from mrigui.clinic.sharing.copying import write_copies
from mrigui.errors import UserError
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.opening import files_under, open_case
from mrigui.scans.volume import Kind
from tests import helpers
from tests.dicom import as_dicom, item, mr_slice, write_classic
from tests.helpers import SHARED, needs_real_data

FORMATS = SHARED / "formats"
SECRETS = (b"Quixote", b"Dulcinea", b"7654321", b"19470929", b"20190317", b"La Mancha", b"1.2.3.4.5.999")


def plant(dataset):
    """Put identifiers in the usual places, and in those that are often forgotten."""
    dataset.preamble = b"Quixote".ljust(128, b"\0")
    dataset.file_meta.SourceApplicationEntityTitle = "La Mancha"
    dataset.update(
        {
            "PatientName": "Quixote^Alonso",
            "PatientID": "7654321",
            "PatientBirthDate": "19470929",
            "PatientAddress": "La Mancha",
            "InstitutionName": "La Mancha",
            "OperatorsName": "Dulcinea^",
            "StudyDate": "20190317",
            "SeriesDate": "20190317",
            "StudyInstanceUID": "1.2.3.4.5.999",
            "StudyDescription": "Quixote's head",
            "SeriesDescription": f"{dataset.get('SeriesDescription', '')} Quixote",
            "WindowCenterWidthExplanation": "for quixote_2",  # the profile keeps this field
            "SecondaryReviewerName": "Dulcinea^",  # the profile does not list this one
            "OtherPatientIDsSequence": [item(PatientID="7654321")],
        }
    )
    deep = item(ReferencedSOPClassUID=dataset.SOPClassUID, ReferencedSOPInstanceUID="1.2.3.4.5.999.1")
    deep.PurposeOfReferenceCodeSequence = [
        item(CodeValue="121311", CodingSchemeDesignator="DCM", CodeMeaning="Localizer")
    ]
    deep.PurposeOfReferenceCodeSequence[0].private_block(0x0011, "ACME", create=True).add_new(1, "LO", "Dulcinea")
    dataset.ReferencedImageSequence = [deep]
    dataset.private_block(0x0019, "SIEMENS MR HEADER", create=True).add_new(0x18, "LO", "Dulcinea")  # a safe field
    dataset.add_new(0x60004000, "LT", "Dulcinea")
    dataset.add_new(0x00189FFF, "LO", "Dulcinea")


def leaks_in(folder):
    content = b"".join(str(file.relative_to(folder)).encode() + file.read_bytes() for file in files_under(folder))
    assert len(content) > 1000
    return [secret for secret in SECRETS if secret.lower() in content.lower()]


def errors_in(file):
    printed = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace", check=False).stderr
    return {line for line in printed.splitlines() if line.startswith("Error")}


def first_header(folder):
    return pydicom.dcmread(files_under(folder)[0])


def edited_copy(case, folder, edit, part=slice(None)):
    folder.mkdir()
    files = [file for file in files_under(FORMATS / case / "input") if file.name != "DICOMDIR"]
    for number, file in enumerate(files[part]):
        dataset = pydicom.dcmread(file)
        edit(dataset)
        dataset.save_as(folder / f"Quixote_{number}.dcm")
    return folder


@needs_real_data
@pytest.mark.parametrize(
    ("case", "part"),
    [
        ("canon_dwi_oblique_4d", slice(None, None, 10)),
        ("dicomdir_philips_t1", slice(3)),
        ("ge_mprage_no_extension", slice(3)),
        ("hitachi_shoulder_oblique", slice(None)),
        ("philips_enhanced_t1", slice(None)),
        ("siemens_enhanced_t1", slice(None)),
        ("siemens_mosaic", slice(None)),
        ("uih_t1_sagittal_jpeg2000", slice(2)),
    ],
)
def test_a_makers_series_loses_every_identifier_and_opens_as_before(tmp_path, case, part):
    source = edited_copy(case, tmp_path / "Quixote", plant, part)
    assert len(leaks_in(source)) == len(SECRETS)
    copies = write_copies([source], tmp_path / "out")
    assert (copies.problems, copies.warnings) == ([], [])
    assert leaks_in(tmp_path / "out") == []
    for original, copy in zip(open_case(source).volumes, open_case(tmp_path / "out").volumes, strict=True):
        np.testing.assert_array_equal(copy.voxels, original.voxels)
        np.testing.assert_allclose(copy.affine, original.affine, atol=1e-4)
        assert (copy.gradients, contrast_of(copy)) == (original.gradients, contrast_of(original))
        assert bool(copy.gradients) == ("dwi" in case)
        for name in ("PhilipsScaleSlope", "SliceTiming", "PhaseEncodingDirection"):
            assert copy.acquisition.get(name) == original.acquisition.get(name)
    if shutil.which("dciodvfy"):
        largest = max(files_under(source), key=lambda file: file.stat().st_size)
        assert errors_in(files_under(tmp_path / "out")[0]) <= errors_in(largest)


@needs_real_data
def test_a_mosaic_in_reverse_order_keeps_its_order_or_is_left_out(tmp_path):
    def reverse(dataset):
        packed = dataset[0x00291010].value
        start = packed.index(b"SliceNormalVector")
        dataset[0x00291010].value = packed[:start] + packed[start:].replace(b"1.00000000", b"-1.0000000", 1)

    source = edited_copy("siemens_mosaic", tmp_path / "in", reverse)
    [original] = open_case(source).volumes
    assert not np.allclose(original.affine, open_case(FORMATS / "siemens_mosaic" / "input").volumes[0].affine)
    [copy] = open_case(write_copies([source], tmp_path / "out").folders[0]).volumes
    np.testing.assert_allclose(copy.affine, original.affine, atol=1e-4)
    with pytest.raises(UserError, match="would open with its slices in other places"):
        write_copies([source], tmp_path / "strict", strict=True)
    assert list((tmp_path / "strict").iterdir()) == []


@needs_real_data
def test_a_name_among_compressed_pixels_keeps_the_series_out(tmp_path):
    def comment(dataset):
        dataset.PatientName = "Quixote^"
        [frame] = generate_frames(dataset.PixelData, number_of_frames=1)
        dataset.PixelData = encapsulate([frame[:2] + b"\xff\xfe\x00\x0aQuixote " + frame[2:]])

    with pytest.raises(UserError, match="among its compressed pixels"):
        write_copies([edited_copy("jpeg_lossless_sagittal", tmp_path / "in", comment)], tmp_path / "out")


def test_references_agree_and_warnings_stay_marked(tmp_path):
    helpers.write_series(tmp_path / "in", FrameOfReferenceUID="1.2.3.4.5.999.2", edit=lambda header, _: plant(header))
    [scan] = open_case(tmp_path / "in").volumes
    labels = replace(scan, voxels=(scan.voxels > 104).astype(np.uint8), name="Quixote's labels", kind=Kind.LABELS)
    labels = replace(labels, labels={1: "Quixote's cyst"})
    write_series(as_dicom(labels, "brain", warnings=["Quixote moved."]), tmp_path / "in" / "seg", ())
    write_copies([tmp_path / "in"], tmp_path / "out")
    assert leaks_in(tmp_path / "out") == []
    *images, segmentation = map(pydicom.dcmread, files_under(tmp_path / "out"))
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientID"):
        assert len({dataset.get(keyword) for dataset in (*images, segmentation)}) == 1
    assert {image.SeriesInstanceUID for image in images} == {segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID}
    heights = {image.SOPInstanceUID: image.ImagePositionPatient[2] for image in images}
    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        source = frame.DerivationImageSequence[0].SourceImageSequence[0]
        assert heights[source.ReferencedSOPInstanceUID] == frame.PlanePositionSequence[0].ImagePositionPatient[2]
    assert all(image.file_meta.MediaStorageSOPInstanceUID == image.SOPInstanceUID for image in images)
    [copied] = [volume for volume in open_case(tmp_path / "out").volumes if volume.kind is Kind.LABELS]
    np.testing.assert_array_equal(copied.voxels, labels.voxels)
    assert segmentation.SeriesDescription.startswith("WARNING")
    assert segmentation.ContentDate == images[0].StudyDate  # today's date, moved, would give the shift away


def test_the_time_between_visits_and_frames_stays_and_strict_says_that_it_is_lost(tmp_path):
    (tmp_path / "in").mkdir()
    helpers.write_series(tmp_path / "in" / "prior", slices=2, StudyDate="20180228", StudyTime="101500")
    clocks = [("20190317", "235950"), ("20190318", "000010"), ("20190318", "000030")]
    late = {"PatientName": "Phantom^One", "StudyDate": "20190317", "StudyTime": "234000"}
    frames = [
        mr_slice(2 * height, level, AcquisitionDate=day, AcquisitionTime=clock, **late)
        for level, (day, clock) in enumerate(clocks)
        for height in range(2)
    ]
    write_classic(tmp_path / "in" / "later", frames)
    [folder] = write_copies([tmp_path / "in"], tmp_path / "out").folders
    prior, later = sorted(open_case(folder).volumes, key=lambda volume: volume.frames)
    assert prior.study_date == "2000-01-01"
    assert date.fromisoformat(later.study_date) - date(2000, 1, 1) == date(2019, 3, 17) - date(2018, 2, 28)
    assert later.frame_seconds == 20
    assert first_header(folder / "study2").AcquisitionTime == "021950"

    copies = write_copies([tmp_path / "in"], tmp_path / "out", strict=True)
    assert "the time between its frames" in copies.warnings[1]
    assert "open as one visit" in copies.warnings[-1]
    header = first_header(copies.folders[0])
    assert (header.StudyDate, header.StudyTime, header.get("SeriesDescription")) == ("", "", None)
    assert [code.CodeValue for code in header.DeidentificationMethodCodeSequence] == ["113100"]


@pytest.mark.parametrize(("agent", "contrast"), [("Gadovist by Dulcinea", "T1c"), ("none", "T1")])
def test_a_scan_after_contrast_stays_one_and_no_other_becomes_one(tmp_path, agent, contrast):
    helpers.write_series(tmp_path / "in", slices=2, ContrastBolusAgent=agent)
    [folder] = write_copies([tmp_path / "in"], tmp_path / "out").folders
    assert (contrast_of(open_case(folder).volumes[0]), leaks_in(folder)) == (contrast, [])


def test_safe_private_numbers_are_known_in_a_file_that_does_not_give_their_types(tmp_path):
    def edit(header, _):
        header.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        block = header.private_block(0x0065, "Image Private Header", create=True)
        block.add_new(0x09, "FD", 1000.0)
        block.add_new(0x50, "LO", "Dulcinea")

    helpers.write_series(tmp_path / "in", slices=2, edit=edit)
    [folder] = write_copies([tmp_path / "in"], tmp_path / "out").folders
    assert np.frombuffer(first_header(folder).get_item(0x00651009).value).tolist() == [1000]
    assert leaks_in(folder) == []


def test_the_command_keeps_patients_apart_and_says_what_remains_and_what_was_left_out(cli, tmp_path):
    def overlay(header, _):
        header.add_new(0x60023000, "OW", b"Dulcinea")

    files = helpers.write_series(tmp_path / "in", slices=2, BurnedInAnnotation="YES", edit=overlay)
    others = helpers.write_series(tmp_path / "other", slices=3, PatientID="P2")
    with zipfile.ZipFile(tmp_path / "in" / "Quixote.zip", "w") as archive:
        for file in others:
            archive.write(file, file.name)
    report = pydicom.dcmread(files[0], stop_before_pixels=True)
    report.update({"SOPClassUID": BasicTextSRStorage, "Modality": "SR", "TextValue": "Dulcinea"})
    report.save_as(tmp_path / "in" / "report.dcm", enforce_file_format=True)
    (tmp_path / "in" / "letter.txt").write_text("Quixote")
    (tmp_path / "in" / "cut.dcm").write_bytes(files[0].read_bytes()[:-20])

    status, output, errors = cli("deidentify", tmp_path / "in", "-o", tmp_path / "out")
    assert status == 2
    for words in ("a face", "has text burnt", "had an overlay", "1 (Basic Text SR)", "1 (not DICOM)", "cut.dcm is cut"):
        assert words in errors
    assert sorted(open_case(line).volumes[0].shape[2] for line in output.splitlines()) == [2, 3]
    assert leaks_in(tmp_path / "out") == []
    assert "2 patients" in cli("deidentify", tmp_path / "in", "-o", tmp_path / "out", "--name", "S01")[2]
    assert "cannot be '../x'" in cli("deidentify", tmp_path / "other", "-o", tmp_path / "out", "--name", "../x")[2]
    for folder in ("S01", "S01-2"):
        assert cli("deidentify", tmp_path / "other", "-o", tmp_path / "out", "--name", "S01")[0] == 0
        assert first_header(tmp_path / "out" / folder).PatientID == "S01"
    helpers.save_nifti(tmp_path / "scan.nii", helpers.ramp())
    assert "holds no DICOM images" in cli("deidentify", tmp_path / "scan.nii", "-o", tmp_path / "out")[2]


def test_a_copy_that_is_interrupted_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    helpers.write_series(tmp_path / "in", slices=2)
    monkeypatch.setattr(copying, "losses", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_copies([tmp_path / "in"], tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []
