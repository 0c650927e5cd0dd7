"""Thin slices from two stacks in different planes."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import mrigui
from mrigui.scans.case import Case
from mrigui.scans.volume import Volume
from mrigui.tasks import find_model, find_task
from tests.helpers import oblique_affine, stored_as

TASK = find_task("slices")
AFFINE = oblique_affine((1, 1, 1))
SHAPE = (48, 48, 48)
_COARSE, _FINE = (ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), width) for width in (3, 1))
TRUTH = np.float32(400 + 300 * (_COARSE > 0) + 60 * _FINE / _FINE.std())


def stack(axis, thin=TRUTH, name="scan", **acquisition):
    step = np.eye(4)
    step[axis, [axis, 3]] = (4, 1.5)
    thick = np.moveaxis(np.moveaxis(thin, axis, 0).reshape(12, 4, 48, 48).mean(1), 0, axis)
    return Volume(thick, AFFINE @ step, name, acquisition=acquisition)


def interpolated(*stacks):
    return mrigui.infer("slices-interpolate", Case("study", stacks))["interpolated"].voxels


def error(image, part=np.s_[:]):
    return np.sqrt(np.mean((image - TRUTH)[part] ** 2))


@pytest.fixture(scope="module")
def alone():
    return interpolated(stack(2))


@pytest.mark.parametrize("codes", ["RAS", "ILP"])
def test_a_second_stack_adds_true_detail_though_it_moved_and_is_brighter(alone, codes):
    second = stack(1, 3 * ndimage.shift(TRUTH, (1.4, -0.8, 2.2), mode="nearest"))
    image = stored_as(nib.Nifti1Image(second.voxels, second.affine), codes)
    with pytest.warns(UserWarning, match="was used as a second stack"):
        both = interpolated(stack(2), Volume(np.asarray(image.dataobj), image.affine))
    assert error(both) < 0.8 * error(alone)
    np.testing.assert_allclose(both.reshape(48, 48, 12, 4).mean(-1), stack(2).voxels, atol=0.05)


def test_it_is_used_as_far_as_it_reaches_and_unknown_voxels_stay_unknown(alone):
    first = stack(2)
    first.voxels[5, 5, 5] = np.nan
    second = stack(1)
    with pytest.warns(UserWarning, match=r"in (4\d|50)% of the tissue"):
        both = interpolated(first, replace(second, voxels=second.voxels[:24]))
    assert np.isnan(both).sum() == np.isnan(both[5, 5, 20:24]).sum() == 4
    assert error(both, np.s_[8:22]) < 0.8 * error(alone, np.s_[8:22])
    np.testing.assert_allclose(both[32:], alone[32:], atol=3)


def test_a_lesion_that_only_the_second_stack_shows_is_not_copied(alone):
    enhanced = TRUTH.copy()
    enhanced[20:26, 20:26, 22:26] += 500
    with pytest.warns(UserWarning, match="was used"):
        both = interpolated(stack(2), stack(1, enhanced))
    assert np.abs(both - alone)[20:26, 20:26, 22:26].max() < 25


def test_a_stack_of_another_contrast_is_left_out_and_that_is_said(alone):
    with pytest.warns(UserWarning, match="other was not used as a second stack"):
        np.testing.assert_array_equal(interpolated(stack(2), stack(1, 1200 - TRUTH, "other")), alone)


@pytest.mark.parametrize(
    ("second", "settings", "is_used"),
    [
        (stack(0, name="sag_T1", EchoTime=0.011), {}, True),
        (stack(0, name="sag_T1"), {"second_stack": False}, False),
        (stack(2, name="again_T1"), {}, False),
        (stack(0, name="sag_T1_post"), {}, False),
        (stack(0, name="sag_T1", ContrastBolusAgent="gadobutrol"), {}, False),
        (stack(0, name="sag_T1", EchoTime=0.03), {}, False),
        (replace(stack(0, name="sag_T1"), study_date="20200101"), {}, False),
        (replace(stack(0, name="sag_T1"), oriented=False), {}, False),
    ],
)
def test_only_a_crossing_stack_of_the_same_contrast_and_visit_is_taken(second, settings, is_used):
    first = stack(2, name="ax_T1", EchoTime=0.01)
    jobs = TASK.jobs(
        find_model("slices-interpolate"), Case("study", (first, second)), TASK.inference_settings(**settings)
    )
    wanted = [(first, second), (second, first)] if is_used else [(first,), (second,)]
    assert [job.volumes for job in jobs] == wanted
