"""`mrigui models`, `mrigui infer`, `mrigui import` and `mrigui export`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

from mrigui.engine.events import Doubt, FrameDone, Notice, OutputBegan, TileDone
from mrigui.errors import UserError
from mrigui.tasks import find_model, find_task, import_model, list_models, task_of
from mrigui.terminal.output import fail_on, print_json, print_table, progress_bar, say, warn
from mrigui.workflow.queue import CaseQueue, Format, Outcome, Queue
from mrigui.workflow.running import RunEvent
from mrigui.workflow.sidecars import DicomOptions


def models(as_json: bool) -> None:
    """Print the list of models and methods."""
    listed, problems = list_models()
    for problem in problems:
        warn(problem)
    if as_json:
        print_json([model.facts() for model in listed])
        return
    rows = [(model.name, model.metadata.task, model.source, model.metadata.card.about) for model in listed]
    print_table(("name", "task", "source", "what it is for"), rows)


def import_folder(task_name: str, folder: Path, name: str | None) -> None:
    """Add another program's model to the library, and print its limits."""
    task = find_task(task_name)
    if not task.imports:
        raise UserError(f"The task {task_name} imports no models.")
    model = find_model(import_model(task, folder, name))
    say(f"it is listed as {model.name}")
    warn(model.metadata.card.limits)


def infer(
    name: str, inputs: Sequence[Path], out: Path, values: Mapping[str, str], output_format: str, dicom: DicomOptions
) -> None:
    """Run a model on each input, and print the paths of the results. One bad input does not stop the others."""
    model = find_model(name)
    chosen_format = format_named(output_format)
    if dicom.chosen and chosen_format is not Format.DICOM:
        raise UserError(f"--{dicom.chosen[0]} is for DICOM: add --format dicom.")
    settings = task_of(model).inference_settings.parse(values)
    run_queue(Queue(model, settings, inputs, out, chosen_format, dicom=dicom))


def format_named(name: str) -> Format:
    """The format that `--format` names."""
    if name.lower() not in set(Format):
        raise UserError(f"--format cannot be {name!r}: it is {' or '.join(Format)}.")
    return Format(name.lower())


def run_queue(queue: CaseQueue) -> None:
    """Run a queue with a progress bar, and print what becomes of each case."""
    problems: list[str] = []
    with progress_bar() as bar:
        queue.listener = _shown_on(bar)
        for outcome in queue.run():
            _print_outcome(outcome, queue.inputs)
            problems += outcome.problems
    if queue.table:
        say(f"table of all the cases: {queue.table}")
    fail_on(list(dict.fromkeys(problems)))


def _shown_on(bar: Progress) -> Callable[[int, RunEvent], None]:
    """A queue's listener, which moves the bar and prints notes and warnings."""
    row = bar.add_task("", total=1)

    def show(_: int, event: RunEvent) -> None:
        match event:
            case OutputBegan():
                bar.reset(row, description=f"{event.output} ({event.device})")
            case TileDone() | FrameDone():
                bar.update(row, completed=event.progress)
            case Doubt():
                warn(event.text, "warning")
            case Notice():
                warn(event.text)

    return show


def _print_outcome(outcome: Outcome, inputs: Sequence[Path]) -> None:
    if len(inputs) > 1 or outcome.done_before:
        say(f"case {outcome.index + 1} of {len(inputs)}, {inputs[outcome.index]}: {_status_of(outcome)}")
    if outcome.done_before:  # a case that ran has given its warnings already
        for warning in outcome.warnings:
            warn(warning, "warning")
    for path in (*outcome.written, *outcome.documents):
        say(path)


def _status_of(outcome: Outcome) -> str:
    if outcome.problems:
        return "failed"
    return "done before" if outcome.done_before else "done"


def export(name: str, target: Path) -> None:
    """Write a model to a file, and print its path."""
    from mrigui.workflow.exporting import export_model

    model = find_model(name)
    export_model(task_of(model), model, target)
    say(target)
