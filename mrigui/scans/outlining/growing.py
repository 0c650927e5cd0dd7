"""Growing a region in 3D from one clicked point."""

import numpy as np
import scipy

from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_TRIED_TOLERANCES = (0.15, 0.3, 0.4, 0.5, 0.6)
_DEAREST_EDGE = 1.2
"""A cost above this adds nothing to an edge, or the brain's surface would draw every region to it."""
_REACH_MM = 60
_MOST_REACH_VOXELS = 80
"""On a fine grid one click reaches less far, so that the region still follows the mouse."""
_SMOOTHING_MM = 0.8
_NECK_MM = 4.0
"""A region does not grow through a neck that is thinner than this, such as the cortex beside a bright lesion."""
_SEED_MM = 1.5
_AIR_SHARE = 0.2
"""Voxels under this share of the mean are air, and not part of the surroundings."""
_LEAST_CONTRAST = 0.1
"""As a share of the surroundings' intensity. A click on plain tissue has no contrast of its own to go by."""
_OVERSHOOT = 4
"""What stands out even more than the clicked tissue may differ from it this many times as much."""
_COST_AT_REACH = 0.2


class Grower:
    """The regions around one point of a scan, for any tolerance.

    Each voxel near the point gets a cost: 0 if it is like the clicked tissue, and 1 if it is like the surroundings. A
    region is what the point is joined to by voxels that cost no more than the tolerance, with its holes filled.
    """

    def __init__(self, grid: Volume, scan: Volume, frame: int, seed: Array) -> None:
        """`seed` is the index of a voxel of `grid`, which may differ from the scan's own grid."""
        reach = np.minimum(np.ceil(_REACH_MM / grid.spacing), _MOST_REACH_VOXELS).astype(int)
        self._corner = np.maximum(seed - reach, 0)
        self._seed = tuple(seed - self._corner)
        shape = np.minimum(seed + reach + 1, grid.shape) - self._corner
        values = _sampled(scan, frame, grid, self._corner, shape)
        smooth = scipy.ndimage.gaussian_filter(values, _SMOOTHING_MM / grid.spacing, truncate=2)
        distances = _shares_of_reach(shape, self._seed, reach)
        self._costs = _unlikeness(smooth, self._seed, grid.spacing) + _COST_AT_REACH * distances
        self._costs[distances > 1] = np.inf
        self._neck = 2 * (_NECK_MM / 2 / grid.spacing).astype(int) + 1

    def sharpest_tolerance(self) -> float:
        """The tolerance whose region ends at the sharpest edge."""
        return max(_TRIED_TOLERANCES, key=lambda tolerance: self._sharpness(self._inside(tolerance)))

    def region(self, tolerance: float) -> Array:
        """The indices (voxel, 3) of the region in the grid. The clicked voxel is always among them."""
        return np.asarray(self._inside(tolerance) + self._corner)

    def _sharpness(self, inside: Array) -> float:
        """How much the cost rises from a region's outermost voxels to their neighbours outside it, on average."""
        low = np.maximum(inside.min(0) - 1, 0)
        costs = self._costs[tuple(map(slice, low, inside.max(0) + 2))]
        costs = np.where(np.isfinite(costs), np.minimum(costs, _DEAREST_EDGE), np.nan)
        is_outside = np.ones(costs.shape, np.int8)
        is_outside[tuple((inside - low).T)] = 0
        rises = []
        for axis in range(3):
            outwards = np.diff(is_outside, axis=axis)
            is_edge = outwards != 0
            rises.append(np.diff(costs, axis=axis)[is_edge] * outwards[is_edge])
        # Where the reach ends there is no edge in the scan.
        all_rises = np.nan_to_num(np.concatenate(rises)).clip(0, 1)
        return float(all_rises.sum()) / max(1, len(all_rises))

    def _inside(self, tolerance: float) -> Array:
        """The indices of a region in the box that the click reaches."""
        is_alike = self._costs <= tolerance
        is_alike[self._seed] = True
        parts, _ = scipy.ndimage.label(is_alike)
        is_joined = parts == parts[self._seed]
        [box] = scipy.ndimage.find_objects(is_joined.view(np.uint8))
        corner = np.array([side.start for side in box])
        body = _without_leaks(_without_holes(is_joined[box]), tuple(self._seed - corner), self._neck)
        return np.asarray(np.argwhere(body) + corner)


def _sampled(scan: Volume, frame: int, grid: Volume, corner: Array, shape: Array) -> Array:
    """The scan's values in a box of the grid."""
    voxels = scan.frame(frame)
    if scan.same_grid(grid):
        return np.asarray(voxels[tuple(map(slice, corner, corner + shape))], np.float32)
    shift = np.eye(4)
    shift[:3, 3] = corner
    mapping = np.linalg.inv(scan.affine) @ grid.affine @ shift
    return np.asarray(scipy.ndimage.affine_transform(voxels, mapping, 0, tuple(shape), np.float32, order=1))


def _shares_of_reach(shape: Array, seed: tuple[int, ...], reach: Array) -> Array:
    """Each voxel's distance from the seed, which is 1 where the reach ends."""
    indices = np.indices(tuple(shape), np.float32, sparse=True)
    squares = [((indices[axis] - int(seed[axis])) / int(reach[axis])) ** 2 for axis in range(3)]
    return np.asarray(np.sqrt(sum(squares)))


def _unlikeness(values: Array, seed: tuple[int, ...], spacing: Array) -> Array:
    """How each voxel differs from the clicked tissue, as a share of how that differs from its surroundings."""
    radius = (_SEED_MM / spacing).astype(int)
    near_seed = tuple(map(slice, np.maximum(seed - radius, 0), seed + radius + 1))
    level = float(np.median(values[near_seed]))
    sample = values[::2, ::2, ::2]
    sizes = np.abs(sample)
    surroundings = float(np.median(sample[sizes >= _AIR_SHARE * sizes.mean()]))
    contrast = max(abs(level - surroundings), _LEAST_CONTRAST * abs(surroundings)) or 1.0
    direction = 1 if level >= surroundings else -1
    faded = (level - values) * (direction / contrast)
    return np.asarray(np.maximum(faded, -faded / _OVERSHOOT))


def _without_leaks(is_joined: Array, seed: tuple[int, ...], neck: Array) -> Array:
    """Cut off what hangs on the seed's body by a thin neck. A region that is thin at the seed itself is left whole."""
    cores = scipy.ndimage.minimum_filter(is_joined, neck, mode="nearest")
    parts, _ = scipy.ndimage.label(cores)
    near_seed = tuple(map(slice, np.maximum(seed - neck, 0), seed + neck + 1))
    own_parts = np.setdiff1d(parts[near_seed], [0])
    if not len(own_parts):
        return is_joined
    # One voxel more than was taken off brings back the corners of the body.
    body = scipy.ndimage.maximum_filter(np.isin(parts, own_parts), neck + 2) & is_joined
    body[seed] = True
    return np.asarray(body)


def _without_holes(region: Array) -> Array:
    """A region with all that it encloses. In a single slice, that is what it encloses in the slice."""
    flat = region.squeeze()
    if flat.ndim < 2:
        return region
    gaps, _ = scipy.ndimage.label(~np.pad(flat, 1))
    is_enclosed = gaps != gaps.flat[0]
    return np.asarray(is_enclosed[(slice(1, -1),) * flat.ndim].reshape(region.shape))
