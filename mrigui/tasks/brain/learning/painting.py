"""Making scans of a batch of patches, on the training device.

A patch has these entries, each with the batch as its first axis:

    centre (3)               where its middle lies in the atlas's space
    tissues (x, y, z)        the tissue of each voxel
    scan (x, y, z)           the real scan's intensities, if `is_real`
    is_pasted (x, y, z)      the lesions that are not the head's own
    levels, grains, rim      the drawn `Contrast`
    stripping                0 to keep the skull; else higher values strip closer to the brain
    slicing (3, side, side)  the resolution along each axis
    scanned (3, side)        1 for the planes inside the field of view
"""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.hardware.devices import constant
from mrigui.engine.recipe import Batch
from mrigui.tasks.brain.atlas import VOXEL_MM
from mrigui.tasks.brain.classes import (
    BRAIN,
    CHOROID_PLEXUS,
    CLASS_OF_TISSUE,
    IGNORED,
    TISSUE_COUNT,
    UNKNOWN,
    VENTRICLES,
    Class,
)
from mrigui.tasks.brain.learning.slicing import gaussian_matrix

_SOFT_EDGED = (Class.THALAMUS, Class.PALLIDUM, Class.VENTRAL_DIENCEPHALON, Class.CEREBELLAR_WHITE_MATTER, Class.LESION)
"""Structures that fade into their neighbours, where a label map has a sharp edge."""
_SOLID = tuple(each for each in BRAIN if each not in VENTRICLES)
_SOFTENING_VOXELS = 1.3
_PASTED_EDGE_VOXELS = 0.9
_FRONTAL_HORN_Y_MM = 16.0
_ATRIUM_Y_MM = -42.0
_GAIN_ERROR = 0.05
_UNGUIDED_GAIN_ERROR = 0.25
"""Before a scan is placed, its tissue level is only guessed."""


class Painted(NamedTuple):
    """Scans (batch, x, y, z) with their tissue level near 1, and the class of each voxel."""

    scans: Tensor
    classes: Tensor


def painted(batch: Batch) -> Painted:
    """Paint each patch's tissues, or take its real scan, and degrade that as a scanner would."""
    tissues = batch["tissues"].long()
    is_real = _each(batch["is_real"])
    scans = torch.lerp(_ideal(tissues, batch), _with_pasted_lesions(batch), is_real)
    scans = scans * (_random(scans, 0, 0.09) * _smooth_noise(scans, 3)).exp()
    noise = torch.randn_like(scans)
    scans = _filtered(scans + _random(scans, 0, 1).square() * (0.16 - 0.11 * is_real) * noise, batch["slicing"])
    # Some noise is added last, since not every scan was interpolated after it was measured.
    scans = (scans + _random(scans, 0, 1).square() * 0.04 * noise.flip(1)).abs()
    gain_error = torch.lerp(
        constant(_UNGUIDED_GAIN_ERROR, scans), constant(_GAIN_ERROR, scans), _each(batch["is_guided"])
    )
    gamma = _random(scans, 0.85, 1.2)
    scans = (gamma * scans.clamp(min=1e-3).log() + gain_error * torch.randn_like(gain_error)).exp()

    classes = _looked_up(constant(CLASS_OF_TISSUE, tissues), tissues)
    in_brain = _is_one_of([*BRAIN, CHOROID_PLEXUS, UNKNOWN], tissues)
    is_kept = (_blurred(in_brain, 2.0) >= _each(batch["stripping"])) | (in_brain > 0)
    x, y, z = batch["scanned"].unbind(1)
    is_scanned = x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :] > 0
    classes = classes.where(is_kept, Class.BACKGROUND).where(is_scanned, IGNORED)
    return Painted(scans * (is_kept & is_scanned), classes)


def _ideal(tissues: Tensor, batch: Batch) -> Tensor:
    """The scans that a perfect scanner would make: each tissue with its level and texture."""
    scans = _looked_up(batch["levels"], tissues)
    side = scans.shape[-1]
    texture = _smooth_noise(scans, side // 8) + _smooth_noise(scans, side // 3)
    scans = scans + _looked_up(batch["grains"], tissues) * texture.tanh()

    is_solid = _is_one_of(_SOLID, tissues)
    softened = _blurred(scans * is_solid, _SOFTENING_VOXELS) / _blurred(is_solid, _SOFTENING_VOXELS).clamp(min=0.01)
    near_soft_edge = (3 * _blurred(_is_one_of(_SOFT_EDGED, tissues), _SOFTENING_VOXELS)).clamp(max=1)
    scans = torch.lerp(scans, softened, near_soft_edge * is_solid * _random(scans, 0, 1))

    # Healthy ventricles have a thin bright lining on FLAIR, which must not be called a lesion.
    by_ventricle = (3 * _blurred(_is_one_of([Class.LATERAL_VENTRICLE], tissues), 1.0)).clamp(max=1)
    unevenness = 1 + 0.6 * _smooth_noise(scans, 4).tanh()
    lining = torch.maximum(by_ventricle * is_solid, normal_caps(tissues, batch["centre"]))
    return scans + _each(batch["rim"]) * lining * unevenness


def normal_caps(tissues: Tensor, centres: Tensor) -> Tensor:
    """Where healthy white matter is bright on FLAIR, from 0 to 1: ahead of the frontal horns, and behind the atria."""
    side = tissues.shape[-1]
    along = VOXEL_MM * (torch.arange(side, device=tissues.device) - (side - 1) / 2)
    y = (centres[:, 1:2] + along)[:, None, :, None]
    ventricles = _is_one_of([Class.LATERAL_VENTRICLE], tissues)
    frontal = _trail(ventricles * (y > _FRONTAL_HORN_Y_MM), _random(ventricles, 0.5, 3.5), 1.2)
    occipital = _trail(ventricles * (y < _ATRIUM_Y_MM), _random(ventricles, -14, -3), 2.0)
    caps = _random(ventricles, 0.5, 1.1) * (4 * frontal).tanh()
    caps += _random(ventricles, 0.1, 0.8) * (8 * occipital).tanh()
    return caps * _is_one_of([Class.WHITE_MATTER], tissues)


def _trail(volumes: Tensor, lengths: Tensor, sigma: float) -> Tensor:
    """Blur volumes, and smear each forwards by an exponential of so many voxels, or backwards if that is negative."""
    side = volumes.shape[-1]
    positions = torch.arange(side, device=volumes.device)
    lengths = lengths.view(-1, 1, 1)
    distances = (positions[:, None] - positions) / lengths
    # The cut at five lengths avoids tiny numbers, which slow a CPU down.
    smearing = (-distances.clamp(0, 5)).exp() * (distances >= 0) * (distances < 5)
    smearing = smearing / smearing[:, side // 2, None].sum(-1, keepdim=True)
    return smearing[:, None] @ _blurred(volumes, sigma)


def _with_pasted_lesions(batch: Batch) -> Tensor:
    """The real scans, made brighter or darker where lesions are pasted into them."""
    scans = batch["scan"]
    levels = batch["levels"]
    contrast = _each(levels[:, Class.LESION] / levels[:, Class.WHITE_MATTER] - 1)
    unevenness = 1 + 0.3 * _smooth_noise(scans, scans.shape[-1] // 6).tanh()
    return scans * (1 + contrast * unevenness * _blurred(batch["is_pasted"].float(), _PASTED_EDGE_VOXELS))


def _is_one_of(wanted: Collection[int], tissues: Tensor) -> Tensor:
    """1 where the tissue is one of these, and else 0."""
    table = torch.tensor([float(tissue in wanted) for tissue in range(TISSUE_COUNT)])
    return _looked_up(table.to(tissues.device, non_blocking=True), tissues)


def _looked_up(table: Tensor, tissues: Tensor) -> Tensor:
    """Each voxel's entry in a table of tissues. The table may have a row for each patch."""
    return table.expand(len(tissues), -1).gather(1, tissues.flatten(1)).view_as(tissues)


def _each(values: Tensor) -> Tensor:
    """One value for each patch, shaped to multiply its voxels."""
    return values.view(-1, 1, 1, 1)


def _random(like: Tensor, low: float, high: float) -> Tensor:
    """Draw one value for each patch."""
    return _each(low + (high - low) * torch.rand(len(like), device=like.device))


def _smooth_noise(like: Tensor, knots: int) -> Tensor:
    """Draw a random field that is linear between so many knots along each axis."""
    spreading = functional.interpolate(
        torch.eye(knots, device=like.device)[None], like.shape[-1], mode="linear", align_corners=True
    )
    coarse = torch.randn(len(like), knots, knots, knots, device=like.device)
    return _filtered(coarse, spreading.mT.expand(len(like), 3, -1, -1))


def _blurred(volumes: Tensor, sigma: float) -> Tensor:
    matrix = constant(gaussian_matrix(volumes.shape[-1], sigma), volumes)
    return _filtered(volumes, matrix.expand(len(volumes), 3, -1, -1))


def _filtered(volumes: Tensor, matrices: Tensor) -> Tensor:
    """Multiply volumes (batch, x, y, z) along each axis by its matrix, from (batch, axis, output, input)."""
    along_x, along_y, along_z = matrices.unbind(1)
    volumes = (along_x @ volumes.flatten(2)).unflatten(2, volumes.shape[2:])
    volumes = along_y[:, None] @ volumes
    return (volumes.flatten(1, 2) @ along_z.mT).view(*volumes.shape[:3], -1)
