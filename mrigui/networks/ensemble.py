"""Several networks as one."""

from collections.abc import Iterable, Mapping
from functools import reduce

import torch
from torch import Tensor, nn


class Ensemble(nn.Module):
    """The mean of the outputs of networks that take the same input."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, *inputs: object) -> Tensor:
        total: Tensor = reduce(torch.add, (member(*inputs) for member in self.members))
        return total / len(self.members)


def member_weights(weights: Mapping[str, Tensor], index: int) -> dict[str, Tensor]:
    """The weights of one member, from those of an `Ensemble`."""
    prefix = f"members.{index}."
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def joined_weights(members: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The weights of an `Ensemble`, from those of its members."""
    weights: dict[str, Tensor] = {}
    for index, member in enumerate(members):
        weights |= {f"members.{index}.{name}": tensor for name, tensor in member.items()}
    return weights
