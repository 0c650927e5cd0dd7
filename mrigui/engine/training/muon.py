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
        """Move every parameter that has a gradient."""
        [group] = self.param_groups
        rate = group["lr"]
        momentum = group["momentum"]
        matrices_by_shape: dict[torch.Size, list[Tensor]] = {}
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            self._update_momentum(parameter, momentum)
            if _is_wide_matrix(parameter):
                matrices_by_shape.setdefault(parameter.shape, []).append(parameter)
            else:
                self._adam_step(parameter, rate, momentum)
        for matrices in matrices_by_shape.values():
            self._muon_step(matrices, rate, momentum, group["weight_decay"])

    def _update_momentum(self, parameter: Tensor, momentum: float) -> None:
        state = self.state[parameter]
        if not state:
            state.update(mean=torch.zeros_like(parameter), count=0)
        state["count"] += 1
        state["mean"].lerp_(parameter.grad, 1 - momentum)

    def _adam_step(self, parameter: Tensor, rate: float, momentum: float) -> None:
        state = self.state[parameter]
        gradient = _gradient_of(parameter)
        square = state.setdefault("square", torch.zeros_like(parameter))
        square.lerp_(gradient * gradient.conj(), 1 - _SECOND_BETA)
        bias_correction = math.sqrt(1 - _SECOND_BETA ** state["count"]) / (1 - momentum ** state["count"])
        parameter.addcdiv_(state["mean"], square.sqrt().add_(1e-9), value=-rate * bias_correction)

    def _muon_step(self, parameters: list[Tensor], rate: float, momentum: float, weight_decay: float) -> None:
        """Move parameters of one shape, which are orthogonalised as one batch."""
        directions = torch.stack([self._nesterov_direction(parameter, momentum) for parameter in parameters])
        size = _ADAM_STEP_SIZE * math.sqrt(max(directions.shape[1:]))
        for parameter, update in zip(parameters, orthogonalised(directions), strict=True):
            parameter.mul_(1 - rate * weight_decay)
            parameter.add_(update.reshape(parameter.shape), alpha=-rate * size)

    def _nesterov_direction(self, parameter: Tensor, momentum: float) -> Tensor:
        """The momentum as it will be one step ahead, as a matrix of (output, all the rest)."""
        return _gradient_of(parameter).lerp(self.state[parameter]["mean"], momentum).flatten(1)


def _is_wide_matrix(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _LEAST_SIDE and not parameter.is_complex()


def _gradient_of(parameter: Tensor) -> Tensor:
    return cast(Tensor, parameter.grad)
