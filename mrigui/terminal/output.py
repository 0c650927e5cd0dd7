"""Printing. Names and header text are data here: never markup, and never terminal control codes."""

import json
import math
import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table

from mrigui.errors import UserError

_out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def printable(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def say(text: object) -> None:
    _out.print(printable(text))


def warn(text: object, kind: str = "note") -> None:
    _err.print(f"{kind}: {printable(text)}")


def fail_on(problems: list[str]) -> None:
    """One line each, and exit status 2."""
    for problem in problems[:-1]:
        warn(problem, "error")
    if problems:
        raise UserError(problems[-1])


def print_json(content: object) -> None:
    print(json.dumps(_without_nan(content), indent=2))


def _without_nan(content: object) -> object:
    if isinstance(content, dict):
        return {key: _without_nan(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_without_nan(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


def print_table(heading: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in heading:
        table.add_column(printable(title), overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _out.print(table, soft_wrap=False, width=None if _out.is_terminal else 200)


def progress_bar() -> Progress:
    """Shown on a terminal only, so that a log file gets plain lines."""
    columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    return Progress(*columns, console=_out, transient=True, disable=not _out.is_terminal)
