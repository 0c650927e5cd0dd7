"""The routines on this machine: those that come with the app, and the user's own."""

import difflib
import os
from dataclasses import dataclass
from pathlib import Path

from mrigui.engine.library import looks_like_a_path
from mrigui.engine.models import Model
from mrigui.engine.settings import InferenceSettings
from mrigui.errors import UserError
from mrigui.files import RESOURCES, home
from mrigui.tasks import find_model, task_of
from mrigui.workflow.routines.routine import Routine, Step, read_routine

_SUFFIX = ".toml"


@dataclass(frozen=True)
class Choice:
    """One of the models that a step may use, with the step's settings for it."""

    model: Model
    settings: InferenceSettings


@dataclass(frozen=True, eq=False)
class Question:
    """A routine that is ready to run: its models have been found, and its settings checked."""

    name: str
    routine: Routine
    choices: dict[str, list[Choice]]
    """By the step's name."""

    @classmethod
    def read(cls, path: Path) -> "Question":
        """Raises `UserError` with the file's name for any mistake in it."""
        routine = read_routine(path)
        return cls(path.stem, routine, {step.called: _choices(step, path) for step in routine.step})


def _choices(step: Step, path: Path) -> list[Choice]:
    choices = []
    try:
        for name in step.model:
            model = find_model(str(path.parent / Path(name).expanduser()) if looks_like_a_path(name) else name)
            choices.append(Choice(model, task_of(model).inference_settings.parse(step.settings)))
    except UserError as error:
        raise UserError(f"{path} has a mistake in step {step.called}. {error}") from error
    return choices


def own_folder() -> Path:
    """Where the user's routines lie."""
    return home() / "routines"


def _files() -> dict[str, Path]:
    """Each routine's file by its name. A user's file takes the place of a bundled one of the same name."""
    folders = (RESOURCES / "routines", own_folder())
    return {path.stem: path for folder in folders for path in sorted(folder.glob(f"[!.]*{_SUFFIX}"))}


def list_questions() -> tuple[list[Question], list[str]]:
    """The routines in the order of their ranks, and a sentence on each file with a mistake."""
    questions = []
    problems = []
    for path in _files().values():
        try:
            questions.append(Question.read(path))
        except UserError as error:
            problems.append(str(error))
    return sorted(questions, key=lambda question: question.routine.rank), problems


def find_question(name: str) -> Question:
    """Find a routine by its name or its file."""
    files = _files()
    if name in files:
        return Question.read(files[name])
    if looks_like_a_path(name) or os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return Question.read(Path(name).expanduser())
    near = difflib.get_close_matches(name, files, 1)
    hint = f"did you mean {near[0]}?" if near else f"the routines are {', '.join(files)}."
    raise UserError(f"There is no routine {name!r}: {hint}")
