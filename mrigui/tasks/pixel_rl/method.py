"""Reconstructing one slice with a trained agent: a greedy episode, and data consistency."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mrigui.networks.agent import Agent
from mrigui.networks.planner import Planner
from mrigui.scans.volume import Kind
from mrigui.tasks.kspace.predictor import OUTPUT, Estimate, Method, Output
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.pixel_rl.episode import full_scale, play
from mrigui.tasks.pixel_rl.planning import plan
from mrigui.tasks.pixel_rl.settings import ACTIONS, PixelInference

_EPISODE_OUTPUT = "episode"
_ACTIONS_OUTPUT = "actions"
_EXPECTED_ERROR = 0.1
_CG_STEPS = 20


def made_consistent(problem: Problem, magnitude: Tensor) -> Tensor:
    """The magnitude of the x that minimises |A x - y|² + (noise / expected error)² |x - magnitude|².

    A real image will do as the prior, since the problem's maps give it the phase of the k-space centre.
    """
    weight = (problem.noise / _EXPECTED_ERROR).square()
    images = problem.consistent(magnitude.to(torch.complex64), weight, _CG_STEPS)
    return problem.magnitude(images)


class PixelMethod(Method):
    """Reconstructs by actor-critic. Further outputs are each step's actions, and the image that they left."""

    network: Agent

    def __init__(self, network: Agent, steps: int, settings: PixelInference) -> None:
        self.network = network
        self._steps = steps
        self._settings = settings
        if settings.policy:
            self.further_outputs = _episode_outputs(steps)

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        image = problem.zero_filled
        outputs = {}
        if self._settings.policy:
            outputs = self._episode(image)
            image = outputs[_EPISODE_OUTPUT][-1:]
        if self._settings.consistency:
            image = made_consistent(problem, image)
        yield Estimate(outputs | {OUTPUT: image})

    def _episode(self, zero_filled: Tensor) -> dict[str, Tensor]:
        """The further outputs of one greedy episode, each as (step, row, column)."""
        scale = full_scale(zero_filled)
        images = []
        actions = []
        for move in play(self.network, zero_filled / scale, self._steps):
            images.append(move.after * scale)
            actions.append(move.actions)
        return {_EPISODE_OUTPUT: torch.cat(images), _ACTIONS_OUTPUT: torch.cat(actions)}


class PlannerMethod(Method):
    """Reconstructs with a planner. Its further outputs are those of `PixelMethod`."""

    network: Planner

    def __init__(self, network: Planner, settings: PixelInference) -> None:
        self.network = network
        self._settings = settings
        if settings.policy:
            self.further_outputs = _episode_outputs(len(network.stages))

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        settings = self._settings
        if not settings.policy and not settings.consistency:
            yield Estimate({OUTPUT: problem.zero_filled})
            return
        steps = list(plan(self.network, problem, settings.policy, settings.consistency))
        images = steps[-1].images
        outputs = {OUTPUT: problem.magnitude(images) if settings.consistency else images.abs()}
        if settings.policy:
            outputs[_EPISODE_OUTPUT] = torch.cat([step.after for step in steps])
            outputs[_ACTIONS_OUTPUT] = torch.cat([step.actions for step in steps])
        yield Estimate(outputs)


def _episode_outputs(steps: int) -> dict[str, Output]:
    return {
        _EPISODE_OUTPUT: Output(steps=steps),
        _ACTIONS_OUTPUT: Output(Kind.STEPS, steps, labels=dict(enumerate(ACTIONS))),
    }
