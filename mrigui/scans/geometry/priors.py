"""Registering a scan of an earlier visit to one of a later visit, with a verdict on whether that worked."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import nibabel as nib
import numpy as np
import scipy

from mrigui.errors import UserError, is_out_of_memory
from mrigui.scans.case import Case
from mrigui.scans.content import content_of
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.geometry.refinement import agreement, refined, shift
from mrigui.scans.geometry.resampling import blurred, in_cubes, onto_grid
from mrigui.scans.intensity import peak_of
from mrigui.scans.volume import Content, Kind, Volume
from mrigui.scans.voxels import CUBIC_MM_PER_ML, Array

_COARSE_MM = 7.0
_MIDDLE_MM = 4.0
_FINE_MM = 2.0
_TISSUE_LEVEL = 0.15
"""The share of a scan's peak above which a voxel is not air."""
_NODS_DEGREES = (20.0, -20.0)
"""How a head is tilted in the further starts of the search. Visits differ most in how far the chin is raised."""
_SURFACE_MM = 18.0
"""This much of the outside is not judged, since the scalp moves, and any two skulls are alike."""
_SOLID_MM = 5.0
"""Dark gaps narrower than about this, such as the skull, count as part of the body."""
_LEAST_AGREEMENT = 0.6
"""Two visits of one person reached 0.84 and more, and two people 0.5 at most."""
_LEAST_AGREEMENT_OF_TWO_CONTRASTS = 0.38
_SLAB_MM = 80.0
_LEAST_SHARED_ML = 100.0


@dataclass(frozen=True, eq=False)
class Registration:
    """How an earlier scan lies in a later one, and whether that can be trusted."""

    to_later: Array
    """The rigid 4 × 4 matrix from the earlier scan's RAS millimetres to the later one's."""
    agreement: float
    """How alike their fine detail is once they are aligned, from 0 to 1."""
    warning: str = ""
    """Why the two may not show the same anatomy at the same place. It is empty if the registration worked."""

    @property
    def failed(self) -> bool:
        """Whether it cannot be trusted. `to_later` is then only the best that was found."""
        return bool(self.warning)


def pair_to_register(earlier: Sequence[Volume], later: Sequence[Volume]) -> tuple[Volume, Volume] | None:
    """Choose a scan of each visit: of one contrast if possible, and with thin slices. None if a visit has no image."""
    pairs = itertools.product(filter(_is_image, earlier), filter(_is_image, later))
    return min(pairs, key=_cost_of_pair, default=None)


def _is_image(scan: Volume) -> bool:
    return scan.kind is Kind.IMAGE and min(scan.shape) > 1


def _cost_of_pair(pair: tuple[Volume, Volume]) -> tuple[int, bool, float]:
    """Lower is better: plain scans that are no slab or localiser, then one known contrast, then thin slices."""
    flaws = 0
    for scan in pair:
        flaws += content_of(scan) is not Content.MAGNITUDE or scan.frames > 1
        flaws += bool((scan.spacing * scan.shape).min() < _SLAB_MM)
    first, second = map(contrast_of, pair)
    return flaws, first is None or first != second, max(float(scan.spacing.max()) for scan in pair)


def register_visits(earlier: Volume, later: Volume, check: Callable[[], object] = lambda: None) -> Registration:
    """Register two scans of one patient, of any contrasts, wherever their headers put them.

    A failure is no error: the result then has a warning. Scans that name different patients raise `UserError`.
    `check` is called between the steps, and may raise to stop the work.
    """
    Case("The comparison", (earlier, later))
    for scan in (earlier, later):
        if not (scan.oriented and scan.calibrated):
            return _failure(earlier, later, f"{scan.name} does not say how the patient lay, or how large a voxel is")
        if min(scan.shape) == 1:
            return _failure(earlier, later, f"{scan.name} is a single slice")
    moving = in_cubes(earlier, _FINE_MM)
    fixed = in_cubes(later, _FINE_MM)
    best = _failure(earlier, later, "they are too thin, or show too little of the same part of the body")
    needed = _LEAST_AGREEMENT if contrast_of(earlier) == contrast_of(later) else _LEAST_AGREEMENT_OF_TWO_CONTRASTS
    for rough in _rough_matrices(moving, fixed, check):
        check()
        found = _finished(moving, fixed, rough)
        if found.agreement >= needed:
            return found
        if found.agreement > best.agreement:
            cause = "their detail does not match. Check that they are of one person, and of the same part of the body"
            best = replace(found, warning=_failure(earlier, later, cause).warning)
    return best


def _failure(earlier: Volume, later: Volume, cause: str) -> Registration:
    return Registration(np.eye(4), 0.0, f"{earlier.name} could not be registered to {later.name}: {cause}.")


def _starts(moving: Volume, fixed: Volume) -> list[Array]:
    """The matrices from which to search, the likeliest first. The table is in another place at each visit."""
    moving_points = _tissue_points(moving)
    fixed_points = _tissue_points(fixed)
    centre = fixed_points.mean(0)
    by_centres = shift(centre - moving_points.mean(0))
    # One scan may hold more of the neck, or be a slab, which moves its centre.
    by_tops = by_centres.copy()
    by_tops[2, 3] = np.percentile(fixed_points[:, 2], 99.5) - np.percentile(moving_points[:, 2], 99.5)
    nodded = []
    for degrees in _NODS_DEGREES:
        turn = np.eye(4)
        turn[:3, :3] = scipy.spatial.transform.Rotation.from_euler("x", degrees, degrees=True).as_matrix()
        nodded.append(shift(centre) @ turn @ shift(-centre) @ by_tops)
    return [by_tops, np.eye(4), by_centres, *nodded]


def _is_tissue(scan: Volume) -> Array:
    return np.asarray(scan.voxels > _TISSUE_LEVEL * peak_of(scan.voxels))


def _tissue_points(scan: Volume) -> Array:
    """The positions of the voxels that are not air. An empty scan has its centre."""
    indices = np.argwhere(_is_tissue(scan))
    return scan.to_world(indices) if len(indices) else scan.centre[None]


def _rough_matrices(moving: Volume, fixed: Volume, check: Callable[[], object]) -> Iterator[Array]:
    """The matrices at which the coarse searches end. Starts that lead to one place give it once."""
    from mrigui.scans.geometry.registration import aligned_affine  # ITK is slow to import

    moving = in_cubes(moving, _COARSE_MM)
    fixed = in_cubes(fixed, _COARSE_MM)
    points = _tissue_points(moving)
    reached: list[Array] = []
    for start in _starts(moving, fixed):
        check()
        try:
            found = aligned_affine(replace(moving, affine=start @ moving.affine), fixed, [_COARSE_MM])
        except UserError as error:
            if is_out_of_memory(error.__cause__ or error):
                raise
            continue  # they drifted apart
        matrix = found @ np.linalg.inv(moving.affine)
        placed = nib.affines.apply_affine(matrix, points)
        if all(np.abs(placed - other).max() > _COARSE_MM for other in reached):
            reached.append(placed)
            yield matrix


def _finished(moving: Volume, fixed: Volume, matrix: Array) -> Registration:
    """Refine a rough matrix, and measure the agreement. That is 0 if the scans then share too little."""
    small_moving = in_cubes(moving, _MIDDLE_MM)
    small_fixed = in_cubes(fixed, _MIDDLE_MM)
    shared = _inside(small_fixed) & (onto_grid(_inside(small_moving), matrix @ small_moving.affine, small_fixed) > 0.5)
    if shared.sum() * _MIDDLE_MM**3 < _LEAST_SHARED_ML * CUBIC_MM_PER_ML:
        return Registration(matrix, 0.0)
    matrix = refined(small_moving, small_fixed, matrix, shared)
    shared = onto_grid(shared, small_fixed.affine, fixed) > 0.5
    matrix = refined(moving, fixed, matrix, shared)
    return Registration(matrix, agreement(replace(moving, affine=matrix @ moving.affine), fixed, shared))


def _inside(scan: Volume) -> Array:
    """Which voxels lie well under the body's surface."""
    solid = blurred(_is_tissue(scan).astype(np.float32), _SOLID_MM, scan) > 0.3
    depth = scipy.ndimage.distance_transform_edt(np.pad(solid, 1), scan.spacing)[1:-1, 1:-1, 1:-1]
    return np.asarray(depth > _SURFACE_MM)
