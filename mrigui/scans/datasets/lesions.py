"""Lesions for training patches, so that a network does not learn to erase them."""

import numpy as np

from mrigui.scans.voxels import Array, Region

_LESIONS = 4
# In the patch's units, in which the scan's peak is about 1.
_LOWEST_TISSUE = 0.1


def add_lesions(patch: Array, rng: np.random.Generator) -> None:
    """Put a few small, faint, bright or dark ellipsoids in the tissue of a (slices, side, side) patch, in place."""
    for _ in range(_LESIONS):
        centre = rng.uniform(0, np.array(patch.shape) - 1)
        size = rng.uniform(0.8, 3.0)
        radii = size * rng.uniform((0.4, 0.7, 0.7), 1.3)
        sign = rng.choice([-1, 1])
        contrast = sign * rng.uniform(0.05, 0.4)
        region = _box_around(centre, radii, patch.shape)
        is_tissue = patch[region] > _LOWEST_TISSUE
        change = contrast * _share_inside(region, centre, radii) * is_tissue
        patch[region] = np.maximum(patch[region] + change, 0)


def _box_around(centre: Array, radii: Array, shape: tuple[int, ...]) -> Region:
    """Find the part of a patch that an ellipsoid and its soft edge can reach."""
    return tuple(
        slice(max(0, int(middle - radius) - 1), min(length, int(middle + radius) + 2))
        for middle, radius, length in zip(centre, radii, shape, strict=True)
    )


def _share_inside(region: Region, centre: Array, radii: Array) -> Array:
    """Estimate how much of each voxel an ellipsoid covers. The share falls from 1 to 0 over about one voxel."""
    axes = zip(np.ogrid[region], centre, radii, strict=True)
    distance = np.sqrt(sum(((indices - middle) / radius) ** 2 for indices, middle, radius in axes))
    return np.asarray(np.clip((1 - distance) * radii.mean() + 0.5, 0, 1))
