from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from mrigui.errors import UserError
from mrigui.scans.geometry.priors import pair_to_register, register_visits
from mrigui.scans.sample import head_labels, head_scan
from mrigui.scans.volume import Patient, Volume
from tests.helpers import oblique_affine


@pytest.fixture(scope="module")
def labels():
    return head_labels(spacing=2.5)


def test_a_visit_with_the_table_far_away_and_the_chin_raised_is_found(labels):
    later = head_scan(labels, noise=0.03)
    movement = oblique_affine((1, 1, 1), (16, -4, 6))
    movement[:3, 3] = (12, -40, 150)
    earlier = replace(head_scan(labels, noise=0.03, seed=1), affine=movement @ later.affine)
    found = register_visits(earlier, later)
    assert not found.failed
    points = later.to_world(np.argwhere(labels.voxels == 4))
    assert np.abs(nib.affines.apply_affine(found.to_later @ movement, points) - points).max() < 1


def test_another_head_is_a_failure_with_a_warning(labels):
    found = register_visits(head_scan(head_labels(1, spacing=2.5), noise=0.03), head_scan(labels, noise=0.03))
    assert found.failed
    assert "of one person" in found.warning


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"oriented": False}, "how the patient lay"),
        ({"voxels": np.ones((40, 40, 1))}, "single slice"),
        ({"voxels": np.zeros((20, 20, 20))}, "too little"),
    ],
)
def test_a_scan_that_cannot_be_registered_gives_the_cause(head, changes, cause):
    assert cause in register_visits(replace(head[0], **changes), head[0]).warning


def test_two_patients_are_never_registered(head):
    with pytest.raises(UserError, match="2 patients"):
        register_visits(replace(head[0], patient=Patient("1")), replace(head[0], patient=Patient("2")))


def test_the_pair_is_of_one_contrast_and_no_localiser():
    def scan(name, slices, thickness):
        return Volume(np.ones((20, 20, slices)), np.diag([9, 9, thickness, 1.0]), name)

    earlier = [scan("T1 scout", 3, 2), scan("T2", 100, 1), scan("FLAIR", 30, 5)]
    later = [scan("T1", 150, 1), scan("FLAIR", 40, 4)]
    assert pair_to_register(earlier, later) == (earlier[2], later[1])
    assert pair_to_register([], later) is None
