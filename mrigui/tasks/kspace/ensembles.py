"""Reconstructing with an ensemble."""

from collections.abc import Iterator, Sequence

import torch
from torch import nn

from mrigui.tasks.kspace.predictor import OUTPUT, Estimate, Method
from mrigui.tasks.kspace.problem import Problem


class MeanMethod(Method):
    """The mean magnitude of several methods, which share the work of finding a slice's coil maps."""

    def __init__(self, members: Sequence[Method]) -> None:
        self._members = members
        self.network = nn.ModuleList(member.network for member in members if member.network)

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        images = []
        for member in self._members:
            *_, last = member.solve(problem)
            images.append(last.outputs[OUTPUT])
            yield Estimate({OUTPUT: torch.stack(images).mean(0)}, share_done=len(images) / len(self._members))
