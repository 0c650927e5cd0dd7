import numpy as np
import pytest
import torch
from scipy import ndimage

from mrigui.physics import filters

IMAGES = np.random.default_rng(0).random((2, 11, 14), np.float32)


def bilateral(square):
    distances = np.hypot(*np.indices((5, 5)) - 2).ravel()
    return np.average(square, weights=np.exp(-0.5 * (((square - square[12]) / 0.1) ** 2 + (distances / 5) ** 2)))


PAIRS = {
    "box": (filters.box, lambda x: ndimage.uniform_filter(x, 5, mode="mirror")),
    "median": (filters.median, lambda x: ndimage.median_filter(x, 5, mode="mirror")),
    "gaussian": (
        lambda x: filters.gaussian(x, 0.5),
        lambda x: ndimage.gaussian_filter(x, 0.5, mode="mirror", radius=2),
    ),
    "bilateral": (
        lambda x: filters.bilateral(x, 0.1, 5),
        lambda x: ndimage.generic_filter(x, bilateral, 5, mode="mirror"),
    ),
    "laplacian": (filters.laplacian, lambda x: -ndimage.laplace(x, mode="mirror")),
    "sobel down": (lambda x: filters.sobel(x, 0), lambda x: ndimage.sobel(x, 0, mode="mirror")),
    "sobel across": (lambda x: filters.sobel(x, 1), lambda x: ndimage.sobel(x, 1, mode="mirror")),
}


@pytest.mark.parametrize("name", PAIRS)
def test_each_filter_equals_scipys(name):
    ours, theirs = PAIRS[name]
    np.testing.assert_allclose(ours(torch.from_numpy(IMAGES)), [theirs(image) for image in IMAGES], atol=1e-5)
