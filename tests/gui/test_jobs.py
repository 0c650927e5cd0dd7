"""The two main jobs, on the real widgets: running a model, and training one."""

import json
import multiprocessing
import re

import nibabel as nib
import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QHelpEvent, QMouseEvent
from PySide6.QtWidgets import QApplication, QToolTip

import mrigui
from mrigui.engine.models import read_model
from mrigui.engine.settings import as_text
from mrigui.engine.training.history import Curve, read_history
from mrigui.engine.training.runs import Run
from mrigui.gui.training.plots import ShownRun
from mrigui.gui.training.thinning import POINTS, smoothed, thin
from mrigui.gui.widgets.workers import Worker
from mrigui.tasks import find_task
from mrigui.workspace.display import Compare
from tests.helpers import TINY_DENOISER, picture_width, save_nifti


@pytest.fixture
def scan(tmp_path, head):
    return save_nifti(tmp_path / "head.nii.gz", head[1].voxels, head[1].affine)


@pytest.fixture
def training(window, user, heads):
    training = window.show_training()
    for name, value in (TINY_DENOISER | {"steps": 10**6, "validate_every": 40}).items():
        if name != "device":
            user.type(training.setup.form.editors[name], as_text(value))
    user.drop(training, heads)
    return training


def logged_steps(training):
    return len(training.monitor.graphs.runs[0].history.get("loss/error", ()))


def test_drop_run_tiles_save_then_train_pause_stop_resume_and_run_the_new_model(window, user, scan, tmp_path, training):
    user.drop(window, scan)
    models, progress = window.models, []
    noting = models.progress.valueChanged.connect(
        lambda value: progress.append((value, len(window.scene.patient.items), window.scene.patient.selected.complete))
    )
    user.click(models.run_button)
    user.wait(lambda: not models.worker)
    models.progress.valueChanged.disconnect(noting)
    assert (
        len([value for value, layers, complete in progress if 0 < value < 1000 and layers == 2 and not complete]) >= 3
    )
    assert window.viewer.views["axial"].badge() == "COMPUTED"
    user.click(window.results.nifti_button)
    user.choose_file(window, tmp_path / "saved")
    expected = mrigui.infer("denoise", scan)["denoised"].voxels
    np.testing.assert_allclose(nib.load(tmp_path / "saved.nii.gz").get_fdata(), expected, atol=1e-2)
    assert json.loads((tmp_path / "saved.json").read_text())["Model"] == "denoise"

    assert training.check.cases.topLevelItemCount() == 4
    assert "3 for training, 1 for validation" in training.check.summary.text()
    user.click(training.start_button)
    graphs = training.monitor.graphs.graphs
    user.wait(lambda: "loss" in graphs and (0, "loss/error") in graphs["loss"].lines)
    line = graphs["loss"].lines[0, "loss/error"][1]
    drawn_up_to = line.xData[-1]
    user.wait(lambda: line.xData[-1] > drawn_up_to and training.monitor.preview.pictures)
    user.click(training.pause_button)
    user.wait(lambda: training.status.text().startswith("Paused"))
    paused_at = logged_steps(training)
    user.qtbot.wait(400)
    assert logged_steps(training) == paused_at
    user.click(training.pause_button)
    user.wait(lambda: logged_steps(training) > paused_at)
    user.click(training.stop_button)
    user.wait(lambda: not training.worker)
    stopped_at = logged_steps(training)
    assert training.status.text() == f"Stopped at step {stopped_at:,}. The model is in the list as my-denoise"

    training.sides.setCurrentWidget(training.past)
    user.type(training.past.steps, str(stopped_at + 10))
    user.click(training.past.resume_button)
    user.wait(lambda: not training.worker)
    assert training.monitor.graphs.runs[0].history["loss/error"].steps.tolist() == list(range(1, stopped_at + 11))

    assert models.model.name == "my-denoise"
    user.select(window, "head")
    user.click(models.run_button)
    user.wait(lambda: not models.worker)
    drawn = window.scene.patient.drawn
    assert [item.name for item in drawn] == ["head", "head · my-denoise"]
    np.testing.assert_allclose(drawn[1].volume.voxels, mrigui.infer("my-denoise", scan)["denoised"].voxels, atol=1e-2)
    assert window.messages.lines == training.messages.lines == []


def test_wipe_flicker_difference_and_png(window, user, scan, tmp_path):
    window.models.automatic.setChecked(True)
    user.drop(window, scan)
    view = window.viewer.views["axial"]

    def picture(mode=None):
        if mode:
            user.click(window.results.modes[mode])
        image = view.viewport().grab().toImage()
        return np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)[60:-60, :, 1].copy()

    result, wiped = picture(Compare.RESULT), picture(Compare.WIPE)
    split = round(view.wipe_x)
    user.click(window.results.modes[Compare.FLICKER])
    user.wait(lambda: window.scene.flickered_off)
    original = picture()
    assert view.badge() == ""
    assert np.abs(original - result.astype(int)).mean() > 1
    np.testing.assert_array_equal(wiped[:, : split - 2], original[:, : split - 2])
    np.testing.assert_allclose(wiped[:, split + 2 :], result[:, split + 2 :], atol=1)
    assert np.median(picture(Compare.DIFFERENCE)[:, split - 40 : split + 40]) == pytest.approx(128, abs=8)
    user.click(window.results.png_button)
    user.choose_file(window, tmp_path / "views")
    assert picture_width(tmp_path / "views.png") == sum(each.width() for each in window.viewer.views.values())


def test_cancel_removes_the_half_made_result(window, user, scan):
    user.drop(window, scan)
    user.type(window.models.settings.form.editors["tile"], "8")
    user.click(window.models.run_button)
    user.wait(lambda: window.models.progress.value() > 0)
    assert not window.results.nifti_button.isEnabled()
    user.click(window.models.cancel_button)
    user.wait(lambda: not window.models.worker)
    assert len(window.scene.patient.items) == 1
    assert window.models.run_button.isEnabled()


def test_mistakes_are_said_and_the_input_is_kept(window, user, scan):
    before = scan.read_bytes()
    user.drop(window, scan)
    user.type(window.models.settings.form.editors["sigma"], "1,5")
    assert "sigma cannot be '1,5'" in window.models.why_not.text()
    assert not window.models.run_button.isEnabled()
    window.models.settings.form.editors["sigma"].setText("1.5")
    assert window.models.run_button.isEnabled()
    user.click(window.results.nifti_button)
    user.choose_file(window, scan)
    assert "never overwritten" in window.messages.lines[0]
    assert scan.read_bytes() == before


def test_a_dropped_model_file_joins_the_list(window, user, tiny_model):
    user.drop(window, tiny_model)
    assert window.models.model.path == tiny_model


def test_a_bug_is_logged_without_its_message(window, user, caplog):
    def work(*_):
        raise KeyError("".join(["Jane", "Doe"]))

    Worker(window, work, print, window.messages.show_error)
    user.wait_for_workers(window)
    assert "hit a bug" in window.messages.lines[0]
    assert "in work" in caplog.text
    assert "JaneDoe" not in caplog.text


def test_closing_during_a_run_asks_and_saves_a_checkpoint(window, user, training, home):
    user.click(training.start_button)
    user.wait(lambda: logged_steps(training) > 5)
    user.will_answer("Cancel")
    assert not window.close()
    assert training.worker.isRunning()
    seen = logged_steps(training)
    user.will_answer("Save and quit")
    assert window.close()
    run = Run(home / "runs" / "my-denoise")
    assert read_model(run.last).metadata.step == read_history(run.history)["loss/error"].steps[-1] >= seen


def test_settings_save_and_load_and_a_bad_folder_cannot_start(window, user, training, tmp_path):
    before = training.setup.form.values()
    training.setup.save_settings(tmp_path / "mine.toml")
    user.type(training.setup.form.editors["steps"], "many")
    assert "steps cannot be 'many'" in training.messages.lines[0]
    user.drop(training, tmp_path / "mine.toml")
    assert training.setup.form.values() == before
    (tmp_path / "empty").mkdir()
    user.drop(training, tmp_path / "empty")
    assert "holds no" in training.messages.lines[0]
    assert not training.start_button.isEnabled()


def test_past_runs_overlay_and_a_model_is_evaluated(window, user, heads, tmp_path, tiny_model):
    mrigui.train("denoise", heads, tmp_path / "other", steps=3, **TINY_DENOISER)
    training = window.show_training()
    user.drop(training, tiny_model.parent)
    training.past.list.selectAll()
    user.wait(lambda: len(training.monitor.graphs.runs) == 2)
    graphs = training.monitor.graphs.graphs
    user.wait(lambda: "psnr" in graphs and len(graphs["psnr"].lines) == 2)
    assert sorted(line.xData[-1] for _, line in graphs["psnr"].lines.values()) == [3, 200]
    training.monitor.logarithmic.setChecked(True)
    user.wait(lambda: "loss" in graphs and graphs["loss"].getAxis("left").logMode)
    window.side_windows.show_evaluation()
    user.drop(training, heads)
    assert training.evaluation.table.topLevelItemCount() == 5
    assert (training.evaluation.out / "scores.csv").is_file()
    assert list(training.evaluation.preview.pictures) == ["Input", "Output", "Target", "Error"]


def test_a_run_that_is_trained_elsewhere_is_followed_even_past_a_resume(window, user, heads, tmp_path):
    def train(steps):
        mrigui.train("denoise", heads, tmp_path / "far", steps=steps, validate_every=4, **TINY_DENOISER)

    def follows_up_to(step):
        user.wait(lambda: training.status.text().endswith(f"far, which is being trained elsewhere: step {step}"))
        assert training.monitor.graphs.runs[0].history["loss/error"].steps.tolist() == list(range(1, step + 1))
        user.wait(lambda: "loss" in training.monitor.graphs.graphs)
        user.wait(lambda: training.monitor.graphs.graphs["loss"].lines.get((0, "loss/error")))

    train(4)
    training = window.show_training()
    user.drop(training, tmp_path / "far")
    first_preview = training.monitor.preview.pictures
    train(12)
    follows_up_to(12)
    assert training.monitor.preview.pictures is not first_preview
    assert "step 12" in training.past.list.item(0).text()
    max(Run(tmp_path / "far").checkpoints.iterdir()).unlink()
    train(10)
    follows_up_to(10)


def test_the_window_trains_in_two_processes_and_pauses_and_stops_them(window, user, training):
    user.type(training.setup.form.editors["processes"], "2")
    user.click(training.start_button)
    user.wait(lambda: logged_steps(training) > 5)
    assert "in each of 2 processes" in training.device.text()
    user.click(training.pause_button)
    user.wait(lambda: training.status.text().startswith("Paused"))
    user.click(training.stop_button)
    user.wait(lambda: not training.worker)
    assert training.status.text().endswith("The model is in the list as my-denoise")
    assert not multiprocessing.active_children()


def test_a_million_points_thin_to_a_few_hundred_and_keep_their_spike():
    curve, values = Curve(), np.ones(1_000_000)
    values[654_321] = 50
    curve.extend(np.arange(1_000_000), values)
    thinned = thin(curve)
    assert len(thinned.steps) <= POINTS
    assert (thinned.high.max(), thinned.low.min()) == (50, 1)
    assert 654_321 in thin(curve, 654_300, 654_400).steps
    np.testing.assert_allclose(smoothed(np.array([3.0, 0.0]), 0.5), [3, 1])


def test_interpolation_is_gone_through_by_its_thin_slices_and_compared_with_cubic(window, user, tmp_path, head):
    user.drop(window, save_nifti(tmp_path / "thick.nii", head[0].voxels[:, :, 10:40:3], np.diag([1, 1, 3, 1])))
    window.models.reload("slices-interpolate")
    user.click(window.models.run_button)
    user.wait(lambda: not window.models.worker)
    patient, view = window.scene.patient, window.viewer.views["axial"]
    assert [item.volume.name for item in patient.drawn] == ["thick", "cubic", "interpolated"]
    assert (view.title.endswith("/30"), view.annotations.wiped) == (True, "cubic")


def test_a_graphs_legend_stands_under_it_and_hovering_gives_the_values(window, user):
    training = window.show_training()
    graphs, run = training.monitor.graphs, ShownRun("run", find_task("denoise"))
    training.pages.setCurrentWidget(training.watching)
    for name in ("loss/<b>error", "validation/loss"):
        run.history.setdefault(name, Curve()).extend(np.arange(5), np.arange(5) / 8)
    graphs.show_runs([run])
    user.wait(lambda: "loss" in graphs.legends and graphs.legends["loss"].text())
    graph, legend = graphs.graphs["loss"], graphs.legends["loss"]
    assert "&lt;b&gt;error" in legend.text()
    user.wait(lambda: legend.geometry().top() > graph.geometry().bottom())
    middle = graph.mapFromScene(graph.getViewBox().sceneBoundingRect().center()).toPointF()
    no_button = Qt.MouseButton.NoButton
    graph.mouseMoveEvent(
        QMouseEvent(QEvent.Type.MouseMove, middle, middle, no_button, no_button, Qt.KeyboardModifier.NoModifier)
    )
    assert "0.25 at step 2" in QToolTip.text()
    right = middle.toPoint() + QPoint(graph.width() // 3, 0)
    QApplication.sendEvent(graph.viewport(), QHelpEvent(QEvent.Type.ToolTip, right, right))  # the mouse rests
    assert re.search("at step [34]", QToolTip.text())


def test_rows_of_graphs_share_the_height_whether_or_not_they_have_legends(window, user):
    training = window.show_training()
    graphs, run = training.monitor.graphs, ShownRun("run", find_task("denoise"))
    training.pages.setCurrentWidget(training.watching)
    for name in ("loss/error", "validation/loss", "validation/psnr", "validation/ssim", "learning_rate"):
        run.history.setdefault(name, Curve()).extend(np.arange(5), np.arange(5) / 8)
    graphs.show_runs([run])
    user.wait(lambda: len(graphs.graphs) == 4 and graphs.legends["loss"].isVisible())
    user.qtbot.wait(50)
    assert min(graph.height() for graph in graphs.graphs.values()) > 0.4 * graphs.height()


def test_the_wipe_calls_only_a_measured_scan_original(window, user, tmp_path, head, tiny_model):
    user.drop(window, tiny_model, save_nifti(tmp_path / "noisy.nii", head[1].voxels[:, :, 20:26]))
    view = window.viewer.views["axial"]
    first = user.run(window)
    assert view.annotations.wiped == "original"
    user.run(window)
    window.workspace.set_visible([first.id], True)
    assert [item.volume.name for item in window.scene.patient.drawn] == ["noisy", "denoised", "denoised"]
    assert view.annotations.wiped == "denoised"
