"""Learning lesions from a few cases, and running with contrasts missing."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import mrigui
from mrigui.engine.models import read_model
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.datasets.labelled_sets import brats_labels
from mrigui.scans.measures.overlap import dice
from mrigui.scans.volume import Volume
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.channels import by_channel, finest_first, jobs_in
from mrigui.tasks.segment.learning.variety.augmentation import restained, warped
from mrigui.tasks.segment.learning.variety.flaws import kept_contrasts, roughly_masked, thickened
from mrigui.tasks.segment.learning.variety.pasting import Donor, paste
from mrigui.tasks.segment.offer import Offer
from mrigui.tasks.segment.parts import drop_faint_parts
from mrigui.tasks.segment.preparation import prepare
from mrigui.tasks.segment.settings import SegmentTraining
from tests.helpers import BLOB_AFFINE, TINY_SEGMENTER, blobs, write_blobs
from tests.tasks.test_segment_doubts import record

SCANS, TRUTH = blobs(99)
CONTRASTS = ("T1", "T1c", "T2", "FLAIR")
BRATS = Inputs(
    contrasts=CONTRASTS,
    labels=brats_labels().names,
    regions=brats_labels().regions,
    takes_fewer=True,
    needs={"tumour core": ("T1c",), "enhancing tumour": ("T1c",)},
)
LESION_SETTINGS = TINY_SEGMENTER | {
    "regions": "ball=1+2, core=2",
    "scaling": "robust",
    "blocks": [0, 1],
    "deformation": 1,
    "pasting": 0.3,
    "structure_contrast": 0.2,
    "thick_slices": 0.1,
    "rough_masks": 0.2,
    "missing_contrasts": 0.4,
    "needs": "core=T1",
    "smallest_part": 1.5,
}


@pytest.fixture(scope="module")
def lesion_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesions")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRIGUI_HOME", str(folder / "home"))
        return mrigui.train("segment", write_blobs(folder / "data"), folder / "run", steps=180, **LESION_SETTINGS)


def labels_of(model, scans):
    case = Case("c", tuple(Volume(voxels, BLOB_AFFINE, name) for name, voxels in scans.items()))
    return mrigui.infer(model, case)["labels"].voxels


def test_a_model_learns_with_every_kind_of_variety(lesion_model):
    assert read_model(lesion_model).metadata.blueprint.network["blocks"] == [0, 1]
    labels = labels_of(lesion_model, SCANS)
    assert min(dice(labels == value, value == TRUTH) for value in (1, 2)) > 0.85
    made = record(lesion_model)
    assert (made.warnings, made.found["unavailable"]) == ((), {})
    assert made.found["regions"] == {"ball": [1, 2], "core": [2]}


@pytest.mark.filterwarnings("ignore:There is no T1")
def test_without_a_contrast_it_gives_what_the_rest_allow_and_says_what_they_do_not(lesion_model):
    flair = {"FLAIR": SCANS["FLAIR"]}
    labels = labels_of(lesion_model, flair)
    assert (set(np.unique(labels)), dice(labels > 0, TRUTH > 0) > 0.9) == ({0, 1}, True)
    made = record(lesion_model, flair)
    assert made.found["unavailable"]["core"] == "It needs a T1 scan."
    assert made.found["millilitres"] == {"ball": pytest.approx((TRUTH > 0).sum() * 0.008, rel=0.15)}
    assert made.warnings[0].startswith("There is no T1 scan")


def test_a_healthy_scan_and_a_speck_get_no_lesion_and_no_warning(lesion_model):
    rng = np.random.default_rng(0)
    healthy = {name: rng.normal(100, 4, TRUTH.shape) for name in SCANS}
    healthy["FLAIR"][8:12, 8:12, 8:12] += 80
    made = record(lesion_model, healthy)
    assert (sum(made.found["millilitres"].values()), made.warnings) == (0, ())


@pytest.mark.parametrize(("needs", "message"), [("rim=T1", "names rim, and the structures"), ("core=T2", "names T2")])
def test_needs_must_name_the_datas_own_structures_and_contrasts(tmp_path, needs, message):
    with pytest.raises(UserError, match=message):
        mrigui.train("segment", write_blobs(tmp_path / "data"), tmp_path / "run", **LESION_SETTINGS | {"needs": needs})


def test_a_faint_part_is_dropped_and_a_sure_one_keeps_its_faint_rim():
    labels = np.zeros((12, 4, 4), np.uint16)
    labels[:6] = labels[8:] = 2
    probability = np.where(np.indices(labels.shape)[0] < 5, 0.99, 0.6)
    assert drop_faint_parts(labels, probability, 0.5, has_all_contrasts=False) == 32
    assert labels[:, 0, 0].tolist() == [2] * 6 + [0] * 6


@pytest.mark.parametrize(("voxel_millilitres", "kept"), [(0.2, 3), (0.1, 0)])
def test_a_large_and_certain_core_of_a_faint_part_stays(voxel_millilitres, kept):
    labels = np.full((12, 4, 4), 2)
    probability = np.broadcast_to(np.array([0.99, 0.99, 0.92] + [0.6] * 9)[:, None, None], labels.shape)
    drop_faint_parts(labels, probability, voxel_millilitres, has_all_contrasts=False)
    assert labels[:, 0, 0].tolist() == [2] * kept + [0] * (12 - kept)


def test_without_t1c_the_whole_tumour_is_not_called_oedema():
    offer = Offer.of(BRATS, ["T2", "FLAIR"])
    assert (offer.labels, offer.regions) == ({2: "whole tumour"}, {"whole tumour": [1, 2, 4]})
    assert offer.unavailable.keys() == {"tumour core", "enhancing tumour", "necrotic core", "oedema"}
    assert offer.blind_outputs == [1, 2]
    assert Offer.of(BRATS, ["T1c"]).labels == BRATS.labels


def scan(name, shape=(4, 4, 4), spacing=(50, 50, 50)):
    return Volume(np.ones(shape), np.diag([*spacing, 1.0]), name)


def channel_names(*names, assignment=None):
    [job] = jobs_in(CONTRASTS, Case("c", tuple(map(scan, names))), assignment, takes_fewer=True)
    return {channel: volume.name for channel, volume in by_channel(BRATS, job, assignment).items()}


def test_fewer_scans_keep_their_channels_and_a_doubtful_match_is_left_to_the_user():
    assert channel_names("a_flair", "a_t1ce", "a_dwi") == {"T1c": "a_t1ce", "FLAIR": "a_flair"}
    assert channel_names("a_t1", "a_flair", assignment="T1c=a_t1") == {"T1c": "a_t1", "FLAIR": "a_flair"}
    assert channel_names("a_t1", "b_t1", assignment="T1c=a_t1") == {"T1": "b_t1", "T1c": "a_t1"}
    with pytest.raises(UserError, match="several scans that could be T1"):
        channel_names("a_t1", "b_t1", "a_flair")
    with pytest.raises(UserError, match="has no T1 or T1c or T2 or FLAIR"):
        channel_names("a_dwi")


def test_the_labels_go_on_the_finest_scan_that_covers_the_brain():
    thick = scan("a_t1", (50, 50, 30), (4, 4, 6))
    fine = scan("a_t1ce", (50, 50, 50), (3, 3, 3))
    slab = scan("a_t2", (80, 80, 20), (2, 2, 2))
    job = finest_first(Case("c", (thick, fine, slab)))
    assert list(by_channel(BRATS, job, None).items()) == [("T1c", fine), ("T1", thick), ("T2", slab)]


def test_robust_scaling_is_hardly_moved_by_a_bright_lesion():
    inputs = Inputs(contrasts=("T1",), labels={1: "a"}, preparation="robust")
    tissue = np.random.default_rng(0).uniform(100, 200, (30, 30, 30))
    with_lesion = tissue.copy()
    with_lesion[0] = 5000
    plain, _ = prepare([tissue], Volume(tissue, np.eye(4)), inputs)
    other, _ = prepare([with_lesion], Volume(tissue, np.eye(4)), inputs)
    np.testing.assert_allclose(plain.whole()[0], np.arcsinh((tissue - 150) / 50), atol=0.02)
    np.testing.assert_allclose(other.whole()[0, 1:], plain.whole()[0, 1:], atol=0.08)


def test_a_pasted_lesion_keeps_its_labels_with_its_voxels_and_stays_inside_the_mask():
    donor = Donor.of(SimpleNamespace(images=(1.0 + 4 * TRUTH)[None], labels=TRUTH, spacing=np.ones(3)))
    sizes = []
    for seed in range(12):
        images = np.ones((1, 30, 30, 30), np.float16)
        images[:, :10] = 0
        labels = np.zeros((30, 30, 30), np.int32)
        paste(donor, images, labels, np.random.default_rng(seed))
        assert not images[:, :10].any()
        assert not labels[:10].any()
        assert dice(images[0] > 3, labels > 0) > 0.8
        sizes.append(np.count_nonzero(labels))
    assert max(sizes) > 4 * min(sizes)


def test_a_deformation_moves_voxels_by_about_its_size_in_millimetres():
    torch.manual_seed(0)
    spacing = torch.tensor([1.0, 2.0, 2.0])
    positions = torch.from_numpy(np.indices((40, 24, 24))) * spacing[:, None, None, None]
    settings = SegmentTraining(rotation=0, zoom=0, deformation=2)
    moved = warped(positions.expand(32, -1, -1, -1, -1), (20, 12, 12), spacing.expand(32, 3), settings)
    shifts = (moved - positions[:, 10:30, 6:18, 6:18]).square().mean((0, 2, 3, 4)).sqrt()
    assert shifts.tolist() == pytest.approx([0.9] * 3, abs=0.25)


def test_thick_slices_blur_one_axis_and_restaining_changes_the_structure_alone():
    torch.manual_seed(0)
    row = torch.randn(12)
    along_each_axis = [row.view(shape).expand(12, 12, 12) for shape in ((12, 1, 1), (1, 12, 1), (1, 1, 12))]
    images = torch.stack(along_each_axis).repeat(10, 1, 1, 1, 1)
    is_blurred = (thickened(images, 1) - images).abs().amax((2, 3, 4)) > 0.1
    assert 4 < is_blurred.sum() < 18
    targets = torch.zeros(10, 1, 12, 12, 12)
    targets[:, :, :6] = 1
    gains = (restained(images, targets, 0.3) / images).log()
    assert 0.2 < gains[:, :, :6].abs().max() <= 0.3
    assert not gains[:, :, 6:].any()


def test_a_rough_mask_moves_the_outline_both_ways_and_never_cuts_a_label():
    torch.manual_seed(0)
    images = torch.zeros(12, 2, 16, 16, 16)
    images[:, :, :8] = 1
    is_labelled = torch.zeros(12, 1, 16, 16, 16, dtype=torch.bool)
    is_labelled[:, :, :8, :4] = True
    rough = roughly_masked(images, is_labelled, 1)
    assert (rough[:, :, :4] == 1).all()
    assert (rough[:, :, :8, :4] == 1).all()
    assert (rough[:, :, 7] == 0).any()
    assert rough[:, :, 8].any()
    assert not rough[:, :, 12:].any()


def test_a_patch_that_lacks_contrasts_keeps_at_least_one():
    torch.manual_seed(0)
    counts = kept_contrasts(torch.zeros(3000, 4), 0.3).sum(1).bincount() / 3000
    assert counts.tolist() == pytest.approx([0, 0.1, 0.1, 0.1, 0.7], abs=0.03)
