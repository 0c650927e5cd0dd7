import numpy as np
import pytest

from mrigui.scans.measures.spots import invented_spots, real_contrast_kept

MM = np.ones(3)


def with_cubes(*cubes, shape=(20, 50, 100)):
    """Tissue of 500, with cubes that are each (corner, side, contrast)."""
    voxels = np.full(shape, 500.0)
    for corner, side, contrast in cubes:
        voxels[tuple(slice(start, start + side) for start in corner)] += contrast
    return voxels


def test_bright_and_dark_spots_are_counted_for_each_litre():
    spotted = with_cubes(((8, 10, 10), 3, 100), ((8, 30, 60), 3, -100), ((8, 30, 30), 3, 30))
    assert invented_spots(spotted, with_cubes(), MM, 1000) == pytest.approx(2 / 0.1)


def test_a_spot_in_a_single_slice_is_counted():
    spotted = with_cubes(((0, 10, 10), 3, 60), shape=(1, 50, 100))
    assert invented_spots(spotted, with_cubes(shape=(1, 50, 100)), MM, 1000) == pytest.approx(1 / 0.005)


def test_a_spot_beside_brighter_tissue_is_counted():
    truth = with_cubes(((7, 13, 9), 5, 300))
    spotted = with_cubes(((7, 13, 9), 5, 300), ((8, 10, 10), 3, 150))
    assert invented_spots(spotted, truth, MM, 1000) == pytest.approx(1 / 0.1)


def test_a_true_spot_is_not_invented_whether_kept_or_erased_and_nor_is_an_offset():
    truth = with_cubes(((8, 10, 10), 3, 200))
    assert [invented_spots(image, truth, MM, 1000) for image in (truth, with_cubes(), truth + 200)] == [0, 0, 0]


def test_a_misplaced_edge_is_no_spot():
    truth = with_cubes(((4, 10, 10), 12, 300))
    assert invented_spots(np.roll(truth, 1, 1), truth, MM, 1000) == 0


def test_only_small_lesions_count_towards_the_contrast_kept():
    truth = with_cubes(((8, 10, 10), 3, 200), ((0, 30, 30), 2, -100), ((5, 20, 60), 9, 200))
    faded = with_cubes(((8, 10, 10), 3, 160), ((0, 30, 30), 2, -50), ((5, 20, 60), 9, 200))
    assert real_contrast_kept(faded + 70, truth, truth != 500, MM) == pytest.approx(210 / 300)
    assert np.isnan(real_contrast_kept(faded, truth, truth != 500, 5 * MM))
