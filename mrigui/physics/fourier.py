"""The centred, orthonormal Fourier transform F over the last two axes, and its inverse, which is also its adjoint.

Zero frequency, and the image's origin, lie at index `side // 2` of each axis.
"""

from torch import Tensor, fft

_PLANE = (-2, -1)


def to_kspace(images: Tensor) -> Tensor:
    """F x, for images of shape (..., row, column). It keeps their energy, and so the level of white noise."""
    kspace: Tensor = fft.fftshift(fft.fft2(fft.ifftshift(images, _PLANE), norm="ortho"), _PLANE)
    return kspace


def to_image(kspace: Tensor) -> Tensor:
    """F^H y, for k-space of shape (..., readout, phase)."""
    images: Tensor = fft.fftshift(fft.ifft2(fft.ifftshift(kspace, _PLANE), norm="ortho"), _PLANE)
    return images


def power(values: Tensor) -> Tensor:
    """|values|² of a complex tensor. This is several times faster than squaring `abs`."""
    return values.real.square() + values.imag.square()


def central(values: Tensor, size: tuple[int, int]) -> Tensor:
    """A view of the block of this size around the centre of the last two axes."""
    for axis, length in zip(_PLANE, size, strict=True):
        start = values.shape[axis] // 2 - length // 2
        values = values.narrow(axis, start, length)
    return values
