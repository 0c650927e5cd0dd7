"""Writing a model as its own file, or its bare network as ONNX."""

import logging
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from mrigui.engine.models import METADATA_KEY, SUFFIX, Model, loaded
from mrigui.engine.task import AnyTask
from mrigui.engine.weights import load_network
from mrigui.errors import UserError
from mrigui.files import refuse_overwrite, write_bytes

ONNX = ".onnx"
_TOLERANCE = 1e-3
"""How far ONNX Runtime's output may be from the network's, as a share of that output's range."""
_LOWEST_INPUT = 0.01

_Shapes = Mapping[str, tuple[int, ...]]
"""Each input's shape after the batch, with 0 for a free side."""


class _InputSize(NamedTuple):
    """The batch size of example inputs, and the length of their free sides."""

    batch: int
    side: int


# The check differs from the trace, so that a size that was baked in shows.
_TRACED = _InputSize(batch=2, side=32)
_CHECKED = _InputSize(batch=1, side=64)


def export_model(task: AnyTask, model: Model, target: Path) -> None:
    """Write a model to `target`, whose ending chooses between a model file and ONNX."""
    if not model.path:
        raise UserError(f"{model.name} is a method with no weights, so there is nothing to export.")
    if target.suffix.lower() not in (SUFFIX, ONNX):
        raise UserError(f"{target.name} was not written: a model's name ends in {SUFFIX} or {ONNX}.")
    refuse_overwrite(target, [model.path])
    model = loaded(model)
    content = _as_onnx(task, model) if target.suffix.lower() == ONNX else model.file_content()
    write_bytes(target, content)


def _as_onnx(task: AnyTask, model: Model) -> bytes:
    """Convert a model's network to ONNX, and check that ONNX Runtime computes the same with it."""
    shapes = task.network_inputs(model)
    if not shapes:
        raise UserError(f"{model.name} is no plain feed-forward network, so it has no ONNX form.")
    if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise UserError("ONNX export needs further packages: pip install onnxscript onnxruntime")
    network = load_network(model, task.network)
    generator = torch.Generator().manual_seed(0)
    content = _traced(network, _random_inputs(shapes, _TRACED, generator), shapes, model)
    if not _computes_the_same(content, network, _random_inputs(shapes, _CHECKED, generator)):
        raise UserError(f"{model.name} was not exported: ONNX Runtime does not give what the network gives.")
    return content


def _random_inputs(shapes: _Shapes, size: _InputSize, generator: torch.Generator) -> dict[str, torch.Tensor]:
    inputs = {}
    for name, shape in shapes.items():
        sides = [side or size.side for side in shape]
        inputs[name] = _LOWEST_INPUT + torch.rand((size.batch, *sides), generator=generator)
    return inputs


def _computes_the_same(content: bytes, network: nn.Module, inputs: Mapping[str, torch.Tensor]) -> bool:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    [output] = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    with torch.no_grad():
        expected = network(*inputs.values()).numpy()
    if output.shape != expected.shape:
        return False
    return bool(np.abs(output - expected).max() <= _TOLERANCE * np.ptp(expected))


def _traced(network: nn.Module, inputs: Mapping[str, torch.Tensor], shapes: _Shapes, model: Model) -> bytes:
    """The bytes of an ONNX file in which the batch and each free side can have any length."""
    free_axes = []
    for shape in shapes.values():
        with_batch = (0, *shape)
        free_axes.append({axis: torch.export.Dim.AUTO for axis, side in enumerate(with_batch) if not side})
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # of torch's own internals
        program = torch.onnx.export(
            network,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["output"],
            dynamic_shapes=free_axes,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props[METADATA_KEY] = model.metadata.model_dump_json()
    # The exporter notes where each node came from, with this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return bytes(program.model_proto.SerializeToString())
