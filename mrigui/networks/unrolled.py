"""An unrolled reconstruction: small U-Nets that take turns with data consistency."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import Residual, starting_small

Consistency = Callable[[Tensor, Tensor], Tensor]
"""From a prior image and its weight against the measurements, to the image that agrees with both."""
CONDITIONS = 4
_STRIDE = 4


class Cascade(nn.Module):
    """Works at half and a quarter of the resolution, where a CPU's convolutions are efficient."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.enter = nn.Conv2d(4 * inputs, width, 3, padding=1)
        self.modulate = nn.Linear(CONDITIONS, 2 * width)
        self.fine, self.coarse = Residual(width), Residual(2 * width)
        self.down, self.up = nn.Conv2d(width, 2 * width, 2, 2), nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.merge = nn.Conv2d(width, width, 3, padding=1)
        self.leave = starting_small(nn.Conv2d(width, 8, 3, padding=1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, planes: Tensor, memory: Tensor | None, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """From (batch, row, column, input): a complex change, and features for the next cascade."""
        rows, columns = planes.shape[1:3]
        planes = functional.pad(planes, (0, 0, 0, -columns % _STRIDE, 0, -rows % _STRIDE)).permute(0, 3, 1, 2)
        features = self.enter(functional.pixel_unshuffle(planes, 2))
        gain, offset = (0.3 * self.modulate(conditions))[..., None, None].chunk(2, 1)
        features = self.fine(torch.addcmul(offset, features if memory is None else features + memory, 1 + gain))
        features = features + self.up(self.coarse(self.down(features)))
        memory = self.merge(functional.silu(features))
        change = functional.pixel_shuffle(self.leave(memory + features), 2)[..., :rows, :columns]
        return torch.view_as_complex(change.permute(0, 2, 3, 1).float().contiguous()), memory


def planes_of(images: Tensor, prior: Tensor) -> Tensor:
    """A cascade's input: the image, and how the measurements corrected the prior, each brought to a size near 1."""
    correction = torch.view_as_real(images - prior)
    return torch.cat([2 * images.real[..., None] - 1, 4 * images.imag[..., None], 10 * correction], -1)


class Unrolled(nn.Module):
    """Images are complex, nearly real, and have a 99th percentile near 1."""

    def __init__(self, cascades: int, width: int) -> None:
        super().__init__()
        self.cascades = nn.ModuleList(Cascade(4, width) for _ in range(cascades))
        # Logarithms of what each step expects of its prior's error: the weight is (noise / error)² and a floor.
        self.errors = nn.Parameter(torch.cat([torch.full((1,), -1.5), torch.linspace(-2.5, -3.0, cascades)]))
        self.floors = nn.Parameter(torch.full((cascades + 1,), -3.0))
        self.imaginary_kept = nn.Parameter(torch.full((cascades,), 0.5))

    def forward(self, start: Tensor, consistent: Consistency, noise: Tensor, conditions: Tensor) -> Tensor:
        """`noise` is (batch, 1, 1), and `conditions` (batch, `CONDITIONS`) describes the acquisition."""
        weights = (noise[..., None] / self.errors.exp()).square() + self.floors.exp().square()
        prior, memory = start, None
        images = consistent(prior, weights[..., 0])
        for index, cascade in enumerate(self.cascades):
            change, memory = cascade(planes_of(images, prior), memory, conditions)
            prior = torch.complex(images.real, self.imaginary_kept[index] * images.imag) + 0.15 * change
            images = consistent(prior, weights[..., index + 1])
        return images
