"""Keep the strongest channels of a trained 2D U-Net, as a start for training a faster one.

python packaging/narrow_model.py MODEL OUT.safetensors WIDTH...
"""

import sys
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor

from mrigui.engine.weights import read_weights, save_model
from mrigui.tasks import find_model

Channels = tuple[int, str]
"""A level, and the block whose inner channels they are; or no block, for those that run through the level."""


def channels_of(name: str) -> tuple[Channels | None, Channels | None]:
    """Along the first two axes of a layer's weight. None for the network's own inputs and outputs."""
    kind, *place = name.split(".")
    if kind in ("first", "last"):
        return ((0, ""), None) if kind == "first" else (None, (0, ""))
    level = int(place[0])
    if kind in ("downs", "ups"):
        return (level + 1, ""), (level, "")
    through, inner = (level, ""), (level, f"{kind}.{place[1]}")
    return (inner, through) if place[2] == "first" else (through, inner)


def narrowed(weights: dict[str, Tensor], widths: list[int]) -> dict[str, Tensor]:
    layers = {name.removesuffix(".weight"): weight for name, weight in weights.items() if name.endswith(".weight")}
    strengths: dict[Channels, Tensor] = defaultdict(lambda: torch.zeros(()))
    for name, weight in layers.items():
        for axis, channels in enumerate(channels_of(name)):
            if channels:
                strengths[channels] = strengths[channels] + weight.movedim(axis, 0).flatten(1).norm(dim=1).log()
    kept = {channels: strength.topk(widths[channels[0]]).indices for channels, strength in strengths.items()}
    result = {}
    for name, weight in layers.items():
        first, second = (kept[each] if each else slice(None) for each in channels_of(name))
        result[f"{name}.weight"] = weight[first][:, second]
        result[f"{name}.bias"] = weights[f"{name}.bias"][second if name.startswith("ups") else first]
    return result


def main(name: str, out: str, *sizes: str) -> None:
    model, widths = find_model(name), list(map(int, sizes))
    blueprint = model.metadata.blueprint
    blueprint = blueprint.model_copy(update={"network": blueprint.network | {"widths": widths}})
    save_model(
        Path(out), narrowed(read_weights(model), widths), model.metadata.model_copy(update={"blueprint": blueprint})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
