"""The difference between two registered scans of a brain, with all that is not a change of tissue taken out."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from mrigui.scans import freesurfer
from mrigui.scans.geometry.resampling import along_axes, blurred
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_WHITE_MATTER = [*freesurfer.CEREBRAL_WHITE_MATTER, 7, 46, 16]
_CORTEX = [*freesurfer.CORTEX, 8, 47]
_SHADING_MM = 12.0
_SHADING_CELL_MM = 4.0
_SMOOTHING_MM = 0.8
_BLURS_VOXELS = (0.4, 0.55, 0.7, 0.9, 1.2, 1.6, 2.2, 3.0)
"""The blurs that are tried along each axis, to make the sharper scan as blurred as the other."""
_SAMPLE_VOXELS = 100_000
_QUANTILES = np.linspace(0.02, 0.98, 13)
_MAD_TO_DEVIATION = 1.4826
_LEAST_NOISE = 0.01
_OUTLIER_NOISES = 3.0
_SLIP_MM = 0.5
"""How far an edge may lie from its place at the other visit, without that being a change."""
_FLUID_REACH_MM = 3.0
_SURFACE_REACH_MM = 7.0
_WEIGHT_IN_CORTEX = 0.3
_BULK_MM = 2.0
_BULK_RANGE = (0.15, 0.3)
"""A difference counts wherever it lies once it is still this large after a blur of `_BULK_MM`."""
_WEIGHT_AT_EDGE = 0.2
_LESION_DEVIATIONS = 1.4
_BRIGHTNESS_WIDTH = 0.05


@dataclass(frozen=True, eq=False)
class Difference:
    """Two scans made alike, and what still differs. Intensities are shares of normal white matter's."""

    later: Array
    earlier: Array
    change: Array
    """Later minus earlier, damped where a difference is unlikely to be a lesion's."""
    noise: float
    """The standard deviation of the plain difference in white matter."""
    lesion_level: float
    """The intensity above which tissue is brighter than normal. It is infinite unless the scans are FLAIR."""
    white_matter: Array
    cortex: Array

    @property
    def is_flair(self) -> bool:
        return bool(np.isfinite(self.lesion_level))


def difference_of(later: Array, earlier: Array, labels: Volume, compared: Array) -> Difference:
    """Compare two scans on the grid of a brain's `labels`, over the mask `compared`."""
    white = np.isin(labels.voxels, _WHITE_MATTER) & compared
    cortex = np.isin(labels.voxels, _CORTEX) & compared
    tissue = np.isin(labels.voxels, freesurfer.TISSUE) & compared
    later = _evened(later, white, labels)
    earlier = _with_shading_of(later, earlier / np.float32(_median(earlier[white])), tissue, labels)
    later, earlier = _equally_sharp(later, earlier, tissue)
    later = blurred(later, _SMOOTHING_MM, labels)
    earlier = blurred(earlier, _SMOOTHING_MM, labels)
    earlier = _with_shading_of(later, _with_contrast_of(later, earlier, compared), tissue, labels)

    plain = later - earlier
    noise = max(_deviation(plain[white]), _LEAST_NOISE)
    weight = compared * _trust_at_edges(later, earlier, noise, labels)
    level = _lesion_level(later, white, cortex, labels)
    if np.isfinite(level):
        weight *= scipy.special.expit((np.maximum(later, earlier) - level) / _BRIGHTNESS_WIDTH)
        # At the base of the skull, air and bone distort each scan in their own way, and by more than an edge.
        by_surface = _rising_with_depth(compared, _SURFACE_REACH_MM, labels)
        by_bulk = _bulk_of(plain * tissue, labels) * (by_surface == 1)
        weight *= by_surface * np.maximum(_likelihood_of_place(tissue, cortex, labels), by_bulk)
    return Difference(later, earlier, np.asarray(plain * weight, np.float32), noise, level, white, cortex)


def _median(values: Array) -> float:
    """The median of a sample of the values, which is positive so that it can be divided by."""
    return max(float(np.median(_sample(values))), 1e-12)


def _sample(values: Array) -> Array:
    return values[:: len(values) // _SAMPLE_VOXELS + 1]


def _deviation(values: Array) -> float:
    """A standard deviation that a few lesions do not raise."""
    values = _sample(values)
    return _MAD_TO_DEVIATION * float(np.median(np.abs(values - np.median(values))))


def _smooth_field(values: Array, weights: Array, width_mm: float, grid: Volume) -> Array:
    """The weighted local mean of some values. It is found on every few voxels, and is 0 far from any weight."""
    steps = np.maximum(1, (_SHADING_CELL_MM / grid.spacing).astype(int))
    cells = tuple(slice(None, None, step) for step in steps)
    coarse = replace(grid, affine=grid.affine @ np.diag([*steps, 1.0]))
    cell_weights = weights[cells].astype(np.float32)
    total = blurred(values[cells] * cell_weights, width_mm, coarse)
    field = total / (blurred(cell_weights, width_mm, coarse) + 1e-3)
    return along_axes(field, [np.arange(size) / step for size, step in zip(values.shape, steps, strict=True)])


def _evened(scan: Array, white: Array, grid: Volume) -> Array:
    """A scan in which normal white matter is 1 everywhere, however near it was to the coil."""
    scan = scan / np.float32(_median(scan[white]))
    is_normal = white & (np.abs(scan - 1) < _OUTLIER_NOISES * max(_deviation(scan[white]), _LEAST_NOISE))
    return np.asarray(scan / (1 + _smooth_field(scan - 1, is_normal, 2 * _SHADING_MM, grid)))


def _with_shading_of(model: Array, scan: Array, tissue: Array, grid: Volume) -> Array:
    """A scan with the shading of another. Voxels that differ much are left out, so that a large lesion stays."""
    ratio = np.log(np.maximum(model, 0.1) / np.maximum(scan, 0.1))
    field = _smooth_field(ratio, tissue, 2 * _SHADING_MM, grid)
    left = ratio - field
    is_unchanged = tissue & (np.abs(left) < _OUTLIER_NOISES * max(_deviation(left[tissue]), _LEAST_NOISE))
    return np.asarray(scan * np.exp(field + _smooth_field(left, is_unchanged, _SHADING_MM, grid)))


def _equally_sharp(first: Array, second: Array, tissue: Array) -> tuple[Array, Array]:
    """Blur the sharper scan along each axis, for as long as that makes the two more alike in their edges."""
    scans = [first, second]
    for axis in range(3):
        steepness = [_steepness(scan, axis, tissue) for scan in scans]
        sharper = int(np.argmax(steepness))
        original = scans[sharper]
        gap = steepness[sharper] - min(steepness)
        for width in _BLURS_VOXELS:
            softer = scipy.ndimage.gaussian_filter1d(original, width, axis)
            new_gap = abs(_steepness(softer, axis, tissue) - min(steepness))
            if new_gap >= gap:
                break
            scans[sharper] = softer
            gap = new_gap
    return scans[0], scans[1]


def _steepness(scan: Array, axis: int, tissue: Array) -> float:
    """How much a scan changes from voxel to voxel along an axis, beside how much it varies at all."""
    steps = (np.roll(scan, 1, axis) - np.roll(scan, -1, axis))[tissue]
    return float(steps.std() / max(scan[tissue].std(), _LEAST_NOISE))


def _with_contrast_of(model: Array, scan: Array, inside: Array) -> Array:
    """A scan with the grey scale of another. Above normal tissue it keeps its own slope, which lesions would bend."""
    own = np.quantile(_sample(scan[inside]), _QUANTILES)
    wanted = np.quantile(_sample(model[inside]), _QUANTILES)
    within = np.clip(scan, own[0], own[-2])
    return np.asarray(np.interp(within, own, wanted) + (scan - within), np.float32)


def _trust_at_edges(later: Array, earlier: Array, noise: float, grid: Volume) -> Array:
    """1 in flat tissue, and less where both scans have an edge that a slight slip would turn into a difference."""
    slips = np.maximum(_SLIP_MM, grid.spacing / 4) / grid.spacing
    shared = np.zeros_like(later)
    for axis, slip in enumerate(slips.tolist()):
        shared += slip**2 * np.maximum(np.gradient(later, axis=axis) * np.gradient(earlier, axis=axis), 0)
    return np.asarray(noise / np.sqrt(noise**2 + shared))


def _lesion_level(scan: Array, white: Array, cortex: Array, labels: Volume) -> float:
    """The intensity that normal white matter stays under in FLAIR, where fluid is dark and the cortex is not."""
    fluid = scan[np.isin(labels.voxels, freesurfer.VENTRICLES)]
    if not (fluid.size and cortex.any()) or _median(fluid) > 0.9 or np.percentile(scan[cortex], 75) < 1:
        return np.inf
    return 1 + _LESION_DEVIATIONS * max(_deviation(scan[white]), _LEAST_NOISE)


def _likelihood_of_place(tissue: Array, cortex: Array, grid: Volume) -> Array:
    """1 in deep tissue, and less in the cortex and beside fluid, where pulsation and atrophy make differences."""
    by_depth = _rising_with_depth(tissue, _FLUID_REACH_MM, grid)
    return np.asarray(by_depth * (1 - (1 - _WEIGHT_IN_CORTEX) * blurred(cortex.astype(np.float32), 1.0, grid)))


def _rising_with_depth(mask: Array, reach_mm: float, grid: Volume) -> Array:
    """A weight that is low at a mask's edge, and 1 from this far inside it."""
    depth = scipy.ndimage.distance_transform_edt(mask, grid.spacing).astype(np.float32)
    return np.asarray(np.clip(depth / reach_mm, _WEIGHT_AT_EDGE, 1))


def _bulk_of(difference: Array, grid: Volume) -> Array:
    """1 where a difference is too broad to be an edge that slipped, as in a lesion that was taken for cortex."""
    least, full = _BULK_RANGE
    return np.asarray(np.clip((np.abs(blurred(difference, _BULK_MM, grid)) - least) / (full - least), 0, 1))
