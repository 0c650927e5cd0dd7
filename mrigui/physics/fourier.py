"""The centred, orthonormal Fourier transform over the last two axes, and its inverse, which is also its adjoint."""

from torch import Tensor, fft

_PLANE = (-2, -1)


def to_kspace(images: Tensor) -> Tensor:
    kspace: Tensor = fft.fftshift(fft.fft2(fft.ifftshift(images, _PLANE), norm="ortho"), _PLANE)
    return kspace


def to_image(kspace: Tensor) -> Tensor:
    images: Tensor = fft.fftshift(fft.ifft2(fft.ifftshift(kspace, _PLANE), norm="ortho"), _PLANE)
    return images


def power(values: Tensor) -> Tensor:
    """|values|², which is several times faster than by way of `abs`."""
    return values.real.square() + values.imag.square()


def central(values: Tensor, size: tuple[int, int]) -> Tensor:
    """A view of the block around the centre of the last two axes."""
    for axis, length in zip(_PLANE, size, strict=True):
        values = values.narrow(axis, values.shape[axis] // 2 - length // 2, length)
    return values
