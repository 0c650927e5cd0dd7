"""Saving and loading the weights of a model file."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor, nn

from mrigui.engine.models import METADATA_KEY, Blueprint, Metadata, Model, changed_code_warning, loaded
from mrigui.errors import UserError, cause_of
from mrigui.files import write_bytes

Network = TypeVar("Network", bound=nn.Module)


def save_model(path: Path, weights: Mapping[str, Tensor], metadata: Metadata) -> None:
    """Write a model file: the weights, and their description with the weights' checksum in it."""
    content, _ = content_of(weights, metadata)
    write_bytes(path, content)


def content_of(weights: Mapping[str, Tensor], metadata: Metadata) -> tuple[bytes, Metadata]:
    """The bytes of a model file, and the description that they hold."""
    tensors = {name: _own_copy(tensor) for name, tensor in weights.items()}
    described = metadata.model_copy(update={"weights_sha256": _digest(tensors)})
    return safetensors.torch.save(tensors, {METADATA_KEY: described.model_dump_json()}), described


def _own_copy(tensor: Tensor) -> Tensor:
    """A tensor on the CPU that shares no memory, since safetensors refuses the tied weights that a network may have."""
    return tensor.detach().to("cpu", copy=True).contiguous()


def read_weights(model: Model) -> dict[str, Tensor]:
    """Read a model's weights onto the CPU, and check them against their checksum."""
    model = loaded(model)
    try:
        tensors = safetensors.torch.load(model.file_content())
    except (OSError, SafetensorError) as error:
        raise UserError(f"{model.path} could not be read: {cause_of(error)}.") from error
    if _digest(tensors) != model.metadata.weights_sha256:
        raise UserError(f"{model.path} is damaged: its weights do not match their checksum.")
    return tensors


def load_network(model: Model, build: Callable[[Blueprint], Network]) -> Network:
    """Build a model's network with its weights, on the CPU and ready for inference.

    A caller that also reads the model's description passes a `loaded` model, since the file may have been replaced.
    """
    model = loaded(model)
    if model.metadata.members:
        raise UserError(f"{model.name} is an ensemble, and this needs one network: give the run of one of its folds.")
    weights = read_weights(model)
    try:
        # With no storage, a damaged description cannot exhaust memory, and no random number is drawn from under a
        # training run on another thread.
        with torch.device("meta"):
            network = build(model.metadata.blueprint)
        network.load_state_dict(weights, assign=True)
    except (ValidationError, RuntimeError) as error:
        if changed := changed_code_warning(model.metadata.blueprint):
            raise UserError(f"The weights of {model.path} do not fit its network. {changed}") from error
        raise UserError(f"{model.path} is damaged: its weights do not fit the network that it describes.") from error
    return network.eval()


def _digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
