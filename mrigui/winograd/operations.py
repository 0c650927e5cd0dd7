"""The kernels as functions on tensors, with gradients.

Features are (batch, channel, *space) with two or three axes of space, and weights (output, input, 3, 3) or
(output, input, 3, 3, 3). All are float32 on the CPU, with channels in multiples of `LANES`. The padding is 1.
"""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import grad

from mrigui.winograd.library import Call, run

LANES = 8
_G = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
with torch.inference_mode(False):
    _ALONG_ONE_AXIS = torch.tensor(_G, dtype=torch.float64, device="cpu")
    _TO_POINTS = torch.kron(_ALONG_ONE_AXIS, _ALONG_ONE_AXIS).float()
"""G W Gᵀ, as a matrix from a plane's 9 weights to the 36 points."""
_POINTS, _WEIGHTS_IN_PLANE = _TO_POINTS.shape


def convolved(
    features: Tensor, weight: Tensor, bias: Tensor | None = None, shortcut: Tensor | None = None, rectify: bool = False
) -> Tensor:
    """Compute conv(features) + bias + shortcut, rectified if asked, with no gradient. The channels come out last."""
    _check_fit(features, weight, bias, shortcut)
    inputs = _channels_last(features)
    result = _empty_output(features, len(weight))
    outputs = result.movedim(1, -1)
    weights = _at_points(weight)
    call = _call_for(inputs, outputs)
    call.weights = weights.data_ptr()
    call.rectify = rectify
    if bias is not None:
        bias = bias.contiguous()
        call.bias = bias.data_ptr()
    if shortcut is not None:
        shortcut = shortcut.movedim(1, -1).expand_as(outputs).contiguous()
        call.shortcut = shortcut.data_ptr()
    run("convolve", call)
    return result


def convolved_with_gradients(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute conv(features) + bias, such that torch can differentiate it."""
    return cast(Tensor, _Convolution.apply(features, weight, bias))  # type: ignore[no-untyped-call]


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(features, weight)
        return convolved(features, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        features, weight = context.saved_tensors
        wants_features, wants_weight, wants_bias = context.needs_input_grad
        space = tuple(range(2, weight.ndim))
        gradient = _channels_last(gradient).movedim(-1, 1)
        of_bias = gradient.sum((0, *space)) if wants_bias else None
        if torch.is_grad_enabled():  # the gradients will be differentiated in turn
            return *_gradients_by_torch(features, weight, gradient), of_bias
        of_features = convolved(gradient, weight.transpose(0, 1).flip(space)) if wants_features else None
        of_weight = _weight_gradient(features, gradient) if wants_weight else None
        return of_features, of_weight, of_bias


def _weight_gradient(features: Tensor, output_gradient: Tensor) -> Tensor:
    """Compute the gradient of a convolution's weights, from its input and the gradient of its output."""
    inputs = _channels_last(features)
    outputs = _channels_last(output_gradient)
    call = _call_for(inputs, outputs)
    of_parts = inputs.new_zeros(call.parts, _POINTS, call.output_chunks * call.taps * inputs.shape[-1] * LANES)
    call.weights = of_parts.data_ptr()
    run("add_weight_gradients", call)
    in_chunks = (_TO_POINTS.T @ of_parts.sum(0)).view(_WEIGHTS_IN_PLANE, call.output_chunks, call.taps, -1, LANES)
    in_order = in_chunks.permute(1, 4, 2, 0, 3)  # (output chunk, lane, tap, weight in plane, input)
    kernel = (3,) * (features.ndim - 2)
    return in_order.reshape(outputs.shape[-1], *kernel, -1).movedim(-1, 1)


def _gradients_by_torch(features: Tensor, weight: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of the features and of the weights."""
    is_3d = features.ndim == 5
    for_features: Callable[..., Tensor] = grad.conv3d_input if is_3d else grad.conv2d_input
    for_weight: Callable[..., Tensor] = grad.conv3d_weight if is_3d else grad.conv2d_weight
    of_features = for_features(features.shape, weight, gradient, padding=1)
    of_weight = for_weight(features, weight.shape, gradient, padding=1)
    return of_features, of_weight


def _check_fit(features: Tensor, weight: Tensor, bias: Tensor | None, shortcut: Tensor | None) -> None:
    """Refuse what the kernels would misread. They are given bare addresses, and check nothing."""
    outputs = len(weight)
    inputs = features.shape[1]
    kernel = (3,) * (features.ndim - 2)
    tensors = [tensor for tensor in (features, weight, bias, shortcut) if tensor is not None]
    have_type = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)
    have_shape = weight.shape == (outputs, inputs, *kernel) and (bias is None or bias.shape == (outputs,))
    if not (have_type and have_shape and len(kernel) in (2, 3)) or inputs % LANES or outputs % LANES:
        raise ValueError("these tensors do not fit the Winograd kernels")


def _empty_output(features: Tensor, channels: int) -> Tensor:
    layout = torch.channels_last_3d if features.ndim == 5 else torch.channels_last
    shape = (len(features), channels, *features.shape[2:])
    return torch.empty(shape, dtype=features.dtype, device=features.device, memory_format=layout)


def _channels_last(features: Tensor) -> Tensor:
    return features.movedim(1, -1).contiguous()


def _at_points(weight: Tensor) -> Tensor:
    """Transform weights, into the order that the kernels read: (point, output chunk, tap, input, lane)."""
    outputs, inputs = weight.shape[:2]
    in_chunks = weight.reshape(outputs // LANES, LANES, inputs, -1, _WEIGHTS_IN_PLANE)
    return _TO_POINTS @ in_chunks.permute(4, 0, 3, 2, 1).flatten(1)


def _call_for(inputs: Tensor, outputs: Tensor) -> Call:
    """Describe a convolution between two arrays of (batch, *space, channel)."""
    is_3d = inputs.ndim == 5
    return Call(
        inputs=inputs.data_ptr(),
        outputs=outputs.data_ptr(),
        samples=len(inputs),
        planes=inputs.shape[1] if is_3d else 1,
        rows=inputs.shape[-3],
        columns=inputs.shape[-2],
        input_chunks=inputs.shape[-1] // LANES,
        output_chunks=outputs.shape[-1] // LANES,
        taps=3 if is_3d else 1,
        parts=torch.get_num_threads(),
    )
