"""`mrigui models`, `mrigui infer`, `mrigui import`, `mrigui export` and `mrigui evaluate`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

from mrigui.engine import evaluation
from mrigui.engine.control import Control
from mrigui.engine.events import FrameDone, Notice, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.inference import result_of
from mrigui.engine.task import Predictor
from mrigui.errors import UserError
from mrigui.files import file_safe
from mrigui.scans.case import Case
from mrigui.tasks import find_model, find_task, import_model, list_models, task_of
from mrigui.terminal.output import fail_on, print_json, print_table, progress_bar, say, warn
from mrigui.workflow.queue import Format, Queue


def models(as_json: bool) -> None:
    found, problems = list_models()
    for problem in problems:
        warn(problem)
    if as_json:
        print_json(
            [
                {"name": model.name, "source": model.source, "path": model.path and str(model.path)}
                | model.metadata.model_dump(include={"task", "blueprint", "card"})
                for model in found
            ]
        )
    else:
        rows = ((model.name, model.metadata.task, model.source, model.metadata.card.about) for model in found)
        print_table(("name", "task", "source", "what it is for"), rows)


def import_folder(task: str, folder: Path, name: str | None) -> None:
    if not (found := find_task(task)).imports:
        raise UserError(f"The task {task} imports no models.")
    model = find_model(import_model(found, folder, name))
    say(f"it is listed as {model.name}")
    warn(model.metadata.card.limits)


def _shown_on(bar: Progress) -> Callable[[PredictionEvent], None]:
    row = bar.add_task("", total=1)

    def show(event: PredictionEvent) -> None:
        match event:
            case OutputBegan():
                bar.reset(row, description=f"{event.output} ({event.device})")
            case TileDone() | FrameDone():
                bar.update(row, completed=event.progress)
            case Notice():
                warn(event.text)

    return show


def predict_with_progress(predictor: Predictor, case: Case) -> Result:
    with progress_bar() as bar:
        return result_of(predictor.predict(case, Control()), _shown_on(bar))


def infer(name: str, inputs: Sequence[Path], out: Path, values: Mapping[str, str], output_format: str) -> None:
    """One bad input does not stop the others."""
    model, problems = find_model(name), list[str]()
    if output_format.lower() not in set(Format):
        raise UserError(f"--format cannot be {output_format!r}: it is {' or '.join(Format)}.")
    settings = task_of(model).inference_settings.parse(values)
    with progress_bar() as bar:
        show = _shown_on(bar)
        for outcome in Queue(
            model, settings, inputs, out, Format(output_format.lower()), listener=lambda _, event: show(event)
        ).run():
            if len(inputs) > 1 or outcome.done_before:
                status = "failed" if outcome.problems else "done before" if outcome.done_before else "done"
                say(f"case {outcome.index + 1} of {len(inputs)}, {inputs[outcome.index]}: {status}")
            for path in outcome.written:
                say(path)
            problems += outcome.problems
    fail_on(list(dict.fromkeys(problems)))


def export(name: str, target: Path) -> None:
    from mrigui.engine.exporting import export_model

    export_model(task_of(model := find_model(name)), model, target)
    say(target)


def evaluate(name: str, folder: Path, out: Path | None, values: Mapping[str, str], as_json: bool) -> None:
    model = find_model(name)
    task = task_of(model)
    with progress_bar() as bar:
        row = bar.add_task("scoring", total=None)
        scores = evaluation.evaluate(
            task,
            model,
            folder,
            task.inference_settings.parse(values),
            out,
            Control(),
            lambda scored: bar.update(row, description=f"scored {file_safe(scored.name)}"),
        )
    for problem in scores.problems:
        warn(f"{problem} It was left out.")
    if as_json:
        *cases, mean = (
            {"name": case.name, "metrics": dict(case.metrics), "baseline": dict(case.baseline)}
            for case in (*scores.cases, scores.mean)
        )
        print_json(
            {"model": model.name, "baseline": task.baseline, "cases": cases, "mean": mean, "problems": scores.problems}
        )
    else:
        heading, *rows = scores.table()
        print_table(heading, ([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in rows))
        say(f"The baseline is {task.baseline}.")
