"""One optimiser step: precision, accumulation, distribution, clipping and weight averaging."""

import copy
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mrigui.engine.hardware.devices import mixed_precision
from mrigui.engine.recipe import Batch, ParameterGroup, Recipe
from mrigui.engine.settings import TrainingSettings
from mrigui.engine.training.feeding import Feeder
from mrigui.engine.training.history import RATE
from mrigui.engine.training.muon import Muon
from mrigui.engine.training.team import Team

_ADAM_SECOND_BETA = 0.99


class _Objective(nn.Module):
    """A recipe may call its network many times and by any method. DistributedDataParallel needs one forward pass."""

    def __init__(self, network: nn.Module, recipe: Recipe[Any]) -> None:
        super().__init__()
        self.network, self._recipe = network, recipe

    def forward(self, batch: Batch, step: int) -> tuple[Tensor, dict[str, Tensor], str]:
        """What to minimise, each curve's value, and the parameter group to move."""
        losses = self._recipe.losses(self.network, batch, step)
        total = torch.stack([term.float() for term in losses.terms.values()]).sum()
        named = {f"loss/{name}": term for name, term in losses.terms.items()}
        named |= {"loss/total": total} if len(named) > 1 else {}
        named |= {f"train/{name}": metric for name, metric in losses.metrics.items()}
        return total, {name: value.detach().float() for name, value in named.items()}, losses.group


class Learner:
    def __init__(
        self, network: nn.Module, recipe: Recipe[Any], settings: TrainingSettings, team: Team, batches_each: int
    ) -> None:
        """Each process of the team adds the gradients of `batches_each` batches to a step."""
        device = team.device
        self.network = network.to(device).train()
        self.averaged = copy.deepcopy(self.network).requires_grad_(False).eval()
        self.precision = mixed_precision(device, settings.precision)
        self._recipe, self._settings, self._team, self._batches = recipe, settings, team, batches_each
        self._feeder = Feeder(recipe.batches, settings.seed, device, settings.reuse, team.size, device.type != "cpu")
        self._groups = recipe.parameter_groups(self.network)
        self._optimisers = {name: optimiser_for(group, settings, device) for name, group in self._groups.items()}
        self._scaler = torch.GradScaler(device.type, enabled=self.precision is torch.float16)
        self._own_tensors, self._averaged_tensors = _floating(self.network), _floating(self.averaged)
        self._statistics = [buffer for buffer in self.network.buffers() if buffer.is_floating_point()]
        self._uncollected: list[tuple[dict[str, Tensor], float]] = []
        if settings.compile:
            self.network.compile()

    @cached_property
    def _objective(self) -> nn.Module:
        """Made at the first step, since every process must do so at once."""
        objective = _Objective(self.network, self._recipe)
        if self._team.size == 1:
            return objective
        # It is about the axes of length 1 in a pointwise kernel, whose strides mean nothing.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        return DistributedDataParallel(objective, find_unused_parameters=self._recipe.skips_parameters)

    def step(self, step: int, rate_factor: float) -> None:
        """Take step number `step`, counted from 0. It never waits for the device."""
        team, objective, values = self._team, self._objective, dict[str, Tensor]()
        for part in range(self._batches):
            # Every random number follows from the seed and the batch's number, so a checkpoint needs no generator.
            batch, seed = self._feeder.take((step * self._batches + part) * team.size + team.rank)
            # Seeding every kind of device takes a millisecond.
            (torch.default_generator if team.device.type == "cpu" else torch).manual_seed(seed)
            more_to_come = part + 1 < self._batches
            with (
                objective.no_sync()
                if more_to_come and isinstance(objective, DistributedDataParallel)
                else nullcontext()
            ):
                with torch.autocast(team.device.type, self.precision, enabled=self.precision is not None):
                    total, named, group = objective(batch, step)
                self._scaler.scale(total / self._batches).backward()
            for name, value in named.items():
                values[name] = values.get(name, 0) + value / self._batches
        self._uncollected.append((values, self._update(group, rate_factor)))
        self._share_statistics()
        self._average(step + 1)

    @property
    def has_values(self) -> bool:
        return bool(self._uncollected)

    def collect(self) -> list[dict[str, float]]:
        """The team's mean of each curve, at each step since the last call. Only here do values leave the device."""
        steps, self._uncollected = self._uncollected, []
        stacked = torch.stack([value for values, _ in steps for value in values.values()])
        numbers = iter(self._team.mean(stacked).tolist())
        return [{RATE: rate} | {name: next(numbers) for name in values} for values, rate in steps]

    def _update(self, name: str, rate_factor: float) -> float:
        group, optimiser = self._groups[name], self._optimisers[name]
        rate = rate_factor * (group.learning_rate or self._settings.learning_rate)
        optimiser.param_groups[0]["lr"] = rate
        if self._scaler.is_enabled():
            self._scaler.unscale_(optimiser)
            _zero_if_overflowed([parameter.grad for parameter in group.parameters if parameter.grad is not None])
        if self._settings.clip:
            nn.utils.clip_grad_norm_(group.parameters, self._settings.clip, foreach=self._team.device.type != "mps")
        optimiser.step()
        self._scaler.update()
        self.network.zero_grad()
        return rate

    def _share_statistics(self) -> None:
        """BatchNorm's running means, which each process took from its own batches."""
        if self._statistics and self._team.size > 1:
            means = self._team.mean(nn.utils.parameters_to_vector(self._statistics))
            for buffer, mean in zip(self._statistics, means.split([b.numel() for b in self._statistics]), strict=True):
                buffer.copy_(mean.view_as(buffer))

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

    def close(self) -> None:
        self._feeder.close()


def _zero_if_overflowed(gradients: list[Tensor]) -> None:
    """The scaler would skip the step instead, and wait for the device to learn whether to."""
    overflowed = ~nn.utils.get_total_norm(gradients).isfinite()
    for gradient in gradients:
        gradient.masked_fill_(overflowed, 0)


def _floating(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point() or tensor.is_complex()]


def optimiser_for(group: ParameterGroup, settings: TrainingSettings, device: torch.device) -> torch.optim.Optimizer:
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
