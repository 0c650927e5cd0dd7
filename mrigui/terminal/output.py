"""Printing. Names and header text are data here: never markup, and never terminal control codes."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.segment import Segments
from rich.table import Table

from mrigui.errors import UserError

_PIPED_WIDTH = 200
"""The width of a table that goes to a file or a pipe."""
_WIDEST_UNBROKEN = 28
_COLUMN_GAP = 2

_out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def printable(text: object) -> str:
    """Text with a question mark in place of each control code and each byte that is not Unicode."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def say(text: object) -> None:
    """Print a line on standard output."""
    _out.print(printable(text))


def warn(text: object, kind: str = "note") -> None:
    """Print a note, a warning or an error on standard error."""
    _err.print(f"{kind}: {printable(text)}")


def warn_of_error(error: UserError) -> None:
    """Print an error, below its details if it has any."""
    for line in error.details:
        _err.print(printable(line))
    warn(error, "error")


def fail_on(problems: list[str]) -> None:
    """Print each problem as an error, and end with status 2 if there is any. `cli.main` prints the last one."""
    for problem in problems[:-1]:
        warn(problem, "error")
    if problems:
        raise UserError(problems[-1])


def scores_text(metrics: Mapping[str, float]) -> str:
    """Scores on one line, such as `psnr 31.2, gain 4.5`."""
    return ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())


def print_json(content: object) -> None:
    """Print JSON, with null for NaN and infinity, which JSON lacks."""
    print(json.dumps(_without_nan(content), indent=2))


def _without_nan(content: object) -> object:
    if isinstance(content, dict):
        return {key: _without_nan(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_without_nan(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


def print_table(heading: Sequence[object], rows: Iterable[Sequence[object]], keys: int = 1) -> None:
    """Print rows in aligned columns. No word or number is ever cut.

    Columns that do not fit go into further tables below, which repeat the first `keys` columns.
    """
    columns = [[printable(cell) for cell in cells] for cells in zip_longest(heading, *rows, fillvalue="")]
    width = _out.width if _out.is_terminal else _PIPED_WIDTH
    parts = [columns[: keys + 1]]
    for column in columns[keys + 1 :]:
        if _least_width([*parts[-1], column]) > width:
            parts.append(columns[:keys])
        parts[-1].append(column)
    for number, part in enumerate(parts):
        if number:
            _out.print()
        _print_columns(part, width)


def _least_width(columns: Sequence[Sequence[str]]) -> int:
    return sum(map(_narrowest, columns)) + _COLUMN_GAP * (len(columns) - 1)


def _narrowest(column: Sequence[str]) -> int:
    """A column's least width. Its title and any long text may take several lines."""
    longest_word = max((cell_len(word) for text in column for word in text.split()), default=0)
    widest_cell = max(map(cell_len, column[1:]), default=0)
    return max(longest_word, min(widest_cell, _WIDEST_UNBROKEN))


def _print_columns(columns: Sequence[Sequence[str]], width: int) -> None:
    """Print one table. Room that is left over goes to the columns that would take several lines, from the first on."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    spare = max(0, width - _least_width(columns))
    for column in columns:
        extra = min(spare, max(map(cell_len, column)) - _narrowest(column))
        spare -= extra
        table.add_column(column[0], width=_narrowest(column) + extra)
    for row in zip(*(column[1:] for column in columns), strict=True):
        table.add_row(*row)
    options = _out.options.update(width=max(width, _least_width(columns)))
    _out.print(Segments(_out.render(table, options)), end="")


def progress_bar() -> Progress:
    """A progress bar. It is shown on a terminal only, so that a log file gets plain lines."""
    columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    return Progress(*columns, console=_out, transient=True, disable=not _out.is_terminal)
