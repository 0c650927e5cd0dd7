"""The losses of both modes. Images are (batch, slice, row, column), with a 99th percentile near 1."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_ERROR_FLOOR = 0.01
"""Added to each error, so that a sample that needs no network is not divided by 0."""
_SSIM_WINDOW = 7
_SSIM_C1 = 0.01**2
_SSIM_C2 = 0.03**2


def ssim(estimate: Tensor, truth: Tensor) -> Tensor:
    """Compute each sample's structural similarity (Wang et al. 2004), slice by slice. The result is (batch,).

        SSIM = mean((2 · μx · μy + C1) / (μx² + μy² + C1) · (2 · σxy + C2) / (σx² + σy² + C2))

    The means, variances and covariance are over windows of 7 × 7 pixels. The constants are scikit-image's, for a
    range of 1.
    """
    products = torch.cat([estimate, truth, estimate * estimate, truth * truth, estimate * truth], 1)
    x, y, xx, yy, xy = functional.avg_pool2d(products, _SSIM_WINDOW, 1).chunk(5, 1)  # each is a window's mean
    unbiased = _SSIM_WINDOW**2 / (_SSIM_WINDOW**2 - 1)
    structure = (2 * unbiased * (xy - x * y) + _SSIM_C2) / (unbiased * (xx - x * x + yy - y * y) + _SSIM_C2)
    return (structure * (2 * x * y + _SSIM_C1) / (x * x + y * y + _SSIM_C1)).mean((1, 2, 3))


def _squared_error(image: Tensor, target: Tensor) -> Tensor:
    return (image - target).square().mean((1, 2, 3)) + _ERROR_FLOOR**2


def _absolute_error(image: Tensor, target: Tensor) -> Tensor:
    return (image - target).abs().mean((1, 2, 3)) + _ERROR_FLOOR


def _dissimilarity(image: Tensor, target: Tensor) -> Tensor:
    return 1 - ssim(image, target) + _ERROR_FLOOR


_ERRORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": _squared_error,
    "l1": _absolute_error,
    "ssim": _dissimilarity,
}


def loss_terms(loss: str, ssim_weight: float, output: Tensor, plain: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Compute each term of a loss such as `l1+ssim`. `plain` is what the samples would be with no network.

        term = weight · mean over the batch of error(output, target) / error(plain, target)

        mse:   error = mean((image − target)²) + 0.01²
        l1:    error = mean(|image − target|) + 0.01
        ssim:  error = 1 − SSIM(image, target) + 0.01

    The errors are relative because a few patches of streaky fat would otherwise outweigh the rest. The weight is 1,
    except for SSIM in a mix.
    """
    names = loss.split("+")
    terms = {}
    for name in names:
        error = _ERRORS[name]
        weight = ssim_weight if name == "ssim" and len(names) > 1 else 1
        terms[name] = weight * (error(output, target) / error(plain.float(), target)).mean()
    return terms
