"""A greedy episode on one slice, and data consistency at its end."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from mrigui.networks.agent import Agent
from mrigui.scans.volume import Kind
from mrigui.tasks.kspace.predictor import OUTPUT, Method, Output
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.pixel_rl.episode import full_scale, play
from mrigui.tasks.pixel_rl.settings import ACTIONS, PixelInference

_EXPECTED_ERROR = 0.1
_CG_STEPS = 20


def made_consistent(problem: Problem, magnitude: Tensor) -> Tensor:
    """The problem's maps give the magnitude the phase of the k-space centre."""
    weight = (problem.noise / _EXPECTED_ERROR).square()
    return problem.magnitude(problem.consistent(magnitude.to(torch.complex64), weight, _CG_STEPS))


class PixelMethod(Method):
    network: Agent

    def __init__(self, network: Agent, steps: int, settings: PixelInference) -> None:
        self.network, self._steps, self._settings = network, steps, settings
        if settings.policy:
            actions = Output(Kind.STEPS, steps, dict(enumerate(ACTIONS)))
            self.further_outputs = {"episode": Output(steps=steps), "actions": actions}

    def solve(self, problem: Problem) -> Iterator[tuple[Mapping[str, Tensor], float]]:
        image, outputs = problem.zero_filled, {}
        if self._settings.policy:
            top = full_scale(image)
            moves = [(move.after * top, move.actions) for move in play(self.network, image / top, self._steps)]
            outputs["episode"], outputs["actions"] = map(torch.cat, zip(*moves, strict=True))
            image = outputs["episode"][-1:]
        yield outputs | {OUTPUT: made_consistent(problem, image) if self._settings.consistency else image}, 1.0
