"""Tables that compare runs: the settings in which they differ, and their scores."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mrigui.engine.models import read_model
from mrigui.engine.settings import as_text
from mrigui.engine.training.runs import Run
from mrigui.errors import UserError
from mrigui.workflow.sweeps.plan import Sweep

Cell = str | int | float
_DECIMALS = 5
_NOT_COMPARED = {"device", "about", "credit", "licence", "limits"}


class SettingValue(float):
    """A number that the user chose. Unlike a score, it is never shown rounded."""


def best_scores(run: Run) -> dict[str, float]:
    """The validation scores of a run's best model. There are none if it has no such model."""
    with suppress(UserError):
        return read_model(run.best).metadata.card.scores
    return {}


def of_same_task(leading: Run, runs: Sequence[Run]) -> list[Run]:
    """Those runs that train the leading run's task, and so can be compared with it."""
    task = _settings_of(leading).get("task")
    return [run for run in runs if _settings_of(run).get("task") == task]


def runs_table(runs: Sequence[Run]) -> list[list[Cell]]:
    """A heading, and for each run its name, the settings that differ among the runs, and its best model's scores."""
    settings = [_settings_of(run) for run in runs]
    scores = [best_scores(run) for run in runs]
    keys = dict.fromkeys(key for own in settings for key in own if key not in _NOT_COMPARED)
    differing = [key for key in keys if len({as_text(own.get(key)) for own in settings}) > 1]
    metrics = list(dict.fromkeys(name for own in scores for name in own))
    rows: list[list[Cell]] = [["run", *differing, *metrics]]
    columns = [_without_folders([_cell(own.get(key)) for own in settings]) for key in differing]
    for run, own_scores, *values in zip(runs, scores, *columns, strict=True):
        numbers: list[Cell] = [round(own_scores[name], _DECIMALS) if name in own_scores else "" for name in metrics]
        rows.append([run.folder.name, *values, *numbers])
    return rows


def variants_table(sweep: Sweep) -> list[list[Cell]]:
    """A heading, and for each variant the mean of each score over its finished folds, with their standard deviation."""
    variants = sweep.variants()
    scores = [[best_scores(run) for run in variant.runs if sweep.is_finished(run)] for variant in variants]
    metrics = list(dict.fromkeys(name for folds in scores for fold in folds for name in fold))
    titles = [title for name in metrics for title in (name, f"{name} SD")]
    rows: list[list[Cell]] = [["model", *sweep.varied, "runs", *titles]]
    for variant, folds in zip(variants, scores, strict=True):
        row: list[Cell] = [variant.name, *map(_cell, variant.values.values()), len(folds)]
        for name in metrics:
            values = [fold[name] for fold in folds if name in fold]
            row.append(round(float(np.mean(values)), _DECIMALS) if values else "")
            row.append(round(float(np.std(values, ddof=1)), _DECIMALS) if len(values) > 1 else "")
        rows.append(row)
    return rows


def _settings_of(run: Run) -> dict[str, object]:
    with suppress(UserError):
        if config := run.stored_config():
            return {"task": config.task, "data": str(config.data), **config.settings}
    return {}


def _cell(value: object) -> Cell:
    """A number stays one, so that a table sorts by its size."""
    if isinstance(value, float):
        return SettingValue(value)
    return value if isinstance(value, int) and not isinstance(value, bool) else as_text(value)


def _without_folders(cells: list[Cell]) -> list[Cell]:
    """One setting's values with only the last part of each path, if that still tells them apart."""
    short = [Path(cell).name if isinstance(cell, str) and Path(cell).is_absolute() else cell for cell in cells]
    return short if len(set(short)) == len(set(cells)) else cells
