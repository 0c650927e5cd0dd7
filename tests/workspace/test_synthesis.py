"""Synthetic contrasts, and how they go with Undo and saving."""

from dataclasses import replace

import numpy as np
import pytest

from mrigui.workspace import synthesis
from mrigui.workspace.edits import Edit
from mrigui.workspace.items import Item, Role
from mrigui.workspace.storage.snapshot import Snapshot
from mrigui.workspace.synthesis import Times, times_of
from mrigui.workspace.workspace import Workspace
from tests.relaxometry import save_case, spin_echoes
from tests.workspace.helpers import named, names, opened, run

T1W, T2W, PDW = Times(0.5, 0.01, 0), Times(4.5, 0.1, 0), Times(4, 0.01, 0)
NAME = "synthetic contrast"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    workspace = opened(save_case(tmp_path_factory.mktemp("maps") / "sub-01", spin_echoes()))
    run(workspace, "relaxometry-fit")
    return workspace.patient


@pytest.fixture
def workspace(fitted):
    workspace = Workspace()
    workspace.open([fitted])
    return workspace


def preview(workspace, times):
    synthesis.preview_contrast(workspace, workspace.patient, times)


def finish(workspace):
    for each in synthesis.unfinished_contrasts(workspace.patient):
        synthesis.complete_contrast(workspace, workspace.patient.id, each, synthesis.compute_contrast(each))


def add_result_of(workspace, contrast):
    result = Item("restored", contrast.volume, Role.RESULT, (contrast.id,))
    workspace.edit(Edit("running", workspace.patient.id, [result], computed_from=(contrast,)))
    return result


def assert_shows(workspace, times):
    contrast = named(workspace.patient, NAME)
    assert (contrast.complete, times_of(contrast)) == (True, times)
    np.testing.assert_array_equal(contrast.volume.voxels, contrast.maps.synthesised(*times))


@pytest.mark.parametrize("finished", [True, False])
def test_each_drag_of_the_times_is_one_step_also_while_it_is_only_previewed(workspace, finished):
    preview(workspace, T1W)
    finish(workspace)
    window = workspace.patient.window_of(workspace.patient.selected)
    preview(workspace, PDW)
    preview(workspace, T2W)
    if finished:
        finish(workspace)
    workspace.undo()
    assert_shows(workspace, T1W)
    assert workspace.patient.window_of(workspace.patient.selected) == window
    workspace.undo()
    assert NAME not in names(workspace.items)
    workspace.redo()
    workspace.redo()
    finish(workspace)
    assert_shows(workspace, T2W)


def test_a_contrast_that_an_undone_result_was_made_from_is_left_as_it_is(workspace):
    preview(workspace, T1W)
    finish(workspace)
    result = add_result_of(workspace, workspace.patient.selected)
    workspace.undo()
    preview(workspace, T2W)
    workspace.redo()
    assert workspace.patient.parent_of(result).name == NAME
    assert_shows(workspace, T1W)
    assert names(Snapshot.of(workspace).items)[-2:] == [NAME, "restored"]


def test_a_snapshot_keeps_no_item_without_its_parent(workspace):
    preview(workspace, T1W)
    finish(workspace)
    contrast = workspace.patient.selected
    add_result_of(workspace, contrast)
    workspace.redraw(workspace.patient.id, replace(contrast, complete=False))
    assert names(Snapshot.of(workspace).items) == [
        name for name in names(workspace.items) if name not in (NAME, "restored")
    ]
