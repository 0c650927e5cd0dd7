"""Scoring labels against true ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.inference import result_of
from mrigui.engine.task import Predictor, Scored
from mrigui.scans.case import Case
from mrigui.scans.datasets.labelled_sets import LabelledCase
from mrigui.scans.datasets.scan_sets import for_testing, labelled_cases
from mrigui.scans.geometry.resampling import along_axes
from mrigui.scans.measures.overlap import dice, hausdorff95
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array
from mrigui.tasks.common import scored_or_left_out
from mrigui.tasks.label_pictures import comparison
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.examples import in_channel_order, read_example


def label_scores(predicted: Array, truth: Array, inputs: Inputs, spacing: Array) -> dict[str, float]:
    """Score a label map: `dice` and `hd95` are the means, and `dice/NAME` and `hd95/NAME` each structure's own."""
    dices = {}
    distances = {}
    for name, values in inputs.scored.items():
        predicted_mask = np.isin(predicted, values)
        true_mask = np.isin(truth, values)
        dices[f"dice/{name}"] = dice(predicted_mask, true_mask)
        distances[f"hd95/{name}"] = hausdorff95(predicted_mask, true_mask, spacing)
    return {"dice": _mean_of_defined(dices), "hd95": _mean_of_defined(distances), **dices, **distances}


def score_folder(predictor: Predictor, inputs: Inputs, folder: Path, control: Control) -> Iterator[Scored | str]:
    """Segment and score each labelled case in a folder, or say in a sentence why it is left out."""
    labelled = labelled_cases(for_testing(folder))
    yield from labelled.problems
    scorer = _Scorer(predictor, inputs, control)
    for case in in_channel_order(labelled, inputs.contrasts):
        yield scored_or_left_out(case.name, partial(scorer.score, case))


@dataclass
class _Scorer:
    """Scores cases one after another. The baseline of each is the labels of the one before."""

    predictor: Predictor
    inputs: Inputs
    control: Control
    previous_truth: Array | None = None

    def score(self, case: LabelledCase) -> Scored:
        inputs = self.inputs
        example = read_example(case, len(inputs.contrasts), inputs.labels)
        job = Case(case.name, tuple(example.channels))
        outputs = result_of(self.predictor.predict(job, self.control)).outputs
        scan = example.channels[-1]
        order = AxisOrder.ras(scan)
        predicted = order.view(outputs["labels"].voxels)
        truth = order.view(example.labels)
        if example.ignored is not None:
            predicted = np.where(order.view(example.ignored), 0, predicted)
        spacing = scan.spacing[list(order.axes)]
        baseline: dict[str, float] = {}
        if self.previous_truth is not None:
            baseline = _baseline_scores(self.previous_truth, truth, inputs, spacing)
        self.previous_truth = truth
        scores = label_scores(predicted, truth, inputs, spacing)
        picture = comparison(order.view(scan.voxels), predicted, truth, spacing)
        scans = dict(zip(inputs.contrasts, example.channels, strict=False))
        true_labels = replace(outputs["labels"], voxels=example.labels, origin=scan.origin)
        scored = Scored(case.name, scores, baseline, outputs, picture, example.signatures())
        return replace(scored, inputs=scans, truth=true_labels, unscored=example.ignored)


def _mean_of_defined(scores: Mapping[str, float]) -> float:
    defined = [value for value in scores.values() if np.isfinite(value)]
    return float(np.mean(defined)) if defined else np.nan


def _baseline_scores(previous: Array, truth: Array, inputs: Inputs, spacing: Array) -> dict[str, float]:
    """The mean scores of the previous case's labels, stretched to this case's shape."""
    positions = [np.linspace(0, old - 1, new) for old, new in zip(previous.shape, truth.shape, strict=True)]
    scores = label_scores(along_axes(previous, positions, nearest=True), truth, inputs, spacing)
    return {"dice": scores["dice"], "hd95": scores["hd95"]}
