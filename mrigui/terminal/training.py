"""`mrigui train`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress

from mrigui.engine import events
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.durations import duration_text
from mrigui.engine.events import Ending, Listener, TrainingEvent
from mrigui.engine.settings import changed
from mrigui.engine.training.config import Config
from mrigui.engine.training.path_settings import with_absolute_paths
from mrigui.engine.training.runs import Run, RunRequest, request_run
from mrigui.errors import UserError
from mrigui.tasks import find_task
from mrigui.terminal.output import progress_bar, say, scores_text, warn


def train(given: Config, run: Path, config: Path | None, overwrite: bool) -> None:
    """Train, or resume a run."""
    run_in_terminal(request_run(run, with_file(given, config, run), find_task, overwrite))


def with_file(given: Config, config: Path | None, run: Path | None = None) -> Config:
    """What the command line has `given`, on top of what the file `config` says."""
    from_file = Config.read(config) if config else Config()
    if from_file.task and given.task and from_file.task != given.task:
        raise UserError(f"{config} holds settings for {from_file.task}, not for {given.task}.")
    task_name = given.task or from_file.task or (_task_of_run(run) if run else None)
    file_settings = from_file.settings
    if config and task_name:
        file_settings = with_absolute_paths(file_settings, find_task(task_name).training_settings, config.parent)
    return Config(
        changed(file_settings, given.settings),
        given.task or from_file.task,
        given.data or from_file.data,
        given.validation or from_file.validation,
    )


def _task_of_run(folder: Path) -> str | None:
    stored = Run(folder).stored_config()
    return stored.task if stored else None


def run_in_terminal(request: RunRequest) -> None:
    """Carry out a run, and print how it goes. An interrupted run ends in `KeyboardInterrupt`."""
    from mrigui.engine.training import trainer

    control = Control()
    with progress_bar() as bar, signals_steer(control):
        try:
            finished = trainer.train(request, shown_on(bar, request.task.name), control)
        except Cancelled:
            raise KeyboardInterrupt from None
    if finished is None:  # another process of the run reports its end
        return
    best = f"the best model is {request.run.best}" if request.run.best.exists() else "there is no best model yet"
    say(f"{finished.ending} at step {finished.step}; {best}")
    if finished.model:
        say(f"it is listed as {finished.model}")
    if finished.ending is Ending.INTERRUPTED:
        raise KeyboardInterrupt


def shown_on(bar: Progress, task_name: str, prefix: str = "") -> Listener:
    """A run's listener, which moves the bar and prints notes and scores. `prefix` tells its lines from other runs'."""
    row = bar.add_task("", total=1, visible=False)  # under torchrun, only one process has events to show

    def show(event: TrainingEvent) -> None:
        bar.update(row, visible=not isinstance(event, events.Finished))
        match event:
            case events.Status():
                bar.update(row, description=event.text)
            case events.Doubt():
                warn(prefix + event.text, "warning")
            case events.Notice():
                warn(prefix + event.text)
            case events.Started():
                say(f"resuming at step {event.step}" if event.resumed else f"starting a {task_name} run")
                say(f"{prefix}device: {event.device}")
            case events.Stepped():
                left = duration_text(event.seconds_left)
                pace = f"{event.steps_per_second:.1f}/s, {event.waiting_share:.0%} waiting for data"
                text = f"{prefix}step {event.steps[-1]}, {pace}, {left} left"
                bar.update(row, completed=event.progress, description=text)
            case events.Validated():
                remark = " (best)" if event.best else ""
                say(f"{prefix}step {event.step}: {scores_text(event.metrics)}{remark}")

    return show


@contextmanager
def signals_steer(control: Control) -> Iterator[None]:
    """Let signals end the run.

    Ctrl-C stops it in good order. A second one, or a scheduler's SIGTERM, only saves a checkpoint.
    """

    def handle(number: int, _: object) -> None:
        if control.stopping or number == signal.SIGTERM:
            control.cancel()
        else:
            control.stop()

    old_handlers = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
