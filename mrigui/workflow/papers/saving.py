"""Saving a comparison of models or of runs, as the table or the figure that a file's suffix asks for."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mrigui.engine.training.config import Config
from mrigui.engine.training.history import History, read_history
from mrigui.engine.training.runs import Run
from mrigui.errors import UserError
from mrigui.files import unused, write_csv
from mrigui.tasks import find_task
from mrigui.workflow.papers.comparison import Comparison
from mrigui.workflow.papers.tables import FIGURE_SUFFIXES, TABLE_SUFFIXES, write_table
from mrigui.workflow.sweeps.tables import runs_table


def check_exports(paths: Iterable[Path]) -> None:
    """Raise `UserError` for a file that cannot be exported to, before any time goes on scoring."""
    for path in paths:
        if path.suffix.lower() not in (*TABLE_SUFFIXES, *FIGURE_SUFFIXES):
            raise UserError(f"{path} should end in .csv, .md or .tex for a table, or in .svg or .pdf for pictures.")


def export(comparison: Comparison, path: Path) -> None:
    """Write the table, or the pictures of the best, the median and the worst case."""
    check_exports([path])
    if path.suffix.lower() in TABLE_SUFFIXES:
        write_table(comparison, path)
        return
    from mrigui.workflow.papers.figures import telling_cases, write_panels  # matplotlib takes a second to import

    write_panels(telling_cases(comparison), path)


def export_runs(runs: Sequence[Run], path: Path) -> None:
    """Write the table of some runs as CSV, or their curves as a figure."""
    if path.suffix.lower() == ".csv":
        write_csv(path, runs_table(runs))
        return
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise UserError(f"{path} should end in .csv for the table, or in .svg or .pdf for the curves.")
    from mrigui.workflow.papers.figures import write_curves

    histories: dict[str, History] = {}
    for run in runs:
        histories[unused(run.folder.name, histories)] = read_history(run.history)
    write_curves(find_task(str(Config.read(runs[0].config).task)), histories, path)
