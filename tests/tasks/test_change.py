import csv
import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
import pytest

from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.geometry.priors import Registration
from mrigui.scans.geometry.sections import value_at
from mrigui.scans.measures.findings import findings_of
from mrigui.scans.opening import open_case
from mrigui.scans.volume import Volume
from mrigui.tasks import find_model, task_of
from mrigui.workflow.jobs import jobs_in
from mrigui.workflow.running import run_model, run_to_end
from tests.follow_up import GONE_AT, GROWN_AT, MOVEMENT, NEW_AT, flair, know_the_brain, save_as_dicom, save_visits
from tests.helpers import write_series
from tests.workspace.helpers import opened, plan, select

CHANGE = find_model("change")
LESIONS = [(GROWN_AT, 6), (NEW_AT, 5)]


@pytest.fixture(autouse=True)
def _known_brain(monkeypatch):
    know_the_brain(monkeypatch)


@pytest.fixture
def in_place(monkeypatch):
    """Spare the search for scans that did not move."""
    monkeypatch.setattr("mrigui.tasks.change.predictor.register_visits", lambda *_: Registration(np.eye(4), 1.0))
    monkeypatch.setattr("mrigui.tasks.change.predictor.fitted_to_brain", lambda *_: np.eye(4))


def job_of(*scans, **settings):
    parsed = task_of(CHANGE).inference_settings.parse(settings)
    [job] = jobs_in(CHANGE, Case("case", scans), parsed)
    return job, parsed


def compare(*scans, **settings):
    computed = run_to_end(run_model(CHANGE, *job_of(*scans, **settings), Control()))
    return computed, findings_of(computed.result.outputs["lesions"], computed.provenance.found)


def test_new_grown_and_gone_lesions_are_listed_with_their_sides_on_the_later_grid(cli, tmp_path):
    status, _, errors = cli("infer", "change", save_visits(tmp_path / "sub-01"), "-o", tmp_path / "out")
    assert (status, errors) == (0, "")
    later = nib.load(tmp_path / "sub-01/ses-2/anat/sub-01_ses-2_FLAIR.nii")
    for output in ("change", "earlier", "lesions"):
        assert np.allclose(nib.load(tmp_path / f"out/sub-01_{output}.nii.gz").affine, later.affine)
    [change] = open_case(tmp_path / "out/sub-01_change.nii.gz").volumes
    assert value_at(change, np.array(NEW_AT)) > 30
    assert value_at(change, np.array(GONE_AT)) < -30
    assert json.loads((tmp_path / "out/sub-01_change.json").read_text())["warnings"] == []
    with (tmp_path / "out/sub-01_volumes.csv").open(encoding="utf-8-sig") as file:
        lesions = [row for row in csv.DictReader(file) if row["kind"] == "lesion"]
    assert [(row["structure"], row["side"]) for row in lesions] == [
        ("New 1", "left"),
        ("Grown 1", "right"),
        ("Shrunk or gone 1", "left"),
    ]
    for row, centre in zip(lesions, (NEW_AT, GROWN_AT, GONE_AT), strict=True):
        assert np.linalg.norm([float(row[f"{axis}_mm"]) for axis in "RAS"] - np.array(centre)) < 7
        assert row["place"]
    assert float(lesions[0]["mL"]) == pytest.approx(4 / 3 * np.pi * 0.5**3, rel=0.5)


def test_a_moved_noisy_copy_lists_nothing():
    computed, findings = compare(flair("ses-1", LESIONS, MOVEMENT, seed=1), flair("ses-2", LESIONS))
    assert [each.count for each in findings.structures] == [0, 0, 0]
    assert not computed.provenance.warnings


def test_after_a_failed_registration_there_is_a_warning_and_no_count(monkeypatch):
    failure = Registration(np.eye(4), 0.2, "It could not be registered.")
    monkeypatch.setattr("mrigui.tasks.change.predictor.register_visits", lambda *_: failure)
    computed, findings = compare(flair("ses-1"), flair("ses-2", LESIONS))
    assert computed.provenance.warnings[0].startswith(failure.warning)
    assert [(each.count, each.millilitres) for each in findings.structures] == [(None, None)] * 3


def test_scans_with_bright_fluid_get_a_map_and_no_count(in_place):
    t2 = np.array([0, 70, 10, 250, 115, 100, 100], np.float32)
    computed, findings = compare(flair("ses-1", signal=t2), flair("ses-2", LESIONS, signal=t2, seed=1))
    assert value_at(computed.result.outputs["change"], np.array(NEW_AT)) > 30
    assert {each.unavailable for each in findings.structures} == {"lesions are listed only in FLAIR"}


def test_what_the_earlier_scan_lacks_is_not_new_and_an_unknown_order_is_doubted(in_place):
    earlier = flair("ses-a")
    earlier = replace(earlier, voxels=earlier.voxels[:, :48])
    computed, findings = compare(earlier, flair("ses-b", [(NEW_AT, 5)], seed=1))
    assert not findings.lesions
    order, coverage = computed.provenance.warnings
    assert "which visit came first" in order
    assert "was not compared" in coverage


def scan(name, session, thickness=3.0):
    return Volume(np.ones((8, 8, 40)), np.diag([20, 20, thickness, 1]), name, session=session)


def test_the_latest_flair_is_compared_with_the_one_before_unless_others_are_named():
    scans = [scan(f"{name} {number}", f"ses-{number}") for number in (10, 1, 2) for name in ("T1", "FLAIR")]
    assert [each.name for each in job_of(*scans)[0].volumes] == ["FLAIR 10", "FLAIR 2"]
    assert [each.name for each in job_of(*scans, channels="earlier=FLAIR 1")[0].volumes] == ["FLAIR 10", "FLAIR 1"]


@pytest.mark.parametrize(
    ("scans", "channels", "cause"),
    [
        ([scan("FLAIR", "ses-1")], None, "only one visit"),
        ([scan("a", ""), scan("b", "")], None, "do not say when"),
        ([scan("T1", "ses-1"), scan("FLAIR", "ses-2")], None, "same contrast"),
        ([scan("a", ""), scan("b", "")], "later=a, earlier=a", "both the later"),
        ([scan("a", ""), scan("b", "")], "later=c", "names c"),
        ([scan("a", ""), scan("b", "")], "a, b", "should read"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_the_cause(scans, channels, cause):
    with pytest.raises(UserError, match=cause):
        job_of(*scans, channels=channels)


def test_two_patients_are_never_compared(cli, tmp_path):
    for number in (1, 2):
        write_series(tmp_path / "both" / str(number), PatientID=f"P{number}", StudyDate=f"202{number}0101")
    status, _, errors = cli("infer", "change", tmp_path / "both", "-o", tmp_path / "out")
    assert status == 2
    assert "2 patients" in errors


@pytest.mark.parametrize("new", [[(NEW_AT, 5)], []])
def test_dicom_visits_go_by_their_dates_and_the_results_join_the_later_study(cli, tmp_path, in_place, new):
    save_as_dicom(tmp_path / "case/a", flair("", new), "20250301")
    save_as_dicom(tmp_path / "case/b", flair("", seed=1), "20240301")
    status, _, errors = cli("infer", "change", tmp_path / "case", "-o", tmp_path / "out", "--format", "dicom")
    assert (status, "warning" in errors) == (0, False), errors
    assert {pydicom.dcmread(path).StudyDate for path in tmp_path.glob("out/*/*")} == {"20250301"}
    with (tmp_path / "out/case_volumes.csv").open(encoding="utf-8-sig") as file:
        assert [row["count"] for row in csv.DictReader(file)][:3] == [str(len(new)), "0", "0"]


def test_among_all_models_it_is_offered_both_visits_whichever_is_selected(tmp_path):
    workspace = opened(save_visits(tmp_path / "sub-01"))
    for name in ("sub-01_ses-1_FLAIR", "sub-01_ses-2_FLAIR"):
        select(workspace, name)
        planned = plan(workspace, "change")
        assert ([item.volume.session for item in planned.items], planned.cautions) == (["ses-2", "ses-1"], [])
