"""Building a segmentation network, and running it over a prepared volume."""

import itertools
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from mrigui.engine.models import Blueprint
from mrigui.engine.tile_planning import Footprint, TileSource
from mrigui.engine.tiled import Batched, Locate, Tiler, Tiles
from mrigui.networks.segmenter import Segmenter
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.segment.blueprint import Inputs, MonaiNetwork, UNet

# The full receptive field of a deep U-Net is wider than any tile, and its outskirts count for very little.
_BORDER = 16
_LIVE_FEATURE_MAPS = 4


def build_network(blueprint: Blueprint) -> nn.Module:
    inputs = Inputs.model_validate(blueprint.inputs)
    if inputs.window:
        from mrigui.tasks.segment.monai_networks import build_monai_network

        return build_monai_network(MonaiNetwork.model_validate(blueprint.network))
    shape = UNet.model_validate(blueprint.network)
    return Segmenter(len(inputs.contrasts), inputs.outputs, shape.widths, shape.blocks, shape.strides)


def for_inference(network: nn.Module) -> nn.Module:
    return network.folded() if isinstance(network, Segmenter) else network


def _padded(images: TileSource, channels: int, before: Array, shape: Array) -> TileSource:
    def read(region: Region) -> Array:
        start, stop = np.array([(part.start, part.stop) for part in region]).T - before
        first, last = np.maximum(start, 0), np.minimum(stop, images.shape)
        values = np.zeros((*(stop - start), channels), np.float32).transpose(3, 0, 1, 2)  # channels last
        if (last > first).all():
            values[:, *map(slice, first - start, last - start)] = images.read(tuple(map(slice, first, last)))
        return values

    return TileSource(tuple(shape.tolist()), read)


def probability_tiles(
    network: nn.Module,
    images: TileSource,
    inputs: Inputs,
    tiler: Tiler,
    mirror: bool = False,
    locate: Locate = None,
) -> Tiles:
    """Yield a region of `images`, its probabilities, and the progress. Overlapping windows yield a region again."""
    axes = inputs.mirror_axes if mirror else ()
    flips = [
        tuple(2 + axis for axis in some)
        for count in range(len(axes) + 1)
        for some in itertools.combinations(axes, count)
    ]
    shape = np.array(images.shape)
    least = np.maximum(shape, inputs.window.size if inputs.window else inputs.patch)
    if isinstance(network, Segmenter):
        least = -(-least // network.stride) * network.stride
    before = (least - shape) // 2
    padded = _padded(images, len(inputs.contrasts), before, least)

    def mirrored(tiles: Tensor, core: Region, flip: tuple[int, ...]) -> Tensor:
        core = tuple(
            slice(size - part.stop, size - part.start) if axis in flip else part
            for axis, (part, size) in enumerate(zip(core, tiles.shape[2:], strict=True), 2)
        )
        tiles = tiles.flip(flip) if flip else tiles
        found: Tensor = network(tiles, core) if isinstance(network, Segmenter) else network(tiles)[..., *core]
        return found.flip(flip) if flip else found

    logits = Batched(
        lambda tiles, core: reduce(torch.add, (mirrored(tiles, core, flip) for flip in flips)) / len(flips)
    )

    def located(world: Array) -> Array:
        assert locate is not None
        return np.asarray(locate(world) + before)

    if window := inputs.window:
        tiles = tiler.blend(
            logits, padded, inputs.outputs, window.size, window.overlap, window.gaussian, locate and located
        )
    else:
        assert isinstance(network, Segmenter)
        cost = 4 * (_LIVE_FEATURE_MAPS * network.head.in_channels + 3 * inputs.outputs)
        footprint = Footprint(tuple(min(radius, _BORDER) for radius in network.radius), network.stride, cost)
        tiles = tiler.run(logits, padded, footprint, locate and located)
    for region, values, progress in tiles:
        first = np.maximum([part.start for part in region], before)
        last = np.minimum([part.stop for part in region], before + shape)
        if (last > first).all():
            corner = [part.start for part in region]
            inside = torch.from_numpy(values[:, *map(slice, first - corner, last - corner)]).contiguous()
            probabilities = inside.sigmoid() if inputs.regions else inside.softmax(0)
            yield (
                tuple(map(slice, (first - before).tolist(), (last - before).tolist())),
                probabilities.numpy(),
                progress,
            )
