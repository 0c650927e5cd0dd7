"""Scoring a denoiser against clean scans."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mrigui.engine.control import Control
from mrigui.engine.events import PictureRow
from mrigui.engine.inference import result_of
from mrigui.engine.task import Predictor, Scored
from mrigui.physics.noise import add_rician
from mrigui.scans.case import Case
from mrigui.scans.intensity import filled, peak_of
from mrigui.scans.measures import quality
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.denoise.data import Example, middle_panel, read_examples
from mrigui.tasks.denoise.predictor import OUTPUT
from mrigui.tasks.denoise.settings import TEST_NOISE

_ERROR_SCALE = 0.2


def image_scores(output: Array, noisy: Array, clean: Array, peak: float) -> dict[str, float]:
    psnr = quality.psnr(output, clean, peak)
    return {"psnr": psnr, "gain": psnr - quality.psnr(noisy, clean, peak), "ssim": quality.ssim(output, clean, peak)}


def comparison(noisy: Array, output: Array, clean: Array, peak: float) -> PictureRow:
    row = {"Input": noisy, "Output": output, "Target": clean}
    error = middle_panel(np.abs(output - clean), _ERROR_SCALE * peak)
    return {title: middle_panel(voxels, 1.1 * peak) for title, voxels in row.items()} | {"Error": error}


def score_folder(predictor: Predictor, folder: Path, control: Control) -> Iterator[Scored | str]:
    for example in read_examples(folder, lambda _: control.check()):
        yield example if isinstance(example, str) else _score(predictor, example, control)


def _score(predictor: Predictor, example: Example, control: Control) -> Scored:
    scan = example.clean
    clean = np.maximum(filled(scan.frame(0)), 0)
    peak = peak_of(clean)

    def measured(change: Array) -> Array:
        """The noisy scan of the anatomy plus `change`, with the same noise every time."""
        if example.noisy:
            return np.asarray(filled(example.noisy.frame(0)) + change)
        return add_rician(torch.from_numpy(clean + change), TEST_NOISE * peak, torch.Generator().manual_seed(0)).numpy()

    def restored(voxels: Array) -> Volume:
        case = Case(example.name, (replace(scan, voxels=voxels),))
        return result_of(predictor.predict(case, control)).outputs[OUTPUT]

    lesions = quality.small_lesions(clean, scan.spacing, peak)
    noisy, noisy_with_lesions = measured(np.zeros_like(clean)), measured(lesions)
    result = restored(noisy)
    output, before, target = map(AxisOrder.slices_first(scan).view, (result.voxels, noisy, clean))
    kept = quality.contrast_kept(restored(noisy_with_lesions).voxels, result.voxels, lesions)
    return Scored(
        example.name,
        image_scores(output, before, target, peak) | {"lesion_contrast": kept},
        {"psnr": quality.psnr(before, target, peak), "ssim": quality.ssim(before, target, peak)},
        {OUTPUT: result},
        comparison(before, output, target, peak),
    )
