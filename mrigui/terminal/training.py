"""`mrigui train`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrigui.engine import events
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.durations import duration_text
from mrigui.engine.events import Ending, TrainingEvent
from mrigui.engine.settings import changed
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import RunRequest, request_run
from mrigui.errors import UserError
from mrigui.tasks import find_task
from mrigui.terminal.output import progress_bar, say, warn


def train(given: Config, run: Path, config: Path | None, overwrite: bool) -> None:
    """`given` is what the command line says, which counts for more than the file `config`."""
    filed = Config.read(config) if config else Config()
    if filed.task and given.task and filed.task != given.task:
        raise UserError(f"{config} holds settings for {filed.task}, not for {given.task}.")
    wanted = Config(
        changed(filed.settings, given.settings),
        given.task or filed.task,
        given.data or filed.data,
        given.validation or filed.validation,
    )
    run_in_terminal(request_run(run, wanted, find_task, overwrite))


def run_in_terminal(request: RunRequest) -> None:
    from mrigui.engine.training import trainer

    control = Control()
    with progress_bar() as bar, _signals_steer(control):
        row = bar.add_task("", total=1, visible=False)  # under torchrun, only one process has events to show

        def show(event: TrainingEvent) -> None:
            bar.update(row, visible=True)
            match event:
                case events.Status():
                    bar.update(row, description=event.text)
                case events.Notice():
                    warn(event.text)
                case events.Started():
                    say(f"resuming at step {event.step}" if event.resumed else f"starting a {request.task.name} run")
                    say(f"device: {event.device}")
                case events.Stepped():
                    left = duration_text(event.seconds_left)
                    text = f"step {event.steps[-1]}, {event.steps_per_second:.1f}/s, {left} left"
                    bar.update(row, completed=event.progress, description=text)
                case events.Validated():
                    scores = ", ".join(f"{name} {value:.4g}" for name, value in event.metrics.items())
                    say(f"step {event.step}: {scores}{' (best)' if event.best else ''}")

        try:
            finished = trainer.train(request, show, control)
        except Cancelled:
            raise KeyboardInterrupt from None
    if finished is None:
        return
    say(f"{finished.ending} at step {finished.step}; the best model is {request.run.best}")
    if finished.model:
        say(f"it is listed as {finished.model}")
    if finished.ending is Ending.INTERRUPTED:
        raise KeyboardInterrupt


@contextmanager
def _signals_steer(control: Control) -> Iterator[None]:
    """Ctrl-C stops in good order. A second one, or a scheduler's SIGTERM, only saves a checkpoint."""

    def handle(number: int, _: object) -> None:
        control.cancel() if control.stopping or number == signal.SIGTERM else control.stop()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
