from dataclasses import replace

import numpy as np
import pytest

from mrigui.errors import UserError
from mrigui.workspace import corrections, labelling
from tests.helpers import save_nifti
from tests.scans.test_outlining import MIDDLE, ball, scan_with
from tests.workspace.helpers import opened

CORE = ball(MIDDLE, 6)
LESION = ball(MIDDLE, 14)


@pytest.fixture
def workspace(tmp_path):
    voxels = scan_with(CORE + 0.35 * (LESION & ~CORE), 200).voxels
    workspace = opened(save_nifti(tmp_path / "flair.nii.gz", voxels, np.eye(4)))
    labelling.start_labels(workspace, workspace.patient, workspace.patient.base)
    return workspace


def labels(workspace):
    return workspace.patient.editable


def paint(workspace, mask, value):
    workspace.paint(labels(workspace), np.argwhere(mask), value)
    workspace.end_stroke()


def grow(workspace, position=MIDDLE):
    return corrections.Growing(workspace, labels(workspace), workspace.patient.base.volume, 0, np.array(position))


def test_growing_shows_at_once_gives_back_what_it_drops_and_is_one_step_to_undo(workspace):
    other = ball([24, 24, 35], 2)
    paint(workspace, other, 7)
    voxels = labels(workspace).volume.voxels
    before = voxels.copy()
    growing = grow(workspace)
    first = voxels.copy()
    assert (first[ball(MIDDLE, 5)] == 1).all()
    assert (first[other] == 7).all()
    growing.widen(0.4)
    assert (voxels[other] == 1).all()
    growing.widen(0)
    workspace.end_stroke()
    assert np.array_equal(voxels, first)
    assert labels(workspace).edited
    workspace.undo()
    assert np.array_equal(voxels, before)
    workspace.redo()
    assert np.array_equal(voxels, first)


def test_growing_can_spare_other_labels_and_refuses_a_point_outside(workspace):
    paint(workspace, ball(MIDDLE, 2), 7)
    workspace.set_brush(replace(workspace.brush, spares_others=True))
    grow(workspace)
    voxels = labels(workspace).volume.voxels
    assert (voxels[24, 24, 24], voxels[24, 24, 28]) == (7, 1)
    with pytest.raises(UserError, match="outside"):
        grow(workspace, [-3, 24, 24])


def test_an_island_goes_alone(workspace):
    island = ball([5, 5, 5], 3)
    paint(workspace, CORE | island, 2)
    paint(workspace, ball([5, 5, 10], 1), 3)
    corrections.remove_island(workspace, labels(workspace), np.array([5.0, 5, 5]))
    voxels = labels(workspace).volume.voxels
    assert np.array_equal(voxels == 2, CORE)
    assert (voxels == 3).sum() == 7
    with pytest.raises(UserError, match="no label there"):
        corrections.remove_island(workspace, labels(workspace), np.array([5.0, 5, 5]))


def test_filling_between_slices_leaves_other_labels(workspace):
    with pytest.raises(UserError, match="nothing to fill"):
        corrections.fill_between_slices(workspace, labels(workspace))
    drawn = np.zeros_like(CORE)
    drawn[20:29, 20:29, [20, 28]] = True
    paint(workspace, drawn, 1)
    paint(workspace, ball(MIDDLE, 1), 2)
    corrections.fill_between_slices(workspace, labels(workspace))
    assert np.bincount(labels(workspace).volume.voxels.ravel())[1:].tolist() == [9**3 - 7, 7]


def test_the_brush_keeps_to_its_range_and_the_eraser_can_keep_to_its_label(workspace):
    scan = workspace.patient.base
    volume = labels(workspace).volume
    everywhere = np.argwhere(np.ones_like(CORE))
    workspace.set_brush(replace(workspace.brush, intensities=(230, 135)))
    kept = corrections.paintable(workspace, volume, everywhere, scan, 0, erasing=False)
    assert np.array_equal(kept, np.argwhere(LESION & ~CORE))
    paint(workspace, LESION, 2)
    paint(workspace, CORE, 1)
    workspace.set_brush(replace(workspace.brush, intensities=None, spares_others=True))
    assert np.array_equal(corrections.paintable(workspace, volume, everywhere, scan, 0, True), np.argwhere(CORE))
