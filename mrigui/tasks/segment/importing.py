"""Turning a MONAI bundle into a model file."""

import pickle
from pathlib import Path
from typing import Any

import torch

from mrigui.engine.models import Metadata
from mrigui.engine.weights import save_model
from mrigui.errors import UserError, cause_of
from mrigui.tasks.monai_networks import build_monai_network
from mrigui.tasks.segment.blueprint import Inputs, blueprint_of
from mrigui.tasks.segment.bundle import read_bundle


def import_bundle(folder: Path, destination: Path, task: str) -> None:
    """Check that a bundle's description, network and weights fit one another, and write them as one model file."""
    bundle = read_bundle(folder)
    with torch.device("meta"):
        network = build_monai_network(bundle.network.monai, bundle.network.arguments).eval()
    _check_shapes(network, bundle.inputs, folder)
    weights = _read_weights(bundle.weights)
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise UserError(
            f"{bundle.weights} does not fit the {bundle.network.monai} that the bundle describes."
        ) from error
    blueprint = blueprint_of(bundle.network, bundle.inputs)
    save_model(destination, weights, Metadata(task=task, blueprint=blueprint, card=bundle.card))


def _check_shapes(network: torch.nn.Module, inputs: Inputs, folder: Path) -> None:
    """Check that the network takes a window and returns the described outputs, by a dry run that has no storage."""
    assert inputs.window is not None
    try:
        logits = network(torch.empty(1, len(inputs.contrasts), *inputs.window.size, device="meta"))
        fits = logits.shape[1] == inputs.outputs
    except (RuntimeError, ValueError, AttributeError):
        fits = False
    if not fits:
        raise UserError(
            f"{folder} describes {len(inputs.contrasts)} input and {inputs.outputs} output channels in windows of "
            f"{' × '.join(map(str, inputs.window.size))}, which its network does not take."
        )


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Read a PyTorch file of plain weights, in float32 and without the prefix that parallel training adds."""
    try:
        stored = _unwrapped(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is damaged or holds more than plain weights, and code in a file is never run."
        ) from error
    except (OSError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    if not isinstance(stored, dict) or not all(isinstance(value, torch.Tensor) for value in stored.values()):
        raise UserError(f"{path} does not hold a network's weights.")
    weights = {}
    for name, tensor in stored.items():
        converted = tensor.float() if tensor.is_floating_point() else tensor
        # Each is copied, since a model file cannot store two names for one tensor.
        weights[str(name).removeprefix("module.")] = converted.clone()
    return weights


def _unwrapped(stored: Any) -> Any:
    """The weights inside a checkpoint, or `stored` itself if it is not one."""
    if isinstance(stored, dict):
        for key in ("model", "state_dict"):
            if isinstance(stored.get(key), dict):
                return stored[key]
    return stored
