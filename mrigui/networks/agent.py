"""The agent of pixel-wise reinforcement learning: one trunk of dilated convolutions, and three heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import starting_small


def _dilated(inputs: int, width: int, *dilations: int) -> nn.Sequential:
    layers = nn.Sequential()
    for index, dilation in enumerate(dilations):
        convolution = nn.Conv2d(width if index else inputs, width, 3, padding=dilation, dilation=dilation)
        nn.init.kaiming_normal_(convolution.weight)
        layers.extend([convolution, nn.ReLU(inplace=True)])
    return layers


class Agent(nn.Module):
    def __init__(self, width: int, actions: int, strengths: int) -> None:
        super().__init__()
        self.trunk = _dilated(3, width, 1, 2, 3, 4)
        self.glance = _dilated(3, width, 1)
        self.policy = _dilated(width, width, 2, 1).append(starting_small(nn.Conv2d(width, actions, 1)))
        self.strength = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, strengths))
        self.value_features, self.value_strengths = nn.Conv2d(width, width, 1), nn.Linear(strengths, width)
        self.value_output = nn.Conv2d(width, 1, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, images: Tensor, progress: float) -> Tensor:
        """`images` are (batch, row, column) in [0, 1], and `progress` is the share of the episode that is over."""
        images = images[:, None]
        # The right action hangs on differences of a few grey levels, which the image itself shows only faintly.
        detail = images - functional.avg_pool2d(images, 5, 1, 2, count_include_pad=False)
        planes = torch.cat([3 * images - 1, 30 * detail, torch.full_like(images, 2 * progress - 1)], 1)
        planes = planes.contiguous(memory_format=torch.channels_last)
        features: Tensor = self.trunk(planes) + self.glance(planes)
        return features

    def strength_logits(self, features: Tensor) -> Tensor:
        """One set a picture."""
        logits: Tensor = self.strength(features.mean((2, 3)))
        return logits.float()

    def value(self, features: Tensor, strengths: Tensor) -> Tensor:
        """`strengths` are shares of their limits."""
        mixed = self.value_features(features) + self.value_strengths(4 * strengths - 2)[..., None, None]
        values: Tensor = self.value_output(functional.silu(mixed))
        return values[:, 0].float()
