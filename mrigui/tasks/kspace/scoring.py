"""Scoring a reconstruction against fully sampled scans, on a test folder and during training."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.evaluation import mean_scores
from mrigui.engine.events import PictureRow
from mrigui.engine.inference import result_of
from mrigui.engine.recipe import Validation
from mrigui.engine.task import Predictor, Scored
from mrigui.engine.tiled import Tiler
from mrigui.scans.case import Case
from mrigui.scans.datasets.scan_sets import for_testing
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.intensity import filled, nonzero_box, peak_of
from mrigui.scans.measures import quality, spots
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.common import scored_or_left_out, slice_picture
from mrigui.tasks.kspace.data import usable_volumes
from mrigui.tasks.kspace.drawing import Drawn
from mrigui.tasks.kspace.predictor import OUTPUT, image_scores
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.kspace.settings import RawInference
from mrigui.tasks.kspace.simulation import undersampled

_TEST_ACCELERATION = 4.0
_TEST_SLICES = 6
# What is white in a picture, as a share of the peak.
_IMAGE_WHITE = 1.1
_ERROR_WHITE = 0.2
_PREVIEW_ROWS = 3
_DEVIATIONS_FOR_90_PERCENT = 1.645


class Solution(NamedTuple):
    """A network's answer to a validation slice."""

    magnitude: Tensor
    metrics: dict[str, float]
    """The loss, and any further metrics of the task."""


Solver = Callable[[Problem, Tensor], Solution]
"""Solves a problem. It is given the true image too, but only to compute its metrics."""


def validate(slices: list[Drawn], solve: Solver, tiler: Tiler) -> Validation:
    """The mean scores on the validation slices, and pictures of the first few."""
    scores = []
    preview = []
    for drawn in slices:
        tiler.control.check()
        problem = drawn.problem(tiler.device)
        solution = solve(problem, drawn.truth.to(tiler.device) / problem.scale)
        output = (solution.magnitude * problem.scale).cpu().numpy()
        zero_filled = (problem.zero_filled * problem.scale).cpu().numpy()
        truth = drawn.truth.numpy()[None]
        scores.append(solution.metrics | _scores_with_gain(output, zero_filled, truth, peak=1.0))
        preview.append(_comparison(output[0], zero_filled[0], truth[0], peak=1.0))
    return Validation(mean_scores(scores), tuple(preview[:_PREVIEW_ROWS]))


def score_folder(
    predictor_for: Callable[[RawInference], Predictor],
    folder: Path,
    settings: RawInference,
    controls: Mapping[str, str],
    control: Control,
) -> Iterator[Scored | str]:
    """Undersample, reconstruct and score each scan in a folder, or say in a sentence why it is left out.

    `controls` names further metrics, each of which is the gain with one setting turned off.
    """
    # The predictors get scans that are read and undersampled already.
    reconstructing = settings.model_copy(update={"acceleration": None, "axes": None})
    predictor = predictor_for(reconstructing)
    reduced = {}
    for metric, setting in controls.items():
        reduced[metric] = predictor_for(reconstructing.model_copy(update={setting: False}))
    undersampling = settings.model_copy(update={"acceleration": settings.acceleration or _TEST_ACCELERATION})
    scorer = _Scorer(predictor, reduced, undersampling, control)

    for usable in usable_volumes(for_testing(folder), settings.axes, lambda _: control.check()):
        if isinstance(usable, str):
            yield usable
        else:
            yield scored_or_left_out(usable.volume.name, partial(scorer.score, usable.volume))


@dataclass(frozen=True)
class _Scorer:
    """Scores one model on test scans."""

    predictor: Predictor
    reduced: Mapping[str, Predictor]
    """The same model with one setting turned off, by the name of the metric that gives its gain."""
    undersampling: RawInference
    control: Control

    def score(self, volume: Volume) -> Scored:
        """The model's metrics on one scan, beside those of zero-filling."""
        full = volume if volume.raw else _some_slices(volume)
        scan = undersampled(full, self.undersampling, self.control)
        peak = peak_of(full.voxels)
        outputs = self._outputs(self.predictor, scan)

        def slices_of(image: Volume) -> Array:
            assert scan.raw is not None
            first_frame: Array = scan.raw.slices_of(image.voxels)[0]
            return first_frame

        output = slices_of(outputs[OUTPUT])
        zero_filled = slices_of(scan)
        truth = slices_of(full)
        metrics = _scores_with_gain(output, zero_filled, truth, peak)
        baseline = image_scores(zero_filled, truth, peak)
        for metric, predictor in self.reduced.items():
            reduced_output = slices_of(self._outputs(predictor, scan)[OUTPUT])
            metrics[metric] = quality.psnr(reduced_output, truth, peak) - baseline["psnr"]
        if not volume.raw:
            spacing = np.maximum(full.spacing, volume.spacing)
            metrics["invented_spots"] = spots.invented_spots(outputs[OUTPUT].voxels, full.voxels, spacing, peak)
            baseline["invented_spots"] = spots.invented_spots(scan.voxels, full.voxels, spacing, peak)
            lesions = quality.small_lesions(full.voxels, spacing, peak)
            diseased = undersampled(replace(full, voxels=full.voxels + lesions), self.undersampling, self.control)
            diseased_output = self._outputs(self.predictor, diseased)[OUTPUT]
            metrics["lesion_contrast"] = quality.contrast_kept(diseased_output.voxels, outputs[OUTPUT].voxels, lesions)
            baseline["lesion_contrast"] = quality.contrast_kept(diseased.voxels, scan.voxels, lesions)
        if "uncertainty" in outputs:
            deviations = slices_of(outputs["uncertainty"])
            is_covered = np.abs(output - truth) <= _DEVIATIONS_FOR_90_PERCENT * deviations
            metrics["uncertainty"] = quality.rank_agreement(deviations, output, truth, peak)
            metrics["coverage"] = 100 * float(is_covered[truth > quality.ANATOMY * peak].mean())
        middle = len(truth) // 2
        pictures = _comparison(output[middle], zero_filled[middle], truth[middle], peak)
        scored = Scored(volume.name, metrics, baseline, outputs, pictures, (signature_of(volume),))
        return replace(scored, inputs={"zero-filled": replace(scan, raw=None)}, truth=replace(full, raw=None))

    def _outputs(self, predictor: Predictor, scan: Volume) -> Mapping[str, Volume]:
        return result_of(predictor.predict(Case(scan.name, (scan,)), self.control)).outputs


def _some_slices(volume: Volume) -> Volume:
    """A few evenly spaced slices from the middle half of a magnitude scan."""
    axis = AxisOrder.slices_first(volume).axes[0]
    voxels = np.maximum(filled(volume.frame(0)), 0)
    extent = nonzero_box(voxels)[axis]
    length = extent.stop - extent.start
    step = max(1, length // (2 * _TEST_SLICES))
    first = extent.start + max(0, length - 1 - step * (_TEST_SLICES - 1)) // 2
    chosen = range(first, extent.stop, step)[:_TEST_SLICES]
    affine = volume.affine.copy()
    affine[:3, 3] += first * affine[:3, axis]
    affine[:3, axis] *= step
    return replace(volume, voxels=voxels.take(chosen, axis), affine=affine, header=None)


def _scores_with_gain(output: Array, zero_filled: Array, truth: Array, peak: float) -> dict[str, float]:
    """The `image_scores` of the output, and its gain in PSNR over zero-filling."""
    scores = image_scores(output, truth, peak)
    scores["gain"] = scores["psnr"] - quality.psnr(zero_filled, truth, peak)
    return scores


def _comparison(output: Array, zero_filled: Array, truth: Array, peak: float) -> PictureRow:
    """One slice's pictures, side by side."""
    white = _IMAGE_WHITE * peak
    return {
        "Zero-filled": slice_picture(zero_filled, white),
        "Output": slice_picture(output, white),
        "Target": slice_picture(truth, white),
        "Error": slice_picture(np.abs(output - truth), _ERROR_WHITE * peak),
    }
