"""Convolution layers that take the kernels where those are faster, and are torch's own everywhere else."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from mrigui.winograd.library import is_available
from mrigui.winograd.operations import LANES, convolved, convolved_with_gradients

# Below these sizes, transforming the weights and filling up the cells take more time than is saved.
_LEAST_VOXELS = 1000
_LEAST_VOXELS_PER_CHANNEL = 8
_LEAST_SIDE = 7


class Conv2d(nn.Conv2d):
    """An `nn.Conv2d`, with the same weights and the same results but for rounding."""

    def _conv_forward(self, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if takes_kernels(self, features):
            return convolved_with_gradients(features, weight, bias)
        return cast(Tensor, super()._conv_forward(features, weight, bias))

    def with_weights(self, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Apply the layer with other weights of the same shape."""
        return self._conv_forward(features, weight, bias)

    def added_to(self, shortcut: Tensor, features: Tensor) -> Tensor:
        """Apply the layer to `features` and add `shortcut`, in one pass over memory where that can be done."""
        if torch.is_inference_mode_enabled() and takes_kernels(self, features):
            return convolved(features, self.weight, self.bias, shortcut)
        change: Tensor = self(features)
        return change.add_(shortcut)


class Conv3d(nn.Conv3d):
    """An `nn.Conv3d`, with the same weights and the same results but for rounding."""

    def _conv_forward(self, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if takes_kernels(self, features):
            return convolved_with_gradients(features, weight, bias)
        return cast(Tensor, super()._conv_forward(features, weight, bias))


def takes_kernels(layer: nn.Conv2d | nn.Conv3d, features: Tensor) -> bool:
    """Whether the kernels can apply this layer to these features, and would be faster than torch."""
    if _is_recorded() or not (_is_plain(features) and _is_plain(layer.weight)):
        return False
    fits_layer = features.ndim == layer.weight.ndim and features.shape[1] == layer.in_channels
    return fits_layer and _has_suitable_form(layer) and _is_large(features, layer.out_channels) and is_available()


def _is_recorded() -> bool:
    """Whether torch is compiling, exporting or transforming the network. It cannot see into the kernels."""
    return torch.compiler.is_compiling() or torch._C._is_tracing() or torch._C._are_functorch_transforms_active()


def _is_plain(tensor: Tensor) -> bool:
    """Whether a tensor is only float32 numbers in this process's memory, and is to stay float32."""
    if type(tensor) not in (Tensor, nn.Parameter) or not tensor.is_cpu or tensor.dtype != torch.float32:
        return False
    return not torch.is_autocast_enabled("cpu") and unpack_dual(tensor).tangent is None


def _has_suitable_form(layer: nn.Conv2d | nn.Conv3d) -> bool:
    steps = {*layer.stride, *layer.padding, *layer.dilation, layer.groups}
    has_whole_chunks = layer.in_channels % LANES == 0 and layer.out_channels % LANES == 0
    return set(layer.kernel_size) == {3} and steps == {1} and layer.padding_mode == "zeros" and has_whole_chunks


def _is_large(features: Tensor, outputs: int) -> bool:
    voxels = features.numel() // features.shape[1]
    has_enough_voxels = voxels >= max(_LEAST_VOXELS, _LEAST_VOXELS_PER_CHANNEL * outputs)
    return has_enough_voxels and min(features.shape[-2:]) >= _LEAST_SIDE
