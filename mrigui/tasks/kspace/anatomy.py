"""Varying training slices on the device: their pose, their contrast, and small lesions.

Images are magnitudes as (batch, side, side), with a 99th percentile near 1.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.physics.fields import Dice, box_blurred, smooth_fields

LESION_CELL = 32
"""Each square of this side holds one large lesion at most, so an image's side must be a multiple of it."""
TISSUE_LEVEL = 0.08

# Interpolation smooths an image, so some slices keep their own pixels.
_UNTOUCHED_SHARE = 0.5
_ZOOMS = (0.8, 1.25)
_FITTED_WIDTHS = (0.85, 1.2)
_MOST_TILT = 0.35
_MOST_SHIFT = 0.05

_GAMMAS = (0.7, 1.4)
_CURVED_SHARE = 0.4
_CURVE_WAVES = 3
_MOST_CURVE = 0.35
_MOST_SHADING = 0.2

_DISEASED_SHARE = 0.7
_MOST_CELLS_WITH_LESION = 0.6
_MOST_DARKENING = 0.9


class _LesionKind(NamedTuple):
    """The size and the contrast of lesions, and the side of the squares that each hold one at most."""

    cell: int
    radii: tuple[float, float]
    contrasts: tuple[float, float]


_LARGE = _LesionKind(LESION_CELL, radii=(2.2, 4.5), contrasts=(0.1, 0.6))
# These are the ones that fade. Many of them with a modest weight give a steadier gradient than a few with a great one.
_SMALL = _LesionKind(LESION_CELL // 2, radii=(1.0, 2.2), contrasts=(0.1, 0.5))


class Diseased(NamedTuple):
    """Images with lesions, and how much of each pixel a small lesion fills, from 0 to 1."""

    images: Tensor
    lesions: Tensor


def varied(slices: Tensor, extents: Tensor, fit_share: float) -> Tensor:
    """The slices in a random pose and contrast.

    `extents` is each slice's longer side as a share of the canvas, as (batch, 1, 1). `fit_share` of the slices are
    zoomed to about fill the canvas, as a planned field of view does.
    """
    return _recoloured(_posed(slices.float(), extents, fit_share))


def _posed(slices: Tensor, extents: Tensor, fit_share: float) -> Tensor:
    """The slices mirrored, transposed and shifted, and some also zoomed and tilted."""
    dice = Dice.for_each(slices)
    side = slices.shape[-1]
    fitted = dice.chance(fit_share)
    untouched = dice.chance(_UNTOUCHED_SHARE) & ~fitted
    zoom = torch.where(fitted, dice.uniform(*_FITTED_WIDTHS) / extents, dice.log_uniform(*_ZOOMS))
    zoom = torch.where(untouched, 1, zoom)
    tilt = torch.where(untouched, 0, dice.uniform(-_MOST_TILT, _MOST_TILT))
    angle = tilt + math.pi / 2 * dice.chance(0.5)

    def shifted_and_mirrored(pixels: Tensor) -> Tensor:
        shift = (side * dice.uniform(-_MOST_SHIFT, _MOST_SHIFT)).round()
        return (pixels + shift) * dice.sign() / (zoom * side / 2)

    pixels = torch.arange(side, device=slices.device) - (side - 1) / 2
    down = shifted_and_mirrored(pixels[:, None])
    across = shifted_and_mirrored(pixels)
    grid = torch.stack([angle.cos() * across - angle.sin() * down, angle.sin() * across + angle.cos() * down], -1)
    return functional.grid_sample(slices[:, None], grid, mode="bicubic", align_corners=False)[:, 0].clamp(min=0)


def _recoloured(images: Tensor) -> Tensor:
    """The images under a random grey scale, which may reorder the tissues but keeps air dark, and smooth shading."""
    dice = Dice.for_each(images)
    images = images ** dice.log_uniform(*_GAMMAS)
    strength = dice.chance(_CURVED_SHARE) * dice.uniform(0, _MOST_CURVE)
    log_gain = dice.uniform(0, _MOST_SHADING) * smooth_fields(images, 4)
    for wave in range(1, _CURVE_WAVES + 1):
        log_gain = log_gain + strength / wave * dice.normal() * torch.sin(math.pi * wave * images + dice.angle())
    return images * log_gain.exp()


def with_lesions(images: Tensor, size: float = 1.0) -> Diseased:
    """Put bright and dark ellipses into the tissue of most images. `size` scales their radii."""
    in_tissue = box_blurred(images, 5) > 2 * TISSUE_LEVEL
    _, large_change = _lesions(images, _LARGE, size)
    small_shapes, small_change = _lesions(images, _SMALL, size)
    change = torch.maximum((large_change + small_change) * in_tissue, -_MOST_DARKENING * images)
    return Diseased(images + change, small_shapes * in_tissue)


def _lesions(images: Tensor, kind: _LesionKind, size: float) -> tuple[Tensor, Tensor]:
    """Draw lesions of one kind for these images: their shapes from 0 to 1, and what they add."""
    batch, side, _ = images.shape
    cells = side // kind.cell
    per_image = Dice((batch, 1, 1, 1, 1), images.device)
    per_cell = Dice((batch, cells, 1, cells, 1), images.device)
    density = per_image.chance(_DISEASED_SHARE) * per_image.uniform(0, _MOST_CELLS_WITH_LESION)
    shapes = _ellipses(per_cell, kind, size) * (per_cell.uniform(0, 1) < density)
    contrasts = per_cell.sign() * per_cell.log_uniform(*kind.contrasts)
    return shapes.reshape(images.shape), (shapes * contrasts).reshape(images.shape)


def _ellipses(per_cell: Dice, kind: _LesionKind, size: float) -> Tensor:
    """One ellipse in each cell, with a sharp or a soft edge, as (batch, cell, row, cell, column) from 0 to 1."""
    pixels = torch.arange(kind.cell, device=per_cell.device) - (kind.cell - 1) / 2
    reach = kind.cell / 4
    down = pixels.view(-1, 1, 1) + per_cell.uniform(-reach, reach)
    across = pixels + per_cell.uniform(-reach, reach)
    angle = per_cell.angle()
    stretch = per_cell.log_uniform(1, 1.4)
    along = (angle.cos() * across + angle.sin() * down) / stretch
    sideways = (angle.cos() * down - angle.sin() * across) * stretch
    depth = size * per_cell.log_uniform(*kind.radii) - torch.hypot(along, sideways)
    return (0.5 + depth / per_cell.log_uniform(0.3, 2.0)).clamp(0, 1)
