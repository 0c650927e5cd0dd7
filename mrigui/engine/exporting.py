"""Writing a model as its own file, or its bare network as ONNX."""

import logging
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import nn

from mrigui.engine.models import METADATA_KEY, SUFFIX, Model
from mrigui.engine.task import AnyTask
from mrigui.engine.weights import load_network
from mrigui.errors import UserError
from mrigui.files import refuse_overwrite, write_bytes

ONNX = ".onnx"
_TOLERANCE = 1e-3
_TRACED, _CHECKED = (2, 32), (1, 64)
"""The batch and side of the inputs. The check differs from the trace, so that a size that was baked in shows."""


def export_model(task: AnyTask, model: Model, target: Path) -> None:
    if not model.path:
        raise UserError(f"{model.name} is a method with no weights, so there is nothing to export.")
    if target.suffix.lower() not in (SUFFIX, ONNX):
        raise UserError(f"{target.name} was not written: a model's name ends in {SUFFIX} or {ONNX}.")
    refuse_overwrite(target, [model.path])
    write_bytes(target, _as_onnx(task, model) if target.suffix.lower() == ONNX else model.path.read_bytes())


def _as_onnx(task: AnyTask, model: Model) -> bytes:
    if not (shapes := task.network_inputs(model)):
        raise UserError(f"{model.name} is no plain feed-forward network, so it has no ONNX form.")
    if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise UserError("ONNX export needs further packages: pip install onnxscript onnxruntime")
    import onnxruntime

    network, generator = load_network(model, task.network), torch.Generator().manual_seed(0)

    def inputs(batch: int, side: int) -> dict[str, torch.Tensor]:
        sizes = {name: (batch, *(size or side for size in shape)) for name, shape in shapes.items()}
        return {name: 0.01 + torch.rand(size, generator=generator) for name, size in sizes.items()}

    content, given = _traced(network, inputs(*_TRACED), shapes, model), inputs(*_CHECKED)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    [found] = session.run(None, {name: tensor.numpy() for name, tensor in given.items()})
    with torch.no_grad():
        expected = network(*given.values()).numpy()
    if found.shape != expected.shape or not np.abs(found - expected).max() <= _TOLERANCE * np.ptp(expected):
        raise UserError(f"{model.name} was not exported: ONNX Runtime does not give what the network gives.")
    return content


def _traced(
    network: nn.Module, inputs: Mapping[str, torch.Tensor], shapes: Mapping[str, tuple[int, ...]], model: Model
) -> bytes:
    free = [
        {axis: torch.export.Dim.AUTO for axis, size in enumerate((0, *shape)) if not size} for shape in shapes.values()
    ]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # of torch's own internals
        program = torch.onnx.export(
            network,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["output"],
            dynamic_shapes=free,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props[METADATA_KEY] = model.metadata.model_dump_json()
    # The exporter notes where each node came from, with this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return bytes(program.model_proto.SerializeToString())
