"""Scanning a batch of magnitude images on the device: their phase, the coils, the matrix and the noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.physics.coils import normalised, rss
from mrigui.physics.fields import Dice, box_blurred, smooth_fields
from mrigui.physics.fourier import central, to_kspace
from mrigui.physics.loops import loop_sensitivities
from mrigui.tasks.kspace.anatomy import TISSUE_LEVEL

# One coil can undo aliasing only where the phase is smooth, and cannot tell fat's phase from it at all.
_ONE_COIL_ROUGH_SHARE = 0.15
_ROUGH_SHARE = 0.6
_FAT_SHARE = 0.5
_BRIGHT_FAT_SHARE = 0.3
_RIM_BLUR = 25
_MOST_FAT_GAIN = 2.0

_MOST_COUPLING = 0.6
_UNSTEADY_SHARE = 0.5
_LINE_JITTERS = (0.002, 0.03)


class Scanned(NamedTuple):
    """Fully sampled k-space, as (batch, coil, readout, phase)."""

    clean: Tensor
    noisy: Tensor
    noise: Tensor
    """The noise's deviation in each real component, as (batch, 1, 1)."""


def scanned(images: Tensor, coils: int, matrix: int, noise_range: Sequence[float]) -> Scanned:
    """Measure (batch, side, side) images on a matrix that may be coarser than they are.

    A coarser matrix keeps the middle of k-space, so edges ring and opposed phases cancel as they do in a scanner.
    `noise_range` is in percent of an intensity of 1.
    """
    if coils == 1:
        coil_images = torch.polar(images, random_phase(images, _ONE_COIL_ROUGH_SHARE))[:, None]
    else:
        coil_images = _seen_by_coils(images, coils)
    clean = central(to_kspace(coil_images), (matrix, matrix)) * (matrix / images.shape[-1])
    noise = Dice.for_each(images).log_uniform(*noise_range) / 100
    if coils == 1:
        return Scanned(clean, clean + noise[:, None] * _white_noise(clean), noise)
    noisy = clean * _unsteadiness(clean) + noise[:, None] * _coupled(_white_noise(clean))
    return Scanned(clean, noisy, noise)


def random_phase(images: Tensor, rough_share: float) -> Tensor:
    """A phase in radians for each (batch, row, column) image.

    It is smooth, as in a spin echo. `rough_share` of the images are gradient echoes, whose phase also follows the
    tissue, and turns quickly in a few places, as it does near air.
    """
    dice = Dice.for_each(images)
    phase = dice.angle() + dice.uniform(0.1, 1.2) * smooth_fields(images, 3)
    phase = phase + dice.chance(0.6) * dice.uniform(0, 1) * smooth_fields(images, 5)

    ripples = torch.sin(dice.uniform(2, 8) * box_blurred(images, 3) + smooth_fields(images, 6))
    rough = dice.uniform(0, 0.4) * ripples
    rough = rough + dice.uniform(0, 0.7) * smooth_fields(images, 9)
    rough = rough + dice.log_uniform(0.01, 0.3) * smooth_fields(images, 14) ** 3
    rough = rough + dice.log_uniform(0.01, 0.2) * smooth_fields(images, 48)
    return phase + dice.chance(rough_share) * dice.uniform(0.3, 1) * rough


def _seen_by_coils(images: Tensor, coils: int) -> Tensor:
    """The complex images of each coil, as (batch, coil, side, side)."""
    dice = Dice.for_each(images)
    fat = _fat(images) * dice.chance(_FAT_SHARE)
    phase = random_phase(images, _ROUGH_SHARE) + dice.angle() * fat + _echo_shift(images)
    sensitivities = loop_sensitivities(len(images), coils, images.shape[-1], images.device)
    # Raw data is brighter near the loops. The training scans have some of that shading already.
    shaded = images * (1 + fat * dice.uniform(0, _MOST_FAT_GAIN - 1)) * rss(sensitivities) ** dice.uniform(0, 0.7)
    shaded = shaded * images.mean((1, 2), keepdim=True) / (shaded.mean((1, 2), keepdim=True) + 1e-12)
    return normalised(sensitivities) * torch.polar(shaded, phase)[:, None]


def _echo_shift(images: Tensor) -> Tensor:
    """The phase ramp of an echo that misses the centre of k-space by a sample or so."""
    dice = Dice.for_each(images)
    turn = torch.linspace(-math.pi, math.pi, images.shape[-1], device=images.device)
    return 0.7 * dice.normal() * turn[:, None] + 0.3 * dice.normal() * turn


def _fat(images: Tensor) -> Tensor:
    """Where fat might be, from 0 to 1: either the brightest tissue, or a rim under the skin."""
    dice = Dice.for_each(images)
    brightest = torch.sigmoid(30 * (images - dice.uniform(0.7, 1.0)))
    tissue = (images > TISSUE_LEVEL).float()
    body = torch.ones_like(images)
    for axis in (1, 2):  # the body is what has tissue on all four sides
        passed = tissue.cumsum(axis)
        body = body * (passed > 0) * (passed < tissue.sum(axis, keepdim=True))
    # The blurred body rises from a half at the skin to 1 deep inside.
    rim = torch.sigmoid(50 * (dice.uniform(0.65, 0.95) - box_blurred(body, _RIM_BLUR)))
    return torch.where(dice.chance(_BRIGHT_FAT_SHARE), brightest, rim)


def _white_noise(like: Tensor) -> Tensor:
    """Complex Gaussian noise with a deviation of 1 in each real component."""
    return torch.view_as_complex(torch.randn((*like.shape, 2), device=like.device))


def _coupled(noise: Tensor) -> Tensor:
    """The noise, shared in part between coils and unequal among them, as it is in a file with no noise scan."""
    batch, coils = noise.shape[:2]
    identity = torch.eye(coils, device=noise.device).expand(batch, -1, -1)
    coupling = Dice.for_each(identity).uniform(0, _MOST_COUPLING)
    mixing = identity + coupling / math.sqrt(2 * coils) * _white_noise(identity)
    mixing = mixing * (1 + coupling.square()).rsqrt()
    return (mixing @ noise.flatten(2)).view(noise.shape)


def _unsteadiness(kspace: Tensor) -> Tensor:
    """A complex gain near 1 for each line. Pulse and breath cause it, and no coil map explains its faint ghosts."""
    dice = Dice.for_each(kspace)
    jitter = dice.chance(_UNSTEADY_SHARE) * dice.log_uniform(*_LINE_JITTERS)
    return 1 + jitter * _white_noise(kspace[:, :1, :1])
