"""A way round wrong gradients in oneDNN, the convolution library of torch on a CPU.

In bfloat16, a convolution's weight gradient can be garbage where a side of its input is no longer than its kernel.
The deepest level of a U-Net on a small or flat patch is that thin. Seen with torch 2.13 on AVX-512.

Of the shapes tried, float32 fails on one: a 7 × 7 × 7 kernel with stride 2, on a first side of 5 to 7. No built-in
network has that kernel, and it is not guarded.
"""

from typing import Any

import torch
from torch import Tensor, nn

from mrigui.engine.hardware.devices import in_float32

_Convolution = nn.Conv2d | nn.Conv3d | nn.ConvTranspose2d | nn.ConvTranspose3d


def guard_thin_convolutions(network: nn.Module) -> None:
    """Make each convolution of a network compute in float32 whenever its input is thin."""
    for layer in network.modules():
        if isinstance(layer, _Convolution):
            layer.register_forward_hook(_again_if_thin, with_kwargs=True)


def _again_if_thin(layer: _Convolution, inputs: tuple[Any, ...], keywords: dict[str, Any], output: Tensor) -> Tensor:
    """Replace a layer's output by one computed in float32, so that the faulty kernel never gets a gradient."""
    features, *other_inputs = inputs
    if output.dtype is not torch.bfloat16 or not _is_thin(features, layer):
        return output
    with in_float32(features):
        exact = layer.forward(features.float(), *other_inputs, **keywords)
    return exact.to(output.dtype)


def _is_thin(features: Tensor, layer: _Convolution) -> bool:
    """Whether there is an axis along which the kernel has no room to take a step."""
    sides = features.shape[-len(layer.kernel_size) :]
    axes = zip(sides, layer.kernel_size, layer.stride, strict=True)
    return any(side < kernel + stride for side, kernel, stride in axes)
