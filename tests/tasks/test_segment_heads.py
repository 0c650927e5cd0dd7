"""Segmentation models on whole heads: both sides of a structure, and a study that still has its skull."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

import mrigui
from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.measures.overlap import dice
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks import find_model, task_of
from mrigui.tasks.brain.finding import FoundBrain
from mrigui.tasks.segment.heads import finding
from mrigui.tasks.segment.heads.masking import enclosing
from mrigui.tasks.segment.heads.shading import unshaded
from mrigui.tasks.segment.settings import SegmentInference
from mrigui.workflow.jobs import jobs_in
from mrigui.workflow.running import run_model, run_to_end
from tests.helpers import SHARED, needs_real_data

SIDED = {1: "left anterior", 2: "left posterior", 3: "right anterior", 4: "right posterior"}


def computed(name, *scans, **values):
    model = find_model(name)
    settings = SegmentInference(device="cpu", **values)
    [job] = jobs_in(model, Case("c", scans), settings)
    return run_to_end(run_model(model, job, settings, Control()))


def two_crops(affine):
    """A real crop and its mirror image in a large scan, with their true labels."""
    path = min(SHARED.glob("hippocampus/train/imagesTr/*.gz"))
    crop = nib.load(path).get_fdata()
    labels = nib.load(path.parent.with_name("labelsTr") / path.name).get_fdata().astype(np.uint16)
    half = np.pad(crop, ((15, 15), (40, 40), (50, 50)), "reflect")
    half_labels = np.pad(labels, ((15, 15), (40, 40), (50, 50)))
    truth = np.concatenate([half_labels, (half_labels + 2 * (half_labels > 0))[::-1]])
    return Volume(np.concatenate([half, half[::-1]]), affine, "T1"), truth


def place_brain(monkeypatch, scan, truth):
    """Stand in for the brain model, with hippocampi that are 3 mm off."""
    numbers = np.roll(np.array([0, 17, 17, 53, 53])[truth], 3, axis=1)
    brain = FoundBrain(Volume(numbers, scan.affine, kind=Kind.LABELS), np.linalg.inv(scan.affine), (1, 0, 0, 0), (), ())
    monkeypatch.setattr(finding, "find_brain", lambda *_: brain)


@needs_real_data
@pytest.mark.parametrize("tilt", [0, 35])
def test_both_sides_are_labelled_however_the_head_lies(monkeypatch, tilt):
    scan, truth = two_crops(from_matvec(Rotation.from_euler("xz", [tilt, tilt / 2], degrees=True).as_matrix()))
    place_brain(monkeypatch, scan, truth)
    made = computed("hippocampus", scan, confidence="probability")
    labels = made.result.outputs["labels"]
    assert (labels.labels, made.provenance.warnings) == (SIDED, ())
    assert min(dice(labels.voxels == value, truth == value) for value in SIDED) > 0.85
    assert dice(made.result.outputs["probability"].voxels > 0.5, truth > 0) > 0.88
    assert made.provenance.found["millilitres"] == {
        name: pytest.approx((truth == value).sum() / 1000, rel=0.12) for value, name in SIDED.items()
    }


@needs_real_data
def test_a_side_that_the_scan_cuts_gets_no_volume_and_a_side_that_it_lacks_is_named(monkeypatch):
    scan, truth = two_crops(np.eye(4))
    end = int(np.argwhere(truth == 1)[:, 1].mean()) + 2
    scan = replace(scan, voxels=np.pad(scan.voxels[:, :end], ((0, 0), (50, 0), (0, 0)), "edge"))
    truth = np.pad(truth[:, :end], ((0, 0), (50, 0), (0, 0)))
    place_brain(monkeypatch, scan, np.roll(truth, -3, axis=1))
    found = computed("hippocampus", scan).provenance.found
    assert (found["cut_off"], found["millilitres"]) == (list(SIDED.values()), {})
    place_brain(monkeypatch, scan, truth * (truth < 3))
    with pytest.raises(UserError, match="No right hippocampus was found in T1"):
        computed("hippocampus", scan)


def test_a_head_needs_no_click_unless_a_box_is_asked_for():
    model = find_model("hippocampus")
    head = Case("c", (Volume(np.zeros((20, 20, 20)), np.diag([10, 10, 10, 1.0])),))
    assert not task_of(model).needs_point(model, head, SegmentInference())
    assert task_of(model).needs_point(model, head, SegmentInference(region="box"))
    assert task_of(model).needs_point(model, head, SegmentInference(box=(40, 50, 40)))


@needs_real_data
def test_the_hippocampi_of_a_real_head_lie_on_their_own_sides():
    made = computed("hippocampus", *mrigui.open_case(SHARED / "anatomy/train/colin27_T1w.nii.gz").volumes)
    labels = made.result.outputs["labels"]
    assert made.provenance.warnings == ()
    for values, middle in (((1, 2), (-26, -21, -12)), ((3, 4), (28, -20, -12))):
        indices = np.argwhere(np.isin(labels.voxels, values))
        assert labels.to_world(indices).mean(0) == pytest.approx(middle, abs=5)
        assert 3800 < len(indices) < 5000


def test_the_mask_takes_in_a_bay_on_one_side_and_leaves_out_those_on_both():
    affine = from_matvec(np.diag([-1.5, 1.5, 3.0]), [90, -90, -90])
    grid = Volume(np.zeros((120, 120, 60)), affine)
    positions = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))

    def ball(centre, radius):
        return np.linalg.norm(positions - centre, axis=-1) < radius

    head = ball((5, 0, 0), 70)
    tumour = ball((55, 0, 25), 25) & head
    bones = ball((45, 0, -50), 18) | ball((-35, 0, -50), 18)
    mask = enclosing(head & ~tumour & ~bones, affine, (1, 0, 0, -5))
    assert mask[tumour].mean() > 0.98
    assert not mask[ball((45, 0, -50), 12) | ~ball((5, 0, 0), 76)].any()
    assert mask[ball((5, 0, 0), 35)].all()


def test_shading_is_taken_out_and_a_lesion_stays():
    x, y, z = np.indices((50, 60, 40)) / 50 - 0.5
    tissues = 1 + np.indices(x.shape).sum(0) // 3 % 2
    clean = np.where(tissues == 1, 100, 70) * np.where((x - 0.2) ** 2 + y**2 + z**2 < 0.07, 1.6, 1)
    noise = np.random.default_rng(0).normal(1, 0.03, x.shape)
    gain = unshaded(clean * noise * np.exp(0.3 * y - 0.5 * z**2 + 0.2 * x), tissues) / (clean * noise)
    assert gain.max() / gain.min() < 1.02
