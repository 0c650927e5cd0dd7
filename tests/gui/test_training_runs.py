"""What the training window says of doubtful data, and that it keeps a finished run's models."""

import shutil

import pytest

import mrigui
from mrigui.gui.training.window import TrainingWindow
from tests.helpers import TINY_DENOISER


@pytest.fixture
def training(qtbot, user):
    window = TrainingWindow()
    qtbot.addWidget(window)
    window.show()
    yield window
    user.wait_for_workers(window)


def test_neither_start_nor_resume_replaces_the_models_of_a_run_without_checkpoints(training, user, heads, home):
    best = mrigui.train("denoise", heads, home / "runs/done", steps=1, **TINY_DENOISER)
    shutil.rmtree(best.parent / "checkpoints")
    before = best.read_bytes()
    training.setup.folder = heads
    training.setup.name.setText("done")
    training.start()
    assert "There is a run named done already" in training.messages.lines[0]
    user.drop(training, best.parent)
    training.resume()
    assert "holds a trained model but no checkpoint" in training.messages.lines[0]
    assert (training.worker, best.read_bytes()) == (None, before)


def test_the_data_check_names_a_validation_case_that_is_a_training_case(training, user, heads, tmp_path):
    scan = min((heads / "images").glob("*.nii.gz"))
    (tmp_path / "held").mkdir()
    shutil.copyfile(scan, tmp_path / "held/copy.nii.gz")
    (tmp_path / "mine.toml").write_text(f"task = 'denoise'\ndata = '{heads}'\nvalidation = 'held'\n")
    user.drop(training, tmp_path / "mine.toml")
    assert "is also a training case, with the same scan (copy is " in training.check.problems.item(0).text()
