import nibabel as nib
import numpy as np
import pytest

from mrigui.errors import UserError
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.opening import open_case
from tests.dicom import assert_in_place, item, levels_of, mr_slice, write_classic, write_enhanced

both_kinds = pytest.mark.parametrize("write", [write_classic, write_enhanced])
HEIGHTS = (0, 2, 4)


def frames(key, values, **fields):
    """The slices of one frame for each value. The level of each frame is 100 more than that of the last."""
    return [mr_slice(z, 100 * index, **fields, **{key: value}) for index, value in enumerate(values) for z in HEIGHTS]


def shuffled(slices):
    return [slices[index] for index in np.random.default_rng(1).permutation(len(slices))]


@both_kinds
@pytest.mark.parametrize(
    ("key", "values", "repetition", "seconds"),
    [
        ("TemporalPositionIdentifier", (1, 2, 3), 2000, 2),
        ("TemporalPositionIdentifier", (1, 2, 3), 4, None),
        ("AcquisitionDateTime", ("20240101235950", "20240102000002.5", "20240102000015"), 4, 12.5),
        ("AcquisitionDateTime", ("20240101120000", "20240101120003", "20240101120005"), 2400, 2.4),
        ("TriggerTime", (0, 40, 80), 3, 0.04),
    ],
)
def test_frames_are_in_order_of_time_and_have_the_true_step(tmp_path, write, key, values, repetition, seconds):
    write(tmp_path, shuffled(frames(key, values, RepetitionTime=repetition)))
    [volume] = open_case(tmp_path).volumes
    assert_in_place(volume, 3, levels=(0, 100, 200))
    assert (volume.frame_seconds, volume.notes) == (seconds, ())


@pytest.mark.parametrize(
    ("key", "values"), [("AcquisitionTime", ("101000", "101002", "101006")), ("TemporalPositionIdentifier", (1, 2, 4))]
)
def test_a_missing_frame_is_said_and_leaves_no_false_step(tmp_path, key, values):
    write_classic(tmp_path / "in", frames(key, values, RepetitionTime=2000))
    [volume] = open_case(tmp_path / "in").volumes
    assert (volume.frame_seconds, volume.acquisition["VolumeTiming"]) == (None, [0, 2, 6])
    assert volume.notes == ("The frames are unevenly spaced in time, 2 to 4 s apart.",)
    write_nifti(volume, tmp_path / "saved.nii")
    assert nib.load(tmp_path / "saved.nii").header.get_xyzt_units()[1] == "unknown"


@both_kinds
@pytest.mark.parametrize("key", ["TemporalPositionIdentifier", "InversionTime", "ImageComments"])
def test_an_unfinished_last_frame_is_left_out(tmp_path, write, key):
    write(tmp_path, frames(key, ("1", "2", "3") if key == "ImageComments" else (1, 2, 3))[:-2])
    [volume] = open_case(tmp_path).volumes
    assert_in_place(volume, 3, levels=(0, 100))
    assert volume.notes == ("The last frame is missing 2 of its 3 slices, and was left out.",)


@pytest.mark.parametrize("missing", range(6))
def test_a_slice_missing_from_an_earlier_frame_never_mixes_frames(tmp_path, missing):
    slices = frames("ImageComments", "abc")
    del slices[missing]
    write_classic(tmp_path, slices)
    with pytest.raises(UserError, match="1 slice is missing"):
        open_case(tmp_path)


@both_kinds
@pytest.mark.parametrize("maker", ["SIEMENS", "Philips", "Other"])
@pytest.mark.parametrize("order", [list, shuffled])
def test_each_diffusion_frame_has_its_own_weighting(tmp_path, write, maker, order):
    weightings = [(0, (0, 0, 0)), (1000, (0.6, 0.8, 0)), (1000, (0, 0.6, -0.8)), (2000, (0.8, 0, 0.6))]
    slices = [
        mr_slice(
            height,
            100 * index,
            Manufacturer=maker,
            DiffusionBValue=b_value,
            DiffusionGradientDirectionSequence=[item(DiffusionGradientOrientation=list(direction))],
        )
        for index, (b_value, direction) in enumerate(weightings)
        for height in HEIGHTS
    ]
    if write is write_classic:
        for image in slices:
            image.update(image.pop("DiffusionGradientDirectionSequence").value[0])
    write(tmp_path, order(slices))
    [volume] = open_case(tmp_path).volumes
    indices = np.rint(levels_of(volume)[0, 0, 0] / 100).astype(int)
    assert sorted(indices) == [0, 1, 2, 3]
    assert_in_place(volume, 3, levels=100 * indices)
    assert nib.aff2axcodes(volume.affine) == ("L", "A", "S")
    assert volume.gradients.b_values == tuple(weightings[index][0] for index in indices)
    expected = [np.multiply(weightings[index][1], (1, -1, 1)) for index in indices]
    np.testing.assert_allclose(volume.gradients.directions, expected, atol=1e-5)


def ge_slice(height, level, b_value, gradient=(0, 0, 0)):
    image = mr_slice(height, level, Manufacturer="GE MEDICAL SYSTEMS", ScanningSequence=["EP", "SE"])
    image.private_block(0x43, "GEMS_PARM_01", create=True).add_new(0x39, "IS", [b_value, 8, 0, 0])
    for element, component in enumerate(gradient, 0xBB):
        image.private_block(0x19, "GEMS_ACQU_01", create=True).add_new(element, "DS", component)
    return image


@pytest.mark.parametrize("bias", [0, 10**9])
@pytest.mark.parametrize("b_values", [(1400,), (1000, 0), (50, 400, 800)])
def test_ge_images_with_no_direction_keep_their_b_values(tmp_path, bias, b_values):
    write_classic(tmp_path, [ge_slice(z, b_value, b_value + bias) for b_value in b_values for z in HEIGHTS])
    [volume] = open_case(tmp_path).volumes
    assert_in_place(volume, 3, levels=b_values)
    assert (volume.gradients.b_values, volume.notes) == (b_values, ())


def test_a_shorter_ge_gradient_is_an_inner_shell(tmp_path):
    weightings = {0: (0, (0, 0, 0)), 2000: (2000, (0.6, 0.8, 0)), 500: (2000, (0, 0.5, 0))}
    slices = [ge_slice(z, level, *weighting) for level, weighting in weightings.items() for z in (0, 4, 2)]
    write_classic(tmp_path, slices)
    [volume] = open_case(tmp_path).volumes
    assert_in_place(volume, 3, levels=(0, 2000, 500))
    assert volume.gradients.b_values == (0, 2000, 500)


@both_kinds
@pytest.mark.parametrize("start", [(0, 0, 60), (5, 0, 0)])
def test_two_parallel_stacks_are_two_scans(tmp_path, write, start):
    heights = range(0, 10, 2)
    write(tmp_path, [mr_slice(np.add(origin, (0, 0, z))) for origin in ((0, 0, 0), start) for z in heights])
    first, second = open_case(tmp_path).volumes
    for volume in (first, second):
        assert_in_place(volume, 5)
        assert volume.notes == ("The series has slices in 2 fields of view: this part holds 5 of its 10 images.",)


def test_blank_slices_of_unnumbered_frames_are_no_duplicates(tmp_path):
    slices = frames("AcquisitionTime", ("101000", "101010"), InstanceNumber=1)
    for image in slices[::3]:
        image.PixelData = bytes(len(image.PixelData))
    write_classic(tmp_path, slices)
    [volume] = open_case(tmp_path).volumes
    np.testing.assert_allclose(levels_of(volume)[:, :, 1:] - (0, 100), 0, atol=0.7)
    assert volume.notes == ()
