"""Recognising copies of a scan, and splitting a data set so that both sides have each label."""

import itertools

import nibabel as nib
import numpy as np
import pytest

from mrigui.scans.datasets.signatures import KnownScans, signature_of
from mrigui.scans.datasets.splitting import held_out, held_out_by_label
from mrigui.scans.volume import Volume
from tests.helpers import SHARED, blobs, needs_real_data

COPIES = {
    "turned": lambda voxels: voxels[::-1].transpose(2, 0, 1),
    "standardised": lambda voxels: (voxels - voxels.mean()) / voxels.std(),
    "8-bit": lambda voxels: np.rint(255 * (voxels / voxels.max())).astype(np.uint8),
    "first frame": lambda voxels: np.stack([voxels, voxels[::-1]], -1),
}


def signature(voxels):
    return signature_of(Volume(voxels, np.eye(4)))


def pairs_taken_for_copies(scans):
    signatures = [signature(voxels) for voxels in scans]
    return sum(KnownScans([one]).hold([other]) for one, other in itertools.combinations(signatures, 2))


@pytest.mark.parametrize("shape", [(24, 26, 20), (30, 30, 30), (181, 200, 1)])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_found_however_it_was_saved(copy, shape):
    scans = [blobs(seed, shape)[0]["T1"] for seed in range(3)]
    known = KnownScans([signature(voxels) for voxels in scans])
    assert known.first_copy([signature(COPIES[copy](scans[2]))]) == 2


def test_scans_that_differ_only_in_noise_or_in_a_plain_shape_are_no_copies():
    box = np.pad(np.full((12, 12, 12), 1000.0), 6)
    noisy = [box + np.random.default_rng(seed).uniform(0, 2, box.shape) for seed in range(5)]
    plain = [np.pad(np.ones((side,) * 3), (24 - side) // 2) for side in (2, 8, 16)]
    assert pairs_taken_for_copies(noisy + plain) == 0


def test_the_signatures_that_model_files_hold_stay_valid():
    voxels = np.arange(17 * 20 * 9).reshape(17, 20, 9) ** 2 % 251
    assert signature(voxels) == "1f39d9649dc4685360668e3edd16febbbbc556b7dfc03046e7518e725014ef2a"


@needs_real_data
def test_real_scans_are_told_apart_and_their_copies_are_found():
    files = sorted((SHARED / "hippocampus/train/imagesTr").glob("*.nii.gz"))[:40]
    scans = [nib.load(file).get_fdata() for file in files]
    assert pairs_taken_for_copies(scans) == 0
    assert all(pairs_taken_for_copies([scan, COPIES["8-bit"](scan)]) for scan in scans)


@pytest.mark.parametrize("seed", range(10))
def test_both_sides_get_each_label_and_a_label_of_one_person_is_trained_on(seed):
    labels_of = {f"s{number}": set() for number in range(10)}
    labels_of |= {"s0": {1}, "s1": {1}, "s2": {2}, "s3": {2}, "s4": {3}}
    chosen = held_out_by_label(labels_of, 0.2, seed)
    assert sorted(label for subject in chosen for label in labels_of[subject]) == [1, 2]
    assert len(chosen) == 2


def test_a_split_that_has_each_label_stays_as_it_is():
    labels_of = {f"s{number}": {1, 2} if number % 2 else {1} for number in range(20)}
    plain = {seed: held_out(labels_of, 0.1, seed) for seed in range(30)}
    complete = [seed for seed in plain if any(2 in labels_of[subject] for subject in plain[seed])]
    assert 0 < len(complete) < 30
    assert [seed for seed in plain if held_out_by_label(labels_of, 0.1, seed) == plain[seed]] == complete
