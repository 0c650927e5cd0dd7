"""Curves and image panels as SVG or PDF, on white and with their text kept as text."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mrigui.engine.events import PictureRow, is_error_map
from mrigui.engine.pictures import as_bytes
from mrigui.engine.task import AnyTask
from mrigui.engine.training.history import Curve, History
from mrigui.errors import UserError
from mrigui.files import write_bytes
from mrigui.workflow.papers.comparison import Comparison
from mrigui.workflow.papers.tables import FIGURE_SUFFIXES

_STYLE: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "text.parse_math": False, "font.size": 8}
_PANEL_INCHES = 1.6
_GRAPH_INCHES = (3.4, 2.4)
_MOST_POINTS = 300


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, which is written to `path` once it is drawn."""
    suffix = path.suffix.lower()
    if suffix not in FIGURE_SUFFIXES:
        raise UserError(f"{path} should end in {' or '.join(FIGURE_SUFFIXES)}.")
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.savefig(content, format=suffix[1:], dpi=300)
    write_bytes(path, content.getbuffer())


def write_curves(task: AnyTask, histories: Mapping[str, History], path: Path) -> None:
    """Draw the training loss and each main validation score of some runs, a graph each."""
    names = list(dict.fromkeys(name for history in histories.values() for name in history))
    losses = [name for name in names if name.startswith("loss/")]
    shown = ["loss/total"] if "loss/total" in losses else []
    shown += [name for name in losses if any(name in own and "loss/total" not in own for own in histories.values())]
    shown += [name for name in names if name.startswith("validation/") and name.count("/") == 1]
    if not shown:
        raise UserError("There are no curves to save yet.")
    columns = min(2, len(shown))
    rows = math.ceil(len(shown) / columns)
    width, height = _GRAPH_INCHES
    with _figure(path, columns * width, rows * height + 0.4) as figure:
        lines = {}
        for place, name in enumerate(shown, 1):
            graph = figure.add_subplot(rows, columns, place, xlabel="Step", ylabel=_title_of(task, name))
            graph.spines[["top", "right"]].set_visible(False)
            for number, (run, history) in enumerate(histories.items()):
                if name in history:
                    [lines[run]] = graph.plot(*_thinned(history[name]), color=f"C{number}", linewidth=1)
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=min(3, len(lines)), frameon=False)


def _title_of(task: AnyTask, curve: str) -> str:
    family, _, name = curve.partition("/")
    if family == "loss":
        return "Training loss" if name == "total" else f"Training loss, {name}"
    metric = task.metric(name)
    return f"Validation\n{metric.title}" + (f" ({metric.unit})" if metric.unit else "")


def _thinned(curve: Curve) -> tuple[list[float], list[float]]:
    """A curve's steps and values, as the means of stretches if it is long."""
    stretches = np.array_split(np.arange(len(curve)), max(1, min(len(curve), _MOST_POINTS)))
    return [curve.steps[part].mean() for part in stretches], [curve.values[part].mean() for part in stretches]


def write_panels(rows: Mapping[str, PictureRow], path: Path) -> None:
    """Draw named rows of pictures under the first row's titles. A column of errors gets one scale, with its bar."""
    titles = list(next(iter(rows.values())))
    with _figure(path, _PANEL_INCHES * len(titles) + 0.9, _PANEL_INCHES * len(rows) + 0.3) as figure:
        cells = figure.subplots(len(rows), len(titles), squeeze=False)
        for cell, name in zip(cells[:, 0], rows, strict=True):
            cell.set_ylabel(name)
        for column, title in zip(cells.T, titles, strict=True):
            column[0].set_title(title.replace(" (", "\n("), size="medium")
            pictures = [row.get(title) for row in rows.values()]
            error_limit = max(
                (picture.high for picture in pictures if picture and is_error_map(title, picture)), default=0
            )
            for cell, picture in zip(column, pictures, strict=True):
                cell.set(xticks=[], yticks=[])
                if picture and error_limit:
                    image = cell.imshow(picture.pixels, "magma", vmin=picture.low, vmax=error_limit)
                elif picture:
                    cell.imshow(as_bytes(picture), "gray", vmin=0, vmax=255)
            if error_limit:
                figure.colorbar(image, ax=list(column), shrink=0.8, aspect=20 * len(rows))


def telling_cases(comparison: Comparison) -> dict[str, PictureRow]:
    """Each model's pictures of the cases in which the first model does best, middling and worst."""
    best_first = comparison.best_first()
    places = {"best": best_first[0], "median": best_first[len(best_first) // 2], "worst": best_first[-1]}
    rows = {}
    for rank, name in places.items():
        for model, evaluation in comparison.evaluations.items():
            case = next(case for case in evaluation.cases if case.name == name)
            rows[f"{model}\n{rank} case"] = case.picture
    return rows
