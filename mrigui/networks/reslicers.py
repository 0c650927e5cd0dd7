"""Networks between thick and thin slices. Stacks are (batch, slice, row, column), with a 99th percentile near 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.planar import PlanarUNet, asinh

WAVES = 6
"""How many cosines across a thick slice the `Interpolator` gives amplitudes for."""
CONDITIONS = 2
"""How many numbers describe the thick slices to the `Interpolator`."""
_OUTPUT_SCALE = 0.1
"""Changes are small, so the U-Net's outputs of about 1 are scaled down to their size."""
_DETAIL_GAIN = 6
_INITIAL_WEIGHT_GAIN = 2.5


def _features(stack: Tensor, centre: Tensor) -> Tensor:
    """Describe a stack by each slice's difference from the local level, and by that level: one more channel in all.

    The level is the mean over 3 × 3 pixels of `centre`, which is (batch, 1, row, column). The asinh keeps bright
    outliers within bounds.
    """
    level = functional.avg_pool2d(centre, 3, stride=1, padding=1, count_include_pad=False)
    detail = asinh(_DETAIL_GAIN * (stack - level))
    return torch.cat([detail, asinh(2 * level - 1)], 1)


class Fuser(PlanarUNet):
    """Predicts the thick slice that a scanner would measure in the place of two thin ones.

        thick = mean of the pair + 0.1 · UNet(features of the pair)

    It takes (batch, 2, row, column), and returns (batch, 1, row, column).
    """

    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(3, 1, widths, blocks)

    def forward(self, pair: Tensor) -> Tensor:
        mean = pair.mean(1, keepdim=True)
        return mean + _OUTPUT_SCALE * self.changes(_features(pair, mean))


class Interpolator(PlanarUNet):
    """Predicts what cubic interpolation misses within a thick slice, from that slice among its neighbours.

        missed(z) = Σ_n amplitude[n] · cos(π · n · z),  where z runs from 0 to 1 across the middle slice

    The waves can be averaged over thin slices of any thickness, so one network serves every factor.
    """

    def __init__(self, slices: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(slices + 1 + CONDITIONS, WAVES, widths, blocks)
        self.slices = slices
        # Cubic interpolation already has all that is linear. From the usual small start, the network is linear too,
        # and training never leaves that plateau.
        with torch.no_grad():
            for layer in self.modules():
                if isinstance(layer, nn.Conv2d) and layer is not self.last:
                    layer.weight.mul_(_INITIAL_WEIGHT_GAIN)

    def forward(self, stack: Tensor, conditions: Tensor) -> Tensor:
        """Return the amplitudes, as (batch, wave, row, column).

        `conditions` is (batch, 2), and describes the slices' spacing and the gap between them.
        """
        middle = stack.narrow(1, self.slices // 2, 1)
        constant_planes = conditions[..., None, None].expand(-1, -1, *stack.shape[2:])
        return _OUTPUT_SCALE * self.changes(torch.cat([_features(stack, middle), constant_planes], 1))
