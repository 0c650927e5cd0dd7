"""From scans to a network's input, and from its output back to their grid. Training and inference share this."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from mrigui.engine.tile_planning import TileSource
from mrigui.errors import UserError
from mrigui.scans.formats.limits import MAX_VOXELS
from mrigui.scans.geometry.resampling import along_axes
from mrigui.scans.intensity import filled_part, mean_and_deviation, nonzero_box, nonzero_statistics, slab_regions
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.segment.blueprint import Inputs, Scaling

_BLUR_REACH = 4.0
_MOST_RANKED = 2**24
_OWN_SCALING = Scaling(method="standardise", nonzero=True)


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
) -> tuple[TileSource, WorkingGrid]:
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
    images = TileSource(cropped[0].shape, lambda region: np.stack([filled_part(each, region) for each in cropped]))
    if not inputs.window:
        standardised = _mapped(images, [nonzero_statistics(each) for each in cropped], _OWN_SCALING)
        return _resampled(standardised, grid, smooth=True), grid
    for scaling in inputs.before_resampling:
        images = _scaled(images, len(cropped), scaling)
    images = _resampled(images, grid, smooth=False)
    for scaling in inputs.after_resampling:
        images = _scaled(images, len(cropped), scaling)
    return images, grid


def _resampled(images: TileSource, grid: WorkingGrid, smooth: bool) -> TileSource:
    blur = np.maximum(grid.step - 1, 0) / 2 * (smooth and grid.step.max() > 1.2)  # against aliasing
    margins = np.ceil(_BLUR_REACH * blur).astype(int)

    def read(region: Region) -> Array:
        positions = [np.arange(part.start, part.stop) * step for part, step in zip(region, grid.step, strict=True)]
        needed = tuple(
            slice(max(0, min(int(along[0]), size - 1) - margin), min(size, math.ceil(along[-1]) + 1 + margin))
            for along, size, margin in zip(positions, grid.box_shape, margins, strict=True)
        )
        values = images.read(needed)
        if blur.any():
            values = scipy.ndimage.gaussian_filter(values, (0, *blur), truncate=_BLUR_REACH)
        return along_axes(values, [along - part.start for along, part in zip(positions, needed, strict=True)])

    return TileSource(grid.shape, read)


def _scaled(images: TileSource, channels: int, scaling: Scaling) -> TileSource:
    """It goes through all of `images` first, where the scaling depends on them."""

    def origin_and_width(chosen: int | slice) -> tuple[float, float]:
        parts = (images.read(region)[chosen] for region in slab_regions(images.shape, 0))
        if scaling.method == "standardise":
            return mean_and_deviation(part[part != 0] if scaling.nonzero else part for part in parts)
        low, high = scaling.source
        if scaling.method == "percentiles":
            low, high = _percentiles(parts, math.prod(images.shape), scaling.source)
        return low, (high - low) or 1

    if scaling.channel_wise:
        return _mapped(images, [origin_and_width(channel) for channel in range(channels)], scaling)
    return _mapped(images, [origin_and_width(slice(None))] * channels, scaling)


def _percentiles(parts: Iterable[Array], voxels: int, wanted: tuple[float, float]) -> Array:
    """Of a large scan, they come from an even sample. The extremes are always exact."""
    step = -(-voxels // _MOST_RANKED) | 1  # odd, so as not to keep to a few columns
    sample = [part.flatten() if step == 1 else np.append(part.flat[::step], (part.min(), part.max())) for part in parts]
    return np.asarray(np.percentile(np.concatenate(sample), wanted, overwrite_input=True))


def _mapped(images: TileSource, origins_and_widths: Sequence[tuple[float, float]], scaling: Scaling) -> TileSource:
    bottom, top = scaling.target

    def read(region: Region) -> Array:
        values = images.read(region)
        for image, (origin, width) in zip(values, origins_and_widths, strict=True):
            scaled = (image - float(origin)) * float((top - bottom) / width) + bottom
            if scaling.method == "standardise":
                image[...] = scaled * (image != 0) if scaling.nonzero else scaled
            else:
                image[...] = scaled.clip(bottom, top) if scaling.clip else scaled
        return values

    return TileSource(images.shape, read)
