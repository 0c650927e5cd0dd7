"""Random numbers and smooth random fields for a batch of images, drawn on their device with torch's generator."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_SHADING_KNOTS = 3


@dataclass(frozen=True)
class Dice:
    """Draws random tensors of one shape, such as (batch, 1, 1) for one number an image."""

    shape: tuple[int, ...]
    device: torch.device

    @classmethod
    def for_each(cls, images: Tensor) -> "Dice":
        """Dice that give one number for each of a batch's images, in a shape that broadcasts against them."""
        return cls((len(images), *[1] * (images.ndim - 1)), images.device)

    def uniform(self, low: float, high: float) -> Tensor:
        return torch.empty(self.shape, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self) -> Tensor:
        return torch.randn(self.shape, device=self.device)

    def angle(self) -> Tensor:
        return self.uniform(-math.pi, math.pi)

    def chance(self, share: float) -> Tensor:
        """True with this probability."""
        return self.uniform(0, 1) < share

    def sign(self) -> Tensor:
        """1 or -1."""
        return 2.0 * self.chance(0.5) - 1


def smooth_fields(images: Tensor, knots: int) -> Tensor:
    """A field for each (batch, row, column) image: standard normal values on a square of knots, interpolated."""
    values = torch.randn((len(images), 1, knots, knots), device=images.device)
    return functional.interpolate(values, images.shape[1:], mode="bicubic", align_corners=True)[:, 0]


def shading_field(patches: Tensor) -> Tensor:
    """A very smooth field for each of (batch, slices, rows, columns) patches, which all of its slices share."""
    return smooth_fields(patches[:, 0], _SHADING_KNOTS)[:, None]


def box_blurred(images: Tensor, side: int) -> Tensor:
    """The mean of each pixel's square of this odd side, for (batch, row, column) images with zeros around them.

    Differences of running sums take the same time for any side, and on a CPU far less than pooling.
    """
    reach = side // 2
    sums = functional.pad(images, (reach + 1, reach, reach + 1, reach)).cumsum(1)
    sums = (sums[:, side:] - sums[:, :-side]).cumsum(2)
    return (sums[..., side:] - sums[..., :-side]) / side**2
