"""Receive coils: simulating them, compressing them, and finding their sensitivities. Arrays are (coil, row, column)."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.physics.fourier import central, power, to_image

LEAST_CALIBRATION = 8
_KERNEL = 5
_LEAST_SINGULAR_SHARE = 0.0005
_POWER_ITERATIONS, _LEAST_EIGENVALUE = 12, 0.8
_BLOCK_VALUES = 500_000
_TINY = 1e-20


def rss(images: Tensor) -> Tensor:
    """The root sum of squares over the coils."""
    return power(images).sum(-3).sqrt()


def normalised(maps: Tensor) -> Tensor:
    return maps * (power(maps).sum(-3, keepdim=True) + _TINY).rsqrt()


def smooth_field(shape: tuple[int, int], knots: int, rng: np.random.Generator) -> Tensor:
    """Normal values on a square of knots, interpolated."""
    values = torch.from_numpy(rng.standard_normal((1, 1, knots, knots), np.float32))
    return functional.interpolate(values, shape, mode="bicubic", align_corners=True)[0, 0]


def simulated_maps(shape: tuple[int, int], coils: int, rng: np.random.Generator) -> Tensor:
    """Loops in an uneven ring around the image, with a root sum of squares of 1."""
    if coils == 1:
        return torch.ones((1, *shape), dtype=torch.complex64)

    def drawn(low: float, high: float) -> Tensor:
        return torch.from_numpy(rng.uniform(low, high, (coils, 1, 1)).astype(np.float32))

    angles = 2 * math.pi * (rng.random() + (torch.arange(coils)[:, None, None] + drawn(-0.3, 0.3)) / coils)
    distances = rng.uniform(1.1, 1.5) * drawn(0.95, 1.15)
    down = torch.linspace(-1, 1, shape[0])[:, None] - distances * angles.sin()
    across = torch.linspace(-1, 1, shape[1]) - distances * angles.cos()
    gains = (down.square() + across.square() + drawn(0.3, 1.0).square()) ** -rng.uniform(0.7, 1.7)
    turns = torch.polar(drawn(0.6, 1.4), drawn(0, 2 * math.pi))
    return normalised(torch.complex(across.expand_as(gains), down.expand_as(gains)).sgn() * gains * turns)


def compression(kspace: Tensor, count: int) -> Tensor:
    """The (count, coil) matrix that mixes the coils into the virtual ones with the most signal."""
    samples = kspace.flatten(1)
    vectors: Tensor = torch.linalg.eigh((samples @ samples.mH).cpu())[1]
    return vectors.flip(1)[:, :count].mH.to(kspace.device)


def mixed(matrix: Tensor, coils: Tensor) -> Tensor:
    return torch.tensordot(matrix, coils, 1)  # type: ignore[no-any-return]


def blurred_maps(kspace: Tensor, centre: tuple[int, int]) -> Tensor:
    """From the Gaussian-windowed centre alone. For one coil, this is the image's smooth phase."""
    offsets = (
        (torch.arange(count, device=kspace.device) - count // 2).abs() / (width / 2)
        for count, width in zip(kspace.shape[-2:], centre, strict=True)
    )
    # Symmetric, or the window itself would add a phase.
    rows, columns = (torch.exp(-2.2 * offset.square()) * (offset < 1) for offset in offsets)
    # The offset gives a phase to an image that is exactly zero.
    return normalised(to_image(kspace * (rows[:, None] * columns)) + 1e-8)


def espirit_maps(kspace: Tensor, centre: tuple[int, int]) -> tuple[Tensor, Tensor, float]:
    """Sensitivities by ESPIRiT (Uecker et al. 2014), where there is any signal, and the noise in each real component.

    Power iteration starts from the blurred maps, and so keeps their phase: the image comes out nearly real.
    """
    kernels, noise = _signal_kernels(central(kspace, centre).cpu())
    correlation, maps = _correlation(kernels).to(kspace.device), blurred_maps(kspace, centre)
    down, across = (_waves(count).to(kspace.device) for count in kspace.shape[1:])
    by_column, step = correlation @ across.T, max(1, _BLOCK_VALUES // (len(maps) * maps[:, 0].numel()))
    support = torch.empty(maps.shape[1:], dtype=torch.bool, device=maps.device)
    for start in range(0, len(down), step):
        operator, block = down[start : start + step] @ by_column, maps[:, start : start + step]
        for _ in range(_POWER_ITERATIONS):
            before, block = block, (operator * block).sum(1)
        support[start : start + step] = rss(block) > _LEAST_EIGENVALUE * rss(before)
        maps[:, start : start + step] = block
    return normalised(maps + 1e-8), support, noise


def _signal_kernels(calibration: Tensor) -> tuple[Tensor, float]:
    """The patches that span the signal, as (kernel, coil, row, column). The rest of the spectrum is noise."""
    patches = calibration.unfold(1, _KERNEL, 1).unfold(2, _KERNEL, 1).permute(0, 3, 4, 1, 2).flatten(3).flatten(0, 2)
    # A clean scan's noise lies below what float32 resolves of the largest energy.
    patches = patches.to(torch.complex128)
    energies, vectors = torch.linalg.eigh(patches @ patches.mH)
    shorter, longer = sorted(patches.shape)
    energies, vectors = energies.flip(0)[:shorter].clamp(min=0), vectors.flip(1).to(calibration.dtype)
    # The longest tail that is no wider than the Marchenko-Pastur law allows (Veraart et al. 2016).
    ranks = torch.arange(shorter)
    by_mean = energies.flip(0).cumsum(0).flip(0) / ((shorter - ranks) * (longer - ranks))
    by_width = (energies - energies[-1]) / (4 * ((shorter - ranks) * (longer - ranks)).sqrt())
    noise_rank = int((by_width <= by_mean).int().argmax())
    strong = int((energies > _LEAST_SINGULAR_SHARE**2 * energies[0]).sum())
    # With more than half of all patches, no relation between the coils would be left.
    rank = max(1, min(noise_rank, strong, max(len(vectors) // 2, 2 * _KERNEL**2 - 10)))
    return vectors[:, :rank].T.reshape(rank, -1, _KERNEL, _KERNEL), math.sqrt(float(by_mean[noise_rank]) / 2)


def _correlation(kernels: Tensor) -> Tensor:
    """The projection onto the kernels as one convolution: (coil, coil, row shift, column shift)."""
    spectra = torch.fft.fft2(kernels, (2 * _KERNEL - 1,) * 2)
    products = torch.einsum("kiyx,kjyx->ijyx", spectra, spectra.conj())
    shifted: Tensor = torch.fft.fftshift(torch.fft.ifft2(products), (-2, -1))
    return shifted / _KERNEL**2


def _waves(count: int) -> Tensor:
    angles = 2 * math.pi / count * torch.outer(torch.arange(count) - count // 2, torch.arange(1 - _KERNEL, _KERNEL))
    return torch.polar(torch.ones_like(angles), angles)


def outer_noise(kspace: Tensor, mask: Tensor) -> float:
    """An upper bound on the noise in each real component, from the outermost tenth of the measured samples."""
    rows, columns = (torch.linspace(-1, 1, count, device=kspace.device).square() for count in kspace.shape[1:])
    mask = mask.expand(kspace.shape[1:])
    radii = (rows[:, None] + columns)[mask]
    outer = power(kspace[:, mask][:, radii.topk(max(1, len(radii) // 10), sorted=False).indices])
    return math.sqrt(float(outer.median()) / (2 * math.log(2)))
