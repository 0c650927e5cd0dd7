"""Scoring a brain's labels against true ones."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mrigui.engine.control import Control
from mrigui.engine.inference import result_of
from mrigui.engine.task import Predictor, Scored
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.datasets.scan_sets import for_testing
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.freesurfer import NAMES
from mrigui.scans.intensity import slab_regions
from mrigui.scans.measures.overlap import dice
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.atlas import Atlas, priors_at
from mrigui.tasks.brain.classes import CLASS_OF_NUMBER, IGNORED, NUMBER_TABLE, NUMBERS, SIDE_OF_NUMBER, Class
from mrigui.tasks.brain.reading import labelled_scans_in
from mrigui.tasks.label_pictures import comparison


def score_folder(predictor: Predictor, atlas: Atlas, folder: Path, control: Control) -> Iterator[Scored | str]:
    """Label and score each scan in a folder, or say in a sentence why it is left out."""
    is_empty = True
    for found in labelled_scans_in(for_testing(folder), lambda _: control.check()):
        is_empty = False
        if isinstance(found, str):
            yield found
            continue
        assert found.scan is not None
        try:
            yield _scored(found.entry.name, found.scan, found.labels, predictor, atlas, control)
        except UserError as error:
            yield str(error)
    if is_empty:
        raise UserError(
            f"{folder} needs scans in images/, and their label maps under the same names in labels/. "
            "BIDS, a folder for each case or a manifest will do too."
        )


def label_scores(predicted: Array, true_numbers: Array) -> dict[str, float]:
    """Score the structures that the true map has: `dice` is the mean, and `dice/NAME` each one's own.

    The fluid is left out, since FreeSurfer's own maps give its number only to a few cisterns.
    """
    is_scored = (CLASS_OF_NUMBER[true_numbers] != IGNORED) & ((predicted > 0) | (true_numbers > 0))
    found = predicted[is_scored]
    truth = _as_labelled(true_numbers[is_scored])
    present = [number for number in np.unique(truth).tolist() if number and number not in NUMBERS[Class.FLUID]]
    scores = {f"dice/{NAMES[number]}": dice(found == number, truth == number) for number in present}
    return {"dice": float(np.mean(list(scores.values()))) if scores else np.nan, **scores}


def _scored(name: str, scan: Volume, labels: Volume, predictor: Predictor, atlas: Atlas, control: Control) -> Scored:
    result = result_of(predictor.predict(Case(name, (scan,)), control))
    predicted = result.outputs["labels"].voxels
    by_atlas = _by_atlas(scan, np.array(result.found["to_atlas"]), atlas)
    baseline = {"dice": label_scores(by_atlas, labels.voxels)["dice"]}
    order = AxisOrder.ras(scan)
    true_labels = _as_labelled(labels.voxels)
    views = [order.view(voxels) for voxels in (scan.voxels, predicted, true_labels)]
    picture = comparison(views[0], views[1], views[2], scan.spacing[list(order.axes)], NAMES)
    scores = label_scores(predicted, labels.voxels)
    scored = Scored(name, scores, baseline, result.outputs, picture, (signature_of(scan),))
    truth = replace(result.outputs["labels"], voxels=true_labels, origin=scan.origin)
    unscored = CLASS_OF_NUMBER[labels.voxels] == IGNORED
    return replace(scored, inputs={"scan": scan}, truth=truth, unscored=unscored)


def _as_labelled(numbers: Array) -> Array:
    """Reduce any of FreeSurfer's numbers to those that a model gives, such as a parcel to its side's cortex."""
    return np.asarray(NUMBER_TABLE[CLASS_OF_NUMBER[numbers].clip(0), SIDE_OF_NUMBER[numbers] % 2])


def _by_atlas(scan: Volume, to_atlas: Array, atlas: Atlas) -> Array:
    """Give each voxel the label that is likeliest at its place."""
    numbers = np.zeros(scan.shape, np.uint16)
    for slab in slab_regions(scan.shape, 0):
        indices = np.moveaxis(np.mgrid[slab], 0, -1)
        positions = scan.to_world(indices) @ to_atlas[:3, :3].T + to_atlas[:3, 3]
        classes = priors_at(atlas.probabilities, torch.from_numpy(positions).float()).argmax(-1).numpy()
        numbers[slab] = NUMBER_TABLE[classes, (positions[..., 0] > 0).astype(int)]
    return numbers
