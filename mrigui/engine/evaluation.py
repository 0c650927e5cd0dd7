"""Scoring a model on a test folder, beside its task's plain baseline."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.inference import output_path
from mrigui.engine.models import Model
from mrigui.engine.pictures import grid_png
from mrigui.engine.settings import InferenceSettings
from mrigui.engine.task import AnyTask, Scored
from mrigui.errors import UserError
from mrigui.files import file_safe, unused, write_bytes, write_csv
from mrigui.scans.formats.nifti import write_nifti


def mean_scores(scores: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each metric's mean over the cases in which it is defined."""
    values: dict[str, list[float]] = {}
    for case in scores:
        for name, value in case.items():
            values.setdefault(name, []).extend([value] if np.isfinite(value) else [])
    return {name: float(np.mean(found)) if found else np.nan for name, found in values.items()}


@dataclass(frozen=True)
class Evaluation:
    cases: list[Scored]
    problems: list[str]

    @property
    def mean(self) -> Scored:
        metrics, baseline = mean_scores(c.metrics for c in self.cases), mean_scores(c.baseline for c in self.cases)
        return Scored("mean", metrics, baseline, {}, {})

    def table(self) -> list[list[str | float]]:
        """A heading, a row a case, and the mean."""
        mean = self.mean
        rows: list[list[str | float]] = [["case", *mean.metrics, *(f"baseline {name}" for name in mean.baseline)]]
        for case in (*self.cases, mean):
            numbers = [case.metrics.get(name, np.nan) for name in mean.metrics]
            numbers += [case.baseline.get(name, np.nan) for name in mean.baseline]
            rows.append([case.name, *(round(value, 5) if np.isfinite(value) else "" for value in numbers)])
        return rows


def evaluate(
    task: AnyTask,
    model: Model,
    folder: Path,
    settings: InferenceSettings,
    out: Path | None,
    control: Control,
    listener: Callable[[Scored], None] = lambda _: None,
) -> Evaluation:
    """`out` gets `scores.csv`, and each case's predictions and picture."""
    if out and out.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{out} lies inside the test folder, where its files would be taken for data.")
    evaluation, stems = Evaluation([], []), list[str]()
    for scored in task.score(model, folder, settings, control):
        if isinstance(scored, str):
            evaluation.problems.append(scored)
            continue
        if out:
            stems.append(unused(file_safe(scored.name), stems))
            for output, volume in scored.outputs.items():
                write_nifti(volume, output_path(out, stems[-1], output))
            write_bytes(out / f"{stems[-1]}.png", grid_png([scored.picture]))
        evaluation.cases.append(replace(scored, outputs={}))
        listener(evaluation.cases[-1])
    if not evaluation.cases:
        raise UserError(evaluation.problems[0])
    if out:
        write_csv(out / "scores.csv", evaluation.table())
    return evaluation
