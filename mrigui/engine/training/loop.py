"""The training loop: when to step, report, validate, save and stop."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mrigui.engine import events
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.events import Doubt, Ending, Finished, Listener, Notice, TrainingEvent
from mrigui.engine.hardware import devices
from mrigui.engine.library import add_to_library
from mrigui.engine.models import Blueprint
from mrigui.engine.recipe import Validation
from mrigui.engine.task import TrainingData
from mrigui.engine.tiled import Tiler
from mrigui.engine.training.batching import Batching
from mrigui.engine.training.best import BestModel
from mrigui.engine.training.checkpoints import newest_checkpoint, save_checkpoint
from mrigui.engine.training.description import Describer
from mrigui.engine.training.follower import Briefing
from mrigui.engine.training.history import HistoryWriter
from mrigui.engine.training.learner import BatchTooLarge, Learner
from mrigui.engine.training.progress import Progress, Speedometer
from mrigui.engine.training.runs import RunRequest, remember
from mrigui.engine.training.samples import write_samples
from mrigui.engine.training.schedule import Budget, rate_factor
from mrigui.engine.training.team import Action, Team
from mrigui.engine.training.tensorboard import TensorBoardWriter
from mrigui.engine.training.unused_settings import notes_on_unused
from mrigui.engine.weights import load_network, save_model
from mrigui.errors import UserError, is_out_of_memory
from mrigui.scans.voxels import Array

_REPORT_SECONDS = 0.25
_VALIDATIONS_PER_RUN = 20
_MOST_VALIDATING = 0.15  # of a budget in minutes, or a short one on a slow machine would go to nothing else

_Checkpoint = dict[str, Any]


class TrainingLoop:
    """One run, as its first process trains it: from the newest checkpoint, or else from the start."""

    def __init__(
        self, request: RunRequest, data: TrainingData, team: Team, listener: Listener, control: Control
    ) -> None:
        task = request.task
        settings = request.settings
        self._request = request
        self._settings = settings
        self._data_report = data.report
        self._team = team
        self._control = control
        self._listeners = [listener]

        checkpoint = None if request.overwrite else newest_checkpoint(request.run, self._tell)
        if not checkpoint and not request.overwrite:
            request.run.refuse_to_lose_models()  # another process may have trained here while the data was read
        start = None if checkpoint else request.source.start
        self._blueprint = Blueprint(**checkpoint["blueprint"]) if checkpoint else task.blueprint(data, settings, start)
        self._recipe = task.recipe(data, settings, self._blueprint)
        self._describer = Describer(request, data.report, self._blueprint, self._recipe.scored_cases)
        for warning in self._describer.warnings:
            self._emit(Doubt(warning))
        for note in notes_on_unused(request, self._blueprint, data.report.unused):
            self._tell(note)
        torch.manual_seed(settings.seed)
        network = task.network(self._blueprint)
        if start:
            network.load_state_dict(load_network(start, task.network).state_dict())

        self._batching = self._planned_batching(checkpoint)
        self._recipe.batch_size = self._batching.batch_size
        self._batches_each = self._share_of_batches()
        self.learner = Learner(network, self._recipe, settings, team, self._batches_each)
        steps_per_epoch = self._recipe.samples_per_epoch / self._batching.batch_size / self._batching.batches
        self._budget = Budget.of(settings, steps_per_epoch)

        self._progress = Progress()
        self._saved_step: int | None = None
        if checkpoint:
            self._restore(checkpoint)
        else:
            request.run.clear()
        self._best = BestModel(request, self._progress, checkpoint.get("first_score") if checkpoint else None)
        self._open_logs()
        self._speedometer = Speedometer(self._progress)
        self._last_tick = time.monotonic()
        self._no_validation_before = 0.0
        self._validates_on_cpu = settings.validate_on_cpu

    def _planned_batching(self, checkpoint: _Checkpoint | None) -> Batching:
        """The batches in a step. A run keeps those that it began with, unless the user asks for others."""
        if checkpoint:
            stored = Batching.of(checkpoint, self._request.settings_before or self._settings, self._recipe)
            if stored.follows_from(self._settings):
                return stored
        return Batching.planned(self._settings, self._recipe, self._team.device, self._team.size)

    def _share_of_batches(self) -> int:
        """Each process's batches in a step. The user is told if rounding up makes the step larger."""
        processes = self._team.size
        batches = self._batching.batches
        share = math.ceil(batches / processes)
        total = share * processes
        if total != batches:
            self._tell(f"A step had {batches} batches, and has {total} while {processes} processes share it.")
        return share

    def _restore(self, checkpoint: _Checkpoint) -> None:
        self._progress = Progress(**checkpoint["progress"])
        self._saved_step = self._progress.step
        self.learner.restore(checkpoint["learner"])
        if checkpoint["data"] != self._data_report.fingerprint:
            self._tell("The data has changed since this run began, so its split and its curves may shift.")

    def _open_logs(self) -> None:
        """Write the run's config, and have its own files listen to its events."""
        run = self._request.run
        self._request.config().write(run.config)
        self._listeners += [
            HistoryWriter(run.history, self._saved_step),
            TensorBoardWriter(run, self._saved_step, self._settings.stored()),
            partial(write_samples, run.samples),
        ]

    def briefing(self) -> Briefing | None:
        """What the other processes need to start from the same state, or None if there are none."""
        if self._team.size == 1:
            return None
        state = devices.on_cpu(self.learner.state())
        return Briefing(self._blueprint, state, self._batching.batch_size, self._batches_each)

    def run(self) -> Finished:
        """Train until the run ends, save it, and list its best model unless it was interrupted."""
        hardware = devices.describe(self._team.device, self.learner.precision)
        if self._team.size > 1:
            hardware += f", in each of {self._team.size} processes"
        self._emit(events.Started(self._progress.step, resumed=self._saved_step is not None, device=hardware))
        if self._saved_step and self._budget_used() >= 1:
            self._tell(
                "This run has used up its budget. To train on, resume it with a larger total of steps or minutes."
            )
        try:
            ending = self._loop()
            if not self._progress.is_validated:
                self._validate(scheduled=False)
        except Cancelled:
            ending = Ending.INTERRUPTED
        self._save()
        if ending is Ending.COMPLETED and self._progress.step == 0:
            raise UserError("The time ran out before the first step, so nothing was trained: raise minutes.")
        listed_as = None if ending is Ending.INTERRUPTED else self._list_model()
        finished = Finished(self._progress.step, ending, listed_as)
        self._emit(finished)
        return finished

    def _loop(self) -> Ending:
        progress = self._progress
        while True:
            if self._validation_is_due():
                self._validate(scheduled=True)
                self._save()
            elif progress.step % self._settings.checkpoint_every == 0 and progress.step != self._saved_step:
                self._save()
            if self._budget_used() >= 1:
                return Ending.COMPLETED
            if progress.validations_since_best >= (self._settings.patience or math.inf):
                return Ending.NO_PROGRESS
            if self._control.paused:
                self._pause()
            self._control.check()
            if self._control.stopping:
                return Ending.STOPPED
            self._step()
            if self._speedometer.seconds_since_reading >= _REPORT_SECONDS:
                self._report()

    def _budget_used(self) -> float:
        return self._budget.progress(self._progress.step, self._progress.seconds)

    def _step(self) -> None:
        progress = self._progress
        # The middle of the step, so that neither the first nor the last one has a rate of zero.
        factor = rate_factor(self._settings, self._budget.progress(progress.step + 0.5, progress.seconds))
        self._team.order(Action.STEP, progress.step, factor)
        while not self._step_fits(factor):
            self._halve_batches()
        progress.step += 1
        self._tick()

    def _step_fits(self, rate_factor: float) -> bool:
        """Try a step. It is False if memory ran out, and smaller batches are left to try."""
        try:
            self.learner.step(self._progress.step, rate_factor)
        except BatchTooLarge:
            # The other processes of a team are already waiting for this one's gradients.
            if self._team.size > 1 or self._batching.batch_size == 1:
                raise
            return False
        return True

    def _halve_batches(self) -> None:
        too_many = self._batching.batch_size
        batching = self._batching.halved()
        self._batching = batching
        self.learner.change_batches(batching.batch_size, batching.batches)
        self._tell(
            f"A batch of {too_many} did not fit in memory, so each step now adds up {batching.batches} batches "
            f"of {batching.batch_size}."
        )

    def _tick(self) -> None:
        """Count the time since the last tick against the budget."""
        now = time.monotonic()
        self._progress.seconds += now - self._last_tick
        self._last_tick = now

    def _pause(self) -> None:
        self._save()
        self._emit(events.Paused(True))
        self._control.wait_while_paused()
        self._last_tick = time.monotonic()
        self._emit(events.Paused(False))

    def _report(self) -> None:
        """Report the steps that were taken since the last report, if any."""
        if not self.learner.has_values:
            return
        progress = self._progress
        self._team.order(Action.REPORT)
        values_by_step = self.learner.collect()
        steps = np.arange(progress.step - len(values_by_step), progress.step) + 1
        curves = self._checked_curves(steps, values_by_step)
        speed, waiting = self._speedometer.read(self.learner.seconds_waited)
        seconds_left = self._budget.seconds_left(progress.step, progress.seconds, speed)
        memory = devices.memory_in_use(self._team.device)
        self._emit(events.Stepped(steps, curves, self._budget_used(), speed, seconds_left, memory, waiting))

    def _checked_curves(self, steps: Array, values_by_step: list[dict[str, float]]) -> dict[str, Array]:
        """Arrange the steps' values by curve, with NaN where a step had none. A non-finite loss ends the run."""
        curves: dict[str, Array] = {}
        for index, values in enumerate(values_by_step):
            for name, value in values.items():
                if name.startswith("loss/") and not math.isfinite(value):
                    raise self._diverged(f"The loss became {value} at step {steps[index]}")
                curve = curves.setdefault(name, np.full(len(steps), np.nan))
                curve[index] = value
        return curves

    def _check_health(self) -> None:
        """End the run if a loss or a weight is not finite, before anything is validated or saved."""
        self._report()
        if not self.learner.is_finite():
            raise self._diverged(f"The weights became non-finite by step {self._progress.step}")

    def _diverged(self, what: str) -> UserError:
        return UserError(
            f"{what}, so training stopped, and the checkpoint of step {self._saved_step} is kept: "
            "try a lower learning_rate in a new run."
        )

    def _stage(self) -> int:
        """The number of the stretch between two scheduled validations that the run is in."""
        if self._settings.validate_every:
            return self._progress.step // self._settings.validate_every
        return int(_VALIDATIONS_PER_RUN * self._budget_used())

    def _validation_is_due(self) -> bool:
        by_the_clock = math.isfinite(self._budget.seconds) and not self._settings.validate_every
        if by_the_clock and self._progress.seconds < self._no_validation_before:
            return False
        return self._stage() != self._progress.validated_stage and not self._progress.is_validated

    def _validate(self, scheduled: bool) -> None:
        """Validate the averaged weights, and save them if they are the best so far.

        Validations off the schedule leave early stopping alone, so a stopped run resumes as if it never was.
        """
        self._check_health()
        progress = self._progress
        began = progress.seconds
        validation = self._run_validation()
        progress.scores = {name: float(value) for name, value in validation.metrics.items() if math.isfinite(value)}
        progress.validated_step = progress.step
        is_best = self._best.judge(validation.metrics, scheduled)
        if is_best and self._best.may_be_replaced:
            self._save_model(self._request.run.best)
        self._tick()
        self._no_validation_before = began + (progress.seconds - began) / _MOST_VALIDATING
        if scheduled:
            progress.validated_stage = self._stage()
        self._emit(events.Validated(progress.step, progress.scores, is_best))
        if validation.preview:
            self._emit(events.Previewed(progress.step, validation.preview))

    def _run_validation(self) -> Validation:
        """Validate on the training device, or on the CPU if that was asked for or the GPU has proved too small."""
        if not self._validates_on_cpu:
            try:
                return self._validation_of(self.learner.averaged, self._team.device)
            except RuntimeError as error:
                if not is_out_of_memory(error) or self._team.device.type == "cpu":
                    raise
            self._validates_on_cpu = True
            self._tell("Validation did not fit in the GPU's memory, so it runs on the CPU.")
        cpu = torch.device("cpu")
        return self._validation_of(copy.deepcopy(self.learner.averaged).to(cpu), cpu)

    def _validation_of(self, network: torch.nn.Module, device: torch.device) -> Validation:
        torch.manual_seed(self._settings.seed)
        with torch.no_grad():
            tiler = Tiler(device, devices.tile_budget(device, self._settings.memory), self._control)
            return self._recipe.validate(network, tiler)

    def _save(self) -> None:
        """Write a checkpoint and the last model."""
        self._check_health()
        run = self._request.run
        step = self._progress.step
        checkpoint: _Checkpoint = {
            "learner": self.learner.state(),
            "progress": asdict(self._progress),
            "blueprint": self._blueprint.model_dump(mode="json"),
            "data": self._data_report.fingerprint,
            **self._batching.stored(),
            "first_score": self._best.first_score,
        }
        path = save_checkpoint(run, step, checkpoint, self._settings.keep_checkpoints)
        self._save_model(run.last)
        if self._saved_step is None:
            self._outside_the_run(lambda: remember(run))
        self._saved_step = step
        self._emit(events.Checkpointed(step, path))

    def _save_model(self, path: Path) -> None:
        save_model(path, self.learner.averaged.state_dict(), self._describer.metadata(self._progress))

    def _list_model(self) -> str | None:
        """Put the best model into the library, and return its name there."""
        run = self._request.run
        if warning := self._best.warning():
            self._emit(Doubt(warning))
        if self._progress.best is None or not self._request.lists_model:
            return None
        # The library knows the methods of the listed tasks, but a script can train a task that is not listed.
        own_methods = [method.name for method in self._request.task.methods]
        return self._outside_the_run(lambda: add_to_library(run.best, run.folder.name, own_methods))

    def _outside_the_run(self, write: Callable[[], str | None]) -> str | None:
        """Write to the user's home folder, and only tell the user if that fails.

        A cluster's home folder may be read-only, which is no reason to lose a run.
        """
        try:
            return write()
        except UserError as error:
            self._tell(str(error))
            return None

    def _tell(self, text: str) -> None:
        self._emit(Notice(text))

    def _emit(self, event: TrainingEvent) -> None:
        # The run's own files first, so that the caller can read what it is told of.
        for listener in reversed(self._listeners):
            listener(event)
