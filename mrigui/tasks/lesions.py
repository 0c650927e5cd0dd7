"""Lesions for training patches on the device, and a loss that teaches a network to keep their contrast.

Patches are (batch, slices, rows, columns), from scans that are scaled to a 99th percentile of 1. One slice will do.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.physics.fields import Dice

_RADIUS = (0.9, 2.6)
_CONTRAST = (0.06, 0.4)
_REACH = 4
_VOXELS_PER_LESION = 2500
_LOWEST_TISSUE = 0.1
_SHARP_SHARE = 0.5
_NEARLY_ZERO = 1e-6


class LesionLoss(NamedTuple):
    """What a batch's lesions have lost."""

    error: Tensor
    """The part of the mean squared error that is lost contrast."""
    contrast_kept: Tensor
    """The share of the contrast that is left, for a curve."""


def random_lesions(patches: Tensor, share: float, flat_share: float = 0.0) -> Tensor:
    """Draw what to add to the patches, so that this share of them has small bright and dark lesions in its tissue.

    The lesions of one patch are of about one size and contrast, so that a loss can tell how well that kind is kept.
    In `flat_share` of the patches, each lesion lies within one slice, as it does where slices are thick.
    """
    batch, *shape = patches.shape
    count = math.ceil(math.prod(shape) / _VOXELS_PER_LESION)
    each_patch = Dice((batch, 1, 1, 1, 1), patches.device)
    each_lesion = Dice((batch, count, 1, 1, 1), patches.device)
    radius = each_patch.log_uniform(*_RADIUS)
    contrast = each_patch.log_uniform(*_CONTRAST) * each_patch.chance(share)
    elongation = each_patch.uniform(0, 0.35)
    off_centre = each_patch.uniform(-0.5, 1).clamp(0, 0.5)
    edge_width = torch.where(each_patch.chance(_SHARP_SHARE), 0.01, each_patch.uniform(0.5, 1.5))

    # Each lesion is drawn in a small cube of its own. Its voxels' places in the flattened patch are built up by axis.
    steps = torch.arange(-_REACH, _REACH + 1, device=patches.device)
    squared_distance = torch.zeros_like(radius)
    places = torch.zeros_like(radius, dtype=torch.long)
    is_in_patch = torch.ones_like(radius, dtype=torch.bool)
    for size, offsets in zip(shape, (steps[:, None, None], steps[:, None], steps), strict=True):
        stretch = (elongation * each_lesion.uniform(-1, 1)).exp()
        squared_distance = squared_distance + ((offsets - off_centre * each_lesion.uniform(-1, 1)) / stretch).square()
        indices = each_lesion.uniform(0, size).long() + offsets
        is_in_patch = is_in_patch & (indices >= 0) & (indices < size)
        places = size * places + indices.clamp(0, size - 1)
    covered = ((radius - squared_distance.sqrt()) / edge_width + 0.5).clamp(0, 1)
    is_in_reach = ~each_patch.chance(flat_share) | (steps[:, None, None] == 0)
    values = contrast * each_lesion.sign() * covered * (is_in_patch & is_in_reach)

    change = patches.new_zeros((batch, math.prod(shape))).scatter_add_(1, places.flatten(1), values.flatten(1))
    return torch.maximum(change.view(patches.shape), -patches) * (patches > _LOWEST_TISSUE)


def lesion_loss(miss: Tensor, lesions: Tensor) -> LesionLoss:
    """Find the part of `miss`, which is an output less its target, that lies along the `lesions` in that target.

        error = Σ over patches of (Σ miss · lesions)² / Σ lesions², divided by the count of voxels

    The least squared error fades whatever is in doubt. Adding this term some times over makes fading dearer, while
    the noise within the lesions averages out of it.
    """
    along_lesions = (miss * lesions).flatten(1).sum(1)
    energy = lesions.square().flatten(1).sum(1) + _NEARLY_ZERO
    error = (along_lesions.square() / energy).sum() / miss.numel()
    # By the root of the energy, neither the faintest lesions nor the brightest decide the share.
    lost_share = (-along_lesions.detach() / energy.sqrt()).sum() / energy.sqrt().sum()
    return LesionLoss(error, 1 - lost_share)
