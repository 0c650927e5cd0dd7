"""Turning a batch of patches into what the network is shown and should give, on the device."""

from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.engine.recipe import Batch
from mrigui.physics.draws import Draws, smooth_field
from mrigui.physics.scanner_noise import imaged, measure, plain_scanner, random_scanner, uneven
from mrigui.tasks.denoise.settings import DenoiseShape, DenoiseTraining
from mrigui.tasks.lesions import random_lesions
from mrigui.tasks.variation import varied

_MASKED_SHARE = 0.15
"""The share of patches whose air is zeroed, noise and all, as is done to many scans after they are measured."""
_AIR = 0.02
_FLAT_LESION_SHARE = 0.25
_PAIR_BRIGHTNESS = (0.7, 1.3)

# Deviations of the errors that an estimate of the noise has. Those of the level are of its logarithm.
_LEVEL_ERROR = 0.05
_MAP_ERROR = 0.06
_CORRELATION_ERROR = 0.03


class Lesson(NamedTuple):
    """A batch to learn from. Patches are (batch, slices, rows, columns), and a sigma broadcasts over them."""

    noisy: Tensor
    clean: Tensor
    lesions: Tensor
    """What lesions add to `clean`."""
    sigma: Tensor
    told_sigma: Tensor
    told_correlation: Tensor


def simulated_lesson(batch: Batch, settings: DenoiseTraining, shape: DenoiseShape) -> Lesson:
    """Vary clean patches, put lesions in, and scan them with noise."""
    anatomy = varied(batch["clean"].float())
    lesions = random_lesions(anatomy, settings.lesion_share, _FLAT_LESION_SHARE)
    draws = Draws.for_each(anatomy)
    sigma = draws.uniform(settings.noise_min / 100, settings.noise_max / 100)
    is_white = shape.noise == "white"
    scanner = plain_scanner(anatomy) if is_white else random_scanner(anatomy)
    noisy, clean, level, correlation = measure(
        anatomy + lesions, sigma if is_white else uneven(sigma, anatomy), scanner
    )

    is_masked = draws.chance(_MASKED_SHARE) & (clean < _AIR)
    is_kept = batch["present"][..., None, None] & ~is_masked
    level_error = draws.normal(_LEVEL_ERROR) + _MAP_ERROR * smooth_field(level)
    return Lesson(
        noisy=noisy * is_kept,
        clean=clean * is_kept,
        lesions=imaged(lesions, scanner),
        sigma=level,
        told_sigma=level if is_white else level * level_error.exp(),
        told_correlation=correlation + _CORRELATION_ERROR * torch.randn_like(correlation),
    )


def paired_lesson(batch: Batch) -> Lesson:
    """Give measured pairs a random brightness."""
    brightness = Draws.for_each(batch["clean"]).uniform(*_PAIR_BRIGHTNESS)
    clean = brightness * batch["clean"]
    noisy = brightness * batch["noisy"] * batch["present"][..., None, None]
    sigma = (brightness * batch["sigma"]).expand(-1, -1, *clean.shape[2:])
    return Lesson(noisy, clean, torch.zeros_like(clean), sigma, sigma, batch["correlation"])
