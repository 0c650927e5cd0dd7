"""The denoiser of a diffusion model: cascades that know which parts of k-space they were given, and how noisily."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mrigui.networks.unrolled import CONDITIONS, Cascade, planes_of

Update = Callable[[Tensor, Tensor], Tensor]
"""From a prior image and three numbers on its expected error, each (batch, 1, 1), to the image given the evidence."""


class Diffuser(nn.Module):
    def __init__(self, cascades: int, width: int) -> None:
        super().__init__()
        self.cascades = nn.ModuleList(Cascade(4, width) for _ in range(cascades))
        # For each update: the log error at middle frequencies, its slope, and the log error on measured lines.
        self.errors = nn.Parameter(torch.tensor([[-2.5, 1.3, 0.0]] + [[-3.2, 0.6, -3.0]] * cascades))
        self.error_changes = nn.Parameter(torch.zeros(3 * (cascades + 1) * CONDITIONS))
        self.imaginary_kept = nn.Parameter(torch.full((cascades,), 0.5))

    def forward(self, blank: Tensor, update: Update, conditions: Tensor) -> Tensor:
        changes = (self.error_changes.view(-1, 3, 1, CONDITIONS) * conditions).sum(-1)
        errors = (self.errors[..., None] + changes)[..., None, None]
        prior, memory = blank, None
        images = update(prior, errors[0])
        for index, cascade in enumerate(self.cascades):
            change, memory = cascade(planes_of(images, prior), memory, conditions)
            prior = torch.complex(images.real, self.imaginary_kept[index] * images.imag) + 0.15 * change
            images = update(prior, errors[index + 1])
        return images
