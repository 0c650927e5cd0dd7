"""Classic image filters, batched. Images are (batch, row, column), and are mirrored at their edges."""

import torch
from torch import Tensor
from torch.nn import functional

_SIDE = 5


def neighbours(images: Tensor, side: int = _SIDE) -> Tensor:
    """Each pixel's square, on two new last axes."""
    return functional.pad(images, (side // 2,) * 4, mode="reflect").unfold(1, side, 1).unfold(2, side, 1)


def _correlated(images: Tensor, kernel: Tensor) -> Tensor:
    squares, total = neighbours(images, len(kernel)), torch.zeros_like(images)
    for row, weights in enumerate(kernel.tolist()):
        for column, weight in enumerate(weights):
            total.add_(squares[..., row, column], alpha=weight)
    return total


def _bell(sigma: float, device: torch.device | None = None) -> Tensor:
    line = torch.exp(-0.5 * ((torch.arange(_SIDE, device=device) - _SIDE // 2) / sigma) ** 2)
    return torch.outer(line, line) / line.sum() ** 2


def box(images: Tensor) -> Tensor:
    return _correlated(images, torch.full((_SIDE, _SIDE), 1 / _SIDE**2))


def gaussian(images: Tensor, sigma: float) -> Tensor:
    return _correlated(images, _bell(sigma))


def median(images: Tensor) -> Tensor:
    return neighbours(images).flatten(3).median(3).values


def bilateral(images: Tensor, range_sigma: float, space_sigma: float) -> Tensor:
    squares = neighbours(images).permute(3, 4, 0, 1, 2).flatten(0, 1)
    weights = torch.exp((squares - images).square() * (-0.5 / range_sigma**2))
    weights *= _bell(space_sigma, images.device).view(-1, 1, 1, 1)
    return (weights * squares).sum(0) / weights.sum(0)


def laplacian(images: Tensor) -> Tensor:
    """With the sign that sharpens when it is added."""
    return _correlated(images, torch.tensor([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]))


def sobel(images: Tensor, axis: int) -> Tensor:
    """The rise along rows (0) or along columns (1)."""
    kernel = torch.tensor([[-1, -2, -1], [0, 0, 0], [1, 2, 1]])
    return _correlated(images, kernel.T if axis else kernel)
