"""Building a segmentation network, and running it over a prepared volume."""

import itertools
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from mrigui.engine.models import Blueprint
from mrigui.engine.tile_planning import Footprint, TileSource
from mrigui.engine.tiled import Batched, Locate, Tiler, Tiles
from mrigui.errors import UserError
from mrigui.networks.ensemble import Ensemble
from mrigui.networks.nnunet import Level, PlannedUNet
from mrigui.networks.segmenter import Segmenter
from mrigui.networks.turned import Turned
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.monai_networks import build_monai_network
from mrigui.tasks.own_networks import OwnNetwork
from mrigui.tasks.segment.blueprint import (
    Inputs,
    MonaiNetwork,
    NnUNet,
    SlicedMonaiNetwork,
    UNet,
    members_of,
    network_of,
)
from mrigui.tasks.segment.nnunet.windows import peaked_weights, spread_windows

_BORDER = 16
"""A tile's border. A deep U-Net's full reach is wider than any tile, and its outskirts count for very little."""
_LIVE_FEATURE_MAPS = 4
_LIVE_OUTPUTS = 3
_FLOAT_BYTES = 4
_FIRST_SPATIAL_AXIS = 2
"""Of a stack of tiles, which is (batch, channel, x, y, z)."""


def build_network(blueprint: Blueprint) -> nn.Module:
    """Build the network that a blueprint describes, and check that it can be tiled as the blueprint says."""
    members = [_one_network(blueprint) for _ in range(members_of(blueprint))]
    return Ensemble(members) if len(members) > 1 else members[0]


def _one_network(blueprint: Blueprint) -> nn.Module:
    inputs = Inputs.model_validate(blueprint.inputs)
    described = network_of(blueprint)
    if not isinstance(described, UNet) and not inputs.window:
        raise UserError(f"The model is damaged: its {_name_of(described)} needs windows, and their size is missing.")
    if isinstance(described, NnUNet):
        return _planned_unet(described, inputs)
    if isinstance(described, SlicedMonaiNetwork):
        in_plane = [axis for axis in range(3) if axis != described.slice_axis]
        return Turned(build_monai_network(described.monai, described.arguments, dimensions=2), in_plane)
    if isinstance(described, MonaiNetwork):
        return build_monai_network(described.monai, described.arguments)
    if isinstance(described, OwnNetwork):
        return described.build(len(inputs.contrasts), inputs.outputs, dimensions=3)
    network = Segmenter(len(inputs.contrasts), inputs.outputs, described.widths, described.blocks, described.strides)
    if inputs.window and np.remainder(inputs.window.size, network.stride).any():
        multiple = " × ".join(map(str, network.stride))
        raise UserError(f"The model is damaged: the size of its windows must be a multiple of {multiple}.")
    return network


def _name_of(described: MonaiNetwork | NnUNet | OwnNetwork) -> str:
    if isinstance(described, NnUNet):
        return "nnU-Net"
    return described.monai if isinstance(described, MonaiNetwork) else described.own


def _planned_unet(described: NnUNet, inputs: Inputs) -> nn.Module:
    decoder_blocks = (*described.decoder_blocks, 0)
    levels = list(map(Level, described.widths, described.kernels, described.strides, described.blocks, decoder_blocks))
    network = PlannedUNet(len(inputs.contrasts), inputs.outputs, levels, residual=described.nnunet == "residual")
    return Turned(network, described.axes)


def for_inference(network: nn.Module) -> nn.Module:
    """The fastest form of a network that gives the same results."""
    if isinstance(network, Ensemble):
        return Ensemble(map(for_inference, network.members))
    return network.folded() if isinstance(network, Segmenter) else network


def _segmenter_in(network: nn.Module) -> Segmenter | None:
    """The `Segmenter` that a network is, or of whose kind its members are."""
    member = network.members[0] if isinstance(network, Ensemble) else network
    return member if isinstance(member, Segmenter) else None


def probability_tiles(
    network: nn.Module,
    images: TileSource,
    inputs: Inputs,
    tiler: Tiler,
    mirror: bool = False,
    locate: Locate = None,
) -> Tiles:
    """As `logit_tiles`, with probabilities."""
    for region, logits, progress in logit_tiles(network, images, inputs, tiler, mirror, locate):
        yield region, probabilities_of(logits, inputs), progress


def probabilities_of(logits: Array, inputs: Inputs) -> Array:
    """Turn logits of shape (output, x, y, z) into probabilities."""
    values = torch.from_numpy(logits).contiguous()
    return (values.sigmoid() if inputs.regions else values.softmax(0)).numpy()


def logit_tiles(
    network: nn.Module, images: TileSource, inputs: Inputs, tiler: Tiler, mirror: bool, locate: Locate
) -> Tiles:
    """Yield a region of `images`, its logits of shape (output, x, y, z), and the progress.

    Overlapping windows yield a region again. With `mirror`, the logits of mirrored copies are averaged.
    """
    shape = np.array(images.shape)
    padded_shape = _padded_shape(shape, network, inputs)
    before = (padded_shape - shape) // 2
    padded = _padded(images, len(inputs.contrasts), before, padded_shape)
    logits = _mean_logits(network, inputs.mirror_axes if mirror else ())

    def locate_in_padded(world: Array) -> Array:
        assert locate is not None
        return np.asarray(locate(world) + before)

    for region, values, progress in _tiles(logits, network, padded, inputs, tiler, locate and locate_in_padded):
        corner = [part.start for part in region]
        first = np.maximum(corner, before)
        last = np.minimum([part.stop for part in region], before + shape)
        if (last <= first).any():
            continue  # this tile holds only padding
        inside = values[:, *_between(first - corner, last - corner)]
        yield _between(first - before, last - before), inside, progress


def _tiles(
    logits: Batched, network: nn.Module, images: TileSource, inputs: Inputs, tiler: Tiler, locate: Locate
) -> Tiles:
    """Go through the images in the model's fixed windows if it has them, and otherwise in planned tiles."""
    window = inputs.window
    if window and inputs.nnunet:
        windows = spread_windows(images.shape, window.size, window.overlap)
        return tiler.blend_windows(logits, images, inputs.outputs, windows, peaked_weights(window.size), locate)
    if window:
        return tiler.blend(logits, images, inputs.outputs, window.size, window.overlap, window.gaussian, locate)
    segmenter = _segmenter_in(network)
    assert segmenter, "only a network whose reach is known can do without windows"
    border = tuple(min(radius, _BORDER) for radius in segmenter.radius)
    values_per_voxel = _LIVE_FEATURE_MAPS * segmenter.head.in_channels + _LIVE_OUTPUTS * inputs.outputs
    footprint = Footprint(border, segmenter.stride, _FLOAT_BYTES * values_per_voxel, bears_bfloat16=True)
    return tiler.run(logits, images, footprint, locate)


def _between(start: Array, stop: Array) -> Region:
    return tuple(map(slice, start.tolist(), stop.tolist()))


def _padded_shape(shape: Array, network: nn.Module, inputs: Inputs) -> Array:
    """The shape to pad to: at least one window or training patch, and a multiple of a `Segmenter`'s stride."""
    padded = np.maximum(shape, inputs.window.size if inputs.window else inputs.patch)
    if segmenter := _segmenter_in(network):
        padded = padded + -padded % segmenter.stride
    return np.asarray(padded)


def _padded(images: TileSource, channels: int, before: Array, shape: Array) -> TileSource:
    """Surround the images with zeros to `shape`, with `before` of them ahead on each axis."""

    def read(region: Region) -> Array:
        start = np.array([part.start for part in region]) - before
        stop = np.array([part.stop for part in region]) - before
        first = np.maximum(start, 0)
        last = np.minimum(stop, images.shape)
        values = np.zeros((*(stop - start), channels), np.float32).transpose(3, 0, 1, 2)  # channels last in memory
        if (last > first).all():
            values[:, *_between(first - start, last - start)] = images.read(_between(first, last))
        return values

    return TileSource(tuple(shape.tolist()), read)


def _mean_logits(network: nn.Module, mirror_axes: tuple[int, ...]) -> Batched:
    """The network's logits, averaged over every combination of flips along `mirror_axes`."""
    stack_axes = [_FIRST_SPATIAL_AXIS + axis for axis in mirror_axes]
    flips: list[tuple[int, ...]] = []
    for count in range(len(stack_axes) + 1):
        flips.extend(itertools.combinations(stack_axes, count))

    def compute(tiles: Tensor, core: Region) -> Tensor:
        total = reduce(torch.add, (_mirrored_logits(network, tiles, core, axes) for axes in flips))
        return total / len(flips)

    return Batched(compute)


def _mirrored_logits(network: nn.Module, tiles: Tensor, core: Region, axes: tuple[int, ...]) -> Tensor:
    """Flip the tiles along `axes`, run the network, and flip the logits of the core back."""
    if not axes:
        return _core_logits(network, tiles, core)
    flipped_core = []
    for axis, part in enumerate(core, _FIRST_SPATIAL_AXIS):
        size = tiles.shape[axis]
        flipped_core.append(slice(size - part.stop, size - part.start) if axis in axes else part)
    return _core_logits(network, tiles.flip(axes), tuple(flipped_core)).flip(axes)


def _core_logits(network: nn.Module, tiles: Tensor, core: Region) -> Tensor:
    """The logits in the core of the tiles. A `Segmenter` saves work by being told which part is wanted."""
    logits: Tensor = network(tiles, core) if _segmenter_in(network) else network(tiles)[..., *core]
    return logits
