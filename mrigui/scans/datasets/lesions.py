"""Lesions for training patches, so that a network does not learn to erase them."""

import numpy as np

from mrigui.scans.voxels import Array


def add_lesions(patch: Array, rng: np.random.Generator) -> None:
    """Put a few small, faint, bright or dark ellipsoids in the tissue of a (slices, side, side) patch."""
    for _ in range(4):
        centre = rng.uniform(0, np.array(patch.shape) - 1)
        radii = rng.uniform(0.8, 3.0) * rng.uniform((0.4, 0.7, 0.7), 1.3)
        region = tuple(
            slice(max(0, int(c - r) - 1), min(n, int(c + r) + 2))
            for c, r, n in zip(centre, radii, patch.shape, strict=True)
        )
        distance = np.sqrt(
            sum(((axis - c) / r) ** 2 for axis, c, r in zip(np.ogrid[region], centre, radii, strict=True))
        )
        inside = np.clip((1 - distance) * radii.mean() + 0.5, 0, 1)
        contrast = rng.choice([-1, 1]) * rng.uniform(0.05, 0.4)
        patch[region] = np.maximum(patch[region] + contrast * inside * (patch[region] > 0.1), 0)
