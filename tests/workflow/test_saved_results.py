"""What the queue does to its output folder: nothing is lost, nothing passes for done, and no result is an input."""

import itertools
import json
import os
import shutil
import sys
import zipfile
from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
import pytest
from scipy.io import savemat

import mrigui
from mrigui.engine.events import Doubt, Notice, Result
from mrigui.engine.models import Metadata, Model, read_model
from mrigui.engine.settings import InferenceSettings, setting
from mrigui.files import RESOURCES
from mrigui.tasks import TASKS, task_of
from mrigui.tasks.denoise import Denoise
from mrigui.workflow.provenance import Provenance
from mrigui.workflow.queue import Format, Queue
from tests.helpers import BLOB_AFFINE, blobs, ramp, save_nifti, write_series

SCALE, OTHER = (Model(name, Metadata(task="scale")) for name in ("scale", "other"))


class ScaleSettings(InferenceSettings):
    factor: float = setting(1.0, "What to multiply by.")
    outputs: int = setting(2, "How many outputs.")
    doubt: str | None = setting(None, "A warning to give.")
    table: str | None = setting(None, "A file.")


class Scaler:
    def __init__(self, settings):
        self.settings = settings

    def predict(self, case, control):
        if self.settings.doubt:
            yield Doubt(self.settings.doubt)
        [scan] = case.volumes
        voxels = (scan.voxels * self.settings.factor).astype(np.float32)
        yield Result({name: scan.derive(voxels, name) for name in ("first", "second")[: self.settings.outputs]})


class Scale(Denoise):
    """A quick task with two outputs."""

    name = "scale"
    inference_settings = ScaleSettings
    methods = (SCALE, OTHER)

    def predictor(self, model, settings):
        return Scaler(settings)


@pytest.fixture(autouse=True)
def scale_task(monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "scale", Scale())
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def one(tmp_path):
    return save_nifti(tmp_path / "one/T1.nii", np.full((4, 5, 6), 1, np.float32))


@pytest.fixture
def two(tmp_path):
    return save_nifti(tmp_path / "two/T1.nii", np.full((4, 5, 6), 2, np.float32))


@pytest.fixture
def study(tmp_path):
    write_series(tmp_path / "study", slices=3)
    return tmp_path / "study"


def run(path, out, model=SCALE, output_format=Format.NIFTI, notes=None, **settings):
    def listen(_, event):
        if notes is not None and isinstance(event, Notice):
            notes.append(event.text)

    parsed = task_of(model).inference_settings(**settings)
    [outcome] = Queue(model, parsed, [path], out, output_format, listener=listen).run()
    assert not outcome.problems
    return outcome


def levels(out):
    return {path.name.removesuffix(".nii.gz"): nib.load(path).get_fdata().max() for path in out.glob("*.nii.gz")}


def names(out):
    return sorted(path.name for path in out.iterdir())


def sidecar(path):
    return json.loads(path.read_text("utf-8"))


def test_another_input_renames_every_output_with_its_sidecar_and_says_so(one, two, out):
    run(one, out)
    before = (out / "T1_second.json").read_bytes()
    outcome = run(two, out, notes=(notes := []), outputs=1)
    assert outcome.written == [out / "T1_first.nii.gz"]
    assert levels(out) == {"T1_first": 2, "T1_first_old-1": 1, "T1_second_old-1": 1}
    assert ((out / "T1_second_old-1.json").read_bytes(), len(names(out))) == (before, 6)
    assert ["renamed to T1_first_old-1.nii.gz" in note for note in notes] == [True]
    assert not run(one, out).done_before
    assert (levels(out)["T1_first"], levels(out)["T1_first_old-2"]) == (1, 2)


def test_other_settings_replace_the_whole_result_and_another_model_does_not(one, out):
    run(one, out)
    run(one, out, notes=(notes := []), factor=3, outputs=1)
    assert (names(out), levels(out), notes) == (["T1_first.json", "T1_first.nii.gz"], {"T1_first": 3}, [])
    run(one, out, OTHER)
    assert levels(out) == {"T1_first": 1, "T1_second": 1, "T1_first_old-1": 3}


def test_released_results_and_strange_files_are_kept(one, out):
    record = {"GeneratedBy": "mrigui 0.1.0", "Model": "scale", "ModelSHA256": None, "Task": "scale", "Settings": {}}
    for name, mark in {"T1_first": {}, "T1_second": {"FinishedCase": {}}, "T1_b_first": {}}.items():
        save_nifti(out / f"{name}.nii.gz", np.full((2, 2, 2), 7.0))
        (out / f"{name}.json").write_text(json.dumps(record | mark))
    run(one, out, outputs=1)
    assert levels(out) == {"T1_first": 1, "T1_first_old-1": 7, "T1_second_old-1": 7, "T1_b_first": 7}
    for name in ("T1_second.nii.gz", "T1_second.json"):
        (out / name).write_text("mine")
    run(one, out)
    assert [(out / f"T1_second_old-2{end}").read_text() for end in (".nii.gz", ".json")] == ["mine", "mine"]


def test_a_dicom_result_of_another_patient_is_renamed(tmp_path, study, out):
    write_series(tmp_path / "next/study", slices=2, PatientID="P2")
    for path in (study, tmp_path / "next/study"):
        run(path, out, output_format=Format.DICOM, outputs=1)
    whose = {folder.name: [pydicom.dcmread(file).PatientID for file in folder.iterdir()] for folder in out.glob("*/")}
    assert whose == {"study_first": ["P2"] * 2, "study_first_old-1": ["P1"] * 3}
    assert (out / "study_first_old-1.json").exists()


def test_both_formats_of_one_result_lie_side_by_side(study, out):
    assert [run(study, out, output_format=each).done_before for each in [*Format] * 2] == [False, False, True, True]
    assert len(names(out)) == 6
    run(study, out, factor=2)
    assert {"study_first_old-1", "study_first_old-1.nii.gz"} < set(names(out))
    assert not run(study, out, output_format=Format.DICOM).done_before


def test_an_input_is_known_by_its_content(one, two, out):
    run(one, out)
    os.utime(one, (1, 1))
    assert run(one, out).done_before
    one.write_bytes(two.read_bytes())
    os.utime(one, (1, 1))
    assert not run(one, out).done_before
    one.with_suffix(".json").write_text('{"PatientID": "another"}')
    assert not run(one, out).done_before


def test_a_file_that_a_setting_names_counts(tmp_path, one, out):
    done = []
    for text in "aab":
        (tmp_path / "table.csv").write_text(text)
        done.append(run(one, out, table="table.csv").done_before)
    assert (done, len(names(out))) == ([False, True, False], 4)


@pytest.mark.parametrize("name", ["T1_second.nii.gz", "T1_second.json"])
@pytest.mark.parametrize(
    "change", [lambda old: old[:-9], lambda old: old.replace(b'"factor": 1', b'"factor": 9').replace(b"\x08", b"\x09")]
)
def test_a_changed_result_is_not_done_and_is_kept(one, out, name, change):
    run(one, out)
    (out / name).write_bytes(changed := change((out / name).read_bytes()))
    assert [run(one, out).done_before for _ in range(2)] == [False, True]
    assert (out / name.replace(".", "_old-1.", 1)).read_bytes() == changed
    assert (out / "T1_first_old-1.nii.gz").exists()


def test_a_dicom_result_that_lost_a_file_is_not_done(study, out):
    run(study, out, output_format=Format.DICOM)
    next((out / "study_second").iterdir()).unlink()
    assert not run(study, out, output_format=Format.DICOM).done_before
    assert len(names(out / "study_second")) == 3


def test_a_case_is_not_done_while_one_of_its_jobs_is_missing(study, out):
    write_series(study, slices=3, number=2)
    for path in run(study, out).written[:2]:
        path.unlink()
        path.with_name(path.name.replace(".nii.gz", ".json")).unlink()
    again = run(study, out)
    assert (again.done_before, run(study, out)) == (False, replace(again, done_before=True))


class Killed(BaseException):
    pass


def killed_after(changes, work):
    """Whether `work` was stopped: after that many changes to the disk it can make none, not even to tidy up."""
    counter = itertools.count()

    def guarded(function):
        def call(*arguments, **options):
            if next(counter) >= changes:
                raise Killed
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        try:
            work()
        except Killed:
            return True
    return False


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("same_input", [False, True])
def test_a_kill_at_any_point_loses_nothing_and_leaves_nothing_to_pass_for_done(tmp_path, one, two, same_input, resumed):
    second, level = (one, 5) if same_input else (two, 10)
    for changes in itertools.count():
        run(one, out := tmp_path / f"out{changes}")
        if not killed_after(changes, lambda out=out: run(second, out, factor=5)):
            break
        assert all((out / f"{name}.json").exists() for name in levels(out))
        run(second, out, factor=5) if resumed else run(one, out)
        found = levels(out)
        assert [found.pop("T1_first"), found.pop("T1_second")] == [level if resumed else 1] * 2
        assert sidecar(out / "T1_second.json")["Settings"]["factor"] == (5 if resumed else 1)
        if resumed:
            assert found == ({} if same_input else {"T1_first_old-1": 1, "T1_second_old-1": 1})
    assert changes > 10


@pytest.mark.parametrize("inside", [".", "results"])
@pytest.mark.parametrize("output_format", Format)
def test_results_in_the_input_folder_are_no_inputs(study, inside, output_format):
    (study / "README").write_text("not a scan")
    savemat(study / "protocol.mat", {"title": "not a scan"})
    first = run(study, study / inside, output_format=output_format)
    assert run(study, study / inside, output_format=output_format) == replace(first, done_before=True)
    elsewhere = run(study, study / "more", notes=(notes := []))
    assert [path.name for path in elsewhere.written] == ["study_first.nii.gz", "study_second.nii.gz"]
    assert "left out" in notes[0]
    assert run(study, study / inside, output_format=output_format).done_before
    (study / inside / "study_first.json").unlink()
    for model, factor in ((SCALE, 2), (SCALE, 3), (OTHER, 1)):
        assert run(study, study / inside, model, output_format, factor=factor).written == first.written


def test_a_folder_with_results_still_opens_its_zip_and_reports_its_damaged_scan(tmp_path, one):
    (folder := tmp_path / "packed").mkdir()
    with zipfile.ZipFile(folder / "scans.zip", "w") as archive:
        archive.write(one, "T1.nii")
    assert run(folder, folder).written == run(folder, folder, factor=2).written
    shutil.copy(one, folder)
    (folder / "bad.nii").write_text("no scan")
    [outcome] = Queue(SCALE, ScaleSettings(), [folder], folder).run()
    assert "bad.nii is damaged" in outcome.problems[0]


@pytest.mark.parametrize("output_format", Format)
def test_a_result_that_is_named_is_an_input_and_hands_on_its_record(study, out, output_format):
    [first] = run(study, out, output_format=output_format, outputs=1, doubt="It is noisy.").written
    for done_before in (False, True):
        outcome = run(first, out, OTHER, output_format, outputs=1)
        assert (outcome.done_before, outcome.warnings) == (done_before, ["It is noisy."])
    [given] = sidecar(out / "study_first_first.json")["Inputs"]
    assert given["MadeBy"].items() < sidecar(out / "study_first.json").items()
    record = Provenance.from_sidecar(sidecar(out / "study_first_first.json"))
    assert record.inputs[0].made_by.sidecar() == given["MadeBy"]
    with pytest.warns(UserWarning, match="It is noisy"):
        mrigui.infer("other", first)
    if output_format is Format.DICOM:
        assert "It is noisy." in pydicom.dcmread(next(outcome.written[0].iterdir())).ImageComments


def test_a_folder_of_results_alone_is_an_input_unless_it_is_written_to(one, out):
    run(one, out, outputs=1)
    assert run(out, out / "next", outputs=1).written == [out / "next/out_first.nii.gz"]
    assert run(out, out / "next", outputs=1).done_before
    [outcome] = Queue(SCALE, ScaleSettings(), [out / "next"], out / "next").run()
    assert "holds only results" in outcome.problems[0]


def test_a_result_that_is_an_input_is_never_renamed(one, two, out):
    second = run(one, out).written[1]
    before = names(out)
    outcome = next(Queue(SCALE, ScaleSettings(outputs=1), [two, second], out).run())
    assert ("never overwritten" in outcome.problems[0], names(out)) == (True, before)


def test_the_terminal_prints_a_doubt_as_a_warning_also_when_done_before(cli, one, out):
    for _ in range(2):
        assert cli("infer", "scale", one, "-o", out, "--set", "doubt=Beware.")[2] == "warning: Beware.\n"
    assert sidecar(out / "T1_first.json")["warnings"] == ["Beware."]
    with pytest.warns(UserWarning, match="Beware"):
        mrigui.infer("scale", one, doubt="Beware.")


def test_one_queue_uses_one_version_of_a_model_file(tmp_path, out):
    scans = [save_nifti(tmp_path / f"{name}.nii", ramp()) for name in "ab"]
    model = read_model(shutil.copy(RESOURCES / "models/denoise.safetensors", tmp_path / "mine.safetensors"))
    first_hash = model.sha256()
    outcomes = Queue(model, task_of(model).inference_settings(), scans, out).run()
    next(outcomes)
    shutil.copy(RESOURCES.parent / "tests/stored/version-1/best.safetensors", model.path)
    assert not next(outcomes).problems
    assert sidecar(out / "b_denoised.json")["ModelSHA256"] == first_hash
    assert not run(scans[1], out, model).done_before
    assert sidecar(out / "b_denoised_old-1.json")["ModelSHA256"] == first_hash


def test_each_visit_is_a_job_with_a_lasting_name_and_takes_no_result_as_a_channel(tmp_path, blob_model):
    folder = tmp_path / "patient"
    for session in (1, 2):
        for contrast, voxels in blobs(session)[0].items():
            save_nifti(folder / f"sub-01_ses-{session}_{contrast}.nii.gz", voxels, BLOB_AFFINE)
    run(folder, folder)
    model = read_model(blob_model)
    expected = [folder / f"patient_ses-{session}_labels.nii.gz" for session in (1, 2)]
    assert [run(folder, folder, model).written for _ in range(2)] == [expected] * 2
    expected[0].unlink()
    assert run(folder, folder, model).written == expected
    inputs = sidecar(folder / "patient_ses-2_labels.json")["Inputs"]
    assert sorted(entry["Name"] for entry in inputs) == ["sub-01_ses-2_FLAIR", "sub-01_ses-2_T1"]
    with pytest.warns(UserWarning, match="left out"), pytest.raises(mrigui.UserError, match="one visit"):
        mrigui.infer(blob_model, folder)


@pytest.mark.skipif(sys.platform != "linux", reason="others refuse the name")
def test_a_file_name_that_is_not_unicode_is_saved(tmp_path, out):
    assert run(save_nifti(tmp_path / "a\udcfc.nii", ramp()), out).written[0].exists()


def diffusion_scan(path, b_value=1000):
    save_nifti(path, ramp((4, 5, 6, 2)))
    path.with_suffix(".bval").write_text(f"0 {b_value}\n")
    path.with_suffix(".bvec").write_text("0 1\n0 0\n0 0\n")
    return path


def test_b_values_go_with_their_result_when_it_is_renamed_or_replaced(tmp_path, one, out):
    scan = diffusion_scan(tmp_path / "dwi/T1.nii")
    assert run(scan, out, outputs=1).written == [out / "T1_first.nii.gz"]
    run(scan, out, notes=(notes := []), outputs=1, factor=2)
    assert (names(out), notes) == (["T1_first.bval", "T1_first.bvec", "T1_first.json", "T1_first.nii.gz"], [])
    run(one, out, outputs=1)
    assert [path.name for path in out.glob("*.bval")] == ["T1_first_old-1.bval"]
    assert (out / "T1_first_old-1.bvec").read_text() == "0 1\n0 0\n0 0\n"


def test_a_result_with_other_or_lost_b_values_is_not_done(tmp_path):
    scan = diffusion_scan(tmp_path / "dwi/T1.nii")
    folder = scan.parent
    for given in (scan, folder):
        assert [run(given, folder).done_before for _ in range(2)] == [False, True]
    (folder / "T1_second.bvec").unlink()
    assert not run(scan, folder).done_before
    assert not run(diffusion_scan(scan, 2000), folder).done_before
    assert (folder / "T1_second.bval").read_text() == "0 2000\n"


@pytest.mark.parametrize("given", ["sub-01", "sub-01/anat/sub-01_T1w.nii"])
def test_an_inherited_sidecar_counts_in_done_before(tmp_path, out, given):
    save_nifti(tmp_path / "sub-01/anat/sub-01_T1w.nii", ramp())
    (tmp_path / "T1w.json").write_text('{"EchoTime": 0.01}')
    assert [run(tmp_path / given, out).done_before for _ in range(2)] == [False, True]
    (tmp_path / "T1w.json").write_text('{"EchoTime": 0.02}')
    [result, _] = run(tmp_path / given, out).written
    assert mrigui.open_case(result).volumes[0].acquisition["EchoTime"] == 0.02


def test_a_result_keeps_its_scans_parameters_but_no_earlier_record_and_nothing_personal(one, out):
    one.with_suffix(".json").write_text('{"EchoTime": 0.01, "PatientWeight": 70, "EditedByHand": true}')
    run(run(one, out).written[0], out, OTHER)
    fields = sidecar(out / "T1_first_first.json")
    assert (fields["EchoTime"], fields["Model"], fields["Receipt"]["Stem"]) == (0.01, "other", "T1_first")
    assert not {"PatientWeight", "EditedByHand"} & set(fields)
    assert run(out / "T1_first.nii.gz", out, OTHER).done_before
