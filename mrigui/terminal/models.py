"""`mrigui models`, `mrigui infer` and `mrigui evaluate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mrigui.engine import evaluation
from mrigui.engine.control import Control
from mrigui.engine.events import FrameDone, Notice, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.inference import output_path, provenance, result_of
from mrigui.engine.task import Predictor
from mrigui.errors import UserError
from mrigui.files import file_safe, refuse_overwrite, unused
from mrigui.scans.case import Case
from mrigui.scans.names import stem_of
from mrigui.scans.nifti import sidecar_of, write_nifti
from mrigui.scans.opening import open_case
from mrigui.tasks import find_model, find_task, import_model, list_models, task_of
from mrigui.terminal.output import fail_on, print_json, print_table, progress_bar, say, warn
from mrigui.terminal.scans import tell_notes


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


def predict_with_progress(predictor: Predictor, case: Case) -> Result:
    with progress_bar() as bar:
        row = bar.add_task("", total=1)

        def show(event: PredictionEvent) -> None:
            match event:
                case OutputBegan():
                    bar.update(row, description=f"{event.output} ({event.device})")
                case TileDone() | FrameDone():
                    bar.update(row, completed=event.progress)
                case Notice():
                    warn(f"{case.volumes[0].name}: {event.text}")

        return result_of(predictor.predict(case, Control()), show)


def infer(name: str, inputs: Sequence[Path], out: Path, values: Mapping[str, str]) -> None:
    """One bad input does not stop the others."""
    model = find_model(name)
    task = task_of(model)
    settings = task.inference_settings.parse(values)
    predictor, stems, problems = None, list[str](), []
    protected = [*inputs, *(sidecar_of(path) for path in inputs if path.is_file())]
    for path in inputs:
        stems.append(stem := unused(stem_of(path), stems))
        try:
            case = open_case(path)
            jobs = task.jobs(model, case, settings)
        except UserError as error:
            problems.append(str(error))
            continue
        predictor = predictor or task.predictor(model, settings)
        tell_notes(case.volumes)
        for unfit in (volume for volume in case.volumes if all(volume not in job.volumes for job in jobs)):
            warn(f"{unfit.name} was left out, since {model.name} does not take it.")
        for job in jobs:
            if len(jobs) > 1:
                stems.append(unused(f"{stem}_{file_safe(job.volumes[0].name)}", stems))
            try:
                result = predict_with_progress(predictor, job)
            except UserError as error:
                problems.append(str(error))
                continue
            for output, volume in result.outputs.items():
                target = output_path(out, stems[-1], output)
                for file in (target, sidecar_of(target)):
                    refuse_overwrite(file, protected)
                write_nifti(volume, target, provenance(model, settings, result))
                say(target)
    fail_on(problems)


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
