"""The findings of a brain and of a tumour, in the Labels panel and in the report."""

import shutil
import subprocess

import numpy as np
import pytest
from PySide6.QtCore import Qt

from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.geometry.sections import value_at
from mrigui.tasks import TASKS
from mrigui.workflow.provenance import Provenance
from tests.brains import BLOCKS, Blocks, block_brain, save_as_scan
from tests.gui.test_viewer import LEFT, colour_at
from tests.scans.test_findings import REGIONS, tumour
from tests.workflow.test_saved_results import run
from tests.workflow.test_tables import rows_of

NAME, LEFT_ML, RIGHT_ML = 0, 3, 4


@pytest.fixture
def brain(window, user, tmp_path, monkeypatch):
    """A result that is opened from its file, on a grid so large that it is measured in the background."""
    monkeypatch.setitem(TASKS, "blocks", Blocks())
    scan = save_as_scan(tmp_path / "T1.nii", np.pad(block_brain().voxels, (0, 50)))
    user.drop(window, *run(scan, tmp_path / "out", BLOCKS, cut_off="Brain-Stem").written)
    return window.scene.patient.selected


def line_of(window, text):
    return window.panels.labels.table.findItems(text, Qt.MatchFlag.MatchContains)[0]


def numbers(window, name):
    return [line_of(window, name).text(column) for column in range(2, 7)]


def click(window, qtbot, text, column=NAME):
    table = window.panels.labels.table
    index = table.indexFromItem(line_of(window, text), column)
    table.scrollTo(index)
    qtbot.mouseClick(table.viewport(), LEFT, pos=table.visualRect(index).center())
    return window.scene.patient.display.position


def test_a_click_goes_to_a_side_or_a_lesion_which_has_freesurfers_colour(window, brain, qtbot):
    assert numbers(window, "Hippocampus") == ["1.60", "1.00", "0.60", "+50.0", "0.80"]
    assert numbers(window, "Brain-Stem") == ["≥7.57", "", "", "", "–"]
    assert "cut off" in window.panels.labels.cautions.text()
    for column, value in ((RIGHT_ML, 53), (LEFT_ML, 17)):
        position = click(window, qtbot, "Hippocampus", column)
        assert (value_at(brain.volume, position), window.workspace.brush.label) == (value, value)
    assert colour_at(window.viewer.views["axial"], position + np.array([2, 2, 0])) == (220, 216, 20)
    swatch = line_of(window, "Hippocampus").icon(NAME).pixmap(12).toImage()
    assert swatch.pixelColor(2, 2).getRgb()[:3] == (220, 216, 20)
    assert click(window, qtbot, "3. 0.06 mL, deep, right").tolist() == [9, 45, 45]


def test_strokes_and_a_new_name_reach_the_table_and_its_file(window, user, brain, tmp_path):
    for x in (42, 43):
        patch = np.mgrid[x : x + 1, 70:80, 0:20].reshape(3, -1).T
        window.workspace.paint(window.scene.patient.selected, patch, 53)
        window.workspace.end_stroke()
    user.wait_for_workers(window)
    assert numbers(window, "Hippocampus") == ["2.00", "1.00", "1.00", "+0.0", "1.00"]
    line_of(window, "Brain-Stem").setText(NAME, "stem")
    user.wait(lambda: window.scene.patient.selected.volume.labels[16] == "stem")
    user.click(window.panels.labels.csv_button)
    user.choose_file(window, tmp_path / "mine")
    rows = rows_of(tmp_path / "mine.csv")
    assert (rows["Right-Hippocampus"]["mL"], rows["stem"]["mL"], rows["stem"]["note"]) == ("1.0", "", "cut off")


def test_a_saved_workspace_keeps_the_colours_and_what_is_cut_off(window, new_window, user, brain, tmp_path, qtbot):
    user.trigger(window, "Save workspace")
    user.choose_file(window, tmp_path / "work")
    other = new_window()
    user.drop(other, tmp_path / "work.mrigui")
    assert numbers(other, "Brain-Stem")[0] == "≥7.57"
    position = click(other, qtbot, "Hippocampus")
    assert colour_at(other.viewer.views["axial"], position + np.array([2, 2, 0])) == (220, 216, 20)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler-utils is not installed")
def test_the_report_has_the_same_table(window, user, brain, tmp_path):
    window.results.report_action.trigger()
    user.save_report(window, tmp_path / "report")
    command = ["pdftotext", "-raw", tmp_path / "report.pdf", "-"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for expected in ("Hippocampus 1.60 1.00 0.60 +50.0 0.80", "Brain-Stem ≥7.57", "deep, right R 9, A 45, S 45 mm"):
        assert expected in " ".join(text.split())


def test_a_click_on_a_diameter_lays_the_ruler_on_it(window, user, tmp_path, qtbot):
    fields = {"model": "m", "model_sha256": None, "model_limits": "", "task": "segment", "settings": {}, "inputs": ()}
    labels = tumour()
    labels = labels.derive(labels.voxels, "labels", labels.kind)
    write_nifti(labels, tmp_path / "labels.nii", Provenance(**fields, found={"regions": REGIONS}).sidecar())
    user.drop(window, tmp_path / "labels.nii")
    for text, length in (("longest axial diameter", 60), ("perpendicular to it", 40)):
        assert click(window, qtbot, text)[2] == pytest.approx(21, abs=1)
        [ruler] = window.viewer.views["axial"].measurements.figures()
        assert float(ruler.lines[0].removesuffix(" mm")) == pytest.approx(length, abs=1.1)
