"""From scans to a network's input, and from its output back to their grid. Training and inference share this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mrigui.engine.tiling import Source
from mrigui.errors import UserError
from mrigui.scans.intensity import filled, filled_part, nonzero_box, nonzero_statistics
from mrigui.scans.limits import MAX_VOXELS
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.resampling import along_axes
from mrigui.scans.volume import Array, Region, Volume
from mrigui.tasks.segment.blueprint import Inputs, Scaling

_BLUR_REACH = 4.0


@dataclass(frozen=True)
class WorkingGrid:
    """A box of a scan in the model's axis order, at the model's spacing. Its first voxel is the box's first."""

    order: AxisOrder
    box: Region
    step: Array
    """Scan voxels to a working voxel."""

    @property
    def corner(self) -> Array:
        return np.array([part.start for part in self.box])

    @property
    def box_shape(self) -> Array:
        return np.array([part.stop - part.start for part in self.box])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.round((self.box_shape - 1) / self.step + 1).astype(int).tolist())

    def sample(self, cropped: Array, nearest: bool = False) -> Array:
        return along_axes(
            cropped, [np.arange(n) * step for n, step in zip(self.shape, self.step, strict=True)], nearest
        )

    def back(self, part: Region, values: Array) -> tuple[Region, Array]:
        """The scan's voxels that lie in a part of this grid, in working axis order, and `values` interpolated there."""
        region, positions = [], []
        for piece, whole, size, step in zip(part, self.box, self.shape, self.step, strict=True):
            wanted = np.arange(whole.stop - whole.start) / step
            first, last = np.searchsorted(np.minimum(np.floor(wanted + 0.5), size - 1), (piece.start, piece.stop))
            region.append(slice(whole.start + int(first), whole.start + int(last)))
            positions.append(wanted[first:last] - piece.start)
        return tuple(region), along_axes(values, positions)


def order_for(reference: Volume, inputs: Inputs) -> AxisOrder:
    if inputs.orientation is None:
        return AxisOrder((0, 1, 2), (False, False, False), reference.shape)
    return AxisOrder.towards(reference, inputs.orientation)


def prepare(
    channels: Sequence[Array], reference: Volume, inputs: Inputs, box: Region | None = None
) -> tuple[Source, WorkingGrid]:
    """`channels` lie on the grid of `reference`. `box` is in working axis order."""
    order = order_for(reference, inputs)
    views = [order.view(channel) for channel in channels]
    if box is None and inputs.window:
        box = tuple(slice(0, size) for size in views[0].shape)
    elif box is None:
        box = nonzero_box(views)
    own_spacing = reference.spacing[list(order.axes)]
    step = np.array(inputs.spacing) / own_spacing if inputs.spacing else np.ones(3)
    grid = WorkingGrid(order, box, np.where(np.abs(step - 1) < 1e-3, 1, step))
    if np.prod(grid.shape, dtype=float) * len(channels) > MAX_VOXELS:
        raise UserError(f"{reference.name} would be past the limit of {MAX_VOXELS:,} voxels at the model's spacing.")
    cropped = [view[box] for view in views]
    if not inputs.window:
        return _standardised(cropped, grid), grid
    images = np.stack([filled(view) for view in cropped])
    for scaling in inputs.before_resampling:
        _scale(images, scaling)
    images = grid.sample(images)
    for scaling in inputs.after_resampling:
        _scale(images, scaling)
    return Source.of(images), grid


def _standardised(channels: list[Array], grid: WorkingGrid) -> Source:
    """The input of this program's own models, which needs only each channel's statistics of the whole scan."""
    statistics = [nonzero_statistics(channel) for channel in channels]
    blur = np.maximum(grid.step - 1, 0) / 2 * (grid.step.max() > 1.2)  # against aliasing
    margins = np.ceil(_BLUR_REACH * blur).astype(int)

    def read(region: Region) -> Array:
        positions = [np.arange(part.start, part.stop) * step for part, step in zip(region, grid.step, strict=True)]
        needed = tuple(
            slice(max(0, min(int(along[0]), size - 1) - margin), min(size, math.ceil(along[-1]) + 1 + margin))
            for along, size, margin in zip(positions, grid.box_shape, margins, strict=True)
        )
        images = np.stack([filled_part(channel, needed) for channel in channels])
        for image, (mean, deviation) in zip(images, statistics, strict=True):
            image[...] = (image - mean) * (1 / deviation) * (image != 0)
        if blur.any():
            images = ndimage.gaussian_filter(images, (0, *blur), truncate=_BLUR_REACH)
        return along_axes(images, [along - part.start for along, part in zip(positions, needed, strict=True)])

    return Source(grid.shape, read)


def _scale(images: Array, scaling: Scaling) -> None:
    for part in images if scaling.channel_wise else (images,):
        if scaling.method == "standardise":
            counted = part != 0 if scaling.nonzero else np.ones(part.shape, bool)
            if (values := part[counted]).size:
                part[counted] = (values - values.mean(dtype=float)) / (values.std(dtype=float) or 1)
            continue
        low, high = scaling.source if scaling.method == "range" else np.percentile(part, scaling.source)
        bottom, top = scaling.target
        part[...] = (part - low) / ((high - low) or 1) * (top - bottom) + bottom
        if scaling.clip:
            np.clip(part, bottom, top, out=part)
