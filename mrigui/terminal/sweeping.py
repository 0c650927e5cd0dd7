"""`mrigui sweep`."""

from collections.abc import Sequence
from pathlib import Path

from rich.progress import Progress

from mrigui.engine.control import Control
from mrigui.engine.events import Listener, TrainingEvent
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import Run
from mrigui.terminal.output import print_table, progress_bar, say, warn, warn_of_error
from mrigui.terminal.training import shown_on, signals_steer, with_file
from mrigui.workflow.sweeps.events import RunBegan, SweepListener
from mrigui.workflow.sweeps.plan import Sweep, plan_sweep, variations
from mrigui.workflow.sweeps.tables import variants_table
from mrigui.workflow.sweeps.training import train_sweep


def sweep(given: Config, folder: Path, config: Path | None, varied: Sequence[str], devices: Sequence[str]) -> None:
    """Start or resume a sweep, and print its table. One failed run does not stop the others."""
    planned = plan_sweep(folder, with_file(given, config), variations(varied))
    control = Control()
    with progress_bar() as bar, signals_steer(control):
        outcome = train_sweep(planned, _shown_on(bar, names_runs=len(devices) > 1), control, devices)
    _print_summary(planned)
    if outcome.listed:
        say(f"in the model list: {', '.join(outcome.listed)}")
    for note in outcome.notes:
        warn(note)
    for failure in outcome.failures[:-1]:
        warn_of_error(failure)
    if outcome.failures:
        raise outcome.failures[-1]
    if not outcome.is_whole:
        raise KeyboardInterrupt


def _shown_on(bar: Progress, names_runs: bool) -> SweepListener:
    listeners: dict[Path, Listener] = {}

    def show(run: Run, event: RunBegan | TrainingEvent) -> None:
        if isinstance(event, RunBegan):
            say(f"run {event.number} of {event.count}: {run.folder.name}")
            prefix = f"run {event.number}: " if names_runs else ""
            listeners[run.folder] = shown_on(bar, event.request.task.name, prefix)
        else:
            listeners[run.folder](event)

    return show


def _print_summary(planned: Sweep) -> None:
    """Print the main scores of each variant. The files have those of each structure too."""
    heading, *rows = variants_table(planned)
    if not any(map(planned.is_finished, planned.runs())):
        return
    shown = [index for index, title in enumerate(heading) if "/" not in str(title)]
    print_table([heading[index] for index in shown], [[row[index] for index in shown] for row in rows])
    say(f"tables: {planned.folder / 'summary.csv'} and {planned.folder / 'runs.csv'}")
