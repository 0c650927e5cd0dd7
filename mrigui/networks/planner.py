"""An agent for pixel-wise reinforcement learning that knows what its actions do, and so need only know where to go."""

import torch
from torch import Tensor, nn

from mrigui.networks.unrolled import PLANES, Cascade, planes_of

_AIM_SCALE = 0.15
_FIRST_DARKENING = 0.015
# A strength is stored as its logarithm divided by this, so that it keeps pace with the weights at one learning rate.
_PACE = 3


class Stage(nn.Module):
    """All that is learnt about one step of an episode: a small U-Net, and a few numbers that hold for every image."""

    def __init__(self, width: int, strengths: int) -> None:
        super().__init__()
        self.cascade = Cascade(PLANES, width)
        self.log_darkening = nn.Parameter(torch.zeros(()))
        self.log_strengths = nn.Parameter(torch.full((strengths,), -0.3))
        self.log_error = nn.Parameter(torch.full((), -3.0))
        """The error that data consistency expects of the filtered image, as a logarithm."""
        self.phase_followed = nn.Parameter(torch.full((), 0.3))
        """How much of the image's own smooth phase is taken into the phase estimate."""
        self.imaginary_kept = nn.Parameter(torch.full((), 0.3))
        """How much is kept of what does not fit the phase estimate."""

    @property
    def darkening(self) -> Tensor:
        """What the action "darken" subtracts, as a share of the 99th percentile."""
        return _FIRST_DARKENING * (_PACE * self.log_darkening).exp()

    @property
    def strengths(self) -> Tensor:
        """Each sharpening action's strength, as a multiple of its usual one."""
        return (_PACE * self.log_strengths).exp()

    def forward(
        self, images: Tensor, prior: Tensor, memory: Tensor | None, conditions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The value that each pixel should aim for, as (batch, row, column), and the `memory` for the next step.

        `images` are complex and nearly real, and `prior` is what they were before data consistency.
        """
        change, memory = self.cascade(planes_of(images, prior), memory, conditions)
        return images.real + _AIM_SCALE * change.real, memory


class Planner(nn.Module):
    """One `Stage` for each step of an episode."""

    def __init__(self, steps: int, width: int, strengths: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(Stage(width, strengths) for _ in range(steps))
