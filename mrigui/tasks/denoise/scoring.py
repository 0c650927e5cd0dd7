"""Scoring a denoiser against clean scans."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mrigui.engine.control import Control
from mrigui.engine.events import PictureRow
from mrigui.engine.inference import result_of
from mrigui.engine.task import Predictor, Scored
from mrigui.errors import UserError
from mrigui.physics.noise import add_rician
from mrigui.scans.case import Case
from mrigui.scans.datasets.scan_sets import for_testing
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.intensity import filled, peak_of
from mrigui.scans.measures import quality
from mrigui.scans.measures.spots import invented_spots
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.common import WHITE, scored_or_left_out
from mrigui.tasks.denoise.data import middle_picture
from mrigui.tasks.denoise.folders import Example, layout_of, read_examples
from mrigui.tasks.denoise.predictor import OUTPUT
from mrigui.tasks.denoise.settings import TEST_NOISE

_WHITE_ERROR = 0.2
"""The error that a picture shows as white, as a share of the 99th percentile."""


def image_scores(output: Array, noisy: Array, clean: Array, peak: float) -> dict[str, float]:
    """Score an output by its PSNR, its gain in PSNR over the noisy scan, and its SSIM."""
    psnr = quality.psnr(output, clean, peak)
    gain = psnr - quality.psnr(noisy, clean, peak)
    return {"psnr": psnr, "gain": gain, "ssim": quality.ssim(output, clean, peak)}


def comparison(noisy: Array, output: Array, clean: Array, peak: float) -> PictureRow:
    """Draw the middle slice of the input, the output, the target and the error."""
    white = WHITE * peak
    return {
        "Input": middle_picture(noisy, white),
        "Output": middle_picture(output, white),
        "Target": middle_picture(clean, white),
        "Error": middle_picture(np.abs(output - clean), _WHITE_ERROR * peak),
    }


def with_fixed_noise(clean: Array, sigma: float) -> Array:
    """Add Rician noise that is the same every time, so that scores can be compared."""
    generator = torch.Generator().manual_seed(0)
    return add_rician(torch.from_numpy(clean), sigma, generator).numpy()


def score_folder(predictor: Predictor, folder: Path, control: Control) -> Iterator[Scored | str]:
    """Denoise and score each scan in a folder, or say in a sentence why it is left out."""
    scans = for_testing(folder)
    if not layout_of(scans).has_truth:
        raise UserError(f"{folder} has noisy/ but no clean/ beside it, to score against.")
    for example in read_examples(scans, lambda _: control.check()):
        if isinstance(example, str):
            yield example
        else:
            yield scored_or_left_out(example.name, partial(_score, predictor, example, control))


def _score(predictor: Predictor, example: Example, control: Control) -> Scored:
    """Score one scan. It is denoised again with small lesions put in, to see how much of their contrast is kept."""
    scan = example.target
    clean = np.maximum(filled(scan.frame(0)), 0)
    peak = peak_of(clean)

    def measured(change: Array) -> Array:
        """The noisy scan of the anatomy plus `change`, with the same noise every time."""
        if example.noisy:
            return np.asarray(filled(example.noisy.frame(0)) + change)
        return with_fixed_noise(clean + change, TEST_NOISE * peak)

    def denoised(voxels: Array) -> Volume:
        job = Case(example.name, (replace(scan, voxels=voxels),))
        return result_of(predictor.predict(job, control)).outputs[OUTPUT]

    lesions = quality.small_lesions(clean, scan.spacing, peak)
    noisy = measured(np.zeros_like(clean))
    result = denoised(noisy)
    contrast_kept = quality.contrast_kept(denoised(measured(lesions)).voxels, result.voxels, lesions)

    order = AxisOrder.slices_first(scan)
    output = order.view(result.voxels)
    before = order.view(noisy)
    target = order.view(clean)
    scores = image_scores(output, before, target, peak) | {"lesion_contrast": contrast_kept}
    baseline = {"psnr": quality.psnr(before, target, peak), "ssim": quality.ssim(before, target, peak)}
    scores["invented_spots"] = invented_spots(result.voxels, clean, scan.spacing, peak)
    baseline["invented_spots"] = invented_spots(noisy, clean, scan.spacing, peak)
    picture = comparison(before, output, target, peak)
    inputs = {"noisy": replace(scan, voxels=noisy)}
    truth = replace(scan, voxels=clean)
    signatures = (signature_of(scan),)
    return Scored(example.name, scores, baseline, {OUTPUT: result}, picture, signatures, inputs=inputs, truth=truth)
