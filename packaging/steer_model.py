"""Turn a `reconstruct` model that does not steer into one that does, as a start for further training.

python packaging/steer_model.py MODEL NEW_FILE

The new layers are zeros, so every pixel is as free as it was.
"""

import sys
from pathlib import Path

import torch

from mrigui.engine.models import read_model
from mrigui.engine.weights import read_weights, save_model
from mrigui.tasks import task_of
from mrigui.tasks.reconstruct.settings import Network


def steer(source: Path, target: Path) -> None:
    """Write the steered model, with today's number of conjugate gradient steps."""
    model = read_model(source)
    shape = model.metadata.blueprint.network | {"steered": True, "iterations": Network().iterations}
    blueprint = model.metadata.blueprint.model_copy(update={"network": shape})
    weights = {
        name: torch.zeros_like(values) for name, values in task_of(model).network(blueprint).state_dict().items()
    }
    for name, values in read_weights(model).items():
        # Each U-Net's first layer has further inputs, which come last.
        weights[name][tuple(map(slice, values.shape))] = values
    save_model(target, weights, model.metadata.model_copy(update={"blueprint": blueprint}))


if __name__ == "__main__":
    steer(Path(sys.argv[1]), Path(sys.argv[2]))
