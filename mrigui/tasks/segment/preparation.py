"""From scans to a network's input, and from its output back to their grid. Training and inference share this.

The input is a `TileSource`, which computes only the region that is asked for, so no whole copy of a scan is made.
Only nnU-Net's preparation needs one.
"""

import math
from collections.abc import Iterable, Sequence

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
from mrigui.tasks.segment.blueprint import STANDARD_SCALING, Inputs, Scaling
from mrigui.tasks.segment.grid import WorkingGrid
from mrigui.tasks.segment.nnunet.preparation import prepared_images, resized_grid

_SAME_SPACING = 1e-3
"""Spacings that differ by less than this share count as equal."""
_LARGEST_UNSMOOTHED_STEP = 1.2
_BLUR_REACH = 4.0
"""How far the smoothing reaches, in standard deviations."""
_MOST_RANKED = 2**24
"""Percentiles are taken from at most about this many voxels."""


def order_for(reference: Volume, inputs: Inputs) -> AxisOrder:
    """The working axis order: that which turns a scan to the model's orientation, if the model has one."""
    if inputs.orientation is None:
        return AxisOrder((0, 1, 2), (False, False, False), reference.shape)
    return AxisOrder.towards(reference, inputs.orientation)


def prepare(
    channels: Sequence[Array], reference: Volume, inputs: Inputs, box: Region | None = None
) -> tuple[TileSource, WorkingGrid]:
    """Prepare scans as `inputs.preparation` says. Returns the input, of shape (channel, x, y, z), and its grid.

    `channels` lie on the grid of `reference`. `box` is the part to take, in working axis order.
    """
    order = order_for(reference, inputs)
    views = [order.view(channel) for channel in channels]
    if box is None:
        whole = tuple(slice(0, size) for size in views[0].shape)
        box = whole if inputs.preparation == "listed" else nonzero_box(views)
    cropped = [view[box] for view in views]
    if inputs.nnunet:
        resized = resized_grid(reference, order, box, inputs)
        _check_size(resized, len(channels), reference)
        return prepared_images(cropped, resized, inputs.nnunet), resized
    grid = WorkingGrid(order, box, _step(reference, order, inputs))
    _check_size(grid, len(channels), reference)
    if inputs.preparation == "standard":
        return _standard(cropped, grid), grid
    if inputs.preparation == "robust":
        return _robust(cropped, grid), grid
    return _as_listed(cropped, grid, inputs), grid


def _check_size(grid: WorkingGrid, channels: int, reference: Volume) -> None:
    if np.prod(grid.shape, dtype=float) * channels > MAX_VOXELS:
        raise UserError(f"{reference.name} would be past the limit of {MAX_VOXELS:,} voxels at the model's spacing.")


def _step(reference: Volume, order: AxisOrder, inputs: Inputs) -> Array:
    if not inputs.spacing:
        return np.ones(3)
    step = np.array(inputs.spacing) / reference.spacing[list(order.axes)]
    return np.where(np.abs(step - 1) < _SAME_SPACING, 1, step)


def _standard(channels: list[Array], grid: WorkingGrid) -> TileSource:
    statistics = [nonzero_statistics(channel) for channel in channels]
    standardised = _mapped(_stacked(channels), statistics, STANDARD_SCALING)
    return _resampled(standardised, grid, smooth=True)


def _robust(channels: list[Array], grid: WorkingGrid) -> TileSource:
    statistics = [_median_and_spread(channel) for channel in channels]
    scaled = _mapped(_stacked(channels), statistics, STANDARD_SCALING)
    bounded = TileSource(scaled.shape, lambda region: np.arcsinh(scaled.read(region)))
    return _resampled(bounded, grid, smooth=True)


def _median_and_spread(channel: Array) -> tuple[float, float]:
    """The median and the interquartile range of the finite voxels that are not zero, from an even sample of them."""
    step = math.ceil((channel.size / _MOST_RANKED) ** (1 / 3))
    sample = channel[::step, ::step, ::step]
    values = sample[np.isfinite(sample) & (sample != 0)]
    if not values.size:
        return 0.0, 1.0
    lower, median, upper = np.percentile(values.astype(np.float32), (25, 50, 75)).tolist()
    return median, (upper - lower) or float(values.std()) or 1.0


def _as_listed(channels: list[Array], grid: WorkingGrid, inputs: Inputs) -> TileSource:
    images = _stacked(channels)
    for scaling in inputs.before_resampling:
        images = _scaled(images, len(channels), scaling)
    images = _resampled(images, grid, smooth=False)
    for scaling in inputs.after_resampling:
        images = _scaled(images, len(channels), scaling)
    return images


def _stacked(channels: list[Array]) -> TileSource:
    def read(region: Region) -> Array:
        return np.stack([filled_part(channel, region) for channel in channels])

    return TileSource(channels[0].shape, read)


def _resampled(images: TileSource, grid: WorkingGrid, smooth: bool) -> TileSource:
    """Resample linearly onto the working grid. With `smooth`, a blur first prevents aliasing in larger voxels."""
    is_blurred = smooth and grid.step.max() > _LARGEST_UNSMOOTHED_STEP
    blur = np.maximum(grid.step - 1, 0) / 2 if is_blurred else np.zeros(3)
    margins = np.ceil(_BLUR_REACH * blur).astype(int)

    def read(region: Region) -> Array:
        positions = [np.arange(part.start, part.stop) * step for part, step in zip(region, grid.step, strict=True)]
        needed = tuple(map(_covering, positions, grid.box_shape, margins))
        values = images.read(needed)
        if is_blurred:
            values = scipy.ndimage.gaussian_filter(values, (0, *blur), truncate=_BLUR_REACH)
        return along_axes(values, [along - part.start for along, part in zip(positions, needed, strict=True)])

    return TileSource(grid.shape, read)


def _covering(positions: Array, size: int, margin: int) -> slice:
    """The voxels of one axis that are needed to interpolate at rising `positions`, with a margin."""
    first = min(int(positions[0]), size - 1)
    last = math.ceil(positions[-1])
    return slice(max(0, first - margin), min(size, last + 1 + margin))


def _scaled(images: TileSource, channels: int, scaling: Scaling) -> TileSource:
    """Apply one scaling. Where that depends on the intensities, all of `images` is gone through first."""

    def origin_and_width(chosen: int | slice) -> tuple[float, float]:
        slabs = (images.read(region)[chosen] for region in slab_regions(images.shape, 0))
        if scaling.method == "standardise":
            return mean_and_deviation(slab[slab != 0] if scaling.nonzero else slab for slab in slabs)
        low, high = scaling.source
        if scaling.method == "percentiles":
            low, high = _percentiles(slabs, math.prod(images.shape), scaling.source)
        return low, (high - low) or 1

    if scaling.channel_wise:
        return _mapped(images, [origin_and_width(channel) for channel in range(channels)], scaling)
    of_all_channels = origin_and_width(slice(None))
    return _mapped(images, [of_all_channels] * channels, scaling)


def _percentiles(slabs: Iterable[Array], voxels: int, wanted: tuple[float, float]) -> Array:
    """Find two percentiles of a scan. Those of a large one come from an even sample, but its extremes are exact."""
    step = math.ceil(voxels / _MOST_RANKED)
    if step % 2 == 0:
        step += 1  # an even step could keep to a few columns

    def sample_of(slab: Array) -> Array:
        if step == 1:
            return slab.flatten()
        return np.append(slab.flat[::step], (slab.min(), slab.max()))

    samples = [sample_of(slab) for slab in slabs]
    return np.asarray(np.percentile(np.concatenate(samples), wanted, overwrite_input=True))


def _mapped(images: TileSource, origins_and_widths: Sequence[tuple[float, float]], scaling: Scaling) -> TileSource:
    """Map each channel linearly, so that its origin and its origin plus its width go to the scaling's target."""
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
