from dataclasses import replace

import numpy as np
import pytest
import scipy

from mrigui.scans.geometry.sections import VIEWS, Cut, Plane, acquired_view, basis_of
from mrigui.scans.geometry.slants import Slant
from mrigui.scans.intensity import display_range, reading_range
from mrigui.scans.measures.figures import Figure, Shape, measure
from mrigui.scans.volume import Kind, Volume
from tests.helpers import oblique_affine

NOISE = Volume(np.random.default_rng(0).normal(100, 10, (60, 50, 6)), oblique_affine((0.5, 0.8, 5)))


def drawn(shape, *indices, volume=NOISE):
    """A figure through these voxels of the fourth slice."""
    points = volume.to_world(np.array([(*index, 3) for index in indices], float))
    return Figure.of(shape, points, Plane.of("axial", basis_of(volume)))


def test_lengths_and_angles_are_in_the_patient_and_not_in_voxels():
    assert measure(drawn(Shape.LENGTH, (0, 0), (24, 20)), NOISE).text == "20.0 mm"
    assert measure(drawn(Shape.ANGLE, (16, 0), (0, 0), (16, 10)), NOISE).text == "45.0°"
    assert measure(drawn(Shape.DIAMETERS, (0, 9), (20, 9), (9, 0), (9, 20)), NOISE).text == "16.0 × 10.0 mm"
    skewed = measure(drawn(Shape.DIAMETERS, (0, 9), (20, 9), (0, 0), (16, 10)), NOISE)
    assert skewed.text == "11.3 × 10.0 mm, at 45°, not perpendicular"
    assert measure(drawn(Shape.LENGTH, (0, 0), (24, 20)), replace(NOISE, calibrated=False)).text == "20.0 voxels"


def test_a_region_takes_the_voxels_whose_centres_it_holds():
    ellipse = measure(drawn(Shape.ELLIPSE, (10.2, 5.1), (50.2, 35.1)), NOISE)
    x, y = np.indices(NOISE.shape[:2])
    inside = NOISE.voxels[..., 3][((x - 30.2) / 20) ** 2 + ((y - 20.1) / 15) ** 2 < 1]
    assert ellipse.area == pytest.approx(np.pi * 10 * 12)
    assert ellipse.values[:3] == pytest.approx((inside.mean(), inside.std(ddof=1), inside.size))
    corners = [(4.5, 4.5), (14.5, 4.5), (14.5, 9.5), (9.5, 9.5), (9.5, 14.5), (4.5, 14.5)]
    corner_piece = measure(drawn(Shape.FREEHAND, *corners), NOISE)
    inside = np.append(NOISE.voxels[5:15, 5:10, 3], NOISE.voxels[5:10, 10:15, 3])
    assert corner_piece.area == pytest.approx(75 * 0.4)
    assert corner_piece.values[:3] == pytest.approx((inside.mean(), inside.std(ddof=1), 75))


def test_both_loops_of_an_outline_that_crosses_itself_count():
    assert measure(drawn(Shape.FREEHAND, (0, 0), (20, 20), (20, 0), (0, 20)), NOISE).area == pytest.approx(80, 1e-3)


def test_a_region_leaves_out_what_has_no_value_and_gives_times_in_milliseconds():
    times = np.full(NOISE.shape, 0.8)
    times[:20] = 0
    times[40:] = np.nan
    figure = drawn(Shape.ELLIPSE, (-30, -30), (90, 90))
    measured = measure(figure, replace(NOISE, voxels=times, kind=Kind.MAP, unit="s"))
    assert (measured.values.mean, measured.values.voxels, measured.values.unit) == (800, 20 * 50, " ms")
    assert measure(drawn(Shape.ELLIPSE, (-30, -30), (-10, -10)), NOISE).values is None


def test_a_region_in_a_resliced_plane_keeps_the_noise_of_the_voxels():
    noise = Volume(np.random.default_rng(0).normal(0, 10, (60, 60, 60)), oblique_affine((1, 1, 1)))
    corners = noise.centre + np.array([(-20, -20, 0), (20, 20, 0)])
    figure = Figure.of(Shape.ELLIPSE, corners, Plane.of("axial", np.eye(3)))
    assert measure(figure, noise).values.deviation == pytest.approx(10, 0.05)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, lambda voxels: voxels.repeat(2, 2)[::-1, :, ::2]])
def test_a_slanted_picture_shows_at_each_place_what_the_volume_holds_there(view, stored):
    volume = replace(NOISE, voxels=stored(NOISE.voxels))
    plane = Plane.of(view, np.eye(3))
    depth = plane.depth_at(volume.centre) + 0.3
    slant = Slant.of(volume, plane)
    per_column, per_row, corner = slant.placement(depth)
    rows, columns = np.indices(slant.heights.shape)[..., None] + 0.5
    places = np.insert(corner + rows * per_row + columns * per_column, 2, depth, axis=-1)
    indices = volume.to_index(plane.to_world(places))
    is_inside = ((indices > -0.5) & (indices < np.array(volume.shape) - 0.5)).all(-1)
    for order, blank in ((1, np.nan), (0, 0)):
        expected = scipy.ndimage.map_coordinates(
            volume.voxels, np.moveaxis(indices, -1, 0), order=order, mode="nearest"
        )
        pixels = slant.pixels(volume.voxels, depth, nearest=not order)
        np.testing.assert_allclose(pixels, np.where(is_inside, expected, blank), atol=1e-2)


def test_a_cut_takes_on_the_slices_of_another_over_its_own_extent():
    plane = Plane.of("axial", np.eye(3))
    own = Cut.of(Volume(np.zeros((4, 4, 40)), np.eye(4)), plane)
    other = Cut.of(
        Volume(np.zeros((4, 4, 3)), np.diag([1, 1, 5.0, 1]) + 11 * np.eye(4, k=1) * (np.arange(4) == 3)), plane
    )
    cut = own.in_slices_of(other)
    assert [cut.depth_of(index) for index in range(cut.count[2])] == list(range(1, 42, 5))


@pytest.mark.parametrize(("spacing", "view"), [((1, 1, 1), "axial"), ((1.2, 1, 1), "axial"), ((1, 4, 1), "coronal")])
def test_thick_slices_are_read_as_they_were_measured(spacing, view):
    assert acquired_view(Volume(np.zeros((9, 9, 9)), oblique_affine(spacing))) == view


def test_the_automatic_window_holds_a_small_tumour_but_not_a_vessel():
    voxels = np.random.default_rng(0).normal(100, 5, (90, 90, 90))
    voxels[:5] = 0
    voxels[40:42, 40:42] = 1000
    assert reading_range(voxels, np.ones(3))[1] < 130
    tumour = voxels[10:19, 10:19, 10:19]
    tumour *= 1.6
    assert display_range(voxels)[1] < tumour.min()
    assert np.percentile(tumour, 99) < reading_range(voxels, np.ones(3))[1] < 200
    assert reading_range(np.full((3, 3, 1), np.nan), np.ones(3)) == (0, 1)
