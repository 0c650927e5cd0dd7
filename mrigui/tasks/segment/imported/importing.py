"""Turning another program's model into a model file: nnU-Net's results, or a MONAI bundle."""

from pathlib import Path
from typing import Any

import torch

from mrigui.engine.models import Metadata
from mrigui.engine.weights import save_model
from mrigui.errors import UserError
from mrigui.networks.ensemble import joined_weights
from mrigui.networks.turned import turned_weights
from mrigui.tasks.segment.blueprint import MEMBERS, Inputs, SlicedMonaiNetwork, blueprint_of
from mrigui.tasks.segment.imported.bundle import read_bundle
from mrigui.tasks.segment.imported.nnunet_checkpoints import Checkpoint
from mrigui.tasks.segment.imported.nnunet_results import Results, read_results, results_folder
from mrigui.tasks.segment.imported.torch_files import plain_weights, read_torch_file
from mrigui.tasks.segment.probabilities import build_network


def import_folder(source: Path, destination: Path, task: str) -> None:
    """Check that a model's description, network and weights fit one another, and write them as one model file."""
    if (source / "configs").is_dir():
        _import_bundle(source, destination, task)
    elif folder := results_folder(source.absolute()):
        _import_results(read_results(folder, source.absolute()), destination, task)
    else:
        raise UserError(
            f"{source} is not a MONAI bundle or nnU-Net's results: it has no configs/inference.json and no plans.json."
        )


def _import_results(results: Results, destination: Path, task: str) -> None:
    blueprint = blueprint_of(results.network, results.inputs)
    with torch.device("meta"):
        network = build_network(blueprint)
    members = [_fitted_fold(network, checkpoint) for checkpoint in results.checkpoints]
    weights = members[0]
    if len(members) > 1:
        weights = joined_weights(members)
        blueprint = blueprint.model_copy(update={"network": blueprint.network | {MEMBERS: len(members)}})
    save_model(destination, weights, Metadata(task=task, blueprint=blueprint, card=results.card))


def _fitted_fold(network: torch.nn.Module, checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    """A fold's weights, which must be just those of the planned network."""
    weights = turned_weights(checkpoint.weights)
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        refusal = f"{checkpoint.path} does not fit the network that plans.json and dataset.json describe"
        if checkpoint.has_custom_trainer:
            refusal += f": its trainer {checkpoint.trainer} builds one of its own, which is not supported"
        raise UserError(f"{refusal}.") from error
    return weights


def _import_bundle(folder: Path, destination: Path, task: str) -> None:
    bundle = read_bundle(folder)
    blueprint = blueprint_of(bundle.network, bundle.inputs)
    with torch.device("meta"):
        network = build_network(blueprint).eval()
    _check_shapes(network, bundle.inputs, folder)
    weights = plain_weights(_unwrapped(read_torch_file(bundle.weights)), bundle.weights)
    if isinstance(bundle.network, SlicedMonaiNetwork):
        weights = turned_weights(weights)
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise UserError(
            f"{bundle.weights} does not fit the {bundle.network.monai} that the bundle describes."
        ) from error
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


def _unwrapped(stored: Any) -> Any:
    """The weights inside a checkpoint, or `stored` itself if it is not one."""
    if isinstance(stored, dict):
        for key in ("model", "state_dict"):
            if isinstance(stored.get(key), dict):
                return stored[key]
    return stored
