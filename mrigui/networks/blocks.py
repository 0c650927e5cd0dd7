"""Pieces that the 2D networks share."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.winograd.layers import Conv2d

_Layer = TypeVar("_Layer", bound=nn.Conv2d)
_STARTING_SCALE = 0.1


class Residual(nn.Module):
    """A residual block with no normalisation: y = x + conv(silu(conv(x))), by 3 × 3 convolutions.

    x and y are both (batch, width, rows, columns).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Conv2d(width, width, 3, padding=1)
        self.second = starting_small(Conv2d(width, width, 3, padding=1))

    def forward(self, features: Tensor) -> Tensor:
        hidden = functional.silu(self.first(features), inplace=True)
        return self.second.added_to(features, hidden)


def starting_small(convolution: _Layer) -> _Layer:
    """Shrink a new convolution's weights in place, and return it.

    With no normalisation, a branch must start near zero for the network to train at a high rate.
    """
    with torch.no_grad():
        convolution.weight.mul_(_STARTING_SCALE)
    return convolution
