import numpy as np
import pytest

from mrigui.scans.measures.overlap import dice
from mrigui.scans.outlining.filling import between_slices
from mrigui.scans.outlining.growing import Grower
from mrigui.scans.volume import Volume

SHAPE = (48, 48, 48)
MIDDLE = np.array([24, 24, 24])


def ball(centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - centre, axis=-1) <= radius


def scan_with(lesion, contrast=60):
    noise = np.random.default_rng(0).normal(0, 5, SHAPE)
    return Volume((100 + contrast * lesion + noise).astype(np.float32), np.eye(4))


def as_mask(indices, shape=SHAPE):
    mask = np.zeros(shape, bool)
    mask[tuple(indices.T)] = True
    return mask


def grown(scan, seed, grid=None):
    grid = grid or scan
    grower = Grower(grid, scan, 0, np.array(seed))
    return as_mask(grower.region(grower.sharpest_tolerance()), grid.shape)


@pytest.mark.parametrize("contrast", [60, -60])
@pytest.mark.parametrize("radius", [3, 12])
def test_one_click_outlines_a_bright_or_dark_lesion(contrast, radius):
    lesion = ball(MIDDLE, radius)
    assert dice(grown(scan_with(lesion, contrast), MIDDLE), lesion) > 0.85


def test_a_region_takes_its_dark_core_but_does_not_leak_through_a_thin_neck():
    lesion, core, other = ball(MIDDLE, 10), ball(MIDDLE, 4), ball([24, 24, 43], 4)
    neck = np.zeros(SHAPE, bool)
    neck[23:26, 23:26, 30:44] = True
    region = grown(scan_with((lesion & ~core) | neck | other), [24, 24, 17])
    assert region[core].all()
    assert not region[other].any()
    assert dice(region, lesion) > 0.9


def test_a_region_grows_on_the_labels_grid_from_a_scan_on_another():
    lesion = ball([20, 24, 30], 10)
    flipped = np.array([[-2.0, 0, 0, 47], [0, 2, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    grid = Volume(np.zeros((24, 24, 24), np.uint16), flipped)
    assert dice(grown(scan_with(lesion), [13, 12, 15], grid), lesion[::-2, ::2, ::2]) > 0.9


def test_a_region_grows_in_a_single_slice_and_in_a_blank_scan():
    ring = ball(MIDDLE, 12) & ~ball(MIDDLE, 4)
    one_slice = Volume(scan_with(ring).voxels[:, :, 24:25], np.eye(4))
    assert dice(grown(one_slice, [24, 16, 0]), ball(MIDDLE, 12)[:, :, 24:25]) > 0.9
    assert grown(Volume(np.zeros(SHAPE, np.float32), np.eye(4)), [0, 0, 0])[0, 0, 0]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_every_fourth_slice_of_a_ball_is_filled_to_the_ball(axis):
    whole = ball(MIDDLE, 13)
    drawn = np.zeros_like(whole)
    drawn[12:37:4] = whole[12:37:4]
    drawn = np.moveaxis(drawn, 0, axis)
    between = as_mask(between_slices(drawn, np.ones(3)))
    assert not (between & drawn).any()
    assert dice(drawn | between, whole) > 0.97


def test_a_filled_shape_moves_between_two_that_hardly_overlap():
    drawn = np.zeros(SHAPE, bool)
    drawn[10:20, 10:20, 10] = True
    drawn[18:28, 10:20, 18] = True
    expected = np.zeros((48, 48), bool)
    expected[14:24, 10:20] = True
    assert np.array_equal(as_mask(between_slices(drawn, np.ones(3)))[:, :, 14], expected)


def test_separate_lesions_are_not_joined():
    solid = ball([24, 24, 10], 5) | ball([24, 24, 35], 5)
    assert len(between_slices(solid, np.ones(3))) == 0
    side_by_side = np.zeros(SHAPE, bool)
    side_by_side[5:10, 5:10, [10, 20]] = True
    side_by_side[30:35, 30:35, 15] = True
    assert as_mask(between_slices(side_by_side, np.ones(3))).sum() == 25 * 9
    assert len(between_slices(np.zeros(SHAPE, bool), np.ones(3))) == 0
