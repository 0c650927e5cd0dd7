"""One optimiser step: precision, accumulation, clipping and weight averaging."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mrigui.engine.devices import mixed_precision
from mrigui.engine.muon import Muon
from mrigui.engine.recipe import ParameterGroup, Recipe
from mrigui.engine.settings import TrainingSettings

_ADAM_SECOND_BETA = 0.99


class Learner:
    def __init__(self, network: nn.Module, recipe: Recipe[Any], settings: TrainingSettings, device: torch.device):
        self.network = network.to(device).train()
        self.averaged = copy.deepcopy(self.network).requires_grad_(False).eval()
        self.precision = mixed_precision(device, settings.precision)
        self._recipe, self._settings, self._device = recipe, settings, device
        self._groups = recipe.parameter_groups(self.network)
        self._optimisers = {name: _optimiser(group, settings, device) for name, group in self._groups.items()}
        self._scaler = torch.GradScaler(device.type, enabled=self.precision is torch.float16)
        self._own_tensors, self._averaged_tensors = _floating(self.network), _floating(self.averaged)

    def step(self, step: int, rate_factor: float) -> tuple[dict[str, Tensor], float]:
        """Take step number `step`, counted from 0. Returns its curves' values, still on the device, and its rate."""
        settings, values = self._settings, dict[str, Tensor]()
        for part in range(settings.accumulate):
            # Every random number follows from the seed and the step, so a checkpoint needs no generator's state.
            rng = np.random.default_rng([settings.seed, step * settings.accumulate + part])
            torch.manual_seed(int(rng.integers(2**63)))
            batch = {
                name: tensor.to(self._device, non_blocking=True) for name, tensor in self._recipe.batch(rng).items()
            }
            with torch.autocast(self._device.type, self.precision, enabled=self.precision is not None):
                losses = self._recipe.losses(self.network, batch, step)
            total = torch.stack([term.float() for term in losses.terms.values()]).sum()
            self._scaler.scale(total / settings.accumulate).backward()
            named = {f"loss/{name}": term for name, term in losses.terms.items()}
            named |= {"loss/total": total} if len(named) > 1 else {}
            named |= {f"train/{name}": metric for name, metric in losses.metrics.items()}
            for name, value in named.items():
                values[name] = values.get(name, 0) + value.detach().float() / settings.accumulate
        rate = self._update(losses.group, rate_factor)
        self._average(step + 1)
        return values, rate

    def _update(self, name: str, rate_factor: float) -> float:
        group, optimiser = self._groups[name], self._optimisers[name]
        rate = rate_factor * (group.learning_rate or self._settings.learning_rate)
        optimiser.param_groups[0]["lr"] = rate
        if self._settings.clip:
            self._scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(group.parameters, self._settings.clip, foreach=self._device.type != "mps")
        self._scaler.step(optimiser)
        self._scaler.update()
        self.network.zero_grad()
        return rate

    def _average(self, steps_done: int) -> None:
        settings = self._settings
        updates, off_beat = divmod(steps_done - settings.ema_start, settings.ema_every)
        if updates >= 0 and off_beat:
            return
        # The decay grows with the number of updates, or a short run's average would be mostly its random start.
        decay = min(settings.ema_decay, updates / (updates + 9)) if updates > 0 else 0.0
        get_ema_multi_avg_fn(decay)(self._averaged_tensors, self._own_tensors, 0)

    def is_finite(self) -> bool:
        return bool(torch.stack([tensor.isfinite().all() for tensor in self._own_tensors]).all())

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "averaged": self.averaged.state_dict(),
            "optimisers": {name: optimiser.state_dict()["state"] for name, optimiser in self._optimisers.items()},
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.averaged.load_state_dict(state["averaged"])
        for name, optimiser in self._optimisers.items():
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["optimisers"][name]})
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])


def _floating(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point() or tensor.is_complex()]


def _optimiser(group: ParameterGroup, settings: TrainingSettings, device: torch.device) -> torch.optim.Optimizer:
    kind = group.optimiser or settings.optimiser
    if kind == "sgd":
        return torch.optim.SGD(group.parameters, momentum=settings.momentum, weight_decay=settings.weight_decay)
    if kind == "muon":
        return Muon(group.parameters, settings.momentum, settings.weight_decay)
    return torch.optim.Adam(
        group.parameters,
        betas=(settings.momentum, _ADAM_SECOND_BETA),
        weight_decay=settings.weight_decay,
        decoupled_weight_decay=kind == "adamw",
        fused=device.type in ("cpu", "cuda") and not any(parameter.is_complex() for parameter in group.parameters),
    )
