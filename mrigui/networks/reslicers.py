"""Networks between thick and thin slices. Stacks are (batch, slice, row, column), with a 99th percentile near 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.planar import PlanarUNet

WAVES = 6
_CHANGE, _BOLD_START = 0.1, 2.5


def _features(stack: Tensor, centre: Tensor) -> Tensor:
    level = functional.avg_pool2d(centre, 3, stride=1, padding=1, count_include_pad=False)
    return torch.cat([torch.asinh(6 * (stack - level)), torch.asinh(2 * level - 1)], 1)


class Fuser(PlanarUNet):
    """From two thin slices to the thick one."""

    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(3, 1, widths, blocks)

    def forward(self, pair: Tensor) -> Tensor:
        mean = pair.mean(1, keepdim=True)
        return mean + _CHANGE * self.changes(_features(pair, mean))


class Interpolator(PlanarUNet):
    """From a thick slice among its neighbours to the amplitudes of waves across it, which serve any factor."""

    def __init__(self, slices: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(slices + 3, WAVES, widths, blocks)
        self.slices = slices
        # Cubic interpolation already has all that is linear. From the usual small start, the network is linear too,
        # and training never leaves that plateau.
        with torch.no_grad():
            for layer in self.modules():
                if isinstance(layer, nn.Conv2d) and layer is not self.last:
                    layer.weight.mul_(_BOLD_START)

    def forward(self, stack: Tensor, conditions: Tensor) -> Tensor:
        """`conditions` is (batch, 2), and describes the slices' thickness."""
        planes = conditions[..., None, None].expand(-1, -1, *stack.shape[2:])
        return _CHANGE * self.changes(torch.cat([_features(stack, stack.narrow(1, self.slices // 2, 1)), planes], 1))
