"""A run's curves: in memory for the monitor, and in `history.csv` as rows of step, curve and value."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mrigui.engine.events import Stepped, TrainingEvent, Validated
from mrigui.errors import UserError, cause_of
from mrigui.files import write_bytes, write_errors
from mrigui.scans.voxels import Array

BEST = "best"
"""A curve with a point at each step that gave a new best model."""
RATE = "learning_rate"
_RECOGNISED_BY = 1000
_HEADING = b"step,curve,value\n"


class Curve:
    """Points that are appended in amortised constant time."""

    def __init__(self) -> None:
        self._points = np.empty((2, 0))
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def steps(self) -> Array:
        return self._points[0, : self._count]

    @property
    def values(self) -> Array:
        return self._points[1, : self._count]

    def extend(self, steps: Array, values: Array) -> None:
        end = self._count + len(steps)
        if end > self._points.shape[1]:
            grown = np.empty((2, 2 * end))
            grown[:, : self._count] = self._points[:, : self._count]
            self._points = grown
        self._points[:, self._count : end] = steps, values
        self._count = end


History = dict[str, Curve]


def points_of(event: TrainingEvent) -> Mapping[str, tuple[Array, Array]]:
    """The steps and values that an event adds to each curve."""
    curves: Mapping[str, Array] = {}
    steps = np.empty(0)
    if isinstance(event, Stepped):
        steps, curves = event.steps, event.curves
    elif isinstance(event, Validated):
        steps = np.array([event.step])
        curves = {f"validation/{name}": np.array([value]) for name, value in event.metrics.items()}
        curves |= {BEST: np.ones(1)} if event.best else {}
    known = {name: np.isfinite(values) for name, values in curves.items()}
    return {name: (steps[known[name]], values[known[name]]) for name, values in curves.items() if known[name].any()}


def read_history(path: Path) -> History:
    return HistoryReader(path).more()[0]


class HistoryReader:
    """Reads on from where it stopped, in a file that may still be growing."""

    def __init__(self, path: Path) -> None:
        self._path, self._position, self._last_rows = path, 0, b""

    def more(self) -> tuple[History, bool]:
        """The new points; or, with True, all of them, where a resumed run has taken back some that were read."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._position - len(self._last_rows))
                if anew := file.read(len(self._last_rows)) != self._last_rows:
                    self._position, self._last_rows = file.seek(0), b""
                content = file.read()
        except FileNotFoundError:
            return {}, False
        except OSError as error:
            raise UserError(f"{self._path} could not be read: {cause_of(error)}.") from error
        content = content[: content.rfind(b"\n") + 1]
        rows = content if self._position else content.partition(b"\n")[2]
        self._position, self._last_rows = self._position + len(content), (self._last_rows + content)[-_RECOGNISED_BY:]
        return self._parsed(rows) if rows else {}, anew

    def _parsed(self, rows: bytes) -> History:
        history: History = {}
        numbers = dict[str, int]()
        try:
            table = np.loadtxt(
                io.StringIO(rows.decode()),
                delimiter=",",
                quotechar='"',
                comments=None,
                ndmin=2,
                converters={1: lambda name: numbers.setdefault(name, len(numbers))},
            )
            for name, number in numbers.items():
                steps, _, values = table[table[:, 1] == number].T
                history.setdefault(name, Curve()).extend(steps, values)
        except ValueError as error:
            raise UserError(f"{self._path} is damaged: {cause_of(error)}.") from error
        return history


def _whole_rows(path: Path) -> bytes:
    """A run that was killed can end in half a row."""
    content = path.read_bytes() if path.is_file() else b""
    return content[content.find(b"\n") + 1 : content.rfind(b"\n") + 1]


class HistoryWriter:
    def __init__(self, path: Path, resumed_at: int | None) -> None:
        """Drops what was logged after the checkpoint, since those steps are taken again."""
        self._path = path
        rows = [] if resumed_at is None else _whole_rows(path).splitlines(keepends=True)
        kept = (row for row in rows if (step := row.partition(b",")[0]).isdigit() and int(step) <= (resumed_at or 0))
        write_bytes(path, _HEADING + b"".join(kept))

    def __call__(self, event: TrainingEvent) -> None:
        if points := points_of(event):
            with write_errors(self._path), self._path.open("a", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(
                    (int(step), " ".join(name.split()), f"{value:.7g}")
                    for name, (steps, values) in points.items()
                    for step, value in zip(steps, values, strict=True)
                )
