"""Turn a denoiser for white noise into one for a scanner's, which starts out nearly the same and can be trained on.

python packaging/steer_denoiser.py MODEL OUT.safetensors
"""

import sys
from pathlib import Path

import torch
from torch import Tensor

from mrigui.engine.weights import read_weights, save_model
from mrigui.tasks import find_model, task_of

# How the features of the two networks relate at a noise level of 4%.
DETAIL_RATIO = 0.9
SIGMA_SLOPE = 0.8
SIGMA_OFFSET = -0.2


def first_layer(weight: Tensor) -> Tensor:
    """Spread the first layer's weights over the new features. A slice's detail is now split into detail and step."""
    detail = DETAIL_RATIO * weight[:, :-3]
    level, sigma, bias = weight[:, -3:].split(1, 1)
    return torch.cat([detail, detail, bias, level, SIGMA_SLOPE * sigma], 1)


def main(name: str, out: str) -> None:
    """Save the converted model. The arguments are the command line's words."""
    model = find_model(name)
    network = model.metadata.blueprint.network | {"noise": "scanner", "slab": 1}
    blueprint = model.metadata.blueprint.model_copy(update={"network": network})
    old = read_weights(model)
    torch.manual_seed(0)
    weights = task_of(model).network(blueprint).state_dict() | old
    weights["first.weight"] = first_layer(old["first.weight"])
    weights["first.bias"] = old["first.bias"] + SIGMA_OFFSET * old["first.weight"][:, -2].sum((1, 2))
    for key, weight in weights.items():
        if ".steer." in key:
            weight.zero_()
    save_model(Path(out), weights, model.metadata.model_copy(update={"blueprint": blueprint}))


if __name__ == "__main__":
    main(*sys.argv[1:])
