import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.volume import Volume
from mrigui.tasks import TASKS
from mrigui.workflow.routines.library import find_question, list_questions
from mrigui.workflow.routines.planning import plan_routine
from mrigui.workflow.routines.queue import RoutineQueue
from tests.brains import Blocks, block_brain, save_as_scan
from tests.helpers import ramp, save_nifti, write_series

HEAD = 'format_version = 1\ntitle = "Mine"\n'
STEP = '[[step]]\nmodel = "denoise"\n'


def routine(folder, text):
    path = folder / "mine.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def scan(name, session="", spacing=(1, 1, 1), shape=(170, 200, 150)):
    return Volume(np.broadcast_to(np.float32(1), shape), np.diag([*spacing, 1.0]), name, session=session)


def planned(name, *scans):
    plan = plan_routine(find_question(name), Case("case", scans))
    return [(job.model.name, *(each.name for each in job.scans.volumes)) for job in plan.jobs]


def test_the_bundled_routines_are_listed_in_order_and_the_users_own_after_them(cli, home):
    routine(home / "routines", HEAD + STEP)
    status, output, _ = cli("run", "--list")
    names = [line.split()[0] for line in output.splitlines()[1:-1] if not line.startswith(" ")]
    assert (status, names) == (0, ["brain-volumes", "tumour", "follow-up", "clean-up", "maps", "mine"])


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        (STEP, "first line should be format_version"),
        ("format_version = 2\n", "update mrigui"),
        (HEAD, "step is missing"),
        (HEAD + "[[step]\n", "not valid TOML"),
        (HEAD + '[step]\nmodel = "denoise"\n', "under the heading [[step]]"),
        (HEAD + STEP + '[[step]]\nmodle = "brain"\n', "in step 2, there is no key 'modle': perhaps model"),
        (HEAD + '[[step]]\nmodel = "brian"\n', "did you mean brain"),
        (HEAD + STEP + "visits = 0\n", "in step 1, visits cannot be 0"),
        (HEAD + STEP + 'optional = "no"\n', "optional cannot be 'no'"),
        (HEAD + STEP + 'contrasts = ["T3"]\n', "contrasts cannot be 'T3'"),
        (HEAD + STEP + "settings = { strenght = 1 }\n", "did you mean strength"),
        (HEAD + STEP + STEP, "two steps are called denoise"),
        (HEAD + STEP + 'after = "denoise"\n', "no step above it"),
        (HEAD + STEP + '[views]\nshow = ["denoised"]\n', "perhaps denoise is meant"),
        (HEAD + STEP + '[views]\nplane = "oblique"\n', "in views, plane cannot be 'oblique'"),
        (HEAD + STEP + '[[key_image]]\nshow = "denoise"\nat = "lesions"\n', "needs `labels`"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_hides_no_other_routine(home, text, mistake):
    path = routine(home / "routines", text)
    questions, [message] = list_questions()
    assert len(questions) == 5
    assert message.startswith(str(path))
    assert mistake in message


def test_tumour_picks_the_best_scan_of_each_contrast_at_the_two_latest_visits():
    scans = [
        scan("FLAIR thick", "ses-10", (1, 1, 5), (170, 200, 30)),
        scan("FLAIR 3D", "ses-10"),
        scan("T1 scout", "ses-10", shape=(170, 200, 3)),
        scan("T1 MPRAGE", "ses-10"),
        scan("FLAIR before", "ses-9"),
        scan("FLAIR first", "ses-1"),
    ]
    latest, before = planned("tumour", *scans)
    assert set(latest) == {"tumour", "FLAIR 3D", "T1 MPRAGE"}
    assert before == ("tumour", "FLAIR before")


def test_a_question_that_does_not_fit_the_latest_visit_is_not_answered_from_an_older_one():
    with pytest.raises(UserError, match="no T1 or T1c or T2 or FLAIR"):
        planned("tumour", scan("FLAIR", "ses-1"), scan("angiogram", "ses-2"))
    with pytest.raises(UserError, match="only one visit"):
        planned("follow-up", scan("FLAIR", "ses-1"))


def test_a_step_after_another_gets_its_result_and_an_optional_one_may_be_left_out(cli, tmp_path):
    save_nifti(tmp_path / "case/T1.nii", ramp((16, 16, 16)))
    save_nifti(tmp_path / "case/T2.nii", ramp((16, 16, 6)), np.diag([1, 1, 3, 1]))
    status, _, errors = cli("run", "clean-up", tmp_path / "case", "-o", tmp_path / "out", "--no-report")
    assert status == 0
    names = sorted(path.name for path in tmp_path.glob("out/*.nii.gz"))
    assert names == ["case_T1_denoised.nii.gz", "case_T2_denoised.nii.gz", "case_thin_interpolated.nii.gz"]
    [given] = json.loads((tmp_path / "out/case_thin_interpolated.json").read_text())["Inputs"]
    assert (given["Name"], given["MadeBy"]["Model"]) == ("T2", "denoise")
    status, _, errors = cli("run", "clean-up", tmp_path / "case/T1.nii", "-o", tmp_path / "out", "--no-report")
    assert (status, "The step thin was left out" in errors) == (0, True)


def test_a_case_is_done_before_only_while_its_own_report_is_there(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "blocks", Blocks())
    question = find_question(str(routine(tmp_path, HEAD + '[[step]]\nmodel = "blocks"\n')))
    case = save_as_scan(tmp_path / "case/T1.nii", block_brain().voxels).parent

    def run():
        missing, outcome = RoutineQueue(question, [tmp_path / "none", case], case, lambda _: {"report.pdf": b"1"}).run()
        assert missing.problems
        assert (outcome.problems, outcome.documents) == ([], [case / "case_report.pdf"])
        return outcome.done_before

    assert [run(), run()] == [False, True]
    (case / "case_report.pdf").write_bytes(b"of another routine")
    assert not run()
    assert (case / "case_report_old-1.pdf").read_bytes() == b"of another routine"
    with (case / "volumes.csv").open(encoding="utf-8-sig") as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["failed", "done"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler-utils is not installed")
def test_the_report_is_written_with_no_display_and_header_text_stays_text(tmp_path):
    write_series(tmp_path / "study", PatientName="<i>Ann</i>", SeriesDescription="=T1 <img src=x>")
    path = routine(tmp_path, HEAD + STEP + '[[key_image]]\nshow = ["denoise", "denoise.nothing"]\n')
    environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and "QT_" not in key}
    command = [sys.executable, "-m", "mrigui", "run", path, tmp_path / "study", "-o", tmp_path]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    text = subprocess.run(["pdftotext", tmp_path / "study_report.pdf", "-"], capture_output=True, text=True).stdout
    for expected in ("<i>Ann</i>", "The middle of the scan", "denoise.nothing is not shown", "Limits", "Page 1 of"):
        assert expected in " ".join(text.split())
