"""Keep the strongest channels of a trained 2D U-Net, as a start for training a faster one.

python packaging/narrow_model.py MODEL OUT.safetensors WIDTH...
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.engine.weights import read_weights, save_model
from mrigui.tasks import find_model


class Channels(NamedTuple):
    """A set of channels that several layers share, so that all of them must keep the same ones."""

    level: int
    block: str = ""
    """The block whose inner channels they are. It is empty for those that run through the level."""


def channels_of(layer: str) -> tuple[Channels | None, Channels | None]:
    """Name the channels along the first two axes of a layer's weight. The network's inputs and outputs are None."""
    kind, *place = layer.split(".")
    if kind == "first":
        return Channels(0), None
    if kind == "last":
        return None, Channels(0)
    level = int(place[0])
    if kind in ("downs", "ups"):
        return Channels(level + 1), Channels(level)
    through = Channels(level)
    inner = Channels(level, f"{kind}.{place[1]}")
    return (inner, through) if place[2] == "first" else (through, inner)


def strengths_of(layers: dict[str, Tensor]) -> dict[Channels, Tensor]:
    """Rate each channel by the sum of the logarithms of its weights' norms, over all the layers that touch it."""
    strengths: dict[Channels, Tensor] = defaultdict(lambda: torch.zeros(()))
    for name, weight in layers.items():
        for axis, channels in enumerate(channels_of(name)):
            if channels:
                norms = weight.movedim(axis, 0).flatten(1).norm(dim=1)
                strengths[channels] = strengths[channels] + norms.log()
    return strengths


def narrowed(weights: dict[str, Tensor], widths: list[int]) -> dict[str, Tensor]:
    """Cut a U-Net's weights down to the strongest `widths[level]` channels at each level."""
    layers = {name.removesuffix(".weight"): weight for name, weight in weights.items() if name.endswith(".weight")}
    kept: dict[Channels | None, Tensor | slice] = {None: slice(None)}
    for channels, strength in strengths_of(layers).items():
        kept[channels] = strength.topk(widths[channels.level]).indices
    result = {}
    for name, weight in layers.items():
        first, second = channels_of(name)
        # A transposed convolution has its outputs along the second axis.
        outputs = second if name.startswith("ups") else first
        result[f"{name}.weight"] = weight[kept[first]][:, kept[second]]
        result[f"{name}.bias"] = weights[f"{name}.bias"][kept[outputs]]
    return result


def main(name: str, out: str, *sizes: str) -> None:
    """Save a narrower copy of a model. The arguments are the command line's words."""
    model = find_model(name)
    widths = [int(size) for size in sizes]
    network = model.metadata.blueprint.network | {"widths": widths}
    blueprint = model.metadata.blueprint.model_copy(update={"network": network})
    metadata = model.metadata.model_copy(update={"blueprint": blueprint})
    save_model(Path(out), narrowed(read_weights(model), widths), metadata)


if __name__ == "__main__":
    main(*sys.argv[1:])
