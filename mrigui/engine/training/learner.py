"""One optimiser step: precision, accumulation, distribution, clipping and weight averaging."""

import copy
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mrigui.engine.hardware.devices import mixed_precision, usable_cores
from mrigui.engine.hardware.thin_convolutions import guard_thin_convolutions
from mrigui.engine.recipe import Batch, ParameterGroup, Recipe
from mrigui.engine.settings import TrainingSettings
from mrigui.engine.training.feeding import Feeder
from mrigui.engine.training.history import RATE
from mrigui.engine.training.muon import Muon
from mrigui.engine.training.team import Team
from mrigui.errors import is_out_of_memory

_MOST_USUAL_WORKERS = 8
_ADAM_SECOND_BETA = 0.99
_AVERAGE_WARM_UP = 9
"""After n updates, the average's decay is at most n / (n + this)."""


class BatchTooLarge(MemoryError):
    """Memory ran out in a step before any weight moved, so the step can be tried again with smaller batches."""


class _Outcome(NamedTuple):
    """What one batch gives."""

    loss: Tensor
    """What to minimise."""
    curves: dict[str, Tensor]
    group: str
    """The parameter group to move."""


class _StepValues(NamedTuple):
    """What one step adds to the curves. The tensors are still on the device."""

    curves: dict[str, Tensor]
    rate: float


class _Objective(nn.Module):
    """A network and its recipe's losses, as one module.

    A recipe may call its network many times and by any method, but DistributedDataParallel needs one forward pass.
    """

    def __init__(self, network: nn.Module, recipe: Recipe[Any]) -> None:
        super().__init__()
        self.network = network
        self._recipe = recipe

    def forward(self, batch: Batch, step: int) -> _Outcome:
        losses = self._recipe.losses(self.network, batch, step)
        total = torch.stack([term.float() for term in losses.terms.values()]).sum()
        curves = {f"loss/{name}": term for name, term in losses.terms.items()}
        if len(curves) > 1:
            curves["loss/total"] = total
        curves |= {f"train/{name}": metric for name, metric in losses.metrics.items()}
        detached = {name: value.detach().float() for name, value in curves.items()}
        return _Outcome(total, detached, losses.group)


class Learner:
    """A network in training, with its optimisers, its batches and the running average of its weights."""

    def __init__(
        self, network: nn.Module, recipe: Recipe[Any], settings: TrainingSettings, team: Team, batches_each: int
    ) -> None:
        """Each process of the team adds the gradients of `batches_each` batches to a step."""
        device = team.device
        self.network = network.to(device).train()
        self.averaged = copy.deepcopy(self.network).requires_grad_(False).eval()
        self.precision = mixed_precision(device, settings.precision)
        if device.type == "cpu" and self.precision is torch.bfloat16:
            guard_thin_convolutions(self.network)
        self._recipe = recipe
        self._settings = settings
        self._team = team
        self._batches = batches_each
        self._feeder = self._new_feeder()
        self._groups = recipe.parameter_groups(self.network)
        self._optimisers = {name: optimiser_for(group, settings, device) for name, group in self._groups.items()}
        self._scaler = torch.GradScaler(device.type, enabled=self.precision is torch.float16)
        self._own_tensors = _floating(self.network)
        self._averaged_tensors = _floating(self.averaged)
        self._statistics = [buffer for buffer in self.network.buffers() if buffer.is_floating_point()]
        self._uncollected: list[_StepValues] = []
        if settings.compile:
            self.network.compile()

    def _new_feeder(self) -> Feeder:
        settings = self._settings
        team = self._team
        helpers = _usual_workers(team) if settings.workers is None else settings.workers
        is_gpu = team.device.type != "cpu"
        return Feeder(self._recipe.batches, settings.seed, team.device, settings.reuse, team.size, is_gpu, helpers)

    def change_batches(self, batch_size: int, batches_each: int) -> None:
        """Make further steps of other batches, and drop what a step that failed has left behind."""
        self._feeder.close()
        self.network.zero_grad()
        self._recipe.batch_size = batch_size
        self._batches = batches_each
        seconds_waited = self.seconds_waited
        self._feeder = self._new_feeder()
        self._feeder.seconds_waited = seconds_waited

    @property
    def seconds_waited(self) -> float:
        """How long the steps have waited for their batches in all."""
        return self._feeder.seconds_waited

    @cached_property
    def _objective(self) -> nn.Module:
        """The module that gives a batch's loss. It is made at the first step, as all processes must do so at once."""
        objective = _Objective(self.network, self._recipe)
        if self._team.size == 1:
            return objective
        # This warning is about the axes of length 1 in a pointwise kernel, whose strides mean nothing.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        return DistributedDataParallel(objective, find_unused_parameters=self._recipe.skips_parameters)

    def step(self, step: int, rate_factor: float) -> None:
        """Take step number `step`, counted from 0. It never waits for the device."""
        try:
            curves, group = self._add_up_gradients(step)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise BatchTooLarge from error
            raise
        rate = self._update(group, rate_factor)
        self._uncollected.append(_StepValues(curves, rate))
        self._share_statistics()
        self._average(step + 1)

    def _add_up_gradients(self, step: int) -> tuple[dict[str, Tensor], str]:
        """Run a step's batches forwards and backwards. Return their mean curves, and the parameter group to move."""
        team = self._team
        objective = self._objective
        curves: dict[str, Tensor] = {}
        for part in range(self._batches):
            # Every random number follows from the seed and the batch's number, so a checkpoint needs no generator.
            batch, seed = self._feeder.take((step * self._batches + part) * team.size + team.rank)
            self._seed_torch(seed)
            with self._gradient_sharing(is_last_batch=part + 1 == self._batches):
                with torch.autocast(team.device.type, self.precision, enabled=self.precision is not None):
                    outcome: _Outcome = objective(batch, step)
                self._scaler.scale(outcome.loss / self._batches).backward()
            for name, value in outcome.curves.items():
                curves[name] = curves.get(name, 0) + value / self._batches
        return curves, outcome.group

    def _seed_torch(self, seed: int) -> None:
        if self._team.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # seeding every kind of device takes a millisecond
        else:
            torch.manual_seed(seed)

    def _gradient_sharing(self, is_last_batch: bool) -> AbstractContextManager[object]:
        """The context for one batch. The processes average their gradients only at the last batch of a step."""
        if not is_last_batch and isinstance(self._objective, DistributedDataParallel):
            return self._objective.no_sync()
        return nullcontext()

    @property
    def has_values(self) -> bool:
        """Whether a step was taken since the last `collect`."""
        return bool(self._uncollected)

    def collect(self) -> list[dict[str, float]]:
        """The team's mean of each curve, at each step since the last call. Only here do values leave the device."""
        steps = self._uncollected
        self._uncollected = []
        stacked = torch.stack([value for step in steps for value in step.curves.values()])
        means = iter(self._team.mean(stacked).tolist())
        collected = []
        for step in steps:
            curves = {name: next(means) for name in step.curves}
            collected.append({RATE: step.rate} | curves)
        return collected

    def _update(self, group_name: str, rate_factor: float) -> float:
        """Move one parameter group along its gradients, and return the learning rate that was used."""
        group = self._groups[group_name]
        optimiser = self._optimisers[group_name]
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
        """Average BatchNorm's running statistics, which each process took from its own batches, over the team."""
        if not self._statistics or self._team.size == 1:
            return
        means = self._team.mean(nn.utils.parameters_to_vector(self._statistics))
        lengths = [buffer.numel() for buffer in self._statistics]
        for buffer, mean in zip(self._statistics, means.split(lengths), strict=True):
            buffer.copy_(mean.view_as(buffer))

    def _average(self, steps_done: int) -> None:
        """Update the averaged weights, if that is due. Until averaging begins, they are a copy of the weights."""
        settings = self._settings
        updates, steps_since_update = divmod(steps_done - settings.ema_start, settings.ema_every)
        last_update = steps_done - steps_since_update
        if updates >= 0 and steps_since_update and last_update > 0:  # at step 0, the weights were untrained
            return
        # The decay grows with the number of updates, or a short run's average would be mostly its random start.
        decay = min(settings.ema_decay, updates / (updates + _AVERAGE_WARM_UP)) if updates > 0 else 0.0
        get_ema_multi_avg_fn(decay)(self._averaged_tensors, self._own_tensors, 0)

    def is_finite(self) -> bool:
        """Whether all weights are finite. It waits for the device."""
        return bool(torch.stack([tensor.isfinite().all() for tensor in self._own_tensors]).all())

    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps of the learner."""
        return {
            "network": self.network.state_dict(),
            "averaged": self.averaged.state_dict(),
            "optimisers": {name: optimiser.state_dict()["state"] for name, optimiser in self._optimisers.items()},
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state` returned."""
        self.network.load_state_dict(state["network"])
        self.averaged.load_state_dict(state["averaged"])
        for name, optimiser in self._optimisers.items():
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["optimisers"][name]})
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])

    def close(self) -> None:
        """Stop drawing batches."""
        self._feeder.close()


def _usual_workers(team: Team) -> int:
    """How many processes draw for this one: its share of the cores, apart from the one that drives the card."""
    return min(_MOST_USUAL_WORKERS, max(0, usable_cores() // team.size - 1))


def _zero_if_overflowed(gradients: list[Tensor]) -> None:
    """Set all gradients to zero if any is not finite.

    The scaler would skip the step instead, and wait for the device to learn whether to.
    """
    overflowed = ~nn.utils.get_total_norm(gradients).isfinite()
    for gradient in gradients:
        gradient.masked_fill_(overflowed, 0)


def _floating(network: nn.Module) -> list[Tensor]:
    """A network's real and complex weights and buffers, without its counters."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point() or tensor.is_complex()]


def optimiser_for(group: ParameterGroup, settings: TrainingSettings, device: torch.device) -> torch.optim.Optimizer:
    """Make a parameter group's optimiser. Its learning rate is set at each step."""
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
