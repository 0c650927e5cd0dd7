"""ESPIRiT for a batch of training slices, by matrix products alone.

`espirit` finds the signal's subspace with an eigensolver, which makes a GPU wait for each slice. Here polynomials push
each singular value of the patches to 1 if it is above the noise, and to 0 if not. The maps come out nearly the same,
with the same faults, which a network must meet in training to withstand them in use.
"""

import math

import torch
from torch import Tensor

from mrigui.physics.coils import PHASE_OFFSET, normalised
from mrigui.physics.espirit import LEAST_SINGULAR_SHARE, PATCH_SIDE, POWER_ITERATIONS

# Each step takes a singular value s to a s - 4 (a s / 3)³, which multiplies a small one by a, and never passes 1.
# The first steps grow fast, and the last ones settle the large values near 1.
_GROWTHS = (2.3,) * 9 + (1.5,) * 3
_SHARPENING_STEPS = 5
# The growing steps take this singular value to sqrt(1/2), where the sharpening ones divide signal from noise.
_DIVIDE = 0.86 / math.prod(_GROWTHS)
# The largest singular value of a head's patches, as a share of their Frobenius norm.
_USUAL_LARGEST_SHARE = 0.35


def signal_projections(centre: Tensor, sampled: Tensor, noise: Tensor) -> Tensor:
    """The projections onto the signal's patches, as (batch, coil × patch, coil × patch).

    `centre` is the middle of k-space, as (batch, coil, row, column). `sampled` is (batch, 1, row, column), and is 1 in
    the block that may be used. `noise` is (batch, 1, 1).
    """
    is_whole = _patches(sampled).amin(1, keepdim=True)
    patches = _patches(centre) * is_whole
    # The largest singular value of pure noise, by the Marchenko-Pastur law.
    noise_edge = math.sqrt(2) * noise * (math.sqrt(patches.shape[1]) + is_whole.sum(2, keepdim=True).sqrt())
    size = torch.view_as_real(patches).square().sum((1, 2, 3)).sqrt().view(-1, 1, 1)
    threshold = torch.maximum(noise_edge, LEAST_SINGULAR_SHARE * _USUAL_LARGEST_SHARE * size)
    patches = patches * torch.minimum(_DIVIDE / threshold, 1 / size)  # no singular value may start above 1
    for growth in _GROWTHS:
        patches = torch.baddbmm(patches, patches @ patches.mH, patches, beta=growth, alpha=-4 * (growth / 3) ** 3)
    projections = patches @ patches.mH
    for _ in range(_SHARPENING_STEPS):
        squares = projections @ projections
        projections = torch.baddbmm(squares, squares, projections, beta=3, alpha=-2)
    return projections


def refined_maps(projections: Tensor, blurred: Tensor, rows: Tensor, height: int) -> Tensor:
    """ESPIRiT's maps in some `rows`, as (batch, row), of images that are `height` rows high.

    `blurred` holds the rough maps in those rows, as (batch, coil, row, column), whose phase is kept.
    """
    batch, coils, _, columns = blurred.shape
    patch = (coils, PATCH_SIDE, PATCH_SIDE)
    by_axis = projections.view(batch, *patch, *patch).permute(0, 1, 4, 2, 5, 3, 6)
    pairs = by_axis.reshape(batch, coils, coils, PATCH_SIDE**2, PATCH_SIDE**2) / PATCH_SIDE**2
    waves_down = _pair_waves(rows, height)[:, None, None]
    waves_across = _pair_waves(torch.arange(columns, device=rows.device), columns)
    matrices = (waves_down @ pairs) @ waves_across.mT  # G, as (batch, coil, coil, row, column)
    maps = blurred
    for _ in range(POWER_ITERATIONS):
        maps = (matrices * maps[:, None]).sum(2)
    return normalised(maps + PHASE_OFFSET)


def _patches(values: Tensor) -> Tensor:
    """All patches of (batch, coil, row, column) values, one a column: (batch, coil × patch, place)."""
    squares = values.unfold(2, PATCH_SIDE, 1).unfold(3, PATCH_SIDE, 1)
    return squares.permute(0, 1, 4, 5, 2, 3).flatten(4).flatten(1, 3)


def _pair_waves(pixels: Tensor, length: int) -> Tensor:
    """exp(2 pi i pixel (p - q) / length) for each pair of places p and q along a patch, as (..., pixel, pair)."""
    places = torch.arange(PATCH_SIDE, device=pixels.device)
    shifts = (places[:, None] - places).flatten()
    angles = 2 * math.pi / length * (pixels[..., None] - length // 2) * shifts
    return torch.polar(torch.ones_like(angles), angles)
