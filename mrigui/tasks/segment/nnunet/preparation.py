"""Preparing a scan as nnU-Net does: it is cropped, each channel is normalised, and then it is resampled."""

from collections.abc import Iterator, Sequence

import nibabel as nib
import numpy as np
import scipy

from mrigui.engine.events import Doubt
from mrigui.engine.tile_planning import TileSource
from mrigui.scans.intensity import filled, mean_and_deviation, slabs
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.segment.blueprint import Inputs, NnUNetPreparation, Normalisation
from mrigui.tasks.segment.nnunet.resizing import ResizedGrid


def resized_grid(reference: Volume, order: AxisOrder, box: Region, inputs: Inputs) -> ResizedGrid:
    """The grid that nnU-Net would take a box of this scan to. A 2D model keeps the slices as they are."""
    assert inputs.nnunet
    assert inputs.spacing
    # A header holds float32, and the last digit can decide how a length is rounded.
    spacing = reference.spacing[list(order.axes)].astype(np.float32).astype(float)
    wanted = np.array(inputs.spacing)
    if inputs.nnunet.slice_axis is not None:
        wanted[inputs.nnunet.slice_axis] = spacing[inputs.nnunet.slice_axis]
    return ResizedGrid.between(order, box, spacing, wanted)


def prepared_images(cropped: Sequence[Array], grid: ResizedGrid, preparation: NnUNetPreparation) -> TileSource:
    """The network's input. It is held whole, since a spline reaches along the whole of an axis."""
    is_masked = any(normalisation.method == "masked z-score" for normalisation in preparation.channels)
    mask = _inside(cropped) if is_masked else None
    images = np.empty((len(cropped), *grid.shape), np.float32)
    for image, channel, normalisation in zip(images, cropped, preparation.channels, strict=True):
        image[...] = grid.sample(_normalised(filled(channel), normalisation, mask))
    return TileSource.of(images)


def doubts_on_import(reference: Volume, inputs: Inputs) -> Iterator[Doubt]:
    """Say what an nnU-Net's results left unknown, where that could make the labels wrong."""
    if not inputs.nnunet:
        return
    if inputs.orientation is None:
        stored = "".join(nib.aff2axcodes(reference.affine))
        yield Doubt(
            f"The model takes the axes as {reference.name} stores them ({stored}), as nnU-Net does: the labels may be "
            "wrong or have their sides swapped if its training scans were stored otherwise."
        )
    if inputs.nnunet.custom_trainer:
        yield Doubt(
            f"The model comes from the custom trainer {inputs.nnunet.custom_trainer}, and runs here without its code: "
            "compare a case with nnU-Net's own labels."
        )


def _inside(channels: Sequence[Array]) -> Array:
    """Where any channel is not zero, with the holes filled."""
    is_nonzero = np.zeros(channels[0].shape, bool)
    for channel in channels:
        is_nonzero |= np.isfinite(channel) & (channel != 0)
    return np.asarray(scipy.ndimage.binary_fill_holes(is_nonzero))


def _normalised(image: Array, normalisation: Normalisation, mask: Array | None) -> Array:
    match normalisation.method:
        case "z-score":
            mean, deviation = mean_and_deviation(slab for _, slab in slabs(image))
            return (image - mean) / deviation
        case "masked z-score":
            assert mask is not None
            mean, deviation = mean_and_deviation(slab[mask[region]] for region, slab in slabs(image))
            return np.where(mask, (image - mean) / deviation, image)
        case "fixed":
            clipped: Array = image.clip(*normalisation.bounds)
            return (clipped - normalisation.mean) / normalisation.deviation
        case "range":
            return np.asarray((image - image.min()) / (np.ptp(image) or 1))
        case "none":
            return image
