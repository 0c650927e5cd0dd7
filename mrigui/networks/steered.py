"""An unrolled reconstruction whose U-Nets also steer data consistency, by saying where their image may be wrong.

With A the encoding and y the measurements, cascade k computes

    prior_k, D_k = UNet_k(x, x - prior_(k-1), |y - A x|)
    x            = argmin |A x - y|² + weight_k |(x - prior_k) / D_k|²

D is each pixel's freedom to move. Where a cascade is sure, as in air, it is small, and what the measurements hold
beyond the prior goes to the places that alias there, such as an edge or a lesion.

Images are complex, as (batch, row, column), and have a 99th percentile near 1.
"""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import starting_small
from mrigui.networks.unrolled import PLANES, Cascade, next_prior, planes_of

_MOST_FREEDOM = 4
_MOST_MISSING_GAIN = 12
_MISFIT_BLUR = 7
# A misfit of this energy, about that of 1% noise, gives a plane of zeros.
_USUAL_MISFIT = 1e-4
_LEAST_MISFIT = 1e-7


class Evidence(Protocol):
    """The measurements, as the network meets them."""

    def consistent(self, prior: Tensor, weight: Tensor, freedom: Tensor) -> Tensor:
        """The images that agree with both the measurements and the prior."""

    def misfit(self, images: Tensor) -> Tensor:
        """The energy at each pixel of what the measurements hold beyond these images."""


class Answer(NamedTuple):
    """What the network makes of a batch. Both parts are (batch, row, column)."""

    images: Tensor
    missing_energy: Tensor
    """What a full scan's squared magnitude is expected to hold besides. Most is the noise of the skipped lines."""


class _Gains(nn.Module):
    """Turns a cascade's features into a gain for each pixel, which starts at 1 and stays between 0 and `most`."""

    def __init__(self, width: int, most: float) -> None:
        super().__init__()
        self.convolution = starting_small(nn.Conv2d(width, 4, 3, padding=1))  # a block of 2 × 2 pixels
        self._most = most

    def forward(self, features: Tensor, like: Tensor) -> Tensor:
        logits = functional.pixel_shuffle(self.convolution(features), 2)[:, 0, : like.shape[1], : like.shape[2]]
        return self._most * torch.sigmoid(logits.float() - math.log(self._most - 1))


class Steered(nn.Module):
    """The cascades, with data consistency before the first and after each. The weights follow those of `Unrolled`."""

    def __init__(self, cascades: int, width: int) -> None:
        super().__init__()
        self.cascades = nn.ModuleList(Cascade(PLANES + 1, width) for _ in range(cascades))
        self.freedoms = nn.ModuleList(_Gains(width, _MOST_FREEDOM) for _ in range(cascades))
        self.missing = _Gains(width, _MOST_MISSING_GAIN)
        self.errors = nn.Parameter(torch.cat([torch.full((1,), -1.5), torch.linspace(-2.5, -3.0, cascades)]))
        self.floors = nn.Parameter(torch.full((cascades + 1,), -3.0))
        self.imaginary_kept = nn.Parameter(torch.full((cascades,), 0.5))

    def forward(self, start: Tensor, evidence: Evidence, noise: Tensor, conditions: Tensor) -> Answer:
        """Reconstruct from the first prior `start`. `noise` is (batch, 1, 1), and `conditions` (batch, CONDITIONS)."""
        weights = (noise[..., None] / self.errors.exp()).square() + self.floors.exp().square()
        prior = start
        memory = None
        images = evidence.consistent(prior, weights[..., 0], torch.ones_like(noise))
        for index, (cascade, freedom) in enumerate(zip(self.cascades, self.freedoms, strict=True)):
            misfit = ((evidence.misfit(images.detach()) + _LEAST_MISFIT) / _USUAL_MISFIT).log() / 4
            planes = torch.cat([planes_of(images, prior), misfit[..., None]], -1)
            change, memory = cascade(planes, memory, conditions)
            prior = next_prior(images, self.imaginary_kept[index], change)
            images = evidence.consistent(prior, weights[..., index + 1], freedom(memory, images))
        misfit = evidence.misfit(images.detach())[:, None]
        nearby_misfit = functional.avg_pool2d(misfit, _MISFIT_BLUR, 1, _MISFIT_BLUR // 2, count_include_pad=False)
        return Answer(images, self.missing(memory, images) * nearby_misfit[:, 0])
