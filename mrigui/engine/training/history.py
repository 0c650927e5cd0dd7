"""A run's curves: in memory for the monitor, and in `history.csv` as rows of step, curve and value."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrigui.engine.events import Stepped, TrainingEvent, Validated
from mrigui.errors import UserError, cause_of
from mrigui.files import write_bytes, write_errors
from mrigui.scans.voxels import Array

BEST = "best"
"""The name of the curve that has a point at each step that gave a new best model."""
RATE = "learning_rate"
_TAIL_BYTES = 1000
"""A reader tells by this many of the last bytes that it read whether the file has been rewritten."""
_HEADING = b"step,curve,value\n"


class Curve:
    """One curve's values by step. Points are appended in amortised constant time."""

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
        """Append points."""
        end = self._count + len(steps)
        if end > self._points.shape[1]:
            grown = np.empty((2, 2 * end))
            grown[:, : self._count] = self._points[:, : self._count]
            self._points = grown
        self._points[0, self._count : end] = steps
        self._points[1, self._count : end] = values
        self._count = end


History = dict[str, Curve]


class Points(NamedTuple):
    """Some points of one curve."""

    steps: Array
    values: Array


def points_of(event: TrainingEvent) -> Mapping[str, Points]:
    """The points that an event adds to each curve. Values that are not finite are left out."""
    if isinstance(event, Stepped):
        steps = event.steps
        curves = dict(event.curves)
    elif isinstance(event, Validated):
        steps = np.array([event.step])
        curves = {f"validation/{name}": np.array([value]) for name, value in event.metrics.items()}
        if event.best:
            curves[BEST] = np.ones(1)
    else:
        return {}
    points = {}
    for name, values in curves.items():
        finite = np.isfinite(values)
        if finite.any():
            points[name] = Points(steps[finite], values[finite])
    return points


def read_history(path: Path) -> History:
    """Read all the curves of a `history.csv`. A file that does not exist has none."""
    history, _ = HistoryReader(path).more()
    return history


class HistoryReader:
    """Reads on from where it stopped, in a file that may still be growing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0
        self._tail = b""

    def more(self) -> tuple[History, bool]:
        """Read the points that are new, and say whether they replace those that were read before.

        They do where a resumed run has taken back some that were read. All points are then returned.
        """
        try:
            with self._path.open("rb") as file:
                file.seek(self._position - len(self._tail))
                rewritten = file.read(len(self._tail)) != self._tail
                if rewritten:
                    file.seek(0)
                    self._position = 0
                    self._tail = b""
                content = file.read()
        except FileNotFoundError:
            return {}, False
        except OSError as error:
            raise UserError(f"{self._path} could not be read: {cause_of(error)}.") from error
        content = _whole_lines(content)
        rows = content if self._position else _without_heading(content)
        self._position += len(content)
        self._tail = (self._tail + content)[-_TAIL_BYTES:]
        history = self._parsed(rows) if rows else {}
        return history, rewritten

    def _parsed(self, rows: bytes) -> History:
        history: History = {}
        # Each curve's name is turned into a number, so that numpy can read the whole table at once.
        curve_numbers: dict[str, int] = {}
        try:
            table = np.loadtxt(
                io.StringIO(rows.decode()),
                delimiter=",",
                quotechar='"',
                comments=None,
                ndmin=2,
                converters={1: lambda name: curve_numbers.setdefault(name, len(curve_numbers))},
            )
            for name, number in curve_numbers.items():
                steps, _, values = table[table[:, 1] == number].T
                history[name] = Curve()
                history[name].extend(steps, values)
        except ValueError as error:
            raise UserError(f"{self._path} is damaged: {cause_of(error)}.") from error
        return history


def _whole_lines(content: bytes) -> bytes:
    """The content up to its last line break. A run that is writing, or was killed, can end in half a row."""
    return content[: content.rfind(b"\n") + 1]


def _without_heading(content: bytes) -> bytes:
    _, _, rows = content.partition(b"\n")
    return rows


def _rows_up_to(last_step: int, path: Path) -> list[bytes]:
    """The whole rows that a file has for the steps up to and including `last_step`."""
    content = path.read_bytes() if path.is_file() else b""
    kept = []
    for row in _without_heading(_whole_lines(content)).splitlines(keepends=True):
        step, _, _ = row.partition(b",")
        if step.isdigit() and int(step) <= last_step:
            kept.append(row)
    return kept


class HistoryWriter:
    """A listener that appends each event's points to a `history.csv`."""

    def __init__(self, path: Path, resumed_at: int | None) -> None:
        """Start the file. A resumed run drops the rows after its checkpoint, since it takes those steps again."""
        self._path = path
        rows = [] if resumed_at is None else _rows_up_to(resumed_at, path)
        write_bytes(path, _HEADING + b"".join(rows))

    def __call__(self, event: TrainingEvent) -> None:
        curves = points_of(event)
        if not curves:
            return
        with write_errors(self._path), self._path.open("a", encoding="utf-8", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            for name, points in curves.items():
                name_on_one_line = " ".join(name.split())
                for step, value in zip(points.steps, points.values, strict=True):
                    table.writerow((int(step), name_on_one_line, f"{value:.7g}"))
