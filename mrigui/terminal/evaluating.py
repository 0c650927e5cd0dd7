"""`mrigui evaluate`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from mrigui.engine.control import Control
from mrigui.engine.task import Scored
from mrigui.files import file_safe
from mrigui.tasks import find_model
from mrigui.terminal.output import print_json, print_table, progress_bar, say, warn
from mrigui.workflow.papers.comparison import Comparison, compare
from mrigui.workflow.papers.saving import check_exports, export
from mrigui.workflow.papers.tables import CAPTION, printed_rows


def evaluate(
    names: Sequence[str],
    folder: Path,
    out: Path | None,
    exports: Sequence[Path],
    values: Mapping[str, str],
    as_json: bool,
) -> None:
    """Score models on a folder of test cases. One is printed beside the baseline, and several beside each other."""
    models = [find_model(name) for name in names]
    check_exports(exports)
    with progress_bar() as bar:
        row = bar.add_task("scoring", total=None)

        def show(model: str, scored: Scored) -> None:
            bar.update(row, description=f"{file_safe(model)}: scored {file_safe(scored.name)}")

        comparison = compare(models, folder, values, out, Control(), show)
    for problem in comparison.left_out:
        warn(problem)
    for warning in comparison.warnings:
        warn(warning, "warning")
    if as_json:
        print_json(comparison.facts(models[0].name))
    else:
        _print_tables(comparison)
        _print_worst_case(comparison)
    for path in exports:
        export(comparison, path)


def _print_tables(comparison: Comparison) -> None:
    first, *others = comparison.evaluations.values()
    if others:
        heading, *rows = printed_rows(comparison)
        print_table(heading, rows, keys=2)
        say(CAPTION)
        return
    titles, *scores = first.table()
    print_table(titles, [_rounded(cells) for cells in scores])
    say(f"The baseline is {comparison.task.baseline}.")


def _print_worst_case(comparison: Comparison) -> None:
    first = next(iter(comparison.evaluations.values()))
    name = comparison.best_first()[-1]
    worst = next(case for case in first.cases if case.name == name)
    command = f" To see its error: mrigui {shlex.quote(str(worst.viewing_folder))}" if worst.viewing_folder else ""
    if len(comparison.case_names) > 1:
        say(f"The worst case is {name}.{command}")


def _rounded(cells: Sequence[object]) -> list[object]:
    return [f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells]
