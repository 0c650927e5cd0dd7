import numpy as np
import pydicom
import pytest

from mrigui.errors import UserError
from mrigui.scans.formats.dicom_index import read_instance
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.opening import open_case, open_scans
from tests.dicom import as_enhanced, assert_in_place, levels_of, mr_slice, write_classic, write_enhanced
from tests.helpers import SHARED, needs_real_data

both_kinds = pytest.mark.parametrize("write", [write_classic, write_enhanced])
TILTED = (1, 0, 0, 0, 0.96, -0.28)
SAGITTAL = (0, 1, 0, 0, 0, -1)
MOSAICS = SHARED / "formats/siemens_mosaic/input"


def only_volume(folder):
    [volume] = open_case(folder).volumes
    return volume


@both_kinds
@pytest.mark.parametrize(
    "heights", [(0, 2, 4, 6, 8, 10), (10, 8, 6, 4, 2, 0), (0, 4, 8, 2, 6, 10), (0, 6, 2, 8, 4, 10)]
)
@pytest.mark.parametrize("fields", [{}, {"RepetitionTime": None}, {"MRAcquisitionType": "3D", "SliceThickness": 5}])
def test_slices_lie_in_their_places_in_whatever_order_they_are_stored(tmp_path, write, heights, fields):
    write(tmp_path, [mr_slice(height, **fields) for height in heights])
    volume = only_volume(tmp_path)
    assert_in_place(volume, 6)
    assert volume.notes == ()


@both_kinds
@pytest.mark.parametrize("slice_first", [True, False])
def test_frames_are_not_taken_for_slices(tmp_path, write, slice_first):
    pairs = [(height, level) for height in (0, 2, 4, 6) for level in (0, 500, 1000)]
    write(tmp_path, [mr_slice(*pair) for pair in sorted(pairs, key=lambda pair: pair[slice_first])])
    assert_in_place(only_volume(tmp_path), 4, levels=(0, 500, 1000))


@both_kinds
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("heights", "count", "said"),
    [((0, 2, 6, 8), 5, "1 slice is missing"), ((0, 6, 8), 5, "2 slices are"), ((0, 2, 5, 8), 5, "2.00 to 3.00 mm")],
)
def test_gaps_are_interpolated(tmp_path, write, direction, heights, count, said):
    write(tmp_path, [mr_slice((height, 0, 0), orientation=SAGITTAL) for height in heights[::direction]])
    volume = only_volume(tmp_path)
    assert_in_place(volume, count)
    assert said in volume.notes[0]


def test_gaps_that_differ_little_do_not_add_up_unnoticed(tmp_path):
    write_classic(tmp_path, [mr_slice(height) for height in np.cumsum([2] * 15 + [2.08] * 15)])
    volume = only_volume(tmp_path)
    assert_in_place(volume, volume.shape[2])
    assert "unevenly" in volume.notes[0]


def test_rounded_positions_are_no_fault(tmp_path):
    heights = 1.04 * np.arange(30)
    write_classic(tmp_path, [mr_slice(each, ImagePositionPatient=[0, 0, round(each, 1)]) for each in heights])
    volume = only_volume(tmp_path)
    assert np.abs(levels_of(volume)).max() < 40 * 0.1
    assert volume.notes == ()


@both_kinds
@pytest.mark.parametrize("modality", ["MR", "CT"])
@pytest.mark.parametrize("heights", [(0, 2, 4, 6, 8), (8, 6, 2, 0)])
def test_a_sheared_stack_is_put_on_a_square_grid(tmp_path, write, modality, heights):
    write(tmp_path, [mr_slice(height, orientation=TILTED, Modality=modality) for height in heights])
    volume = only_volume(tmp_path)
    axes = volume.affine[:3, :3] / volume.spacing
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-4)
    assert volume.shape == (10, 14, 5)
    np.testing.assert_allclose(levels_of(volume)[:, 3:-3], 0, atol=0.7)
    assert "sheared by up to 2.2 mm" in volume.notes[0]


@both_kinds
def test_a_slice_that_came_twice_is_left_out(tmp_path, write):
    write(tmp_path, [mr_slice(height) for height in (0, 2, 4, 4, 6)])
    volume = only_volume(tmp_path)
    assert_in_place(volume, 4)
    assert volume.notes == ("1 slice came twice, and its duplicate was left out.",)


def test_a_series_that_came_twice_is_read_once_but_equal_frames_are_kept(tmp_path):
    write_classic(tmp_path / "twice", [mr_slice(2 * index, InstanceNumber=index + 1) for index in (0, 1, 2) * 2])
    write_classic(tmp_path / "frames", [mr_slice(2 * index) for index in (0, 1, 2) * 2])
    assert_in_place(only_volume(tmp_path / "twice"), 3)
    frames = only_volume(tmp_path / "frames")
    assert_in_place(frames, 3, levels=(0, 0))
    assert frames.notes == ("Some of its frames are the same in every voxel: they may have come twice.",)


@both_kinds
@pytest.mark.parametrize(("times", "levels"), [(("101000",), (0,)), (("101000", "101005"), (0, 100))])
def test_frames_that_came_again_under_new_numbers_are_left_out(tmp_path, write, times, levels):
    frames = list(zip(times, levels, strict=True)) * 2
    slices = [mr_slice(z, level, AcquisitionDateTime=f"20240101{time}") for time, level in frames for z in (0, 2, 4)]
    write(tmp_path, slices)
    volume = only_volume(tmp_path)
    assert_in_place(volume, 3, levels=levels)
    assert volume.notes == (f"{3 * len(times)} slices are duplicates of others, and were left out.",)


@both_kinds
def test_two_different_slices_at_one_position_are_refused(tmp_path, write):
    write(tmp_path, [*(mr_slice(height) for height in (0, 2, 4, 6)), mr_slice(4, level=9)])
    with pytest.raises(UserError, match="1 slice is repeated at the same position"):
        open_case(tmp_path)


@both_kinds
def test_a_slice_missing_from_one_frame_is_refused(tmp_path, write):
    write(tmp_path, [mr_slice(height, level) for level in (0, 500) for height in (0, 2, 4, 6)][1:])
    with pytest.raises(UserError, match="1 slice is missing from some of the series' frames"):
        open_case(tmp_path)


@both_kinds
@pytest.mark.parametrize(("missing", "count", "said"), [(2, 4, "1 slice is missing"), (6, 3, "3 of the 4 slices")])
def test_a_slice_missing_from_one_echo_is_said_of_that_echo(tmp_path, write, missing, count, said):
    first = [mr_slice(height, EchoNumbers=1) for height in (0, 2, 4, 6)]
    second = [mr_slice(height, 500, EchoTime=80, EchoNumbers=2) for height in (0, 2, 4, 6) if height != missing]
    write(tmp_path, first + second)
    whole, short = open_case(tmp_path).volumes
    assert_in_place(whole, 4)
    assert_in_place(short, count, levels=(500,))
    assert whole.notes == ()
    assert said in short.notes[0]


@both_kinds
@pytest.mark.parametrize(
    ("shift", "orientation", "said"), [((0, 0, 0), SAGITTAL, "2 orientations"), ((0, 60, 0), None, "2 fields of view")]
)
def test_other_orientations_and_stations_are_separate_scans(tmp_path, write, shift, orientation, said):
    step = np.array((2, 0, 0) if orientation else (0, 0, 2))
    fields = {"orientation": orientation} if orientation else {}
    others = [mr_slice(shift + index * step, **fields) for index in range(3)]
    write(tmp_path, [mr_slice(height) for height in (0, 2, 4)] + others)
    volumes = open_case(tmp_path).volumes
    assert [volume.name for volume in volumes] == ["1_T1", "1_T1_part2"]
    for volume in volumes:
        assert_in_place(volume, 3)
        assert said in volume.notes[0]


@pytest.mark.parametrize("thickness", [None, 3])
@pytest.mark.parametrize("in_one_file", [True, False])
def test_slices_without_positions_say_what_spacing_is_assumed(tmp_path, thickness, in_one_file):
    slices = [mr_slice(height, ImagePositionPatient=None, SliceThickness=thickness) for height in range(4)]
    write_classic(tmp_path, [as_enhanced(slices)] if in_one_file else slices)
    volume = only_volume(tmp_path)
    assert volume.shape == (10, 12, 4)
    assert volume.spacing[2] == pytest.approx(thickness or 1)
    assert volume.calibrated == bool(thickness)
    assert any("no slice positions" in note for note in volume.notes)


@needs_real_data
@pytest.mark.parametrize("zoom", [1, 2])
def test_a_mosaic_without_its_private_fields_is_unpacked(tmp_path, zoom):
    for path in MOSAICS.iterdir():
        mosaic = pydicom.dcmread(path)
        mosaic.set_pixel_data(np.kron(mosaic.pixel_array, np.ones((zoom, zoom), np.uint16)), "MONOCHROME2", 16)
        mosaic.PixelSpacing = [step / zoom for step in mosaic.PixelSpacing]
        mosaic.remove_private_tags()
        mosaic.save_as(tmp_path / path.name)
    volume = only_volume(tmp_path)
    whole = only_volume(MOSAICS)
    np.testing.assert_array_equal(volume.voxels[::zoom, ::zoom], whole.voxels)
    np.testing.assert_allclose(volume.affine[:, 2:], whole.affine[:, 2:], atol=0.01 + (zoom - 1) * whole.spacing[0])
    assert "mosaic lacks its private fields" in volume.notes[0]


def test_a_mosaic_whose_slices_cannot_be_counted_is_refused(tmp_path):
    mosaic = mr_slice(0, ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    mosaic.set_pixel_data(np.random.default_rng(0).integers(0, 999, (64, 64), np.uint16), "MONOCHROME2", 16)
    write_classic(tmp_path, [mosaic])
    with pytest.raises(UserError, match="mosaic that could not be unpacked"):
        open_case(tmp_path)


@needs_real_data
def test_lossless_jpeg_is_decoded_slice_by_slice():
    def pixels(name):
        paths = (SHARED / "formats" / name / "input").iterdir()
        slices = sorted((read_instance(path, path).slices[0] for path in paths), key=lambda image: image.number)
        return stored_pixels(slices, name)

    np.testing.assert_array_equal(pixels("jpeg_lossless_sagittal"), pixels("rle_sagittal"))


@needs_real_data
def test_a_diffusion_scan_with_a_gap_keeps_its_directions():
    files = sorted((SHARED / "formats/canon_dwi_oblique_4d/input").iterdir())
    positions = [read_instance(path, path).position for path in files]
    gap = sorted(positions, key=lambda position: position[2])[20]
    kept = [path for path, position in zip(files, positions, strict=True) if position != gap]
    whole, gapped = (open_scans(paths).cases[0].volumes[0] for paths in (files, kept))
    assert "1 slice is missing" in gapped.notes[0]
    np.testing.assert_allclose(gapped.affine, whole.affine, atol=0.01)
    assert gapped.gradients.b_values == whole.gradients.b_values
    np.testing.assert_allclose(gapped.gradients.directions, whole.gradients.directions, atol=1e-4)
    assert gapped.frame_seconds == whole.frame_seconds == 10
