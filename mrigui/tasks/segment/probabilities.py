"""Building a segmentation network, and running it over a prepared volume."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from mrigui.engine.models import Blueprint
from mrigui.engine.tiled import Tiler
from mrigui.engine.tiling import Footprint
from mrigui.networks.segmenter import Segmenter
from mrigui.scans.volume import Array, Region
from mrigui.tasks.segment.blueprint import Inputs, MonaiNetwork, UNet

# The full receptive field of a deep U-Net is wider than any tile, and its outskirts count for very little.
_BORDER = 16
_LIVE_FEATURE_MAPS = 6


def build_network(blueprint: Blueprint) -> nn.Module:
    inputs = Inputs.model_validate(blueprint.inputs)
    if inputs.window:
        from mrigui.tasks.segment.monai_networks import build_monai_network

        return build_monai_network(MonaiNetwork.model_validate(blueprint.network))
    shape = UNet.model_validate(blueprint.network)
    return Segmenter(len(inputs.contrasts), inputs.outputs, shape.widths, shape.blocks, shape.strides)


def for_inference(network: nn.Module) -> nn.Module:
    return network.folded() if isinstance(network, Segmenter) else network


def probability_tiles(
    network: nn.Module,
    images: Array,
    inputs: Inputs,
    tiler: Tiler,
    mirror: bool = False,
    locate: Callable[[Array], Array] | None = None,
) -> Iterator[tuple[Region, Array, float]]:
    """Yield a region of `images`, its probabilities, and the progress. Overlapping windows yield a region again."""
    axes = inputs.mirror_axes if mirror else ()
    flips = [
        tuple(2 + axis for axis in some)
        for count in range(len(axes) + 1)
        for some in itertools.combinations(axes, count)
    ]
    shape = np.array(images.shape[1:])
    least = np.maximum(shape, inputs.window.size if inputs.window else inputs.patch)
    if isinstance(network, Segmenter):
        least = -(-least // network.stride) * network.stride
    before = (least - shape) // 2
    padded = torch.from_numpy(np.pad(images, [(0, 0), *zip(before, least - shape - before, strict=True)]))

    def logits(tile: Tensor) -> Tensor:
        total: Tensor = network(tile[None])
        for flip in flips[1:]:
            total += network(tile[None].flip(flip)).flip(flip)
        return total[0] / len(flips)

    def located(world: Array) -> Array:
        assert locate is not None
        return np.asarray(locate(world) + before)

    if inputs.window:
        tiles = tiler.blend(
            logits, padded, inputs.window.size, inputs.window.overlap, inputs.window.gaussian, locate and located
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
