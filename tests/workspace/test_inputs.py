"""Which items a model runs on."""

import numpy as np
import pytest

import mrigui
from mrigui.errors import UserError
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.measures.overlap import dice
from mrigui.tasks import find_model
from mrigui.workflow.jobs import jobs_in
from mrigui.workspace.inputs import inputs_for
from mrigui.workspace.scans import add_scans
from tests.helpers import BLOB_AFFINE, SEGMENT_DOUBTS, blobs, ramp, save_nifti
from tests.relaxometry import save_case, spin_echoes
from tests.workspace.helpers import named, names, opened, plan, read, run, select


def save_visit(folder, session, seed, contrasts=("T1", "FLAIR")):
    for contrast in contrasts:
        save_nifti(folder / f"sub-01_ses-{session}_{contrast}.nii", blobs(seed)[0][contrast], BLOB_AFFINE)
    return folder


def pick(workspace, model, channel, name):
    inputs = inputs_for(workspace.patient, find_model(str(model)))
    workspace.set_choices(inputs.choices_with_pick(channel, named(workspace.patient, name).id))


def test_a_selected_result_is_the_input_and_not_the_scan_under_it(tmp_path, head):
    path = save_nifti(tmp_path / "head.nii", head[1].voxels[:, :, 20:32], head[1].affine)
    workspace = opened(path)
    [denoised] = run(workspace, "denoise")
    assert plan(workspace, "slices-fuse").items == (denoised,)
    assert "itself a result of denoise" in plan(workspace, "denoise").cautions[0]
    fused = run(workspace, "slices-fuse")[0]
    expected = mrigui.infer("slices-fuse", mrigui.infer("denoise", path)["denoised"])["fused"]
    np.testing.assert_allclose(fused.volume.voxels, expected.voxels, atol=1e-2)
    assert fused.provenance.earlier_models == ["denoise"]


def test_a_restored_image_stands_in_for_its_scan_among_the_channels(tmp_path, blob_model):
    workspace = opened(save_visit(tmp_path, 1, 99))
    select(workspace, "sub-01_ses-1_FLAIR")
    run(workspace, "denoise")
    expected = ["sub-01_ses-1_FLAIR · denoise", "sub-01_ses-1_T1"]
    assert names(plan(workspace, blob_model).items) == expected
    [labels] = run(workspace, blob_model)
    assert names(workspace.patient.items[each] for each in labels.made_from) == expected


def test_a_selected_result_stands_in_for_an_earlier_pick_of_its_scan_but_not_for_a_later_one(tmp_path, blob_model):
    workspace = opened(save_visit(tmp_path, 1, 99))
    select(workspace, "sub-01_ses-1_FLAIR")
    pick(workspace, blob_model, "FLAIR", "sub-01_ses-1_FLAIR")
    run(workspace, "denoise")
    assert names(plan(workspace, blob_model).items) == ["sub-01_ses-1_FLAIR · denoise", "sub-01_ses-1_T1"]
    pick(workspace, blob_model, "FLAIR", "sub-01_ses-1_FLAIR")
    assert names(plan(workspace, blob_model).items) == ["sub-01_ses-1_FLAIR", "sub-01_ses-1_T1"]


def test_selected_labels_leave_a_model_to_run_on_what_they_were_made_from(tmp_path, blob_model):
    workspace = opened(save_visit(tmp_path, 1, 99))
    run(workspace, blob_model)
    assert workspace.patient.selected.is_labels
    assert names(plan(workspace, "denoise").items) == ["sub-01_ses-1_FLAIR"]


@pytest.mark.parametrize(("session", "seed"), [(1, 99), (2, 7)])
def test_with_two_visits_open_a_model_takes_only_the_selected_one(tmp_path, blob_model, session, seed):
    workspace = opened(save_visit(tmp_path / "a", 1, 99))
    add_scans(workspace, workspace.patient.id, read(save_visit(tmp_path / "b", 2, 7)))
    select(workspace, f"sub-01_ses-{session}_FLAIR")
    assert names(plan(workspace, "denoise").items) == [f"sub-01_ses-{session}_FLAIR"]
    [labels] = run(workspace, blob_model)
    assert dice(labels.volume.voxels > 0, blobs(seed)[1] > 0) > 0.9 > dice(blobs(7)[1] > 0, blobs(99)[1] > 0)
    assert labels.warnings == ()


def test_visits_are_combined_only_when_picked_and_the_result_says_so(tmp_path, blob_model):
    save_visit(tmp_path, 1, 99, ["T1"])
    workspace = opened(save_visit(tmp_path, 2, 99, ["FLAIR"]))
    select(workspace, "sub-01_ses-1_T1")
    with pytest.raises(UserError, match="has no FLAIR scan"):
        plan(workspace, blob_model)
    pick(workspace, blob_model, "FLAIR", "sub-01_ses-2_FLAIR")
    [caution] = plan(workspace, blob_model).cautions
    assert "2 different visits (ses-1, ses-2)" in caution
    [labels] = run(workspace, blob_model)
    assert labels.sidecar()["warnings"] == [caution]


def test_a_saved_result_that_is_opened_again_passes_its_warnings_on(tmp_path):
    workspace = opened(save_nifti(tmp_path / "a.nii", ramp()))
    [result] = run(workspace, "denoise")
    write_nifti(result.volume, tmp_path / "saved.nii", result.sidecar() | {"warnings": ["It may be wrong."]})
    [chained] = run(opened(tmp_path / "saved.nii"), "denoise")
    assert (chained.warnings, chained.provenance.earlier_models) == (("It may be wrong.",), ["denoise"])


def test_a_result_saved_from_the_workspace_keeps_its_scans_parameters_and_b_values(tmp_path):
    (tmp_path / "a.json").write_text('{"EchoTime": 0.08, "PatientWeight": 70}')
    (tmp_path / "a.bval").write_text("0 1000")
    [result] = run(opened(save_nifti(tmp_path / "a.nii", ramp((8, 9, 10, 2)))), "denoise")
    write_nifti(result.volume, tmp_path / "saved.nii", result.sidecar())
    [saved] = mrigui.open_case(tmp_path / "saved.nii").volumes
    assert (saved.acquisition["EchoTime"], saved.gradients.b_values) == (0.08, (0, 1000))
    assert "PatientWeight" not in saved.acquisition


def test_a_case_with_two_visits_gives_a_job_for_each(tmp_path, blob_model):
    save_visit(tmp_path, 1, 99)
    model = find_model(str(blob_model))
    settings = mrigui.tasks.task_of(model).inference_settings()
    jobs = jobs_in(model, mrigui.open_case(save_visit(tmp_path, 2, 7)), settings)
    assert [[volume.session for volume in job.volumes] for job in jobs] == [["ses-1"] * 2, ["ses-2"] * 2]


def test_either_of_two_scans_of_one_name_can_be_picked(tmp_path, blob_model):
    for folder, seed in (("a", 99), ("b", 7)):
        save_nifti(tmp_path / folder / "T1.nii", blobs(seed)[0]["T1"], BLOB_AFFINE)
    save_nifti(tmp_path / "a/FLAIR.nii", blobs(99)[0]["FLAIR"], BLOB_AFFINE)
    workspace = opened(tmp_path / "a")
    add_scans(workspace, workspace.patient.id, read(tmp_path / "b"))
    for name in ("T1 (2)", "T1"):
        pick(workspace, blob_model, "T1", name)
        _, t1 = plan(workspace, blob_model).job.volumes
        assert t1.voxels is named(workspace.patient, name).volume.voxels


def test_settings_stay_with_their_patient_and_those_of_the_machine_hold_for_all(tmp_path):
    workspace = opened(save_nifti(tmp_path / "a.nii", ramp()))
    first = workspace.patient
    workspace.set_choices(first.choices.with_settings("denoise", {"sigma": "12"}))
    workspace.set_machine_settings({"memory": "0.5"})
    workspace.open(read(save_nifti(tmp_path / "b.nii", ramp())))
    settings = plan(workspace, "denoise").settings
    assert (settings.sigma, settings.memory) == (None, 0.5)
    assert plan(workspace, "denoise").patient_id != first.id
    workspace.show_patient(first.id)
    assert plan(workspace, "denoise").settings.sigma == 12


def test_a_typed_parameter_stays_with_its_scan_when_that_is_denoised(tmp_path):
    workspace = opened(save_case(tmp_path / "sub-01", spin_echoes()))
    frames = inputs_for(workspace.patient, find_model("relaxometry-fit")).frames
    [key] = [key for key, frame in frames.items() if frame.name == "sub-01_T1w"]
    workspace.set_choices(workspace.patient.choices.with_parameter(key, "TR", "555"))
    select(workspace, "sub-01_T1w")
    [denoised] = run(workspace, "denoise")
    maps = run(workspace, "relaxometry-fit")[0]
    assert maps.made_from[0] == denoised.id
    assert maps.provenance.found["scans"]["sub-01_T1w"]["TR"] == 0.555
    assert set(maps.provenance.settings) - set(maps.provenance.anonymous_settings) == {"parameters"}


@pytest.mark.filterwarnings(SEGMENT_DOUBTS)
def test_the_crosshair_is_a_recorded_setting_only_where_a_box_needs_it_and_none_is_typed(tmp_path, blob_model):
    workspace = opened(save_visit(tmp_path, 1, 99))
    workspace.move_to(np.array([20.0, 22, 18]))
    for typed, expected in (({}, None), ({"centre": "4, 6, 8"}, (4, 6, 8)), ({"box": "40, 40, 32"}, (20, 22, 18))):
        workspace.set_choices(workspace.patient.choices.with_settings("segment", typed))
        assert plan(workspace, blob_model).point == expected
    [labels] = run(workspace, blob_model)
    repeated = mrigui.infer(blob_model, tmp_path, **labels.provenance.settings)["labels"]
    assert labels.volume.voxels.any()
    np.testing.assert_array_equal(repeated.voxels, labels.volume.voxels)
