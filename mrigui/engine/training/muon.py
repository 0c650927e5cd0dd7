"""Muon (Jordan et al. 2024): momentum whose singular values are evened out, which speeds up short runs.

torch's own Muon takes no convolutions, and computes in bfloat16, which is very slow on most CPUs.
"""

import math
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_STEP_SIZE = 0.2
"""The typical root mean square of an Adam step, at a rate of 1."""
_SECOND_BETA = 0.99
_LEAST_SIDE = 8
"""A weight matrix with a shorter side than this is a thin layer."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """Matrices of (batch, row, column) with the same singular vectors, and singular values near 1.

    Each Newton-Schulz iteration is X ← a·X + (b·G + c·G²)·X, where G = X·Xᵀ.
    """
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    """The Muon optimiser, for one parameter group.

    Its steps are as large as Adam's, so that one rate serves both. Biases and thin layers take Adam's own step.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], momentum: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 1e-3, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move every parameter that has a gradient.

        torch's `_foreach` functions treat a whole list of tensors in one launch, and launches are what a GPU waits for.
        """
        [group] = self.param_groups
        rate = group["lr"]
        momentum = group["momentum"]
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        if not parameters:
            return
        self._update_momentum(parameters, momentum)
        if thin := [parameter for parameter in parameters if not _is_wide_matrix(parameter)]:
            self._adam_step(thin, rate, momentum)
        matrices_by_shape: dict[torch.Size, list[Tensor]] = {}
        for parameter in filter(_is_wide_matrix, parameters):
            matrices_by_shape.setdefault(parameter.shape, []).append(parameter)
        for matrices in matrices_by_shape.values():
            self._muon_step(matrices, rate, momentum, group["weight_decay"])

    def _running(self, name: str, parameters: list[Tensor]) -> list[Tensor]:
        """Each parameter's running mean of this name, which starts at zero."""
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]

    def _update_momentum(self, parameters: list[Tensor], momentum: float) -> None:
        for parameter in parameters:
            state = self.state[parameter]
            state["count"] = state.get("count", 0) + 1
        torch._foreach_lerp_(self._running("mean", parameters), _gradients_of(parameters), 1 - momentum)

    def _adam_step(self, parameters: list[Tensor], rate: float, momentum: float) -> None:
        gradients = _gradients_of(parameters)
        squares = self._running("square", parameters)
        new_squares = torch._foreach_mul(gradients, [gradient.conj() for gradient in gradients])
        torch._foreach_lerp_(squares, new_squares, 1 - _SECOND_BETA)
        sizes = torch._foreach_sqrt(squares)
        torch._foreach_add_(sizes, 1e-9)
        counts = [self.state[parameter]["count"] for parameter in parameters]
        rates = [-rate * math.sqrt(1 - _SECOND_BETA**count) / (1 - momentum**count) for count in counts]
        torch._foreach_addcdiv_(parameters, self._running("mean", parameters), sizes, rates)

    def _muon_step(self, parameters: list[Tensor], rate: float, momentum: float, weight_decay: float) -> None:
        """Move parameters of one shape, which are orthogonalised as one batch."""
        means = torch.stack(self._running("mean", parameters))
        one_step_ahead = torch.stack(_gradients_of(parameters)).lerp(means, momentum)
        directions = one_step_ahead.flatten(2)
        size = _ADAM_STEP_SIZE * math.sqrt(max(directions.shape[1:]))
        updates = orthogonalised(directions).reshape(means.shape)
        torch._foreach_mul_(parameters, 1 - rate * weight_decay)
        torch._foreach_add_(parameters, updates.unbind(), alpha=-rate * size)


def _is_wide_matrix(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and _shorter_side(parameter) >= _LEAST_SIDE and not parameter.is_complex()


def _shorter_side(parameter: Tensor) -> int:
    """The shorter side of a weight, as a matrix of (output, all the rest)."""
    outputs = parameter.shape[0]
    return min(outputs, parameter.numel() // outputs)


def _gradients_of(parameters: list[Tensor]) -> list[Tensor]:
    return [cast(Tensor, parameter.grad) for parameter in parameters]
