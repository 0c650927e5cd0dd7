"""The measurement y = M F S x of parallel imaging, and keeping an image consistent with it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, fft

from mrigui.physics.fourier import to_image, to_kspace


@dataclass(frozen=True)
class Encoding:
    """Images are (batch, row, column)."""

    maps: Tensor
    """(batch, coil, row, column), with a root sum of squares of 1."""
    mask: Tensor
    """(batch, 1, row, column) of zeros and ones, or with one row for a mask of whole lines."""

    def forward(self, images: Tensor) -> Tensor:
        return self.mask * to_kspace(self.spread(images))

    def adjoint(self, kspace: Tensor) -> Tensor:
        return self.combined(to_image(self.mask * kspace))

    def spread(self, images: Tensor) -> Tensor:
        return self.maps * images[:, None]

    def combined(self, coil_images: Tensor) -> Tensor:
        return (self._conjugate_maps * coil_images).sum(1)

    def aliased(self, coil_images: Tensor) -> Tensor:
        """F^H M F. It is a circular convolution, which needs no centring, and for lines no transform along them."""
        kept: Tensor = fft.ifftn(self._uncentred_mask * fft.fftn(coil_images, dim=self._axes), dim=self._axes)
        return kept

    def normal(self, images: Tensor) -> Tensor:
        return self.combined(self.aliased(self.spread(images)))

    def nearest_consistent(
        self, measured: Tensor, prior: Tensor, weight: Tensor | float, iterations: int, start: Tensor | None = None
    ) -> Tensor:
        """Minimise |A x - y|² + weight |x - prior|², where `measured` is A^H y. For one coil, the answer is exact."""
        if self.maps.shape[1] == 1:
            return prior + (measured - self.normal(prior)) / (1 + weight)
        images = prior if start is None else start
        residual = measured - self.normal(images) + (0 if start is None else weight * (prior - start))
        direction, energy = residual, self._dot(residual, residual)
        for _ in range(iterations):
            applied = self.normal(direction) + weight * direction
            length = energy / (self._dot(direction, applied) + 1e-12)
            images, residual = images + length * direction, residual - length * applied
            before, energy = energy, self._dot(residual, residual)
            direction = residual + energy / (before + 1e-12) * direction
        return images

    def _dot(self, first: Tensor, second: Tensor) -> Tensor:
        """Under a mask of lines each row is a problem of its own, and converges sooner with its own step."""
        products = torch.view_as_real(first) * torch.view_as_real(second)
        return products.flatten(-2).sum(self._axes, keepdim=True)

    @property
    def _axes(self) -> tuple[int, ...]:
        return (-1,) if self.mask.shape[-2] == 1 else (-2, -1)

    @cached_property
    def _uncentred_mask(self) -> Tensor:
        shifted: Tensor = fft.ifftshift(self.mask, (-2, -1))
        return shifted.to(self.maps.dtype)

    @cached_property
    def _conjugate_maps(self) -> Tensor:
        return self.maps.conj().resolve_conj()
