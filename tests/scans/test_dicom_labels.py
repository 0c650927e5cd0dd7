"""Opening SEGs that highdicom wrote, and studies with other objects that are no images."""

import zipfile
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

import mrigui
from mrigui.clinic.export import write_series
from mrigui.scans import freesurfer
from mrigui.scans.measures.structures import structures
from mrigui.scans.opening import open_scans
from mrigui.scans.volume import Kind
from tests.dicom import as_dicom, item, write_volume

SHAPE = (11, 7, 12)
"""A frame of single bits then ends within a byte."""
COLOURS = {1: (255, 0, 0), 2: (0, 128, 255)}


def truth():
    voxels = np.zeros(SHAPE, np.uint8)
    voxels[1:4, 2:6, [2, 8]] = 1
    voxels[6:10, 0:3, [4, 8]] = 2
    return voxels


@pytest.fixture
def images(tmp_path):
    """A series in which a voxel is 100 more than its label."""
    return write_volume(tmp_path / "study", 100 + truth())


def described(number, name):
    return hd.seg.SegmentDescription(
        number,
        name,
        codes.SCT.AnatomicalStructure,
        codes.SCT.Kidney,
        "MANUAL",
        display_color=hd.color.CIELabColor.from_rgb(*COLOURS[number]),
    )


def foreign(images, masks=None, kind="BINARY", **options):
    """A SEG of masks with the axes (column, row, slice), and perhaps one more for the segment."""
    masks = (truth() if masks is None else masks).swapaxes(0, 2)
    segments = [described(1, "Kidney"), described(2, "Zyste ü")]
    side = item(CodeValue=codes.SCT.Left.value, CodingSchemeDesignator="SCT", CodeMeaning="Left")
    segments[0].SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [side]
    return hd.seg.Segmentation(
        images, masks, kind, segments, hd.UID(), 9, hd.UID(), 1, "Other", "m", "1", "1", **options
    )


def opened_with(folder, segmentation):
    segmentation.save_as(folder / "seg.dcm", enforce_file_format=True)
    return mrigui.open_case(folder).volumes


def without(segmentation, *keywords):
    for group in (*segmentation.PerFrameFunctionalGroupsSequence, *segmentation.SharedFunctionalGroupsSequence):
        for holder in (segmentation, group, *group.get("PixelMeasuresSequence", ())):
            for keyword in keywords:
                holder.pop(keyword, None)
    return segmentation


def shuffled(segmentation):
    order = np.random.default_rng(0).permutation(segmentation.NumberOfFrames)
    segmentation.PixelData = pydicom.pixels.pack_bits(segmentation.pixel_array[order].ravel())
    segmentation.PerFrameFunctionalGroupsSequence = [segmentation.PerFrameFunctionalGroupsSequence[n] for n in order]
    return segmentation


def turned_and_cropped(images):
    """Its frames are sagittal, and hold only a part of the scan."""
    positions = [hd.PlanePositionSequence("PATIENT", (column, 0, 9)) for column in range(1, 10)]
    return foreign(
        images,
        truth()[1:10, :6, 9:1:-1].transpose(1, 2, 0),
        plane_positions=positions,
        plane_orientation=hd.PlaneOrientationSequence("PATIENT", (0, 1, 0, 0, 0, -1)),
        pixel_measures=hd.PixelMeasuresSequence((1, 1), 1, 1),
    )


KINDS = {
    "binary, with empty frames left out": foreign,
    "all frames": lambda images: foreign(images, omit_empty_frames=False),
    "label map": lambda images: foreign(images, kind="LABELMAP"),
    "compressed label map": lambda images: foreign(images, kind="LABELMAP", transfer_syntax_uid=uid.RLELossless),
    "fractional, of zeros and ones": lambda images: foreign(images, kind="FRACTIONAL"),
    "implicit": lambda images: foreign(images, transfer_syntax_uid=uid.ImplicitVRLittleEndian),
    "any order": lambda images: shuffled(foreign(images)),
    "no source frames": lambda images: without(foreign(images), "DerivationImageSequence"),
    "no references": lambda images: without(foreign(images), "DerivationImageSequence", "ReferencedSeriesSequence"),
    "no slice spacing": lambda images: without(foreign(images), "SpacingBetweenSlices"),
    "no positions": lambda images: without(foreign(images), "PlanePositionSequence", "PlaneOrientationSequence"),
    "another plane": turned_and_cropped,
}


@pytest.mark.parametrize("kind", KINDS)
def test_another_programs_seg_opens_on_its_source_with_names_and_colours(tmp_path, images, kind):
    scan, labels = opened_with(tmp_path / "study", KINDS[kind](images))
    np.testing.assert_array_equal(labels.voxels, scan.voxels - 100)
    assert (labels.kind, labels.notes, labels.visit, labels.same_grid(scan)) == (Kind.LABELS, (), scan.visit, True)
    assert labels.labels == {1: "Left Kidney", 2: "Zyste ü"}
    np.testing.assert_allclose(list(labels.colours.values()), list(COLOURS.values()), atol=1)


def test_a_label_map_takes_its_colours_from_its_palette(tmp_path, images):
    segmentation = foreign(images, kind="LABELMAP")
    segmentation.PhotometricInterpretation = "PALETTE COLOR"
    for segment in segmentation.SegmentSequence:
        segment.pop("RecommendedDisplayCIELabValue", None)
    segmentation.update(hd.PaletteColorLUTTransformation.from_colors(["black", "red", "blue", "white"]))
    assert opened_with(tmp_path / "study", segmentation)[1].colours == {1: (255, 0, 0), 2: (0, 0, 255)}


def test_a_label_map_with_a_segment_that_it_does_not_describe_is_not_read_in_part(tmp_path, images):
    segmentation = foreign(images, kind="LABELMAP")
    segmentation.SegmentSequence.pop()
    [scan] = opened_with(tmp_path / "study", segmentation)
    assert "the number of no segment" in scan.notes[0]


def test_fractions_count_from_one_half_with_a_note(tmp_path, images):
    shares = np.stack([np.where(truth() == 1, 0.6, 0.4), np.where(truth() == 2, 1, 0)], -1)
    scan, labels = opened_with(tmp_path / "study", foreign(images, shares, "FRACTIONAL"))
    np.testing.assert_array_equal(labels.voxels, scan.voxels - 100)
    assert "from one half up" in labels.notes[0]


def test_segments_that_overlap_are_each_whole(tmp_path, images):
    masks = np.stack([truth() > 0, truth() == 2], -1)
    scan, outer, inner = opened_with(tmp_path / "study", foreign(images, masks))
    np.testing.assert_array_equal(outer.voxels, scan.voxels > 100)
    np.testing.assert_array_equal(inner.voxels, 2 * (scan.voxels == 102))
    assert (outer.labels, inner.labels) == ({1: "Left Kidney"}, {2: "Zyste ü"})
    assert "overlap" in inner.notes[0]


def test_a_seg_of_thicker_slices_keeps_its_own_grid_and_its_volume(tmp_path, images):
    positions = [hd.PlanePositionSequence("PATIENT", (0, 0, height)) for height in range(0, 12, 2)]
    measures = hd.PixelMeasuresSequence((1, 1), 2, 2)
    segmentation = foreign(images, truth()[:, :, ::2], plane_positions=positions, pixel_measures=measures)
    _, labels = opened_with(tmp_path / "study", segmentation)
    assert [each.millilitres for each in structures(labels)] == pytest.approx([0.048, 0.048])
    assert "keeps its own" in labels.notes[0]


def test_a_seg_without_its_source_says_so_and_cannot_be_exported(tmp_path, images):
    foreign(images).save_as(tmp_path / "seg.dcm")
    [labels] = mrigui.open_case(tmp_path / "seg.dcm").volumes
    assert "without the series that it was made from" in labels.notes[0]
    places = labels.to_world(np.argwhere(labels.voxels == 2)) * (-1, -1, 1)
    assert sorted(places.tolist()) == np.argwhere(truth() == 2).tolist()
    with pytest.raises(mrigui.UserError, match="without its source series"):
        as_dicom(labels, "")
    without(foreign(images), "PlanePositionSequence").save_as(tmp_path / "seg.dcm")
    with pytest.raises(mrigui.UserError, match="together with its source series"):
        mrigui.open_case(tmp_path / "seg.dcm")
    without(foreign(images), "SpacingBetweenSlices").save_as(tmp_path / "seg.dcm")
    assert "1 mm is assumed" in mrigui.open_case(tmp_path / "seg.dcm").volumes[0].notes[1]


def test_a_seg_is_never_put_on_another_series(tmp_path, images):
    write_volume(tmp_path / "other", 100 + truth(), 2)
    _, labels = opened_with(tmp_path / "other", foreign(images))
    assert "without the series" in labels.notes[0]
    write_volume(tmp_path / "stranger", 100 + truth(), 3, PatientID="P2", StudyInstanceUID="2.25.7")
    [scan] = opened_with(tmp_path / "stranger", foreign(images))
    assert "seg.dcm is a segmentation of a series in another study" in scan.notes[0]


def test_our_own_seg_keeps_its_values_warnings_and_hand_work(tmp_path, images):
    [scan] = mrigui.open_case(tmp_path / "study").volumes
    voxels = np.take([0, 17, 53], scan.voxels.astype(int) - 100).astype(np.uint16)
    written = replace(scan.derive(voxels, "labels", Kind.LABELS), labels=freesurfer.NAMES)
    write_series(as_dicom(written, "brain", edited=True, warnings=["Check it."]), tmp_path / "study", ())
    _, labels = mrigui.open_case(tmp_path / "study").volumes
    np.testing.assert_array_equal(labels.voxels, voxels)
    assert (labels.labels, labels.colours) == (freesurfer.NAMES, freesurfer.COLOURS)
    assert (labels.notes, labels.acquisition["EditedByHand"]) == (("WARNING: Check it.",), True)


def test_a_damaged_seg_is_named_and_the_study_opens(tmp_path, images):
    path = tmp_path / "study/seg.dcm"
    foreign(images).save_as(path)
    whole = path.read_bytes()
    for length in (len(whole) - 10, len(whole) // 2, 700):
        path.write_bytes(whole[:length])
        [scan] = mrigui.open_case(tmp_path / "study").volumes
        assert "seg.dcm" in scan.notes[0]
        with pytest.raises(mrigui.UserError, match=r"seg\.dcm"):
            mrigui.open_case(path)


def test_a_seg_beside_a_zip_finds_its_source_in_it(tmp_path, images):
    (tmp_path / "both").mkdir()
    with zipfile.ZipFile(tmp_path / "both/study.zip", "w") as archive:
        for path in (tmp_path / "study").iterdir():
            archive.write(path, path.name)
    scan, labels = opened_with(tmp_path / "both", foreign(images))
    np.testing.assert_array_equal(labels.voxels, scan.voxels - 100)


OTHER_OBJECTS = [
    *(uid.ComprehensiveSRStorage, uid.KeyObjectSelectionDocumentStorage, uid.EncapsulatedPDFStorage),
    *(uid.GrayscaleSoftcopyPresentationStateStorage, uid.RawDataStorage, uid.MRSpectroscopyStorage),
    *(uid.SurfaceSegmentationStorage, uid.RTStructureSetStorage, "1.3.12.2.1107.5.9.1"),
]


def test_objects_that_are_no_images_never_stop_a_study_even_if_they_are_damaged(tmp_path, images):
    for number, storage in enumerate([*OTHER_OBJECTS, "1.2.3.4"]):
        other = item(SOPClassUID=storage, SOPInstanceUID=f"2.25.5{number}", SeriesInstanceUID="2.25.21", PatientID="X")
        other.ContentSequence = [item(TextValue="text" * 99)]
        other["ContentSequence"].is_undefined_length = True
        other.add_new("PixelData", "OB", b"")
        path = tmp_path / f"study/other{number}.dcm"
        other.save_as(path, implicit_vr=True, enforce_file_format=True)
        if storage in OTHER_OBJECTS:
            path.with_stem(f"cut{number}").write_bytes(path.read_bytes()[:-99])
    assert [(scan.shape, scan.notes) for scan in mrigui.open_case(tmp_path / "study").volumes] == [(SHAPE, ())]
    with pytest.raises(mrigui.UserError, match="holds no image: it is a DICOM object of the kind Comprehensive SR"):
        open_scans([tmp_path / "study/other0.dcm"])
