"""Pieces that the 2D networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_STARTING_SCALE = 0.1


class Residual(nn.Module):
    """A residual block with no normalisation: y = x + conv(silu(conv(x))), by 3 × 3 convolutions.

    x and y are both (batch, width, rows, columns).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = starting_small(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, features: Tensor) -> Tensor:
        hidden = functional.silu(self.first(features), inplace=True)
        change: Tensor = self.second(hidden)
        return change.add_(features)


def starting_small(convolution: nn.Conv2d) -> nn.Conv2d:
    """Shrink a new convolution's weights in place, and return it.

    With no normalisation, a branch must start near zero for the network to train at a high rate.
    """
    with torch.no_grad():
        convolution.weight.mul_(_STARTING_SCALE)
    return convolution
