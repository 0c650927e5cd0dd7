"""An unrolled reconstruction: small U-Nets that take turns with data consistency, as in MoDL (Aggarwal et al. 2019).

With A the encoding and y the measurements, cascade k computes

    prior_k = Re x + keep_k i Im x + 0.15 UNet_k(x, x - prior_(k-1))
    x       = argmin |A x - y|² + weight_k |x - prior_k|²

Images are complex, as (batch, row, column). They are nearly real, and have a 99th percentile near 1.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import Residual, starting_small
from mrigui.winograd.layers import Conv2d

Consistency = Callable[[Tensor, Tensor], Tensor]
"""From a prior image and its weight against the measurements, to the image that agrees with both."""
CONDITIONS = 4
"""How many numbers describe the acquisition to a cascade."""
PLANES = 4
"""How many real planes `planes_of` makes."""
_STRIDE = 4
# At half the resolution, each 2 × 2 block of pixels becomes channels.
_BLOCK_PIXELS = 4
_MODULATION_SCALE = 0.3
_CHANGE_SCALE = 0.15


class Cascade(nn.Module):
    """A U-Net of two levels that proposes a change to a complex image.

    It works at a half and a quarter of the resolution, where a CPU's convolutions are efficient.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.enter = Conv2d(_BLOCK_PIXELS * inputs, width, 3, padding=1)
        self.modulate = nn.Linear(CONDITIONS, 2 * width)
        self.fine = Residual(width)
        self.coarse = Residual(2 * width)
        self.down = nn.Conv2d(width, 2 * width, 2, 2)
        self.up = nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.merge = Conv2d(width, width, 3, padding=1)
        self.leave = starting_small(Conv2d(width, _BLOCK_PIXELS * 2, 3, padding=1))  # real and imaginary parts
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, planes: Tensor, memory: Tensor | None, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """The complex change, as (batch, row, column), and the `memory` for the next cascade.

        `planes` is (batch, row, column, input). `memory` holds the previous cascade's features, at half the resolution.
        `conditions` is (batch, `CONDITIONS`), and gives each feature a gain and an offset.
        """
        rows, columns = planes.shape[1:3]
        padded = functional.pad(planes, (0, 0, 0, -columns % _STRIDE, 0, -rows % _STRIDE))
        features = self.enter(functional.pixel_unshuffle(padded.permute(0, 3, 1, 2), 2))
        modulation = _MODULATION_SCALE * self.modulate(conditions)
        gain, offset = modulation[..., None, None].chunk(2, 1)
        if memory is not None:
            features = features + memory
        features = self.fine(torch.addcmul(offset, features, 1 + gain))
        features = features + self.up(self.coarse(self.down(features)))
        memory = self.merge(functional.silu(features))
        change = functional.pixel_shuffle(self.leave(memory + features), 2)[..., :rows, :columns]
        return torch.view_as_complex(change.permute(0, 2, 3, 1).float().contiguous()), memory


def planes_of(images: Tensor, prior: Tensor) -> Tensor:
    """A cascade's input, as (batch, row, column, `PLANES`): the image, and how the measurements corrected the prior.

    Each plane is brought to a size near 1.
    """
    correction = torch.view_as_real(images - prior)
    real = 2 * images.real[..., None] - 1
    imaginary = 4 * images.imag[..., None]
    return torch.cat([real, imaginary, 10 * correction], -1)


def next_prior(images: Tensor, imaginary_kept: Tensor, change: Tensor) -> Tensor:
    """The prior after a cascade: the image with its imaginary part damped, plus the cascade's change."""
    return torch.complex(images.real, imaginary_kept * images.imag) + _CHANGE_SCALE * change


class Unrolled(nn.Module):
    """The cascades, with data consistency before the first and after each.

    The prior's weight in each of those steps is (noise / error)² + floor², with a learnt error and floor. So a clean
    scan is trusted more than a noisy one.
    """

    def __init__(self, cascades: int, width: int) -> None:
        super().__init__()
        self.cascades = nn.ModuleList(Cascade(PLANES, width) for _ in range(cascades))
        # Both are logarithms. `errors` is what each step expects of its prior's error.
        self.errors = nn.Parameter(torch.cat([torch.full((1,), -1.5), torch.linspace(-2.5, -3.0, cascades)]))
        self.floors = nn.Parameter(torch.full((cascades + 1,), -3.0))
        self.imaginary_kept = nn.Parameter(torch.full((cascades,), 0.5))

    def forward(self, start: Tensor, consistent: Consistency, noise: Tensor, conditions: Tensor) -> Tensor:
        """The reconstructed images, from the first prior `start`.

        `noise` is (batch, 1, 1), and `conditions` (batch, `CONDITIONS`) describes the acquisition.
        """
        weights = (noise[..., None] / self.errors.exp()).square() + self.floors.exp().square()
        prior = start
        memory = None
        images = consistent(prior, weights[..., 0])
        for index, cascade in enumerate(self.cascades):
            change, memory = cascade(planes_of(images, prior), memory, conditions)
            prior = next_prior(images, self.imaginary_kept[index], change)
            images = consistent(prior, weights[..., index + 1])
        return images
