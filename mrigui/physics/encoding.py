"""The measurement of parallel imaging, and keeping an image consistent with it.

    y = A x + noise,    A = M F S

S multiplies the image x by each coil's sensitivity, F is the Fourier transform, and M keeps the measured samples.
This is the model of SENSE (Pruessmann et al. 1999).
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, fft

from mrigui.physics.fourier import to_image, to_kspace

# Keeps conjugate gradients from dividing by zero once they have converged.
_TINY = 1e-12


@dataclass(frozen=True)
class Encoding:
    """The operator A = M F S, and its parts.

    Images are complex, as (batch, row, column). Coil images and k-space are (batch, coil, row, column).
    """

    maps: Tensor
    """S, as (batch, coil, row, column), with a root sum of squares of 1."""
    mask: Tensor
    """M, as (batch, 1, row, column) of zeros and ones. A mask of whole lines has one row."""

    def forward(self, images: Tensor) -> Tensor:
        """A x: the k-space that these images would give."""
        return self.mask * to_kspace(self.spread(images))

    def adjoint(self, kspace: Tensor) -> Tensor:
        """A^H y: the zero-filled images."""
        return self.combined(to_image(self.mask * kspace))

    def spread(self, images: Tensor) -> Tensor:
        """S x: the images as each coil sees them."""
        return self.maps * images[:, None]

    def combined(self, coil_images: Tensor) -> Tensor:
        """S^H c: one image from those of all coils."""
        return (self._conjugate_maps * coil_images).sum(1)

    def aliased(self, coil_images: Tensor) -> Tensor:
        """F^H M F c: the coil images with the aliasing that the mask causes.

        This is a circular convolution, so it needs no centring. Whole lines need no transform along them either.
        """
        kept: Tensor = fft.ifftn(self._uncentred_mask * fft.fftn(coil_images, dim=self._axes), dim=self._axes)
        return kept

    def normal(self, images: Tensor) -> Tensor:
        """A^H A x."""
        return self.combined(self.aliased(self.spread(images)))

    def nearest_consistent(
        self, measured: Tensor, prior: Tensor, weight: Tensor | float, iterations: int, start: Tensor | None = None
    ) -> Tensor:
        """The images x that minimise |A x - y|² + weight |x - prior|², where `measured` is A^H y.

        They solve (A^H A + weight) x = A^H y + weight prior. For one coil A^H A is a projection, and the answer is
        exact. Several coils take `iterations` steps of conjugate gradients, from `start` or else from the prior.
        """
        if self.maps.shape[1] == 1:
            return prior + (measured - self.normal(prior)) / (1 + weight)
        if start is None:
            return self._conjugate_gradients(prior, measured - self.normal(prior), weight, iterations)
        residual = measured - self.normal(start) + weight * (prior - start)
        return self._conjugate_gradients(start, residual, weight, iterations)

    def _conjugate_gradients(self, images: Tensor, residual: Tensor, weight: Tensor | float, iterations: int) -> Tensor:
        """Improve `images` as a solution of (A^H A + weight) x = b, given the `residual` that they leave of b."""
        direction = residual
        energy = self._dot(residual, residual)
        for _ in range(iterations):
            applied = self.normal(direction) + weight * direction
            step_length = energy / (self._dot(direction, applied) + _TINY)
            images = images + step_length * direction
            residual = residual - step_length * applied
            previous_energy = energy
            energy = self._dot(residual, residual)
            direction = residual + energy / (previous_energy + _TINY) * direction
        return images

    def _dot(self, first: Tensor, second: Tensor) -> Tensor:
        """The real inner product of each pair of images or, under a mask of lines, of each pair of rows.

        Under lines each row is a problem of its own, and converges sooner with its own step length.
        """
        products = torch.view_as_real(first) * torch.view_as_real(second)
        return products.flatten(-2).sum(self._axes, keepdim=True)

    @property
    def _axes(self) -> tuple[int, ...]:
        """The axes along which the mask causes aliasing."""
        return (-1,) if self.mask.shape[-2] == 1 else (-2, -1)

    @cached_property
    def _uncentred_mask(self) -> Tensor:
        shifted: Tensor = fft.ifftshift(self.mask, (-2, -1))
        return shifted.to(self.maps.dtype)

    @cached_property
    def _conjugate_maps(self) -> Tensor:
        return self.maps.conj().resolve_conj()
