"""Scoring labels against true ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.inference import result_of
from mrigui.engine.task import Predictor, Scored
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.datasets.labelled_sets import find_labelled_set
from mrigui.scans.geometry.resampling import along_axes
from mrigui.scans.measures.overlap import dice, hausdorff95
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.data import in_channel_order, read_example
from mrigui.tasks.segment.pictures import comparison


def label_scores(found: Array, truth: Array, inputs: Inputs, spacing: Array) -> dict[str, float]:
    """The means over the structures, then each one's own."""
    masks = {name: (np.isin(found, values), np.isin(truth, values)) for name, values in inputs.scored.items()}
    each = {
        "dice": {name: dice(*pair) for name, pair in masks.items()},
        "hd95": {name: hausdorff95(*pair, spacing) for name, pair in masks.items()},
    }
    known = {metric: [value for value in scores.values() if np.isfinite(value)] for metric, scores in each.items()}
    means = {metric: float(np.mean(values)) if values else np.nan for metric, values in known.items()}
    return means | {f"{metric}/{name}": value for metric, scores in each.items() for name, value in scores.items()}


def score_folder(predictor: Predictor, inputs: Inputs, folder: Path, control: Control) -> Iterator[Scored | str]:
    labelled, previous = find_labelled_set(folder), None
    yield from labelled.problems
    for case in in_channel_order(labelled, inputs.contrasts):
        try:
            example = read_example(case, len(inputs.contrasts), inputs.labels)
            outputs = result_of(predictor.predict(Case(case.name, tuple(example.channels)), control)).outputs
        except UserError as error:
            yield str(error)
            continue
        scan = example.channels[-1]
        order = AxisOrder.ras(scan)
        image, found, truth = map(order.view, (scan.voxels, outputs["labels"].voxels, example.labels))
        spacing, baseline = scan.spacing[list(order.axes)], dict[str, float]()
        if previous is not None:
            stretch = [np.linspace(0, old - 1, new) for old, new in zip(previous.shape, truth.shape, strict=True)]
            scores = label_scores(along_axes(previous, stretch, nearest=True), truth, inputs, spacing)
            baseline = {name: scores[name] for name in ("dice", "hd95")}
        previous = truth
        yield Scored(
            case.name,
            label_scores(found, truth, inputs, spacing),
            baseline,
            outputs,
            comparison(image, found, truth, spacing),
        )
