"""Muon (Jordan et al. 2024): momentum whose singular values are evened out, which speeds up short runs.

torch's own Muon takes no convolutions, and computes in bfloat16, which is very slow on most CPUs.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_STEP_SIZE = 0.2
_SECOND_BETA = 0.99
_LEAST_SIDE = 8


def orthogonalised(matrices: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    """Its steps are as large as Adam's, so that one rate serves both. Biases and thin layers take Adam's own step."""

    def __init__(self, parameters: Iterable[nn.Parameter], momentum: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 1e-3, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        rate, momentum, by_shape = group["lr"], group["momentum"], dict[torch.Size, list[Tensor]]()
        for parameter in (parameter for parameter in group["params"] if parameter.grad is not None):
            if not (state := self.state[parameter]):
                state.update(mean=torch.zeros_like(parameter), count=0)
            state["count"] += 1
            state["mean"].lerp_(parameter.grad, 1 - momentum)
            if parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _LEAST_SIDE and not parameter.is_complex():
                by_shape.setdefault(parameter.shape, []).append(parameter)
                continue
            square = state.setdefault("square", torch.zeros_like(parameter))
            square.lerp_(parameter.grad * parameter.grad.conj(), 1 - _SECOND_BETA)
            unbiased = math.sqrt(1 - _SECOND_BETA ** state["count"]) / (1 - momentum ** state["count"])
            parameter.addcdiv_(state["mean"], square.sqrt().add_(1e-9), value=-rate * unbiased)
        for shape, parameters in by_shape.items():
            ahead = torch.stack([p.grad.lerp(self.state[p]["mean"], momentum).flatten(1) for p in parameters])  # type: ignore[union-attr]
            size = _ADAM_STEP_SIZE * math.sqrt(max(ahead.shape[1:]))
            for parameter, update in zip(parameters, orthogonalised(ahead), strict=True):
                parameter.mul_(1 - rate * group["weight_decay"]).add_(update.reshape(shape), alpha=-rate * size)
