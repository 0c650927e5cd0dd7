"""The undecimated Haar transform W, over the last two axes, which wrap around.

At level j, each axis in turn is split with a shift s = 2^j:

    mean[n] = (x[n] + x[n - s]) / 2        detail[n] = (x[n] - x[n - s]) / 2

W is a tight frame, W^H W = I, so synthesis is both the adjoint and the inverse of analysis.
"""

import torch
from torch import Tensor

DETAILS_PER_LEVEL = 3
_DOWN = -2
_ACROSS = -1


def analysis(images: Tensor, levels: int) -> Tensor:
    """W x: from (..., row, column) to (3 levels + 1, ..., row, column).

    The new first axis holds three detail bands a level, finest first, and then the smooth image that is left.
    """
    bands = []
    smooth = images
    for level in range(levels):
        shift = 2**level
        mean_down, detail_down = _split(smooth, shift, _DOWN)
        smooth, across = _split(mean_down, shift, _ACROSS)
        down, diagonal = _split(detail_down, shift, _ACROSS)
        bands += [across, down, diagonal]
    return torch.stack([*bands, smooth])


def synthesis(bands: Tensor) -> Tensor:
    """W^H b: the images, from bands in the order of `analysis`."""
    smooth = bands[-1]
    for level in reversed(range(len(bands) // DETAILS_PER_LEVEL)):
        shift = 2**level
        first_band = DETAILS_PER_LEVEL * level
        across, down, diagonal = bands[first_band : first_band + DETAILS_PER_LEVEL]
        mean_down = _join(smooth, across, shift, _ACROSS)
        detail_down = _join(down, diagonal, shift, _ACROSS)
        smooth = _join(mean_down, detail_down, shift, _DOWN)
    return smooth


def _split(values: Tensor, shift: int, axis: int) -> tuple[Tensor, Tensor]:
    """The mean and the detail along one axis."""
    mean = (values + values.roll(shift, axis)) * 0.5
    return mean, values - mean


def _join(mean: Tensor, detail: Tensor, shift: int, axis: int) -> Tensor:
    """The adjoint of `_split`, which also undoes it."""
    return (mean + detail + (mean - detail).roll(-shift, axis)) * 0.5
