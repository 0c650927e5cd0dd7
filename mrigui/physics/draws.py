"""Random numbers for simulating a batch on its device. They come from torch's generator, and nothing is read back."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_FIELD_KNOTS = 3


@dataclass(frozen=True)
class Draws:
    """Draws tensors of one shape, such as (batch, 1, 1, 1) for one number in each sample."""

    shape: tuple[int, ...]
    device: torch.device

    @classmethod
    def for_each(cls, samples: Tensor) -> "Draws":
        """Draw one number for each sample, in a shape that broadcasts over it."""
        ones = (1,) * (samples.ndim - 1)
        return cls((len(samples), *ones), samples.device)

    def uniform(self, low: float, high: float) -> Tensor:
        """Numbers that are spread evenly between two limits."""
        return low + (high - low) * torch.rand(self.shape, device=self.device)

    def log_uniform(self, low: float, high: float) -> Tensor:
        """Numbers whose logarithms are spread evenly."""
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, deviation: float) -> Tensor:
        """Normal numbers with a mean of 0."""
        return deviation * torch.randn(self.shape, device=self.device)

    def chance(self, share: float) -> Tensor:
        """Booleans, of which this share is true."""
        return torch.rand(self.shape, device=self.device) < share

    def sign(self) -> Tensor:
        """1 or -1, equally often."""
        return 2.0 * self.chance(0.5) - 1


def smooth_field(like: Tensor) -> Tensor:
    """Draw a smooth field with a deviation near 1, as (batch, 1, rows, columns), for (batch, any, rows, columns)."""
    knots = torch.randn((len(like), 1, _FIELD_KNOTS, _FIELD_KNOTS), device=like.device)
    return functional.interpolate(knots, like.shape[2:], mode="bicubic", align_corners=True)
