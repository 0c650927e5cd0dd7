"""The agent of pixel-wise reinforcement learning, after Li et al. (2020).

The paper is "MRI Reconstruction with Interpretable Pixel-Wise Operations Using Reinforcement Learning".
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import starting_small

# The image, its fine detail, and the episode's progress.
_PLANES = 3
_DETAIL_SIDE = 5
_DETAIL_GAIN = 30


def _dilated(inputs: int, width: int, dilations: tuple[int, ...]) -> nn.Sequential:
    """One 3 × 3 convolution for each dilation, each followed by a ReLU. The image keeps its size."""
    layers = nn.Sequential()
    channels = inputs
    for dilation in dilations:
        convolution = nn.Conv2d(channels, width, 3, padding=dilation, dilation=dilation)
        nn.init.kaiming_normal_(convolution.weight)
        layers.extend([convolution, nn.ReLU(inplace=True)])
        channels = width
    return layers


class Agent(nn.Module):
    """One trunk of dilated convolutions, whose `features` feed three heads.

    - `policy` gives the logits of each pixel's action, as (batch, action, row, column).
    - `strength_logits` says how strongly the sharpening actions work.
    - `value` is the critic: the return that each pixel can expect.
    """

    def __init__(self, width: int, actions: int, strengths: int) -> None:
        super().__init__()
        self.trunk = _dilated(_PLANES, width, dilations=(1, 2, 3, 4))
        self.glance = _dilated(_PLANES, width, dilations=(1,))
        self.policy = _dilated(width, width, dilations=(2, 1))
        self.policy.append(starting_small(nn.Conv2d(width, actions, 1)))
        self.strength = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, strengths))
        self.value_features = nn.Conv2d(width, width, 1)
        self.value_strengths = nn.Linear(strengths, width)
        self.value_output = nn.Conv2d(width, 1, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, images: Tensor, progress: float) -> Tensor:
        """What the heads see, as (batch, width, row, column).

        `images` are (batch, row, column) in [0, 1], and `progress` is the share of the episode that is over.
        """
        images = images[:, None]
        # The right action hangs on differences of a few grey levels, which the image itself shows only faintly.
        local_mean = functional.avg_pool2d(images, _DETAIL_SIDE, 1, _DETAIL_SIDE // 2, count_include_pad=False)
        detail = images - local_mean
        # Each plane is brought to a size near 1.
        planes = torch.cat([3 * images - 1, _DETAIL_GAIN * detail, torch.full_like(images, 2 * progress - 1)], 1)
        planes = planes.contiguous(memory_format=torch.channels_last)
        features: Tensor = self.trunk(planes) + self.glance(planes)
        return features

    def strength_logits(self, features: Tensor) -> Tensor:
        """The logits of the strengths, as (batch, strength). One set holds for a whole image."""
        logits: Tensor = self.strength(features.mean((2, 3)))
        return logits.float()

    def value(self, features: Tensor, strengths: Tensor) -> Tensor:
        """Each pixel's expected return, as (batch, row, column), given the strengths as shares of their limits."""
        mixed = self.value_features(features) + self.value_strengths(4 * strengths - 2)[..., None, None]
        values: Tensor = self.value_output(functional.silu(mixed))
        return values[:, 0].float()
