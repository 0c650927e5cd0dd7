"""The measurement of parallel imaging, and keeping an image consistent with it.

    y = A x + noise,    A = M F S

S multiplies the image x by each coil's sensitivity, F is the Fourier transform, and M keeps the measured samples.
This is the model of SENSE (Pruessmann et al. 1999).
"""

from collections.abc import Callable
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

        def regularised(images: Tensor) -> Tensor:
            return self.normal(images) + weight * images

        if start is None:
            return prior + self._solved(regularised, measured - self.normal(prior), iterations)
        residual = measured - self.normal(start) + weight * (prior - start)
        return start + self._solved(regularised, residual, iterations)

    def steered_consistent(
        self, measured: Tensor, prior: Tensor, weight: Tensor, freedom: Tensor, iterations: int
    ) -> Tensor:
        """The images x that minimise |A x - y|² + weight |(x - prior) / D|², where D is each pixel's `freedom`.

        Conjugate gradients solve (D A^H A D + weight) z = D A^H (y - A prior), and x = prior + D z. So the first steps
        already put the correction where the freedom is.
        """

        def regularised(steps: Tensor) -> Tensor:
            return freedom * self.normal(freedom * steps) + weight * steps

        return prior + freedom * self._solved(regularised, freedom * (measured - self.normal(prior)), iterations)

    def _solved(self, operator: Callable[[Tensor], Tensor], target: Tensor, iterations: int) -> Tensor:
        """The x with operator(x) = target, by so many steps of conjugate gradients from zero."""
        solution = torch.zeros_like(target)
        residual = target
        direction = target
        energy = self._dot(residual, residual)
        for steps_left in reversed(range(iterations)):
            applied = operator(direction)
            step_length = energy / (self._dot(direction, applied) + _TINY)
            solution = solution + step_length * direction
            if steps_left:
                residual = residual - step_length * applied
                previous_energy = energy
                energy = self._dot(residual, residual)
                direction = residual + energy / (previous_energy + _TINY) * direction
        return solution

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
