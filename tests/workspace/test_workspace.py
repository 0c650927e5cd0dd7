"""Items, lineage, undo and what counts as unsaved."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrigui.engine.control import Cancelled
from mrigui.engine.events import TileDone
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.geometry.sections import Plane
from mrigui.scans.measures.figures import Figure, Shape
from mrigui.scans.volume import Volume
from mrigui.scans.zero_filled import read_as
from mrigui.workspace import labelling
from mrigui.workspace.edits import Edit
from mrigui.workspace.reading.marking import add_measurement
from mrigui.workspace.scans import add_scans, patients_of, read_another_way
from mrigui.workspace.workspace import Change, Workspace
from tests.helpers import ramp, save_nifti, write_series
from tests.kspace import head_slices, scanned
from tests.workspace.helpers import named, names, opened, read, run, select


@pytest.fixture
def workspace(tmp_path):
    return opened(save_nifti(tmp_path / "scan.nii", ramp((12, 12, 8))))


def paint(workspace, *indices, value=1):
    for index in indices:
        workspace.paint(workspace.patient.editable, np.array([index]), value)
    workspace.end_stroke()


def test_it_needs_neither_qt_nor_torch():
    script = """
import pkgutil, sys, importlib, mrigui.workspace as package
for module in pkgutil.walk_packages(package.__path__, "mrigui.workspace."):
    importlib.import_module(module.name)
print("mrigui.workspace.storage.autosave" in sys.modules, "torch" in sys.modules, "PySide6" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "False", "False"]


def test_results_are_named_after_model_and_source_and_know_their_whole_line(workspace):
    [first] = run(workspace, "denoise")
    [chained] = run(workspace, "denoise")
    select(workspace, "scan")
    run(workspace, "denoise")
    patient = workspace.patient
    assert names(patient.items.values()) == ["scan", "scan · denoise", "scan · denoise · denoise", "scan · denoise (2)"]
    assert names(patient.line_of(chained)) == ["scan · denoise · denoise", "scan · denoise", "scan"]
    assert chained.provenance.inputs[0].made_by == first.provenance
    assert patient.file_name(chained) == "scan_denoised_denoised"


def test_a_restored_image_shares_its_scans_window_and_showing_changes_no_item(workspace):
    [result] = run(workspace, "denoise")
    items = workspace.patient.items
    workspace.set_window(result, workspace.patient.window_of(result).spanning(3, 9))
    workspace.set_visible([result.id], False)
    workspace.move_to(np.zeros(3))
    patient = workspace.patient
    assert (patient.window_of(patient.base).low, patient.window_of(patient.base).high) == (3, 9)
    assert patient.items is items
    assert workspace.undo_title == "running denoise"


def test_removing_takes_all_that_was_made_from_an_item_and_undo_brings_it_back(workspace):
    [first] = run(workspace, "denoise")
    run(workspace, "denoise")
    before = dict(workspace.patient.items)
    workspace.remove(first)
    assert names(workspace.patient.items.values()) == ["scan"]
    assert names(workspace.patient.drawn) == ["scan"]
    workspace.undo()
    assert list(workspace.patient.items.items()) == list(before.items())
    assert workspace.patient.selected is first


def test_undo_and_redo_never_reach_beyond_the_patient_on_show(workspace, tmp_path):
    first_id = workspace.patient.id
    [result] = run(workspace, "denoise")
    labelling.start_labels(workspace, workspace.patient, workspace.patient.base)
    paint(workspace, (1, 1, 1), (2, 2, 2))
    workspace.undo()
    workspace.open(read(save_nifti(tmp_path / "other.nii", ramp())))
    second = workspace.patient
    assert (workspace.undo_title, workspace.redo_title) == ("", "")
    workspace.undo()
    assert workspace.patient is second
    labelling.start_labels(workspace, second, second.base)
    workspace.show_patient(first_id)
    workspace.redo()
    assert workspace.patient.editable.volume.voxels.sum() == 2
    assert result in workspace.items


def test_undone_results_can_be_redone_after_other_edits_and_an_undone_stroke_cannot(workspace):
    [first] = run(workspace, "denoise")
    [chained] = run(workspace, "denoise")
    labelling.start_labels(workspace, workspace.patient, workspace.patient.base)
    paint(workspace, (1, 1, 1))
    for _ in range(4):
        workspace.undo()
    labels = labelling.start_labels(workspace, workspace.patient, workspace.patient.base)
    paint(workspace, (2, 2, 2))
    workspace.redo()
    workspace.redo()
    assert [item.id for item in workspace.unsaved()] == [first.id, chained.id, labels.id]
    assert workspace.redo_title == ""


def test_an_undone_result_does_not_come_back_without_its_input(workspace):
    [first] = run(workspace, "denoise")
    run(workspace, "denoise")
    workspace.undo()
    workspace.remove(first)
    workspace.redo()
    assert names(workspace.items) == ["scan"]


def test_a_result_that_arrives_leaves_redo_alone_unless_that_would_take_its_input(workspace):
    labels = labelling.start_labels(workspace, workspace.patient, workspace.patient.base)
    paint(workspace, (1, 1, 1))
    workspace.undo()
    [result] = run(workspace, "denoise")
    workspace.redo()
    assert labels.volume.voxels.sum() == 1
    workspace.remove(result)
    workspace.undo()
    run(workspace, "denoise")
    assert workspace.redo_title == ""


def test_an_item_that_comes_back_during_a_run_gets_a_name_of_its_own(workspace):
    run(workspace, "denoise")
    workspace.undo()
    run(workspace, "denoise", lambda event: isinstance(event, TileDone) and workspace.redo())
    assert sorted(names(workspace.items)) == ["scan", "scan · denoise", "scan · denoise (2)"]


def test_labels_that_came_back_under_another_name_keep_it_through_further_steps(workspace):
    labels = labelling.start_labels(workspace, workspace.patient, workspace.patient.base)
    paint(workspace, (1, 1, 1))
    workspace.remove(labels)
    workspace.edit_without_undo(Edit("", workspace.patient.id, [replace(labels, id="namesake")]))
    for _ in range(2):
        workspace.undo()
        assert workspace.patient.items[labels.id].name == "scan · drawn labels (2)"


@given(st.lists(st.tuples(st.sampled_from(["new", "paint", "name", "remove", "undo", "redo"]), st.integers(0, 3))))
def test_undoing_any_work_goes_back_through_the_states_that_it_came_by(actions):
    workspace = Workspace()
    workspace.open(patients_of([Case("a", (Volume(ramp((4, 4, 4)), np.eye(4)),))]))

    def state():
        items = workspace.patient.items.values()
        return [(item.name, item.edited, dict(item.volume.labels), item.volume.voxels.tobytes()) for item in items]

    states, place = [state()], 0
    for action, number in actions:
        patient, labels = workspace.patient, workspace.patient.editable
        if action in ("undo", "redo"):
            getattr(workspace, action)()
            place = min(max(place + (1 if action == "redo" else -1), 0), len(states) - 1)
            assert state() == states[place]
            continue
        if action == "new" or not labels:
            labelling.start_labels(workspace, patient, patient.base)
        elif action == "paint":
            other_label = int(labels.volume.voxels.max()) + 1
            paint(workspace, (number, 0, 0), (0, number, 0), value=other_label)
        elif action == "name":
            labelling.name_label(workspace, patient, labels, 1, f"part {number}")
        else:
            workspace.remove(labels)
        place += 1
        states[place:] = [state()]


def test_work_is_unsaved_until_that_very_revision_is_written(workspace):
    patient = workspace.patient
    labelling.start_labels(workspace, patient, patient.base)
    assert workspace.unsaved() == []
    paint(workspace, (1, 1, 1))
    being_written = workspace.patient.editable
    paint(workspace, (2, 2, 2))
    workspace.mark_saved([being_written])
    assert names(workspace.unsaved()) == ["scan · drawn labels"]
    workspace.undo()
    assert workspace.unsaved() == []
    labelling.name_label(workspace, workspace.patient, workspace.patient.editable, 1, "cyst")
    assert len(workspace.unsaved()) == 1


def test_work_is_unsaved_again_once_its_only_file_is_written_without_it(workspace, tmp_path):
    [result] = run(workspace, "denoise")
    workspace.mark_saved([result], tmp_path / "work.mrigui")
    workspace.mark_saved([result], tmp_path / "result.nii")
    workspace.mark_saved([], tmp_path / "work.mrigui")
    assert workspace.unsaved() == []
    workspace.mark_saved([], tmp_path / "folder/../result.nii")
    assert workspace.unsaved() == [result]


def test_a_half_made_result_is_removed_and_cannot_be_brought_back(workspace):
    def cancel(event):
        if isinstance(event, TileDone):
            assert not workspace.patient.selected.complete
            raise Cancelled

    with pytest.raises(Cancelled):
        run(workspace, "denoise", cancel)
    assert (names(workspace.patient.items.values()), workspace.undo_title) == (["scan"], "")


def test_a_result_whose_input_was_removed_meanwhile_is_not_added(workspace):
    [first] = run(workspace, "denoise")

    def remove_input(event):
        if isinstance(event, TileDone) and first.id in workspace.patient.items:
            workspace.remove(first)

    assert run(workspace, "denoise", remove_input) == []
    workspace.undo()
    assert names(workspace.patient.items.values()) == ["scan", "scan · denoise"]


def test_studies_are_visits_and_scans_of_one_name_are_told_apart(tmp_path):
    for folder, date in (("new", "20260302"), ("old", "20241120"), ("again", "20260302")):
        write_series(tmp_path / folder, StudyDate=date, StudyInstanceUID=f"1.2.{date}")
    workspace = opened(tmp_path / "new")
    for folder in ("old", "again"):
        add_scans(workspace, workspace.patient.id, read(tmp_path / folder))
    assert [(study.visit.title, names(study.items)) for study in workspace.patient.studies] == [
        ("2026-03-02", ["1_T1_axial", "1_T1_axial (2)"]),
        ("2024-11-20", ["1_T1_axial (2024-11-20)"]),
    ]
    write_series(tmp_path / "stranger", PatientID="P2")
    with pytest.raises(UserError, match="2 patients"):
        add_scans(workspace, workspace.patient.id, read(tmp_path / "stranger"))
    assert len(workspace.patient.items) == 3


def test_naming_the_axes_again_keeps_the_results_of_the_first_reading(tmp_path):
    np.save(tmp_path / "stack.npy", scanned(head_slices(3))[:, 0])
    workspace = opened(tmp_path / "stack.npy")
    scan = workspace.patient.base
    as_coils, as_slices = scan.volume.raw.readings[:2]
    read_another_way(workspace, workspace.patient.id, scan.id, read_as(scan.volume, as_slices))
    assert len(workspace.patient.items) == 1
    [result] = run(workspace, "zero-filled")
    read_another_way(workspace, workspace.patient.id, scan.id, read_as(scan.volume, as_coils))
    patient = workspace.patient
    assert names(patient.items.values()) == ["stack", "stack · zero-filled", "stack (2)"]
    assert patient.scan_of(result).volume.shape == result.volume.shape
    assert patient.base is named(patient, "stack (2)")
    assert patient.base.volume.raw.axes == as_coils


def test_a_measured_array_keeps_its_axes_when_it_is_read_in_another_way(tmp_path):
    np.save(tmp_path / "stack.npy", scanned(head_slices(3))[:, 0])
    workspace = opened(tmp_path / "stack.npy")
    scan = workspace.patient.base
    add_measurement(workspace, workspace.patient, Figure.of(Shape.LENGTH, np.eye(2, 3), Plane(np.eye(3))))
    read_another_way(workspace, workspace.patient.id, scan.id, read_as(scan.volume, scan.volume.raw.readings[1]))
    assert (len(workspace.patient.items), workspace.patient.items[scan.id]) == (2, scan)


def test_every_listener_hears_of_one_change_before_any_hears_of_the_next(workspace):
    heard = []
    workspace.listen(lambda change: workspace.set_brush(replace(workspace.brush, label=7)))
    workspace.listen(heard.append)
    workspace.move_to(np.zeros(3))
    assert heard == [Change.MOVED, Change.CHOSEN]
