"""The undecimated Haar transform. It is a tight frame: synthesis is both the adjoint and the inverse of analysis."""

import torch
from torch import Tensor


def analysis(images: Tensor, levels: int) -> Tensor:
    """A new first axis, of three detail bands a level, finest first, and then what is left."""
    bands = []
    for level in range(levels):
        halves = _split(images, 2**level, -2)
        images, *details = (band for half in halves for band in _split(half, 2**level, -1))
        bands += details
    return torch.stack([*bands, images])


def synthesis(bands: Tensor) -> Tensor:
    images = bands[-1]
    for level in reversed(range(len(bands) // 3)):
        first, second, third = bands[3 * level : 3 * level + 3]
        images = _join(_join(images, first, 2**level, -1), _join(second, third, 2**level, -1), 2**level, -2)
    return images


def _split(values: Tensor, shift: int, axis: int) -> tuple[Tensor, Tensor]:
    mean = (values + values.roll(shift, axis)) * 0.5
    return mean, values - mean


def _join(mean: Tensor, detail: Tensor, shift: int, axis: int) -> Tensor:
    return (mean + detail + (mean - detail).roll(-shift, axis)) * 0.5
