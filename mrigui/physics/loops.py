"""The sensitivities of random arrays of receive loops, for a batch of slices at once.

At an offset r from a loop of radius a and axis n, the magnetic field is close to

    B = (3 (n·r) r + (2 a² - |r|²) n) / (|r|² + a²)^2.5

which is exact on the axis and far away. A coil sees the part of B that turns about the scanner's main field.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.physics.fields import Dice

# Maps are smooth, so they are computed on a coarse grid. Lengths are in half fields of view.
_GRID = 40
_RING_RADII = (1.0, 1.5)
_LOOP_RADII = (0.3, 0.8)
_MOST_OUT_OF_PLANE = 0.7
_MOST_WAVE_NUMBER = 2.0
_AXIAL_SHARE = 0.6


def loop_sensitivities(batch: int, coils: int, side: int, device: torch.device) -> Tensor:
    """Complex sensitivities as (batch, coil, side, side), at an arbitrary scale.

    The loops lie in an uneven oval around the slice, some above and some below it, and face its middle.
    """
    per_slice = Dice((batch, 1, 1, 1), device)
    per_coil = Dice((batch, coils, 1, 1), device)
    centres = _loop_centres(per_slice, per_coil)
    axes = -centres / centres.norm(dim=0)
    line = torch.linspace(-1, 1, _GRID, device=device)
    down, across = torch.meshgrid(line, line, indexing="ij")
    offsets = torch.stack([down, across, torch.zeros_like(down)])[:, None, None] - centres
    squared_distances = offsets.square().sum(0)
    squared_radii = (per_slice.uniform(*_LOOP_RADII) * per_coil.uniform(0.8, 1.2)).square()
    field = 3 * (axes * offsets).sum(0) * offsets + (2 * squared_radii - squared_distances) * axes
    field = field * (squared_distances + squared_radii) ** -2.5

    # At a high field, the wave takes time to cross the head.
    delay = per_slice.uniform(0, _MOST_WAVE_NUMBER) * squared_distances.sqrt()
    receivers = torch.polar(per_coil.uniform(0.6, 1.4).expand_as(delay), per_coil.angle() + delay)
    coarse = _transverse(field, per_slice) * receivers
    real = functional.interpolate(coarse.real, (side, side), mode="bicubic", align_corners=True)
    imaginary = functional.interpolate(coarse.imag, (side, side), mode="bicubic", align_corners=True)
    return torch.complex(real, imaginary)


def _loop_centres(per_slice: Dice, per_coil: Dice) -> Tensor:
    """Where the loops lie, as (3, batch, coil, 1, 1): down, across, and out of the slice."""
    coils = per_coil.shape[1]
    places = torch.arange(coils, device=per_coil.device).view(-1, 1, 1) + per_coil.uniform(-0.35, 0.35)
    angles = per_slice.angle() + 2 * math.pi * places / coils
    down = per_slice.uniform(*_RING_RADII) * angles.sin()
    across = per_slice.uniform(*_RING_RADII) * angles.cos()
    out_of_plane = per_slice.uniform(0, _MOST_OUT_OF_PLANE) * per_coil.uniform(-1, 1)
    return torch.stack([down, across, out_of_plane])


def _transverse(field: Tensor, per_slice: Dice) -> Tensor:
    """The field's two components across the main field, as one complex number. Most slices are axial."""
    down, across, through = field
    turn = per_slice.angle()
    tilt = torch.where(per_slice.chance(_AXIAL_SHARE), 0, per_slice.angle())
    first = turn.cos() * down + turn.sin() * across
    second = turn.cos() * across - turn.sin() * down
    return torch.complex(first, per_slice.sign() * tilt.cos() * second + tilt.sin() * through)
