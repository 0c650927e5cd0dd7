"""Classic image filters, batched. Images are (batch, row, column), and are mirrored at their edges."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

_SIDE = 5
# Swapping each of these pairs into order, one after another, sorts five values.
_SORTING_PAIRS = ((0, 1), (3, 4), (2, 4), (2, 3), (0, 3), (0, 2), (1, 4), (1, 3), (1, 2))
_LAPLACIAN_KERNEL = [[0, -1, 0], [-1, 4, -1], [0, -1, 0]]
_SOBEL_KERNEL = [[-1, -2, -1], [0, 0, 0], [1, 2, 1]]


def box(images: Tensor) -> Tensor:
    """The mean of each pixel's 5 × 5 square."""
    return _along_both_axes(images, torch.full((_SIDE,), 1 / _SIDE))


def gaussian(images: Tensor, sigma: float) -> Tensor:
    """The mean of each pixel's 5 × 5 square, weighted by exp(-d² / 2 sigma²) at a distance of d pixels."""
    return _along_both_axes(images, _gaussian_line(sigma))


def median(images: Tensor) -> Tensor:
    """The median of each pixel's 5 × 5 square.

    Once a square's columns and then its rows are sorted, the median lies on one of the three middle anti-diagonals.
    Finding it so takes only minima and maxima of whole images, which is many times faster than `torch.median`.
    """
    padded = functional.pad(images, (_SIDE // 2,) * 4, mode="reflect")
    columns = torch.stack(_sorted(padded.unfold(1, _SIDE, 1).unbind(3)))
    square = _sorted(columns.unfold(3, _SIDE, 1).unbind(4))
    low = reduce(torch.maximum, [square[index][3 - index] for index in range(4)])
    middle = _sorted([square[index][4 - index] for index in range(5)])[2]
    high = reduce(torch.minimum, [square[index][5 - index] for index in range(1, 5)])
    return middle.clamp(torch.minimum(low, high), torch.maximum(low, high))


def bilateral(images: Tensor, range_sigma: float, space_sigma: float) -> Tensor:
    """A mean of each pixel's 5 × 5 square that keeps edges (Tomasi and Manduchi 1998).

    A neighbour q of the pixel p has the weight

        exp(-(x[q] - x[p])² / 2 range_sigma²) exp(-|q - p|² / 2 space_sigma²)
    """
    neighbours = _neighbours(images).permute(3, 4, 0, 1, 2).flatten(0, 1)  # (25, batch, row, column)
    weights = torch.exp((neighbours - images).square() * (-0.5 / range_sigma**2))
    line = _gaussian_line(space_sigma, images.device)
    weights *= torch.outer(line, line).view(-1, 1, 1, 1)
    return (weights * neighbours).sum(0) / weights.sum(0)


def laplacian(images: Tensor) -> Tensor:
    """Four times each pixel, less its four nearest neighbours. This is the sign that sharpens when it is added."""
    return _correlated(images, torch.tensor(_LAPLACIAN_KERNEL))


def sobel(images: Tensor, axis: int) -> Tensor:
    """Sobel's estimate of the rise from row to row (`axis` 0), or from column to column (`axis` 1)."""
    kernel = torch.tensor(_SOBEL_KERNEL)
    return _correlated(images, kernel.T if axis else kernel)


def _sorted(five: Sequence[Tensor]) -> list[Tensor]:
    """Five tensors of one shape, sorted element by element. The first then holds the smallest."""
    values = list(five)
    for first, second in _SORTING_PAIRS:
        smaller = torch.minimum(values[first], values[second])
        values[second] = torch.maximum(values[first], values[second])
        values[first] = smaller
    return values


def _neighbours(images: Tensor, side: int = _SIDE) -> Tensor:
    """The square around each pixel, as (batch, row, column, side, side)."""
    padded = functional.pad(images, (side // 2,) * 4, mode="reflect")
    return padded.unfold(1, side, 1).unfold(2, side, 1)


def _correlated(images: Tensor, kernel: Tensor) -> Tensor:
    """The sum of the square around each pixel, weighted by the kernel."""
    squares = _neighbours(images, len(kernel))
    total = torch.zeros_like(images)
    for row, weights in enumerate(kernel.tolist()):
        for column, weight in enumerate(weights):
            if weight:
                total.add_(squares[..., row, column], alpha=weight)
    return total


def _along_both_axes(images: Tensor, line: Tensor) -> Tensor:
    """What `_correlated` gives for the kernel line × line, in 10 sums and not 25."""
    first_weight, *other_weights = line.tolist()
    total = functional.pad(images, (_SIDE // 2,) * 4, mode="reflect")
    for axis in (1, 2):
        first, *others = total.unfold(axis, _SIDE, 1).unbind(3)
        total = first_weight * first
        for shifted, weight in zip(others, other_weights, strict=True):
            total.add_(shifted, alpha=weight)
    return total


def _gaussian_line(sigma: float, device: torch.device | None = None) -> Tensor:
    """Five values of a Gaussian, which sum to 1."""
    offsets = torch.arange(_SIDE, device=device) - _SIDE // 2
    line = torch.exp(-0.5 * (offsets / sigma) ** 2)
    return line / line.sum()
