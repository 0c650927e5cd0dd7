"""Scoring a model on a test folder, beside its task's plain baseline."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.inference import output_path
from mrigui.engine.models import Model, loaded
from mrigui.engine.overlap import role_in, warnings_on_tests
from mrigui.engine.pictures import grid_png
from mrigui.engine.settings import InferenceSettings
from mrigui.engine.task import AnyTask, Scored
from mrigui.errors import UserError
from mrigui.files import file_safe, unused, write_bytes, write_csv
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.volume import Kind, Volume

_DECIMALS = 5
# The files that are written of a case for the viewer, beside its scans.
TRUTH = "truth"
RESULT = "result"
ERROR = "error"
SCORED_FIELD = "ScoredCase"
"""The field of their sidecars by which the viewer knows them."""


def mean_scores(scores: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each metric's mean over the cases in which it is defined."""
    finite_values: dict[str, list[float]] = {}
    for case in scores:
        for name, value in case.items():
            values = finite_values.setdefault(name, [])
            if np.isfinite(value):
                values.append(value)
    return {name: float(np.mean(values)) if values else np.nan for name, values in finite_values.items()}


@dataclass(frozen=True)
class Evaluation:
    """The scores of a test folder's cases, and a sentence on each case that was left out."""

    cases: list[Scored]
    problems: list[str]

    @property
    def mean(self) -> Scored:
        """The mean scores, in the form of one more case."""
        metrics = mean_scores(case.metrics for case in self.cases)
        baseline = mean_scores(case.baseline for case in self.cases)
        return Scored("mean", metrics, baseline, outputs={}, picture={})

    @property
    def warnings(self) -> list[str]:
        """A sentence on each reason why the scores may mislead."""
        return warnings_on_tests(self.cases)

    def table(self) -> list[list[str | float]]:
        """The scores as a table: a heading, a row for each case, and a row of means.

        If any case has a warning, a last column holds them.
        """
        mean = self.mean
        baseline_titles = [f"baseline {name}" for name in mean.baseline]
        rows: list[list[str | float]] = [["case", *mean.metrics, *baseline_titles]]
        for case in (*self.cases, mean):
            numbers = [case.metrics.get(name, np.nan) for name in mean.metrics]
            numbers += [case.baseline.get(name, np.nan) for name in mean.baseline]
            cells: list[str | float] = [round(number, _DECIMALS) if np.isfinite(number) else "" for number in numbers]
            rows.append([case.name, *cells])
        if any(case.warning for case in self.cases):
            column = ["warning", *(case.warning for case in self.cases), ""]
            rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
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
    """Score a model on each case of a test folder, and pass each score to `listener` as it comes.

    The folder `out`, if given, gets `scores.csv`, and each case's predictions and picture. `out/cases` gets a folder
    for each case, with its scans, its truth and the error, if the task gives those.
    """
    if out and out.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{out} lies inside the test folder, where its files would be taken for data.")
    evaluation = Evaluation(cases=[], problems=[])
    stems: list[str] = []
    model = loaded(model)
    for scored in task.score(model, folder, settings, control):
        if isinstance(scored, str):
            evaluation.problems.append(scored)
            continue
        viewing_folder = None
        if out:
            stem = unused(file_safe(scored.name), stems)
            stems.append(stem)
            _write_case(scored, out, stem)
            if scored.truth:
                viewing_folder = out / "cases" / stem
                _write_for_viewing(scored, scored.truth, viewing_folder)
        warning = role_in(model.metadata.seen, scored.signatures)
        without_volumes = replace(
            scored, outputs={}, inputs={}, truth=None, unscored=None, warning=warning, viewing_folder=viewing_folder
        )
        evaluation.cases.append(without_volumes)
        listener(without_volumes)
    if not evaluation.cases:
        raise UserError(evaluation.problems[0])
    if out:
        write_csv(out / "scores.csv", evaluation.table())
    return evaluation


def _write_for_viewing(scored: Scored, truth: Volume, folder: Path) -> None:
    result = next(iter(scored.outputs.values()))
    error = _error_of(result, truth)
    if scored.unscored is not None:
        error.voxels[scored.unscored] = 0
    volumes = {**scored.inputs, TRUTH: truth, RESULT: result, ERROR: error}
    for name, volume in volumes.items():
        unit = {"Units": volume.unit} if volume.unit else {}
        write_nifti(volume, folder / f"{file_safe(name)}.nii.gz", {SCORED_FIELD: True, **unit})


def _error_of(result: Volume, truth: Volume) -> Volume:
    """An image's difference from the truth, or the ways in which labels are wrong."""
    found = result.voxels
    true = truth.voxels
    if result.kind is not Kind.LABELS:
        return replace(result, voxels=found.astype(np.float32) - true)
    # In this order they get the colours that they have in the previews.
    kinds = np.select([found == true, true == 0, found == 0], [0, 1, 2], 3).astype(np.uint8)
    return replace(result, voxels=kinds, labels={1: "extra", 2: "missed", 3: "another label"})


def _write_case(scored: Scored, folder: Path, stem: str) -> None:
    for output, volume in scored.outputs.items():
        write_nifti(volume, output_path(folder, stem, output))
    write_bytes(folder / f"{stem}.png", grid_png([scored.picture]))
