"""`mrigui run`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mrigui.terminal.models import format_named, run_queue
from mrigui.terminal.output import fail_on, print_table, say
from mrigui.workflow.routines.library import find_question, list_questions, own_folder
from mrigui.workflow.routines.queue import Reporter, RoutineQueue


def list_routines() -> None:
    """Print the routines. A file with a mistake is an error."""
    questions, mistakes = list_questions()
    rows = [(question.name, question.routine.about or question.routine.title) for question in questions]
    print_table(("name", "what it answers"), rows)
    say(f"Your own go in {own_folder()}")
    fail_on(mistakes)


def run(
    name: str, inputs: Sequence[Path], out: Path, make_reporter: Callable[[], Reporter] | None, output_format: str
) -> None:
    """Run a routine on each input, and print the paths of the results. One bad input does not stop the others."""
    question = find_question(name)
    chosen_format = format_named(output_format)
    reporter = make_reporter() if make_reporter else None
    run_queue(RoutineQueue(question, inputs, out, reporter, format=chosen_format))
