"""Varying training patches on the device, so that a few scans stand for many.

Patches are (batch, slices, side, side), from scans that are scaled to a 99th percentile of 1.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.physics.fields import Dice, shading_field

_ROTATED_SHARE = 0.4
"""Interpolation smooths a patch's finest texture, so the others are only mirrored."""
_FIELD_OF_VIEW = (0.85, 1.45)
"""How much of the scan a rotated patch shows. Most are shrunk, which makes up for that smoothing."""
_GAMMA = (0.7, 1.4)
_BRIGHTNESS = (0.6, 1.35)
_WAVY_SHARE = 0.35
_MOST_SHADING = 0.15


def varied(patches: Tensor) -> Tensor:
    """Give each patch a random orientation and contrast."""
    return with_random_contrast(rotated(mirrored(patches)))


def mirrored(patches: Tensor) -> Tensor:
    """Flip each patch along random axes, and transpose half of them."""
    dice = Dice.for_each(patches)
    for axis in (1, 2, 3):
        patches = torch.where(dice.chance(0.5), patches.flip(axis), patches)
    return torch.where(dice.chance(0.5), patches.mT, patches)


def rotated(patches: Tensor) -> Tensor:
    """Rotate and zoom some of the patches in their plane. What comes into view is their mirror image."""
    dice = Dice((len(patches), 1, 1), patches.device)
    angle = dice.uniform(0, math.pi / 2)
    places = torch.linspace(-1, 1, patches.shape[-1], device=patches.device)
    field_of_view = dice.log_uniform(*_FIELD_OF_VIEW)
    columns = field_of_view * places
    rows = columns.mT
    grid = torch.stack([angle.cos() * columns - angle.sin() * rows, angle.sin() * columns + angle.cos() * rows], -1)
    resampled = functional.grid_sample(patches, grid, "bicubic", "reflection", align_corners=True)
    return torch.where(dice.chance(_ROTATED_SHARE)[..., None], resampled, patches)


def with_random_contrast(patches: Tensor) -> Tensor:
    """Bend the grey scale, and shade the patch. A wave in the scale can change the order of the tissues."""
    dice = Dice.for_each(patches)
    # The power is many times slower on zeros.
    bent = patches.clamp(min=1e-12) ** dice.log_uniform(*_GAMMA)
    wave_number = math.pi * dice.uniform(1, 3)
    wave_slope = dice.uniform(-1, 1.5) * dice.chance(_WAVY_SHARE)
    bent = bent + wave_slope / wave_number * torch.sin(wave_number * bent)
    shading = (dice.uniform(0, _MOST_SHADING) * shading_field(patches)).exp()
    return dice.uniform(*_BRIGHTNESS) * shading * bent
