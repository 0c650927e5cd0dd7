import itertools

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrigui.scans.geometry.sections import VIEWS, Cut, Plane, basis_of, value_at
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from tests.helpers import oblique_affine, ramp, stored_as

AXIS_CODES = [codes for axes in itertools.permutations(("RL", "AP", "SI")) for codes in itertools.product(*axes)]
SLOPE = np.array([1.0, 10.0, 100.0])


def linear_in_the_world(affine, codes):
    """Each voxel's value tells where it is, and interpolation is exact."""
    world = nib.affines.apply_affine(affine, np.moveaxis(np.indices((14, 15, 9)), 0, -1))
    image = stored_as(nib.Nifti1Image((world @ SLOPE).astype(np.float32), affine), codes)
    return Volume(np.asarray(image.dataobj), image.affine)


@given(st.sampled_from(AXIS_CODES), st.sampled_from(VIEWS), st.booleans(), st.booleans())
def test_every_pixel_shows_the_value_at_its_place_in_the_world(codes, view, radiological, patient_axes):
    volume = linear_in_the_world(oblique_affine(), codes)
    cut = Cut.of(volume, Plane.of(view, np.eye(3) if patient_axes else basis_of(volume), radiological))
    assert (cut.order is None) == patient_axes
    depth = cut.depth_of(cut.count[2] // 2)
    pixels = cut.pixels(volume, depth)
    rows, columns = np.indices(pixels.shape)
    places = np.stack(
        [*(cut.low[a] + (i + 0.5) * cut.step[a] for a, i in enumerate((columns, rows))), 0 * rows + depth], -1
    )
    world = cut.plane.to_world(places)
    index = volume.to_index(world)
    inner = ((index > -1e-4) & (index < np.array(volume.shape) - 0.9999)).all(-1)
    assert inner.sum() > 30
    np.testing.assert_allclose(pixels[inner], (world @ SLOPE)[inner], atol=0.05)
    assert np.isnan(pixels[(index < -0.51).any(-1)]).all()


def test_letters_follow_the_convention_and_name_a_strong_tilt():
    assert Plane.of("axial", np.eye(3)).letters() == ("R", "L", "A", "P")
    assert Plane.of("coronal", np.eye(3), radiological=False).letters() == ("L", "R", "S", "I")
    assert Plane.of("sagittal", np.eye(3)).letters() == ("A", "P", "S", "I")
    tilted = basis_of(Volume(ramp(), oblique_affine(degrees=(30, 0, 0))))
    assert Plane.of("axial", tilted).letters() == ("R", "L", "AS", "PI")


def test_thick_slices_keep_their_proportions_and_a_plane_can_miss():
    volume = Volume(ramp((6, 7, 8)), np.diag([1.0, 2.0, 5.0, 1.0]))
    cut = Cut.of(volume, Plane.of("coronal", np.eye(3)))
    assert cut.size.tolist() == [6, 40, 14]
    assert cut.pixels(volume, 13.1) is None
    assert value_at(volume, np.array([0.0, 0.0, 37.4])) == 8
    assert value_at(volume, np.array([0.0, 0.0, 37.6])) is None


@pytest.mark.parametrize("codes", AXIS_CODES[::5])
def test_working_order_is_the_same_for_any_stored_order_with_the_thick_axis_first(codes):
    affine = np.diag([1.0, 4.0, 1.0, 1.0])
    volume, reference = linear_in_the_world(affine, codes), linear_in_the_world(affine, "RAS")
    order = AxisOrder.slices_first(volume)
    working = order.view(volume.voxels)
    np.testing.assert_array_equal(working, reference.voxels.transpose(1, 2, 0))
    region = (slice(1, 3), slice(0, 4), slice(5, 6))
    assert sorted(volume.voxels[order.stored_region(region)].flat) == sorted(working[region].flat)
    assert working[tuple(order.index(np.array([1, 2, 3])))] == volume.voxels[1, 2, 3]
