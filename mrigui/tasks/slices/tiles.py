"""Running either network over a scan, tile by tile.

The scan is (slice, row, column), and `peak` is its 99th percentile. The tiles are in its units, and their regions are
those of the new slices.
"""

import math

import torch
from torch import Tensor

from mrigui.engine.tiled import Locate, Tiler, Tiles
from mrigui.networks.reslicers import Fuser, Interpolator
from mrigui.scans.intensity import lowest_of
from mrigui.scans.voxels import Array
from mrigui.tasks.planar import planar_footprint, stacks_of
from mrigui.tasks.slices.geometry import Thinning
from mrigui.tasks.slices.mixing import conditions_of, mixing_of, thin_slices
from mrigui.tasks.slices.settings import Plan

_SHORT_OF_ZERO = 1 - 1e-6
"""Keeps rounding from taking a voxel just below zero."""


def interpolated_tiles(
    network: Interpolator,
    thick: Array,
    peak: float,
    thinning: Thinning,
    plan: Plan,
    tiler: Tiler,
    locate: Locate = None,
) -> Tiles:
    """Split each thick slice into thin ones. A scan with no negative voxel gets none."""
    is_magnitude = lowest_of(thick) == 0
    conditions = torch.tensor(conditions_of(thinning), device=tiler.device)
    mixing = torch.tensor(mixing_of(thinning, plan), device=tiler.device)

    def compute(tile: Tensor) -> Tensor:
        stacks = tile.transpose(0, 1)
        thin = thin_slices(network, stacks, conditions.expand(len(stacks), -1), mixing)
        if is_magnitude and plan.learnt_profile:
            thin = thin.clamp(min=0)
        elif is_magnitude:
            thin = not_below_zero(thin, stacks.narrow(1, network.slices // 2, 1))
        return thin.transpose(0, 1)

    source = stacks_of(thick, peak, network.slices, "edge")
    for (across, *plane), values, done in tiler.run(compute, source, planar_footprint(network), locate):
        region = (slice(thinning.factor * across.start, thinning.factor * across.stop), *plane)
        # The values come as (place within the thick slice, thick slice, row, column).
        in_order = values.swapaxes(0, 1).reshape(-1, *values.shape[2:])
        yield region, peak * in_order, done


def not_below_zero(thin: Tensor, thick: Tensor) -> Tensor:
    """Draw the thin slices towards their thick one until none is negative. Unlike clipping, that keeps their mean."""
    deepest_dip = (thick - thin).amax(1, keepdim=True).clamp(min=1e-12)
    share_kept = (thick / deepest_dip).clamp(max=1) * _SHORT_OF_ZERO
    return thick + (thin - thick) * torch.where(thick < 0, 1, share_kept)


def fused_tiles(network: Fuser, thin: Array, peak: float, tiler: Tiler, locate: Locate = None) -> Tiles:
    """Fuse each two thin slices into a thick one. An odd last slice is paired with itself."""
    pairs = stacks_of(thin, peak, 2, "edge", step=2)
    floor = 0.0 if lowest_of(thin) == 0 else -math.inf

    def compute(tile: Tensor) -> Tensor:
        fused: Tensor = network(tile.transpose(0, 1))
        return fused.clamp(min=floor).transpose(0, 1)

    for region, values, done in tiler.run(compute, pairs, planar_footprint(network), locate):
        yield region, peak * values[0], done
