"""The training loop: when to step, report, validate, save and stop."""

import copy
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from mrigui.engine import events
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.events import Ending, Finished, Listener, Notice, TrainingEvent
from mrigui.engine.hardware import devices
from mrigui.engine.library import add_to_library
from mrigui.engine.models import Blueprint, Card, Metadata
from mrigui.engine.task import TrainingData
from mrigui.engine.tiled import Tiler
from mrigui.engine.training.checkpoints import newest_checkpoint, save_checkpoint
from mrigui.engine.training.follower import Briefing, follow
from mrigui.engine.training.history import HistoryWriter
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.runs import RunRequest, remember
from mrigui.engine.training.samples import write_samples
from mrigui.engine.training.schedule import Budget, rate_factor
from mrigui.engine.training.team import Order, Team, assembled
from mrigui.engine.training.tensorboard import TensorBoardWriter
from mrigui.engine.weights import load_network, save_model
from mrigui.errors import UserError, cause_of
from mrigui.scans.voxels import Array

_REPORT_SECONDS = 0.25
_VALIDATIONS_PER_RUN = 20
_MOST_VALIDATING = 0.15  # of a budget in minutes, or a short one on a slow machine would go to nothing else


def warm_up() -> None:
    """torch imports about 800 modules for its first optimiser, which would hold up the first step for seconds."""
    torch.optim.SGD([torch.zeros(1)])


def train(
    request: RunRequest, listener: Listener, control: Control, data: TrainingData | None = None
) -> Finished | None:
    """Start or resume a run. `data` saves reading again what the caller has already checked.

    Under torchrun, every process but the first reports nothing, and returns None.
    """
    with assembled(request.settings, partial(follow, request)) as team, _explained_errors():
        if team.rank:
            follow(request, team)
            return None
        with ExitStack() as stack:
            try:
                data = _checked_data(request, team, listener, control, data)
                stack.enter_context(request.run.locked())
                trainer = _Trainer(request, data, team, listener, control)
            except (UserError, Cancelled):
                team.from_leader(None)
                raise
            stack.callback(trainer.learner.close)
            team.from_leader(trainer.briefing())
            try:
                finished = trainer.run()
            except UserError:
                team.order(Order.LEAVE)
                raise
            team.order(Order.LEAVE)
            return finished


@contextmanager
def _explained_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if devices.is_out_of_memory(error):
            raise UserError("Training ran out of memory: lower batch_size, and raise accumulate to match.") from error
        if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
            raise UserError(f"Setting compile does not work here, so turn it off: {cause_of(error)}.") from error
        raise


def _checked_data(
    request: RunRequest, team: Team, listener: Listener, control: Control, data: TrainingData | None
) -> TrainingData:
    def reading(text: str) -> None:
        if control.stopping:
            raise Cancelled
        listener(events.Status(text))

    try:
        data = data or request.task.load_data(request.source, request.settings, reading)
    except (UserError, Cancelled):
        team.from_each(None)
        raise
    own: str | UserError = data.report.fingerprint
    for rank, found in enumerate(team.from_each(own)):
        if found != own:
            cause = found if isinstance(found, UserError) else f"It finds other cases in {request.source.folder}."
            raise UserError(f"Process {rank} does not have the data that process 0 has: {cause}")
    for text in (*data.report.problems, *data.report.notes, devices.advice()):
        if text:
            listener(Notice(text))
    return data


@dataclass
class _Progress:
    """What a checkpoint keeps of the loop."""

    step: int = 0
    seconds: float = 0.0
    validated_step: int = -1
    validated_stage: int = -1
    best: float | None = None
    validations_since_best: int = 0
    scores: dict[str, float] = field(default_factory=dict)


class _Trainer:
    def __init__(
        self, request: RunRequest, data: TrainingData, team: Team, listener: Listener, control: Control
    ) -> None:
        self.request, self.team, self.device, self.control = request, team, team.device, control
        self.report = data.report
        task, settings, run = request.task, request.settings, request.run
        self.settings, self.listeners = settings, [listener]
        self.best_metric = settings.best_metric or next(iter(task.metrics))

        stored = None if request.overwrite else newest_checkpoint(run, lambda text: listener(Notice(text)))
        start = None if stored else request.source.start
        self.blueprint = Blueprint(**stored["blueprint"]) if stored else task.blueprint(data, settings, start)
        self.recipe = task.recipe(data, settings, self.blueprint)
        torch.manual_seed(settings.seed)
        network = task.network(self.blueprint)
        if start:
            network.load_state_dict(load_network(start, task.network).state_dict())
        # A step keeps the size that it began with, whatever number of processes resumes the run.
        self.batches = stored.get("batches", settings.accumulate) if stored else settings.accumulate * team.size
        self.batches_each = math.ceil(self.batches / team.size)
        if (now := self.batches_each * team.size) != self.batches:
            listener(Notice(f"A step had {self.batches} batches, and has {now} while {team.size} processes share it."))
        self.learner = Learner(network, self.recipe, settings, team, self.batches_each)
        self.budget = Budget.of(settings, self.recipe.samples_per_epoch / self.recipe.batch_size / self.batches)
        self.at = _Progress(**stored["progress"]) if stored else _Progress()
        self.saved_step = self.at.step if stored else None
        if stored:
            self.learner.restore(stored["learner"])
            if stored["data"] != data.report.fingerprint:
                listener(Notice("The data has changed since this run began, so its split and its curves may shift."))
        else:
            run.clear()
        request.config().write(run.config)
        self.listeners += [
            HistoryWriter(run.history, self.saved_step),
            TensorBoardWriter(run.tensorboard, self.saved_step),
            partial(write_samples, run.samples),
        ]
        self.recent = deque([(self.at.step, self.at.seconds)], maxlen=40)
        self.clock, self.next_validation = time.monotonic(), 0.0

    def briefing(self) -> Briefing | None:
        if self.team.size == 1:
            return None
        return Briefing(self.blueprint, devices.on_cpu(self.learner.state()), self.batches_each)

    def run(self) -> Finished:
        description = devices.describe(self.device, self.learner.precision)
        description += f", in each of {self.team.size} processes" * (self.team.size > 1)
        self._emit(events.Started(self.at.step, self.saved_step is not None, description))
        try:
            ending = self._loop()
            if self.at.validated_step != self.at.step:
                self._validate(scheduled=False)
        except Cancelled:
            ending = Ending.INTERRUPTED
        self._save()
        finished = Finished(self.at.step, ending, self._list_model() if ending is not Ending.INTERRUPTED else None)
        self._emit(finished)
        return finished

    def _loop(self) -> Ending:
        at, settings = self.at, self.settings
        while True:
            if self._validation_is_due():
                self._validate(scheduled=True)
                self._save()
            elif at.step % settings.checkpoint_every == 0 and at.step != self.saved_step:
                self._save()
            if self.budget.progress(at.step, at.seconds) >= 1:
                return Ending.COMPLETED
            if at.validations_since_best >= (settings.patience or math.inf):
                return Ending.NO_PROGRESS
            if self.control.paused:
                self._pause()
            self.control.check()
            if self.control.stopping:
                return Ending.STOPPED
            # The middle of the step, so that neither the first nor the last one has a rate of zero.
            factor = rate_factor(settings, self.budget.progress(at.step + 0.5, at.seconds))
            self.team.order(Order.STEP, at.step, factor)
            self.learner.step(at.step, factor)
            at.step += 1
            self._tick()
            if at.seconds - self.recent[-1][1] >= _REPORT_SECONDS:
                self._report()

    def _tick(self) -> None:
        now = time.monotonic()
        self.at.seconds += now - self.clock
        self.clock = now

    def _pause(self) -> None:
        self._save()
        self._emit(events.Paused(True))
        self.control.wait_while_paused()
        self.clock = time.monotonic()
        self._emit(events.Paused(False))

    def _report(self) -> None:
        if not self.learner.has_values:
            return
        self.team.order(Order.REPORT)
        at, values = self.at, self.learner.collect()
        steps, curves = np.arange(at.step - len(values), at.step) + 1, dict[str, Array]()
        for index, step in enumerate(values):
            for name, number in step.items():
                curves.setdefault(name, np.full(len(steps), np.nan))[index] = number
                if name.startswith("loss/") and not math.isfinite(number):
                    raise self._diverged(f"The loss became {number} at step {steps[index]}")
        self.recent.append((at.step, at.seconds))
        speed = (at.step - self.recent[0][0]) / max(at.seconds - self.recent[0][1], 1e-6)
        progress, left = self.budget.progress(at.step, at.seconds), self.budget.seconds_left(at.step, at.seconds, speed)
        self._emit(events.Stepped(steps, curves, progress, speed, left, devices.memory_in_use(self.device)))

    def _check_health(self) -> None:
        self._report()
        if not self.learner.is_finite():
            raise self._diverged(f"The weights became non-finite by step {self.at.step}")

    def _diverged(self, what: str) -> UserError:
        return UserError(
            f"{what}, so training stopped, and the checkpoint of step {self.saved_step} is kept: "
            "try a lower learning_rate in a new run."
        )

    def _stage(self) -> int:
        if self.settings.validate_every:
            return self.at.step // self.settings.validate_every
        return int(_VALIDATIONS_PER_RUN * self.budget.progress(self.at.step, self.at.seconds))

    def _validation_is_due(self) -> bool:
        by_the_clock = math.isfinite(self.budget.seconds) and not self.settings.validate_every
        if by_the_clock and self.at.seconds < self.next_validation:
            return False
        return self._stage() != self.at.validated_stage and self.at.step != self.at.validated_step

    def _validate(self, scheduled: bool) -> None:
        """Validations off the schedule leave early stopping alone, so a stopped run resumes as if it never was."""
        self._check_health()
        at, network, device, began = self.at, self.learner.averaged, self.device, self.at.seconds
        if self.settings.validate_on_cpu:
            device = torch.device("cpu")
            network = copy.deepcopy(network).to(device)
        torch.manual_seed(self.settings.seed)
        with torch.no_grad():
            tiler = Tiler(device, devices.tile_budget(device, self.settings.memory), self.control)
            validation = self.recipe.validate(network, tiler)
        at.scores = {name: float(value) for name, value in validation.metrics.items() if math.isfinite(value)}
        if self.best_metric not in validation.metrics:
            raise UserError(f"Setting best_metric cannot be {self.best_metric!r}: choose from {', '.join(at.scores)}.")
        sign = 1 if self.request.task.metric(self.best_metric).higher_is_better else -1
        score = sign * at.scores[self.best_metric] if self.best_metric in at.scores else -math.inf
        is_best = at.best is None or score > at.best
        at.validated_step = at.step
        if is_best:
            at.best, at.validations_since_best = score, 0
            save_model(self.request.run.best, self.learner.averaged.state_dict(), self._metadata())
        self._tick()
        self.next_validation = began + (at.seconds - began) / _MOST_VALIDATING
        if scheduled:
            at.validated_stage = self._stage()
            at.validations_since_best += not is_best
        self._emit(events.Validated(at.step, at.scores, is_best))
        if validation.preview:
            self._emit(events.Previewed(at.step, validation.preview))

    def _save(self) -> None:
        self._check_health()
        run = self.request.run
        state: dict[str, Any] = {
            "learner": self.learner.state(),
            "progress": asdict(self.at),
            "blueprint": self.blueprint.model_dump(mode="json"),
            "data": self.report.fingerprint,
            "batches": self.batches,
        }
        path = save_checkpoint(run, self.at.step, state, self.settings.keep_checkpoints)
        save_model(run.last, self.learner.averaged.state_dict(), self._metadata())
        if self.saved_step is None:
            self._outside_the_run(lambda: remember(run))
        self.saved_step = self.at.step
        self._emit(events.Checkpointed(self.at.step, path))

    def _metadata(self) -> Metadata:
        settings, task = self.settings, self.request.task
        card = Card(
            about=settings.about or task.summary,
            credit=settings.credit or f"The user's own scans: {self.report.split}.",
            licence=settings.licence or "",
            limits=settings.limits or "Checked only on its own validation scans.",
            scores=self.at.scores if self.at.validated_step == self.at.step else {},
            scored_on="its validation scans"
            if any(case.held_out for case in self.report.cases)
            else "its training scans",
        )
        return Metadata(
            task=task.name, blueprint=self.blueprint, card=card, run_id=self.request.run_id, step=self.at.step
        )

    def _list_model(self) -> str | None:
        run, reserved = self.request.run, [method.name for method in self.request.task.methods]
        return self._outside_the_run(lambda: add_to_library(run.best, run.folder.name, reserved))

    def _outside_the_run(self, write: Callable[[], str | None]) -> str | None:
        """A cluster's home folder may be read-only, which is no reason to lose a run."""
        try:
            return write()
        except UserError as error:
            self._emit(Notice(str(error)))
            return None

    def _emit(self, event: TrainingEvent) -> None:
        # The run's own files first, so that the caller can read what it is told of.
        for listener in reversed(self.listeners):
            listener(event)
