"""Trilinear interpolation of volumes at scattered points. Points run from -1 to 1 between a volume's outer faces."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_MOST_PARTS = 8


def are_inside(points: Tensor) -> Tensor:
    """Whether points (..., 3) lie between the volume's faces."""
    return points.abs().amax(-1) <= 1


def values_at(volume: Tensor, points: Tensor) -> Tensor:
    """Interpolate one volume (x, y, z) at points (..., 3). Past an edge, its value holds."""
    # A CPU's threads share out only the batch.
    parts = math.gcd(points.shape[:-1].numel(), _MOST_PARTS) if points.is_cpu else 1
    grid = points.reshape(parts, 1, 1, -1, 3)
    volumes = volume.permute(2, 1, 0).expand(parts, 1, -1, -1, -1)  # torch lists the last axis first
    values = functional.grid_sample(volumes, grid, padding_mode="border", align_corners=False)
    return values.view(points.shape[:-1])


def channels_at(volumes: Tensor, points: Tensor) -> Tensor:
    """Interpolate volumes (batch, channel, x, y, z) at points (batch, point, 3), giving (batch, point, channel).

    Past an edge, its value holds. Each point is a weighted sum of eight rows of channels, which on a CPU is several
    times as fast as `grid_sample`, above all for the gradient.
    """
    batch, channels, *shape = volumes.shape
    # The eight corners lie along the first axis, which doubles with each axis in space.
    rows = torch.arange(batch, device=points.device, dtype=torch.int32).view(1, batch, 1)
    weights = points.new_ones(1, 1, 1)
    for along, size in zip(points.unbind(-1), shape, strict=True):
        position = ((along + 1) * (size / 2) - 0.5).clamp(0, size - 1)
        below = position.detach().floor()
        share_above = position - below
        rows = torch.cat([rows * size + below.int(), rows * size + (below.int() + 1).clamp(max=size - 1)])
        weights = torch.cat([weights * (1 - share_above), weights * share_above])
    table = volumes.movedim(1, -1).reshape(-1, channels).float()
    sums = functional.embedding_bag(rows.flatten(1).T, table, mode="sum", per_sample_weights=weights.flatten(1).T)
    return sums.view(batch, -1, channels)
