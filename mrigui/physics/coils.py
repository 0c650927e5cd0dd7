"""Receive coils: combining, simulating and compressing them, and rough estimates of their maps and noise.

Coil c sees the image x as S_c x, where the map S_c is its complex sensitivity. Maps, coil images and k-space are
(coil, row, column). `espirit` finds better maps than `blurred_maps` does.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.physics.fourier import power, to_image

LEAST_CALIBRATION = 8
"""The narrowest fully sampled centre, in samples, from which several coils' maps can be found."""
PHASE_OFFSET = 1e-8
"""Added before normalising, it gives a phase to a pixel that is exactly zero."""
_TINY = 1e-20
_WINDOW_DECAY = 2.2


def rss(images: Tensor) -> Tensor:
    """The root sum of squares over the coils, sqrt(sum |x_c|²): from (..., coil, row, column) to (..., row, column)."""
    return power(images).sum(-3).sqrt()


def normalised(maps: Tensor) -> Tensor:
    """The maps, scaled to a root sum of squares of 1 at each pixel."""
    return maps * (power(maps).sum(-3, keepdim=True) + _TINY).rsqrt()


def smooth_field(shape: tuple[int, int], knots: int, rng: np.random.Generator) -> Tensor:
    """A random (row, column) field: standard normal values on a square of knots, interpolated bicubically."""
    values = torch.from_numpy(rng.standard_normal((1, 1, knots, knots), np.float32))
    return functional.interpolate(values, shape, mode="bicubic", align_corners=True)[0, 0]


def simulated_maps(shape: tuple[int, int], coils: int, rng: np.random.Generator) -> Tensor:
    """Random maps of loops in an uneven ring around the image, with a root sum of squares of 1.

    The image spans -1 to 1. At a distance d from a loop of radius r, the gain is (d² + r²)^-falloff. The phase is the
    direction from the loop, and each receiver adds a gain and a phase of its own.
    """
    if coils == 1:
        return torch.ones((1, *shape), dtype=torch.complex64)

    def per_coil(low: float, high: float) -> Tensor:
        return torch.from_numpy(rng.uniform(low, high, (coils, 1, 1)).astype(np.float32))

    ring_turn = rng.random()
    places_on_ring = torch.arange(coils)[:, None, None] + per_coil(-0.3, 0.3)
    angles = 2 * math.pi * (ring_turn + places_on_ring / coils)
    distances = rng.uniform(1.1, 1.5) * per_coil(0.95, 1.15)
    down = torch.linspace(-1, 1, shape[0])[:, None] - distances * angles.sin()
    across = torch.linspace(-1, 1, shape[1]) - distances * angles.cos()

    loop_radii = per_coil(0.3, 1.0)
    falloff = rng.uniform(0.7, 1.7)
    gains = (down.square() + across.square() + loop_radii.square()) ** -falloff
    receivers = torch.polar(per_coil(0.6, 1.4), per_coil(0, 2 * math.pi))
    directions = torch.complex(across.expand_as(gains), down.expand_as(gains)).sgn()
    return normalised(directions * gains * receivers)


def compression(kspace: Tensor, count: int) -> Tensor:
    """The (count, coil) matrix that mixes the coils into the virtual ones with the most signal.

    With the samples Y as (coil, sample), its rows are the leading eigenvectors of Y Y^H, conjugated.
    """
    samples = kspace.flatten(1)
    weakest_first: Tensor = torch.linalg.eigh((samples @ samples.mH).cpu()).eigenvectors
    return weakest_first.flip(1)[:, :count].mH.to(kspace.device)


def mixed(matrix: Tensor, coils: Tensor) -> Tensor:
    """Virtual coils, from a (virtual coil, coil) matrix and the real coils' images or k-space."""
    return torch.tensordot(matrix, coils, 1)  # type: ignore[no-any-return]


def blurred_maps(kspace: Tensor, centre: tuple[int, int] | tuple[Tensor, Tensor]) -> Tensor:
    """Rough maps: F^H (G y), normalised, where G is a Gaussian window of the size `centre`.

    For one coil, this is the image's smooth phase. For a batch of slices, each side of `centre` is (batch, 1, 1).
    """
    down = _window(kspace.shape[-2], centre[0], kspace.device)
    across = _window(kspace.shape[-1], centre[1], kspace.device)
    return normalised(to_image(kspace * (down[..., None] * across[..., None, :])) + PHASE_OFFSET)


def _window(length: int, width: int | Tensor, device: torch.device) -> Tensor:
    """A Gaussian around zero frequency, cut off at `width`. It is symmetric, or it would add a phase of its own."""
    offsets = (torch.arange(length, device=device) - length // 2).abs() / (width / 2)
    return torch.exp(-_WINDOW_DECAY * offsets.square()) * (offsets < 1)


def outer_noise(kspace: Tensor, mask: Tensor) -> float:
    """An upper bound on the noise's deviation in each real component, from the outermost tenth of the measured samples.

    For pure noise of deviation sigma, the median of |y|² is 2 ln(2) sigma². Any signal out there adds to it.
    """
    down = torch.linspace(-1, 1, kspace.shape[1], device=kspace.device)
    across = torch.linspace(-1, 1, kspace.shape[2], device=kspace.device)
    mask = mask.expand(kspace.shape[1:])
    squared_radii = (down.square()[:, None] + across.square())[mask]
    outermost = squared_radii.topk(max(1, len(squared_radii) // 10), sorted=False).indices
    outer_power = power(kspace[:, mask][:, outermost])
    return math.sqrt(float(outer_power.median()) / (2 * math.log(2)))
