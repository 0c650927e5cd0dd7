"""Which model a run calls its best, and when it may lose one."""

import errno
import math
import shutil

import pytest
import torch
from safetensors.torch import load_file

from mrigui.engine import events
from mrigui.engine.library import stored_models
from mrigui.engine.models import read_model
from mrigui.engine.training.checkpoints import newest_checkpoint, save_checkpoint
from mrigui.engine.training.runs import Run
from mrigui.errors import UserError
from tests.engine.test_trainer import of_type, scripted, stop_at
from tests.engine.toy import Toy, train_toy


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


def best_step(run):
    return read_model(run.best).metadata.step


def listed_steps():
    return [model.metadata.step for model in stored_models()[0] if model.source == "trained"]


def texts(seen):
    return [event.text for event in of_type(events.Notice, seen)]


@pytest.mark.parametrize(
    ("distances", "step", "warning"),
    [
        ([1, 3, 2, 4], 20, "than the network had before training"),
        ([1, 1, 1, 1], 30, "than the network had before training"),
        ([math.nan] * 4, 30, "undefined at every validation"),
    ],
)
def test_an_untrained_network_is_never_the_best(run, distances, step, warning):
    seen = train_toy(run.folder, scripted(distances), steps=30, validate_every=10)
    assert (best_step(run), listed_steps()) == (step, [step])
    [doubt] = of_type(events.Doubt, seen)
    assert warning in doubt.text


def test_the_validation_before_training_costs_no_patience(run):
    assert train_toy(run.folder, scripted([5, 4, 3, 3]), steps=9, validate_every=1, patience=1)[-1].step == 3


def test_a_run_without_a_step_lists_nothing(run, tmp_path):
    seen = train_toy(run.folder, steer=stop_at(0), steps=9)
    assert (seen[-1].model, run.best.exists()) == (None, False)
    with pytest.raises(UserError, match="time ran out before the first step"):
        train_toy(tmp_path / "short", minutes=1e-9)
    assert listed_steps() == []


def test_an_average_that_is_not_yet_due_is_not_the_untrained_network(run):
    train_toy(run.folder, steps=4, ema_every=100)
    assert load_file(run.best)["gain"].abs() > 0


def test_fine_tuning_that_gains_nothing_says_so(run, tmp_path):
    train_toy(tmp_path / "first", steps=2)
    seen = train_toy(run.folder, scripted([1, 2]), steps=2, validate_every=2, start_from="first")
    assert best_step(run) == 0
    assert "the best model is a copy of that" in texts(seen)[0]


def test_resuming_replaces_an_untrained_best_model_that_an_earlier_version_left(run):
    def keep_untrained(event, _):
        if isinstance(event, events.Checkpointed) and event.step == 0:
            shutil.copyfile(run.last, run.folder / "untrained")

    train_toy(run.folder, steer=keep_untrained, steps=4)
    (run.folder / "untrained").replace(run.best)
    checkpoint = newest_checkpoint(run, print)
    checkpoint["progress"]["best"] = 0.0
    save_checkpoint(run, 4, checkpoint, keep=3)
    train_toy(run.folder)
    assert (best_step(run), listed_steps()) == (4, [4])


def test_resuming_from_an_older_checkpoint_keeps_a_better_model(run):
    train_toy(run.folder, scripted([9, 5, 1]), steps=4, validate_every=2)
    run.checkpoint_files()[0].unlink()
    train_toy(run.folder, scripted([3]))
    assert read_model(run.best).metadata.card.scores["distance"] == 1


@pytest.mark.parametrize("left", [None, "final.pt"])
def test_a_run_without_checkpoints_keeps_its_models_unless_it_is_overwritten(run, left):
    train_toy(run.folder, steps=2)
    shutil.rmtree(run.checkpoints)
    if left:
        run.checkpoints.mkdir()
        (run.checkpoints / left).touch()
    before = run.best.read_bytes()
    with pytest.raises(UserError, match="holds a trained model but no checkpoint"):
        train_toy(run.folder, steps=3)
    assert run.best.read_bytes() == before
    assert train_toy(run.folder, steps=3, overwrite=True)[-1].step == 3


def test_too_little_memory_is_neither_a_damaged_checkpoint_nor_too_large_a_batch(run, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    train_toy(run.folder, steps=2)
    monkeypatch.setattr(torch, "load", refuse)
    with pytest.raises(UserError, match=r"not enough free memory for .*step-000000002\.pt"):
        train_toy(run.folder)
    monkeypatch.setattr(Toy, "load_data", lambda *_: bytes(2**60))
    with pytest.raises(UserError, match=r"not enough free memory for .*data"):
        train_toy(run.folder)


def test_a_setting_without_effect_is_named(run):
    seen = train_toy(run.folder, steps=1, decay_factor=0.1, schedule="polynomial", decay_power=2)
    assert texts(seen) == ["Setting decay_factor is not used, since the schedule is polynomial, not step."]
    finished = "This run has used up its budget. To train on, resume it with a larger total of steps or minutes."
    assert texts(train_toy(run.folder, **run.stored_config().settings)) == [finished]
    assert texts(train_toy(run.folder, start_from="run")) == [
        "Setting start_from is not used, since the run is resumed from its own checkpoint.",
        finished,
    ]
    assert "start_from" not in run.stored_config().settings


def test_a_method_cannot_be_fine_tuned(run):
    with pytest.raises(UserError, match=r"zero-filled is a method .* no weights"):
        train_toy(run.folder, start_from="zero-filled")
