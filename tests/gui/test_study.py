"""A researcher's study in the training window: a sweep, its table, and models compared."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt

from mrigui.engine.library import add_to_library
from tests.helpers import write_blobs

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


@pytest.fixture
def training(window):
    return window.show_training()


def column(table, index):
    return [table.topLevelItem(row).text(index) for row in range(table.topLevelItemCount())]


def test_a_sweep_of_an_own_network_gives_a_table_to_sort_and_tick_and_an_ensemble(window, training, user, tmp_path):
    (tmp_path / "mine.toml").write_text(
        f"task = 'segment'\ndata = '{write_blobs(tmp_path / 'data', 4)}'\nsteps = 2\nvalidate_every = 2\n"
        f"precision = 'float32'\nnetwork = '{EXAMPLES / 'my_net.py'}:MyNet'\nnetwork_arguments = 'width=2'\n"
    )
    user.drop(training, tmp_path / "mine.toml")
    training.setup.name.setText("study")
    training.setup.sweep.folds.setText("2")
    training.setup.sweep.varied.setPlainText("seed=10")
    user.click(training.start_button)
    assert "two values or more" in training.messages.lines[0]
    training.setup.sweep.varied.setPlainText("seed=10, 9\n")
    user.click(training.start_button)
    user.wait(lambda: training.past.runs)
    training.stop()
    user.wait_for_workers(training)
    assert "not finished" in training.status.text()
    user.click(training.past.resume_button)
    user.wait_for_workers(training)
    assert training.status.text().startswith("The sweep is finished. In the list: ")
    assert window.models.model.name.endswith("_seed-10")

    table = training.runs_table.table
    user.wait(lambda: table.topLevelItemCount() == 4)
    assert [table.headerItem().text(index) for index in range(3)] == ["run", "fold", "seed"]
    table.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    assert column(table, 2) == ["9", "9", "10", "10"]
    for row in table.rows:
        row.setCheckState(0, Qt.CheckState.Checked if row.text(1) == "1" else Qt.CheckState.Unchecked)
    user.wait(lambda: sorted(run.name[-9:] for run in training.monitor.graphs.runs) == ["-9_fold-1", "10_fold-1"])
    user.click(training.runs_table.curves_button)
    user.choose_file(training, tmp_path / "curves")
    figure = (tmp_path / "curves.svg").read_text("utf-8")
    assert ("seed-9_fold-1" in figure, "fold-2" in figure) == (True, False)


def test_a_note_of_a_sweep_names_its_run(training, user, tmp_path):
    (tmp_path / "mine.toml").write_text(
        f"task = 'segment'\ndata = '{write_blobs(tmp_path / 'data', 4)}'\nsteps = 1\nwidth = 2\ndecay_stages = 5\n"
    )
    user.drop(training, tmp_path / "mine.toml")
    training.setup.name.setText("study")
    training.setup.sweep.varied.setPlainText("seed=1, 2")
    user.click(training.start_button)
    user.wait_for_workers(training)
    about_stages = [line for line in training.messages.lines if "decay_stages" in line]
    assert [line.partition(":")[0] for line in about_stages] == ["study_seed-1", "study_seed-2"]


def test_models_are_compared_and_the_worst_case_opens_in_the_viewer(window, training, user, blob_model, tmp_path):
    for name in ("first", "second"):
        add_to_library(blob_model, name, update=False)
    page = training.evaluation
    training.show_evaluation(None)
    page.model.setCurrentText("first")
    next(action for action in page.contestants.others.actions() if action.text() == "second").trigger()
    page.contestants.form.editors["mirror"].click()
    user.drop(training, write_blobs(tmp_path / "data", 3))
    assert column(page.summary, 1)[:2] == ["first", "second"]
    assert page.shown_model.currentText() == "first"
    assert page.summary.columnWidth(6) > page.summary.fontMetrics().horizontalAdvance("1.000")
    assert column(page.summary, 6)[:2] == ["", "1.000"]
    user.click(page.export_button)
    user.choose_file(training, tmp_path / "table.md")
    assert "| Dice | second | 3 |" in (tmp_path / "table.md").read_text("utf-8")

    for order in (Qt.SortOrder.DescendingOrder, Qt.SortOrder.AscendingOrder):
        page.table.sortByColumn(1, order)
        assert column(page.table, 0)[-1] == "mean"
    *scores, _ = column(page.table, 1)
    assert scores == sorted(scores)
    page.table.setCurrentItem(page.table.topLevelItem(0))
    user.click(page.open_button)
    user.wait(lambda: window.scene.patient)
    shown = {item.name: item for item in window.scene.patient.items.values()}
    assert shown.keys() == {"T1", "FLAIR", "truth", "result", "error"}
    assert shown["error"].volume.labels[2] == "missed"
    assert not shown["result"].volume.voxels[shown["error"].volume.voxels == 2].any()
    assert {item.name for item in window.scene.patient.drawn if item.is_labels} == {"truth", "error"}
    assert np.array_equal(
        shown["error"].volume.voxels > 0, shown["truth"].volume.voxels != shown["result"].volume.voxels
    )

    page.model.setCurrentText("second")
    assert (page.table.topLevelItemCount(), page.preview.pictures, page.export_button.isEnabled()) == (0, {}, False)


def test_choosing_a_python_file_names_its_last_class_and_runs_nothing(training, user, tmp_path):
    (tmp_path / "net.py").write_text("1 / 0\nclass Block: ...\nclass Net: ...\ndef helper(): ...\nclass _Hidden: ...")
    field = training.setup.form.editors["network"]
    field.actions()[0].trigger()
    user.choose_file(training, tmp_path / "net.py")
    assert field.text() == f"{tmp_path / 'net.py'}:Net"


def test_a_task_is_loaded_from_a_file_and_a_fault_in_one_shows_its_line(window, training, user, tmp_path):
    (tmp_path / "faulty.py").write_text("\n1 / 0\n")
    user.trigger(window, "Load Python file")
    user.choose_file(window, tmp_path / "faulty.py")
    assert "faulty.py, line 2, with ZeroDivisionError" in window.messages.lines[0]
    user.trigger(window, "Load Python file")
    user.choose_file(window, EXAMPLES / "deblur.py")
    training.setup.tasks.setCurrentText("Deblur")
    assert training.setup.form.editors["blur"].isVisible()
