"""Saving a workspace, opening it again, finding moved scans, and autosaves."""

import dataclasses
import json
import os
import shutil
import stat
import zipfile
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.zero_filled import read_as
from mrigui.tasks import simulators
from mrigui.workspace import labelling, synthesis
from mrigui.workspace.display import Compare, Framing, Layout
from mrigui.workspace.scans import add_simulation, patients_of, read_another_way
from mrigui.workspace.sources import PlacesUnder, SourceReader
from mrigui.workspace.storage.autosave import Autosave, abandoned_autosaves
from mrigui.workspace.storage.files import open_workspace, save_workspace
from mrigui.workspace.storage.finding import find_scans
from mrigui.workspace.storage.snapshot import Snapshot
from mrigui.workspace.workspace import Workspace
from tests.dicom import as_dicom
from tests.helpers import ROOT, SHARED, needs_real_data, oblique_affine, ramp, save_nifti, write_blob_case, write_series
from tests.kspace import head_slices, scanned
from tests.relaxometry import LABELS, save_case, spin_echoes
from tests.workspace.helpers import named, names, opened, plan, run


def assert_same(found, expected):
    """Field by field, so that a field which is added to a volume and not to the stored format fails here."""
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, pydicom.Dataset):
        assert [(each.tag, each.value) for each in found.iterall() if each.VR != "SQ" and each.tag.element] == [
            (each.tag, each.value) for each in expected.iterall() if each.VR != "SQ" and each.tag.element
        ]
    elif dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            if field.name not in ("sequence", "maps", "revision"):
                assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        for key, value in expected.items():
            assert_same(found[key], value)
    else:
        assert found == expected


def reopened(workspace, path):
    save_workspace(Snapshot.of(workspace), path)
    return opened_from(path)


def opened_from(path, notes=0):
    restored, workspace = open_workspace(path), Workspace()
    assert len(restored.notes) == notes, restored.notes
    restored.snapshot.open_in(workspace)
    return workspace


def assert_comes_back(workspace, path):
    again = reopened(workspace, path)
    assert_same(again.patient, replace(workspace.patient, id=again.patient.id))
    return again


def draw(workspace, *index):
    workspace.paint(workspace.patient.editable, np.array([index]), 1)
    workspace.end_stroke()


@pytest.fixture
def study(tmp_path):
    write_series(tmp_path / "scans", PatientName="Müller^Zoë")
    workspace = opened(tmp_path / "scans")
    run(workspace, "denoise")
    return workspace


def test_results_edits_settings_and_layout_come_back_and_can_go_into_their_study(study, tmp_path):
    labelling.start_labels(study, study.patient, study.patient.base)
    draw(study, 1, 2, 3)
    labelling.name_label(study, study.patient, study.patient.editable, 1, "cyst")
    study.set_window(study.patient.base, replace(study.patient.window_of(study.patient.base), colour_map="turbo"))
    study.set_framing("axial", Framing("grid", (1, 2), 3))
    study.move_to(np.array([-1.0, -2, 4]))
    study.set_choices(study.patient.choices.with_settings("denoise", {"sigma": "no number"}))
    study.set_layout(Layout("coronal", Compare.DIFFERENCE, 0.7))
    again = assert_comes_back(study, tmp_path / "work.mrigui")
    assert again.layout == study.layout
    [image, *_] = as_dicom(named(again.patient, "1_T1_axial · denoise").volume, "denoise")
    assert (image.PatientName, image.StudyInstanceUID) == ("Müller^Zoë", study.patient.base.volume.visit.uid)
    draw(again, 2, 2, 3)
    assert again.patient.editable.volume.voxels.sum() == 2


def test_a_scan_is_referred_to_and_one_without_files_is_stored(tmp_path):
    voxels = np.random.default_rng(0).random((40, 40, 40), np.float32)
    workspace = opened(save_nifti(tmp_path / "a.nii", voxels, oblique_affine()))
    assert_comes_back(workspace, tmp_path / "referred.mrigui")
    case = mrigui.open_case(tmp_path / "a.nii")
    (tmp_path / "a.nii").unlink()
    workspace.close(workspace.patients)
    workspace.open(patients_of([case]))
    assert_comes_back(workspace, tmp_path / "stored.mrigui")
    assert (tmp_path / "referred.mrigui").stat().st_size < 5000 < voxels.nbytes
    assert (tmp_path / "stored.mrigui").stat().st_size > voxels.nbytes


def test_named_axes_a_simulation_and_its_scores_come_back(tmp_path):
    np.save(tmp_path / "stack.npy", scanned(head_slices(3))[:, 0])
    workspace = opened(tmp_path / "stack.npy")
    scan, [simulator] = workspace.patient.base, simulators()
    volume = read_as(scan.volume, scan.volume.raw.readings[1])
    read_another_way(workspace, workspace.patient.id, scan.id, volume)
    simulated = simulator.simulate(volume, simulator.first_offer(volume), Control())
    add_simulation(workspace, workspace.patient.id, scan.id, simulated)
    run(workspace, "zero-filled")
    again = assert_comes_back(workspace, tmp_path / "work.mrigui")
    assert run(again, "zero-filled")[0].provenance.scores == workspace.patient.selected.provenance.scores != {}


def test_maps_come_back_with_their_curves_and_synthetic_contrast(tmp_path):
    workspace = opened(save_case(tmp_path / "sub-01", spin_echoes()))
    maps = run(workspace, "relaxometry-fit")[0].maps
    preview = synthesis.preview_contrast(workspace, workspace.patient, synthesis.Times(4, 0.1, 0))
    synthesis.complete_contrast(workspace, workspace.patient.id, preview, synthesis.compute_contrast(preview))
    again = assert_comes_back(workspace, tmp_path / "work.mrigui")
    voxel = tuple(np.argwhere(LABELS == 5)[600])
    assert again.patient.selected.maps.values_at(voxel) == maps.values_at(voxel) != {}
    np.testing.assert_allclose(again.patient.selected.maps.curves(voxel).measured, maps.curves(voxel).measured)


def test_maps_of_which_one_was_removed_still_open(tmp_path):
    workspace = opened(save_case(tmp_path / "sub-01", spin_echoes()))
    workspace.remove(run(workspace, "relaxometry-fit")[0])
    save_workspace(Snapshot.of(workspace), tmp_path / "work.mrigui")
    again = opened_from(tmp_path / "work.mrigui", notes=1)
    assert names(again.items) == names(workspace.items)


def test_a_segmentation_remembers_its_channels_also_one_that_was_resampled(tmp_path, blob_model):
    write_blob_case(tmp_path / "case")
    flair = mrigui.open_case(tmp_path / "case/patient_FLAIR.nii.gz").volumes[0]
    save_nifti(tmp_path / "case/patient_FLAIR.nii.gz", flair.voxels[:, :, ::2], np.diag([2.0, 2, 4, 1]))
    workspace = opened(tmp_path / "case")
    run(workspace, blob_model)
    patient = assert_comes_back(workspace, tmp_path / "work.mrigui").patient
    channels = patient.channels_of(patient.selected)
    assert channels["FLAIR"] is named(patient, "patient_FLAIR").volume
    assert channels["T1"].shape == patient.selected.volume.shape != named(patient, "patient_T1").volume.shape


@needs_real_data
def test_every_real_series_comes_back_with_its_header(tmp_path):
    for folder in sorted(SHARED.glob("formats/*/input")):
        workspace = opened(folder)
        [patient, *_] = workspace.patients.values()
        embedded = Workspace()
        embedded.open(patients_of([Case("a", (replace(patient.base.volume, sources=()),))]))
        assert_comes_back(embedded, tmp_path / "embedded.mrigui")
        assert_comes_back(workspace, tmp_path / "referred.mrigui")


def test_scans_that_moved_along_with_the_workspace_are_found(study, tmp_path):
    save_workspace(Snapshot.of(study), tmp_path / "work.mrigui")
    (tmp_path / "stick").mkdir()
    for name in ("scans", "work.mrigui"):
        shutil.move(tmp_path / name, tmp_path / "stick")
    assert_same(
        opened_from(tmp_path / "stick/work.mrigui").patient.base.volume.voxels, study.patient.base.volume.voxels
    )


def test_a_moved_scan_is_missing_not_lost_and_is_found_by_content_under_other_names(study, tmp_path):
    save_workspace(Snapshot.of(study), tmp_path / "work.mrigui")
    write_series(tmp_path / "archive/decoy", PatientName="Müller^Zoë")
    for number, path in enumerate(sorted(tmp_path.glob("scans/*"), reverse=True)):
        path.rename(tmp_path / f"archive/IM{number}")
    without = opened_from(tmp_path / "work.mrigui", notes=1)
    assert without.patient.base.missing
    assert without.patient.compared is None
    assert_same(without.patient.selected.volume, study.patient.selected.volume)
    without.select(without.patient.base)
    with pytest.raises(UserError, match="was not found"):
        plan(without, "denoise")
    save_workspace(Snapshot.of(without), tmp_path / "saved again.mrigui")
    patient = opened_from(tmp_path / "saved again.mrigui", notes=1).patient
    reader = SourceReader(lambda _: None)
    assert find_scans(patient, PlacesUnder(tmp_path / "archive/decoy"), reader).scans == {}
    scan = find_scans(patient, PlacesUnder(tmp_path / "archive"), reader).applied_to(patient).base
    assert (scan.missing, scan.volume.visit) == (False, study.patient.base.volume.visit)
    assert_same(scan.volume.voxels, study.patient.base.volume.voxels)


def test_another_scan_in_the_same_place_is_not_taken_for_the_source(tmp_path):
    workspace = opened(path := save_nifti(tmp_path / "T1.nii", ramp()))
    before = path.stat()
    save_nifti(path, 2 * ramp())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    save_workspace(Snapshot.of(workspace), tmp_path / "work.mrigui")
    assert opened_from(tmp_path / "work.mrigui", notes=1).patient.base.missing


def test_a_snapshot_does_not_change_with_later_strokes(study, tmp_path):
    labelling.start_labels(study, study.patient, study.patient.base)
    snapshot = Snapshot.of(study)
    draw(study, 1, 2, 3)
    save_workspace(snapshot, tmp_path / "work.mrigui")
    assert not opened_from(tmp_path / "work.mrigui").patient.editable.volume.voxels.any()


def with_document(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["workspace.json"])
    change(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"workspace.json": json.dumps(document)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(format_version=3), "update mrigui"),
        (lambda document: document.pop("patients"), "is damaged"),
        (lambda document: document["patients"][0].update(base="nothing"), "is damaged"),
        (lambda document: document["patients"][0]["items"].pop(0), "is damaged"),
        (lambda document: document["patients"][0]["items"][1]["volume"].update(voxels="absent.npy"), "is damaged"),
        (lambda document: document["patients"][0]["items"][1]["volume"].update(shape=[1, 2, 3]), "is damaged"),
    ],
)
def test_a_newer_or_inconsistent_workspace_is_refused_with_its_name(study, tmp_path, change, message):
    save_workspace(Snapshot.of(study), path := tmp_path / "work.mrigui")
    with_document(path, change)
    with pytest.raises(UserError, match=f"work.mrigui.*{message}"):
        open_workspace(path)


def test_a_damaged_file_is_refused_or_gives_what_was_saved(study, tmp_path):
    save_workspace(Snapshot.of(study), path := tmp_path / "work.mrigui")
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(whole), size=60):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                assert_same(opened_from(path).patient.selected.volume, study.patient.selected.volume)
            except UserError:
                refused += 1
    assert refused > 100


def test_a_workspace_of_format_1_opens_whole():
    workspace = opened_from(ROOT / "tests/stored/workspace-1/work.mrigui")
    patient = workspace.patient
    assert names(patient.items.values()) == ["1_T1_axial", "1_T1_axial · denoise", "1_T1_axial · drawn labels"]
    scan, denoised, labels = patient.items.values()
    assert (scan.missing, scan.volume.shape, scan.volume.visit.date) == (False, (10, 12, 2), "2024-02-29")
    np.testing.assert_allclose(denoised.volume.voxels, scan.volume.voxels, atol=1)
    assert (denoised.provenance.model, denoised.provenance.settings["sigma"]) == ("denoise", 2)
    assert (np.argwhere(labels.volume.voxels).tolist(), labels.volume.labels) == ([[1, 2, 1]], {1: "cyst"})
    assert (patient.selected, labels.edited, patient.look_of(labels).opacity) == (labels, True, 0.6)
    assert workspace.layout == Layout("axial", Compare.FLICKER, 0.45)
    assert as_dicom(labels.volume, "")[0].PatientID == "P1"


def test_an_autosave_is_private_writes_only_what_is_new_and_is_offered_only_once_abandoned(study, home):
    autosave = Autosave()
    labelling.start_labels(study, study.patient, study.patient.base)
    autosave.write(Snapshot.of(study))
    before = {path.name: path.stat().st_ino for path in autosave.folder.glob("*.npy.gz")}
    draw(study, 1, 2, 3)
    autosave.write(Snapshot.of(study))
    after = {path.name: path.stat().st_ino for path in autosave.folder.glob("*.npy.gz")}
    assert (len(before.items() - after.items()), len(after.items() - before.items())) == (1, 1)
    if os.name == "posix":
        for path in (autosave.folder.parent, autosave.folder, *autosave.folder.iterdir()):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    assert abandoned_autosaves() == []
    autosave.leave()
    [abandoned] = abandoned_autosaves()
    assert opened_from(abandoned.folder).patient.editable.volume.voxels.sum() == 1
    abandoned.delete()
    assert list((home / "autosaves").iterdir()) == []


def test_an_autosave_that_was_never_finished_is_deleted(study, home):
    autosave = Autosave()
    autosave.write(Snapshot.of(study))
    (autosave.folder / "workspace.json").unlink()
    autosave.leave()
    assert abandoned_autosaves() == []
    assert list((home / "autosaves").iterdir()) == []
