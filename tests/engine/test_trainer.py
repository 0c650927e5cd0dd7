import errno
import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mrigui.engine import events
from mrigui.engine.library import stored_models
from mrigui.engine.models import read_model
from mrigui.engine.recipe import Losses, Validation
from mrigui.engine.training import loop
from mrigui.engine.training.history import read_history
from mrigui.engine.training.runs import Run, known_runs
from mrigui.errors import UserError
from tests.engine.toy import GAIN, ToyRecipe, train_toy


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


def of_type(kind, seen):
    return [event for event in seen if isinstance(event, kind)]


def checkpoint_steps(run):
    return [int(path.stem[5:]) for path in sorted(run.checkpoints.glob("*.pt"))]


def stop_at(step, how="stop"):
    def steer(event, control):
        if isinstance(event, events.Checkpointed) and event.step == step:
            getattr(control, how)()

    return steer


@pytest.mark.parametrize("optimiser", ["adam", "adamw", "sgd", "muon"])
def test_a_foreign_task_learns_with_both_of_its_optimisers(run, optimiser):
    seen = train_toy(run.folder, steps=300, optimiser=optimiser, weight_decay=0)
    weights = load_file(run.last)
    assert weights["gain"].item() == pytest.approx(GAIN, abs=0.03)
    assert weights["free"].item() == pytest.approx(3, abs=0.03)
    assert seen[-1] == events.Finished(300, events.Ending.COMPLETED, "run")
    history = read_history(run.history)
    assert history["loss/prior"].steps.tolist() == list(range(2, 301, 2))
    total = history["loss/real"].values + history["loss/imaginary"].values
    np.testing.assert_allclose(history["loss/total"].values, total, rtol=1e-5)
    assert history["validation/distance"].steps.tolist() == list(range(0, 301, 15))
    assert [known.folder for known in known_runs()] == [run.folder]
    scalars = EventAccumulator(str(run.tensorboard)).Reload().Scalars("validation/distance")
    assert [scalar.value for scalar in scalars] == pytest.approx(history["validation/distance"].values, rel=1e-5)


def test_budgets_in_epochs_and_minutes(tmp_path):
    assert train_toy(tmp_path / "a", epochs=3, accumulate=2)[-1].step == 15
    seen = train_toy(tmp_path / "b", minutes=0.02, steps=10**9)
    assert seen[-1].ending is events.Ending.COMPLETED
    rates = read_history(Run(tmp_path / "b").history)["learning_rate"].values
    assert rates[-1] < 0.1 * rates.max()


@pytest.mark.parametrize("how", ["stop", "cancel"])
def test_a_stopped_run_resumes_to_the_same_weights_and_curves(tmp_path, how):
    settings = {"steps": 40, "checkpoint_every": 7, "validate_every": 10, "accumulate": 2, "ema_every": 3}
    train_toy(tmp_path / "whole", **settings)
    assert train_toy(tmp_path / "parts", steer=stop_at(21, how), **settings)[-1].step == 21
    [started] = of_type(events.Started, train_toy(tmp_path / "parts", **settings))
    assert (started.step, started.resumed) == (21, True)
    whole, parts = Run(tmp_path / "whole"), Run(tmp_path / "parts")
    torch.testing.assert_close(load_file(parts.last), load_file(whole.last), rtol=0, atol=0)
    assert (
        read_history(parts.history)["loss/real"].values.tolist()
        == read_history(whole.history)["loss/real"].values.tolist()
    )
    assert checkpoint_steps(parts) == [30, 35, 40]
    assert [model.name for model in stored_models()[0] if model.source == "trained"] == ["parts", "whole"]


def test_a_pause_saves_and_does_not_spend_the_budget(run):
    def steer(event, control):
        if isinstance(event, events.Started):
            control.pause()
        if event == events.Paused(True):
            assert checkpoint_steps(run) == [0]
            threading.Timer(1.5, control.resume).start()

    assert train_toy(run.folder, steer=steer, minutes=0.02, steps=5)[-1].step == 5


def scripted(distances):
    remaining = iter(distances)

    class Scripted(ToyRecipe):
        def validate(self, network, tiler):
            distance = next(remaining)
            return Validation({"distance": distance, "loss": -distance})

    return Scripted


def test_the_best_model_follows_the_chosen_metric_and_patience_stops_the_run(tmp_path):
    seen = train_toy(tmp_path / "a", scripted([5, 3, 4, 2, 2, 6]), steps=100, validate_every=2, patience=2)
    assert (seen[-1].step, seen[-1].ending) == (10, events.Ending.NO_PROGRESS)
    best = read_model(Run(tmp_path / "a").best).metadata
    assert (best.step, best.card.scores["distance"]) == (6, 2)
    train_toy(tmp_path / "b", scripted([5, 9, 4]), steps=4, validate_every=2, best_metric="loss")
    assert read_model(Run(tmp_path / "b").best).metadata.step == 2
    with pytest.raises(UserError, match=r"best_metric cannot be 'dice'.*distance, loss"):
        train_toy(tmp_path / "c", steps=4, best_metric="dice")


def test_fine_tuning_starts_from_the_model(tmp_path):
    train_toy(tmp_path / "first", steps=200)
    [before, *_] = of_type(events.Validated, train_toy(tmp_path / "second", steps=1, start_from="first"))
    assert before.metrics == read_model(Run(tmp_path / "first").best).metadata.card.scores


def test_a_non_finite_loss_stops_the_run_and_the_last_good_checkpoint_stays(run):
    class Diverging(ToyRecipe):
        def losses(self, network, batch, step):
            return (
                super().losses(network, batch, step)
                if step < 12
                else Losses({"x": network.free.sum() / 0}, group="free")
            )

    with pytest.raises(UserError, match=r"loss became inf at step 13.*checkpoint of step 10 is kept"):
        train_toy(run.folder, Diverging, steps=30, checkpoint_every=5, validate_every=100)
    assert checkpoint_steps(run)[-1] == 10
    assert all(tensor.isfinite().all() for tensor in load_file(run.last).values())


def test_a_full_disk_stops_the_run_and_it_resumes_later(run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def steer(event, _):
        if isinstance(event, events.Checkpointed) and event.step == 10:
            patch.setattr(os, "fsync", full)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="could not be written: No space left"):
        train_toy(run.folder, steer=steer, steps=30, validate_every=10)
    assert sorted(path.name for path in run.checkpoints.iterdir()) == ["step-000000000.pt", "step-000000010.pt"]
    assert train_toy(run.folder, steps=30, validate_every=10)[-1].step == 30
    assert read_history(run.history)["learning_rate"].steps.tolist() == list(range(1, 31))


@pytest.mark.parametrize(
    "damage", [lambda content: content[:500], lambda content: content.replace(b"learner", b"leArner")]
)
def test_a_damaged_checkpoint_is_passed_over_and_the_user_told(run, damage):
    train_toy(run.folder, steps=20, validate_every=10)
    newest = max(run.checkpoints.iterdir())
    newest.write_bytes(damage(newest.read_bytes()))
    seen = train_toy(run.folder, steps=20, validate_every=10)
    assert f"{newest.name} is damaged" in of_type(events.Notice, seen)[0].text
    assert (of_type(events.Started, seen)[0].step, seen[-1].step) == (10, 20)


def test_resuming_takes_a_new_budget_but_not_a_new_recipe(run):
    train_toy(run.folder, steps=4)
    assert train_toy(run.folder, epochs=1)[-1].step == 10
    with pytest.raises(UserError, match="Setting seed is 0 in the run"):
        train_toy(run.folder, seed=1)
    assert not of_type(events.Started, train_toy(run.folder, overwrite=True, seed=1, steps=2))[0].resumed
    assert checkpoint_steps(run) == [0, 1, 2]


def test_other_peoples_files_are_never_taken_for_a_run(run):
    run.samples.mkdir(parents=True)
    with pytest.raises(UserError, match="is not a run, and training would overwrite its samples"):
        train_toy(run.folder, steps=1, overwrite=True)


def test_a_run_cannot_overwrite_the_model_that_it_starts_from(run):
    train_toy(run.folder, steps=1)
    with pytest.raises(UserError, match="start_from"):
        train_toy(run.folder, steps=1, overwrite=True, start_from=str(run.best))


def test_a_read_only_folder_is_named_and_a_read_only_home_loses_no_run(run, home, monkeypatch):
    def refusing(folder):
        def mkdir(path, *arguments, **options):
            if path.is_relative_to(folder):
                raise OSError(errno.EROFS, "Read-only file system")
            return make(path, *arguments, **options)

        return mkdir

    make = Path.mkdir  # permissions would not stop root
    monkeypatch.setattr(Path, "mkdir", refusing(run.folder))
    with pytest.raises(UserError, match="run could not be written: Read-only file system"):
        train_toy(run.folder, steps=2)
    monkeypatch.setattr(Path, "mkdir", refusing(home))
    seen = train_toy(run.folder, steps=2)
    assert seen[-1] == events.Finished(2, events.Ending.COMPLETED, None)
    assert "Read-only file system" in of_type(events.Notice, seen)[0].text


def test_one_trainer_at_a_time(run):
    with run.locked(), pytest.raises(UserError, match="another process"):
        train_toy(run.folder, steps=1)


def test_running_out_of_memory_says_what_to_change(run):
    class Greedy(ToyRecipe):
        def batch(self, rng):
            return {"huge": torch.empty(2**60, dtype=torch.uint8)}

    with pytest.raises(UserError, match="lower batch_size"):
        train_toy(run.folder, Greedy, steps=1)


def test_progress_is_reported_with_speed_memory_and_time_left(run):
    class Slow(ToyRecipe):
        def batch(self, rng):
            time.sleep(0.01)
            return super().batch(rng)

    reports = of_type(events.Stepped, train_toy(run.folder, Slow, steps=60, validate_every=100))
    assert np.concatenate([report.steps for report in reports]).tolist() == list(range(1, 61))
    first = reports[0]
    assert first.progress == first.steps[-1] / 60
    assert first.seconds_left == pytest.approx((60 - first.steps[-1]) / first.steps_per_second)
    assert first.memory_bytes > 10**7
    assert 0.01 * first.steps_per_second <= first.waiting_share < 1


def test_slow_validations_do_not_eat_a_budget_in_minutes(tmp_path, monkeypatch):
    now = [0.0]

    class Slow(ToyRecipe):
        def batch(self, rng):
            now[0] += 1
            return super().batch(rng)

        def validate(self, network, tiler):
            now[0] += 6
            return super().validate(network, tiler)

    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now[0]))
    assert train_toy(tmp_path / "run", Slow, minutes=2)[-1].step >= 0.85 * 120
