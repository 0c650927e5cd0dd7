"""Scoring a reconstruction against fully sampled scans, on a test folder and during training."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.evaluation import mean_scores
from mrigui.engine.events import PictureRow
from mrigui.engine.inference import result_of
from mrigui.engine.recipe import Validation
from mrigui.engine.task import Predictor, Scored
from mrigui.engine.tiled import Tiler
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.intensity import filled, nonzero_box, peak_of
from mrigui.scans.measures import quality
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.common import slice_picture
from mrigui.tasks.kspace.data import usable_volumes
from mrigui.tasks.kspace.drawing import Drawn
from mrigui.tasks.kspace.predictor import OUTPUT, image_scores
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.kspace.settings import RawInference
from mrigui.tasks.kspace.simulation import undersampled

TEST_ACCELERATION = 4.0
TEST_SLICES = 6
_ERROR_SCALE = 0.2
_PREVIEW_ROWS = 3


def comparison(zero_filled: Array, output: Array, truth: Array, peak: float) -> PictureRow:
    row = {"Zero-filled": zero_filled, "Output": output, "Target": truth}
    error = slice_picture(np.abs(output - truth), _ERROR_SCALE * peak)
    return {title: slice_picture(image, 1.1 * peak) for title, image in row.items()} | {"Error": error}


def with_gain(output: Array, zero_filled: Array, truth: Array, peak: float) -> dict[str, float]:
    scores = image_scores(output, truth, peak)
    return scores | {"gain": scores["psnr"] - quality.psnr(zero_filled, truth, peak)}


Solver = Callable[[Problem, Tensor], tuple[Tensor, dict[str, float]]]
"""From a problem and its truth, for scores alone: the magnitude, and the loss with any further metrics."""


def validate(slices: list[Drawn], solve: Solver, tiler: Tiler) -> Validation:
    scores, preview = [], []
    for drawn in slices:
        tiler.control.check()
        problem = drawn.problem(tiler.device)
        magnitude, further = solve(problem, drawn.truth.to(tiler.device) / problem.scale)
        output, before = ((image * problem.scale).cpu().numpy() for image in (magnitude, problem.zero_filled))
        truth = drawn.truth.numpy()[None]
        scores.append(further | with_gain(output, before, truth, 1.0))
        preview.append(comparison(before[0], output[0], truth[0], 1.0))
    return Validation(mean_scores(scores), tuple(preview[:_PREVIEW_ROWS]))


def score_folder(
    predictor_for: Callable[[RawInference], Predictor],
    folder: Path,
    settings: RawInference,
    controls: Mapping[str, str],
    control: Control,
) -> Iterator[Scored | str]:
    running = settings.model_copy(update={"acceleration": None, "axes": None})
    predictor = predictor_for(running)
    reduced = {name: predictor_for(running.model_copy(update={setting: False})) for name, setting in controls.items()}
    settings = settings.model_copy(update={"acceleration": settings.acceleration or TEST_ACCELERATION})
    for found in usable_volumes(folder, settings.axes, lambda _: control.check()):
        try:
            yield found if isinstance(found, str) else _score(predictor, reduced, found[1], settings, control)
        except UserError as error:
            yield str(error)


def some_slices(volume: Volume) -> Volume:
    """A few evenly spaced slices from the middle half of a magnitude scan."""
    axis = AxisOrder.slices_first(volume).axes[0]
    voxels = np.maximum(filled(volume.frame(0)), 0)
    extent = nonzero_box(voxels)[axis]
    length = extent.stop - extent.start
    step = max(1, length // (2 * TEST_SLICES))
    first = extent.start + max(0, length - 1 - step * (TEST_SLICES - 1)) // 2
    affine = volume.affine.copy()
    affine[:3, 3] += first * affine[:3, axis]
    affine[:3, axis] *= step
    return replace(
        volume, voxels=voxels.take(range(first, extent.stop, step)[:TEST_SLICES], axis), affine=affine, header=None
    )


def _score(
    predictor: Predictor, reduced: Mapping[str, Predictor], volume: Volume, settings: RawInference, control: Control
) -> Scored:
    def reconstructed(scan: Volume, by: Predictor = predictor) -> dict[str, Volume]:
        return dict(result_of(by.predict(Case(volume.name, (scan,)), control)).outputs)

    full = volume if volume.raw else some_slices(volume)
    scan, peak = undersampled(full, settings, control), peak_of(full.voxels)
    raw = scan.raw
    assert raw is not None
    outputs = reconstructed(scan)
    output, before, truth = (raw.slices_of(each.voxels)[0] for each in (outputs[OUTPUT], scan, full))
    metrics, baseline = with_gain(output, before, truth, peak), image_scores(before, truth, peak)
    for name, other in reduced.items():
        image = raw.slices_of(reconstructed(scan, other)[OUTPUT].voxels)[0]
        metrics[name] = quality.psnr(image, truth, peak) - baseline["psnr"]
    if not volume.raw:
        lesions = quality.small_lesions(full.voxels, np.maximum(full.spacing, volume.spacing), peak)
        changed = undersampled(replace(full, voxels=full.voxels + lesions), settings, control)
        metrics["lesion_contrast"] = quality.contrast_kept(
            reconstructed(changed)[OUTPUT].voxels, outputs[OUTPUT].voxels, lesions
        )
        baseline["lesion_contrast"] = quality.contrast_kept(changed.voxels, scan.voxels, lesions)
    if "uncertainty" in outputs:
        metrics["uncertainty"] = quality.rank_agreement(
            raw.slices_of(outputs["uncertainty"].voxels)[0], output, truth, peak
        )
    middle = len(truth) // 2
    return Scored(
        volume.name, metrics, baseline, outputs, comparison(before[middle], output[middle], truth[middle], peak)
    )
