"""Questions, findings and the report, on made-up scans whose answers are known."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from PySide6.QtCore import Qt

from mrigui.engine.models import Card
from mrigui.gui.models.cards import in_plain_words
from mrigui.tasks import TASKS
from tests.brains import BlockLabeller, Blocks, BlockSettings, block_brain, save_as_scan
from tests.follow_up import NEW_AT, know_the_brain, save_visits
from tests.helpers import ramp, save_nifti

needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler-utils is not installed")
BLOCKS = """
format_version = 1
title = "Blocks"
[[step]]
model = "blocks"
visits = 2
[views]
show = "blocks"
labels = "blocks"
[[key_image]]
show = "blocks"
at = "Left-Hippocampus"
"""


def ask(window, user, name):
    user.click(window.side.questions.buttons[name])
    user.wait(lambda: not window.side.runner.is_busy)
    user.wait_for_workers(window)


def lines_of(window, section=0):
    table = list(window.side.findings.sections.values())[section].table
    lines = map(table.topLevelItem, range(table.topLevelItemCount()))
    return {line.text(0): line for line in lines}


def numbers(line):
    table = line.treeWidget()
    columns = map(table.header().logicalIndex, range(1, table.columnCount()))
    return [line.text(column) for column in columns if not table.isColumnHidden(column)]


def click(user, line):
    table = line.treeWidget()
    user.qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualItemRect(line).center())


def pdf_text(path):
    text = subprocess.run(["pdftotext", "-raw", path, "-"], capture_output=True, text=True, check=True).stdout
    return " ".join(text.split())


def report_text(window, user, path):
    if not window.side.report.isVisible():
        user.click(window.side.report_button)
    user.save_report(window, path)
    return pdf_text(path)


@pytest.fixture
def window(new_window):
    return new_window(on_models=False)


@pytest.fixture
def subject(home, tmp_path, monkeypatch):
    """Two visits, between which the left hippocampus shrank from 1 mL to 0.8, and a routine for them."""
    monkeypatch.setitem(TASKS, "blocks", Blocks())
    (home / "routines").mkdir()
    (home / "routines/blocks.toml").write_text(BLOCKS)
    voxels = block_brain().voxels
    save_as_scan(tmp_path / "sub-07/ses-2/anat/sub-07_ses-2_T1w.nii", voxels)
    voxels[8:10, 8:18, 28:38] = 2
    save_as_scan(tmp_path / "sub-07/ses-10/anat/sub-07_ses-10_T1w.nii", voxels)
    return tmp_path / "sub-07"


def test_only_questions_that_fit_have_a_button_and_a_mistake_is_named(window, user, home, tmp_path):
    assert not any(button.isEnabled() for button in window.side.questions.buttons.values())
    (home / "routines").mkdir()
    (home / "routines/mine.toml").write_text("format_version = 1\ntitel = 'x'")
    user.drop(window, save_nifti(tmp_path / "scan.nii", ramp()))
    questions = window.side.questions
    assert list(questions.buttons) == ["brain-volumes", "clean-up"]
    assert "Change since the prior: There is only one visit" in questions.reasons.text()
    assert "mine.toml has a mistake: there is no key 'titel'" in questions.mistakes.text()


@needs_poppler
def test_volumes_then_and_now_follow_a_correction_into_the_table_and_the_report(window, user, subject, tmp_path):
    user.drop(window, subject)
    ask(window, user, "blocks")
    assert numbers(lines_of(window)["L Hippocampus"]) == ["1.00", "0.80", "-20%"]
    labels = window.scene.patient.selected
    assert labels.volume.session == "ses-10"
    window.workspace.paint(labels, np.mgrid[9:10, 8:18, 28:38].reshape(3, -1).T, 17)
    window.workspace.end_stroke()
    items = set(window.scene.patient.items)
    ask(window, user, "blocks")
    assert set(window.scene.patient.items) == items, "asking again keeps the corrected labels"
    assert numbers(lines_of(window)["L Hippocampus"]) == ["1.00", "0.90", "-10%"]

    user.click(window.side.findings.csv_button)
    user.choose_file(window, tmp_path / "course")
    with (tmp_path / "course.csv").open(encoding="utf-8-sig") as file:
        row = next(row for row in csv.DictReader(file) if row["structure"] == "Left-Hippocampus")
    assert [row[key] for key in ("then", "now", "change_mL", "change_percent")] == ["ses-2", "ses-10", "-0.1", "-10.0"]
    assert "edited by hand" in row["warnings"]

    user.click(window.side.report_button)
    report = window.side.report
    user.qtbot.keyClicks(report.text, "<b>Smaller</b> than in sub-07 before")
    sheets = len(report.sheets)
    text = report_text(window, user, tmp_path / "full.pdf")
    assert sheets > 1
    for expected in (
        "Outlined by the model blocks, edited by hand, ses-2 to ses-10",
        "Left-Hippocampus 1.00 0.90 -10%",
        "Only one of the visits was corrected by hand",
        "<b>Smaller</b> than in sub-07",
        f"Page {sheets} of {sheets}",
    ):
        assert expected in text
    user.click(window.side.report_button)
    report.anonymous.setChecked(True)
    text = report_text(window, user, tmp_path / "anonymous.pdf")
    assert "visit 1 to visit 2" in text
    assert not any(word in text for word in ("sub-07", "ses-"))


def test_a_click_on_a_new_lesion_goes_to_it_and_erasing_it_takes_it_off_the_list(window, user, tmp_path, monkeypatch):
    know_the_brain(monkeypatch)
    monkeypatch.setattr(TASKS["brain"], "predictor", lambda *_: BlockLabeller(BlockSettings()))
    user.drop(window, save_visits(tmp_path / "sub-01"))
    ask(window, user, "follow-up")
    assert len(window.scene.patient.viewports) == 4
    assert [key.name for key in window.scene.patient.key_images[::3]] == [
        "New, left",
        "Grown, right",
        "Shrunk or gone, left",
    ]
    window.workspace.move_to(np.zeros(3))
    click(user, next(line for name, line in lines_of(window).items() if name.startswith("New 1")))
    assert np.linalg.norm(window.scene.patient.display.position - NEW_AT) < 3
    lesions = window.scene.patient.editable
    window.workspace.paint(lesions, np.argwhere(lesions.volume.voxels == 1), 0)
    window.workspace.end_stroke()
    user.wait_for_workers(window)
    assert list(lines_of(window))[:3] == ["New (0)", "Grown (1)", "Shrunk or gone (1)"]


def test_cancelling_a_question_runs_none_of_its_later_jobs(window, user, subject):
    user.drop(window, subject)
    user.click(window.side.questions.buttons["blocks"])
    assert not window.side.report_button.isEnabled()
    user.click(window.side.cancel_button)
    user.wait(lambda: not window.side.runner.is_busy)
    user.wait_for_workers(window)
    assert len(window.scene.patient.items) <= 3
    assert not window.scene.patient.key_images


@needs_poppler
def test_the_queue_takes_a_routine_and_writes_each_report(window, user, subject, tmp_path):
    queue = window.side_windows.queue
    queue.add([subject])
    queue.use_folder(tmp_path / "out")
    queue.show()
    queue.what.setCurrentText("Blocks")
    user.click(queue.start_button)
    user.wait_for_workers(window)
    assert queue.table.topLevelItem(0).text(1).startswith("done")
    assert "Left-Hippocampus 1.00 0.80 -20%" in pdf_text(tmp_path / "out/sub-07_report.pdf")
    assert (tmp_path / "out/sub-07_then-and-now.csv").exists()
    assert (tmp_path / "out/sub-07_ses-10_labels.nii.gz").exists()


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        (
            {"gain": 6.02, "lesion_contrast": 0.8},
            "50% less error than those made without a model. Small lesions kept 80%",
        ),
        ({"gain": -1.0}, "12% more error"),
        (
            {"dice": 0.8, "dice/Left-Amygdala": 0.6, "dice/Right-Amygdala": 0.5},
            "80% on average. It did worst on: Amygdala.",
        ),
    ],
)
def test_a_card_says_in_plain_words_how_well_a_model_did(scores, words):
    assert words in in_plain_words(Card(scores=scores, scored_on="three heads"))
