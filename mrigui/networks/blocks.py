"""Pieces that the 2D networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = starting_small(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(functional.silu(self.first(features), inplace=True))
        return change.add_(features)


def starting_small(convolution: nn.Conv2d) -> nn.Conv2d:
    """With no normalisation, a branch must start near zero for the network to train at a high rate."""
    with torch.no_grad():
        convolution.weight.mul_(0.1)
    return convolution
