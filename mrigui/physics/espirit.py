"""Coil maps by ESPIRiT (Uecker et al. 2014).

Small patches of k-space, taken over all coils, lie in a subspace that the fully sampled centre reveals. In the image,
projecting every patch onto that subspace is one (coil, coil) matrix G(r) at each pixel r. The maps S satisfy

    G(r) S(r) = S(r)

wherever there is signal, so they are G's leading eigenvector. Maps and k-space are (coil, row, column).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.physics.coils import PHASE_OFFSET, blurred_maps, normalised, rss
from mrigui.physics.fourier import central

PATCH_SIDE = 5
LEAST_SINGULAR_SHARE = 0.0005
# One or two coils need more than half of their few dimensions for the signal.
_RANK_ALWAYS_ALLOWED = 2 * PATCH_SIDE**2 - 10
POWER_ITERATIONS = 12
_LEAST_EIGENVALUE = 0.8
# G is built a few rows at a time, with about this many values in memory.
_BLOCK_VALUES = 500_000


class Calibration(NamedTuple):
    """What the fully sampled centre tells about the coils."""

    maps: Tensor
    """(coil, row, column), with a root sum of squares of 1."""
    support: Tensor
    """(row, column): true where there is any signal."""
    noise: float
    """The noise's deviation in each real component."""


def calibrate(kspace: Tensor, centre: tuple[int, int]) -> Calibration:
    """Find the maps, the support and the noise from a fully sampled block of the size `centre`.

    Power iteration starts from the blurred maps, and so keeps their phase: the image comes out nearly real.
    """
    kernels, noise = _signal_kernels(central(kspace, centre).cpu())
    projection = _as_convolution(kernels).to(kspace.device)
    maps = blurred_maps(kspace, centre)
    coils, rows, columns = maps.shape
    waves_down = _waves(rows).to(kspace.device)
    waves_across = _waves(columns).to(kspace.device)
    by_column = projection @ waves_across.T  # (coil, coil, row shift, column)

    support = torch.empty((rows, columns), dtype=torch.bool, device=maps.device)
    block_rows = max(1, _BLOCK_VALUES // (coils * coils * columns))
    for start in range(0, rows, block_rows):
        block = slice(start, start + block_rows)
        matrices = waves_down[block] @ by_column  # G, as (coil, coil, row, column)
        vectors = maps[:, block]
        for _ in range(POWER_ITERATIONS):
            previous = vectors
            vectors = (matrices * vectors).sum(1)
        support[block] = rss(vectors) > _LEAST_EIGENVALUE * rss(previous)
        maps[:, block] = vectors
    return Calibration(normalised(maps + PHASE_OFFSET), support, noise)


def _signal_kernels(centre: Tensor) -> tuple[Tensor, float]:
    """The patches that span the signal, as (kernel, coil, row, column), and the noise that makes up the rest."""
    squares = centre.unfold(1, PATCH_SIDE, 1).unfold(2, PATCH_SIDE, 1)
    patches = squares.permute(0, 3, 4, 1, 2).flatten(3).flatten(0, 2)  # one patch a column
    # A clean scan's noise lies below what float32 resolves of the largest energy.
    patches = patches.to(torch.complex128)
    energies, vectors = torch.linalg.eigh(patches @ patches.mH)
    shorter, longer = sorted(patches.shape)
    energies = energies.flip(0)[:shorter].clamp(min=0)
    vectors = vectors.flip(1).to(centre.dtype)

    above_noise, noise = _split_off_noise(energies, longer)
    strong = int((energies > LEAST_SINGULAR_SHARE**2 * energies[0]).sum())
    # With more than half of all dimensions, no relation between the coils would be left.
    allowed = max(len(vectors) // 2, _RANK_ALWAYS_ALLOWED)
    rank = max(1, min(above_noise, strong, allowed))
    return vectors[:, :rank].T.reshape(rank, -1, PATCH_SIDE, PATCH_SIDE), noise


def _split_off_noise(energies: Tensor, longer_side: int) -> tuple[int, float]:
    """How many of a matrix's falling squared singular values are signal, and the noise in each real component.

    The noise is the longest tail that is no wider than the Marchenko-Pastur law allows (Veraart et al. 2016).
    """
    ranks = torch.arange(len(energies))
    tail_sizes = (len(energies) - ranks) * (longer_side - ranks)
    variance_by_mean = energies.flip(0).cumsum(0).flip(0) / tail_sizes
    variance_by_width = (energies - energies[-1]) / (4 * tail_sizes.sqrt())
    rank = int((variance_by_width <= variance_by_mean).int().argmax())
    return rank, math.sqrt(float(variance_by_mean[rank]) / 2)


def _as_convolution(kernels: Tensor) -> Tensor:
    """The projection onto the kernels as one convolution of k-space: (coil, coil, row shift, column shift)."""
    shifts = 2 * PATCH_SIDE - 1
    spectra = torch.fft.fft2(kernels, (shifts, shifts))
    products = torch.einsum("kiyx,kjyx->ijyx", spectra, spectra.conj())
    centred: Tensor = torch.fft.fftshift(torch.fft.ifft2(products), (-2, -1))
    return centred / PATCH_SIDE**2


def _waves(length: int) -> Tensor:
    """The (pixel, shift) matrix exp(2 pi i pixel shift / length), which takes that convolution into the image."""
    pixels = torch.arange(length) - length // 2
    shifts = torch.arange(1 - PATCH_SIDE, PATCH_SIDE)
    angles = 2 * math.pi / length * torch.outer(pixels, shifts)
    return torch.polar(torch.ones_like(angles), angles)
