"""Turning a batch of patches into what the network is shown and should give, on the device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.engine.recipe import Batch
from mrigui.networks.denoiser import slab_of
from mrigui.physics.fields import Dice, shading_field
from mrigui.physics.scanner_noise import correlated, imaged, measure, plain_scanner, random_scanner, uneven
from mrigui.tasks.denoise.folders import Layout
from mrigui.tasks.denoise.settings import DenoiseShape, DenoiseTraining
from mrigui.tasks.lesions import random_lesions
from mrigui.tasks.variation import varied

_MASKED_SHARE = 0.15
"""The share of patches whose air is zeroed, noise and all, as is done to many scans after they are measured."""
_AIR = 0.02
_FLAT_LESION_SHARE = 0.25
_PAIR_BRIGHTNESS = (0.7, 1.3)
_RECORRUPTION = 0.5
"""The noise that is added to a noisy scan, over its own. Less would leave the target too noisy to learn from."""
RECORRUPTED_LEVEL = math.hypot(1, _RECORRUPTION)
"""By this factor, `recorrupted` raises the input's noise."""

# Deviations of the errors that an estimate of the noise has. Those of the level are of its logarithm.
_LEVEL_ERROR = 0.05
_MAP_ERROR = 0.06
_CORRELATION_ERROR = 0.03


class Lesson(NamedTuple):
    """A batch to learn from. Patches are (batch, slices, rows, columns), and a sigma broadcasts over them."""

    noisy: Tensor
    target: Tensor
    lesions: Tensor
    """What lesions add to `target`."""
    sigma: Tensor
    told_sigma: Tensor
    told_correlation: Tensor


def simulated_lesson(batch: Batch, settings: DenoiseTraining, shape: DenoiseShape) -> Lesson:
    """Vary clean patches, put lesions in, and scan them with noise."""
    anatomy = varied(batch["clean"].float())
    lesions = random_lesions(anatomy, settings.lesion_share, _FLAT_LESION_SHARE)
    dice = Dice.for_each(anatomy)
    sigma = dice.uniform(settings.noise_min / 100, settings.noise_max / 100)
    is_white = shape.noise == "white"
    scanner = plain_scanner(anatomy) if is_white else random_scanner(anatomy)
    noisy, clean, level, correlation = measure(
        anatomy + lesions, sigma if is_white else uneven(sigma, anatomy), scanner
    )

    is_masked = dice.chance(_MASKED_SHARE) & (clean < _AIR)
    is_kept = batch["present"][..., None, None] & ~is_masked
    level_error = _LEVEL_ERROR * dice.normal() + _MAP_ERROR * shading_field(level)
    return Lesson(
        noisy=noisy * is_kept,
        target=clean * is_kept,
        lesions=imaged(lesions, scanner),
        sigma=level,
        told_sigma=level if is_white else level * level_error.exp(),
        told_correlation=correlation + _CORRELATION_ERROR * torch.randn_like(correlation),
    )


def measured_lesson(batch: Batch, settings: DenoiseTraining, layout: Layout) -> Lesson:
    """Give patches with measured noise a random brightness. Unless they have clean partners, put lesions in."""
    brightness = Dice.for_each(batch["target"]).uniform(*_PAIR_BRIGHTNESS)
    target = brightness * batch["target"]
    level = brightness * batch["level"]
    if layout is Layout.NOISY:
        noisy, target = recorrupted(target, level * correlated(torch.randn_like(target), batch["correlation"]))
        level = RECORRUPTED_LEVEL * level
    else:
        noisy = brightness * batch["noisy"]
    lesions = random_lesions(noisy, 0 if layout is Layout.PAIRS else settings.lesion_share, _FLAT_LESION_SHARE)
    noisy = (noisy + lesions) * batch["present"][..., None, None]
    sigma = slab_of(level, 1)
    return Lesson(noisy, target + lesions, lesions, sigma, sigma, batch["correlation"])


def recorrupted(noisy: Tensor, more_noise: Tensor) -> tuple[Tensor, Tensor]:
    """Make an input and a target, whose noises are independent, from one noisy scan and more noise like its own.

        input = noisy + a · more_noise,  target = noisy − more_noise / a

    See Pang et al., "Recorrupted-to-Recorrupted" (2021). Masked voxels stay zero.
    """
    more_noise = more_noise * (noisy != 0)
    return noisy + _RECORRUPTION * more_noise, noisy - more_noise / _RECORRUPTION
