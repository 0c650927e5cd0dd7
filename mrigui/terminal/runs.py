"""`mrigui runs`."""

from collections.abc import Sequence
from pathlib import Path

from mrigui.engine.training.runs import Run
from mrigui.errors import UserError
from mrigui.terminal.output import print_table
from mrigui.workflow.papers.saving import export_runs
from mrigui.workflow.sweeps.plan import Sweep
from mrigui.workflow.sweeps.tables import runs_table


def compare_runs(folders: Sequence[Path], exports: Sequence[Path]) -> None:
    """Print the table of some runs, and export it or their curves."""
    runs = [run for folder in folders for run in _runs_in(folder)]
    heading, *rows = runs_table(runs)
    print_table(heading, rows)
    for path in exports:
        export_runs(runs, path)


def _runs_in(folder: Path) -> list[Run]:
    sweep = Sweep.at(folder)
    begun = [run for run in (sweep.runs() if sweep else [Run(folder)]) if run.config.is_file() and run.stored_config()]
    if not begun:
        raise UserError(f"{folder} holds no run that has begun.")
    return begun
