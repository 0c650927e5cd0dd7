"""Cutting a training patch from a head, and drawing all that `painting` needs to make a scan of it."""

from collections.abc import Sequence

import nibabel as nib
import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.networks.sampling import values_at
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.atlas import HIGH_CORNER, LOW_CORNER, VOXEL_MM, Atlas
from mrigui.tasks.brain.classes import BRAIN, NO_SIDE, SIDE_OF_NUMBER, TISSUE_OF_NUMBER, WHITE_TRACTS, Class
from mrigui.tasks.brain.learning.contrasts import draw_contrast
from mrigui.tasks.brain.learning.data import Head, LesionShape
from mrigui.tasks.brain.learning.slicing import draw_slicing

_UNGUIDED_SHARE = 0.14
"""The share of patches that come with no atlas, as a scan does before it is placed."""
_DEEP_SHARE = 0.4
_ON_LESION_SHARE = 0.5
_OTHER_CONTRASTS_LESION_SHARE = 0.3
_NEAR_LESION_SHARE = 0.1
_NEAR_LESION_VOXELS = 3.0
_STRIPPED_SHARE = 0.35
_CUT_OFF_SHARE = 0.12
_DEEP = (Class.THALAMUS, Class.CAUDATE, Class.PUTAMEN, Class.HIPPOCAMPUS, Class.AMYGDALA, Class.FOURTH_VENTRICLE)
_CONTROL_POINTS = 5
_BENDING_MM = 1.2
_POINTS_PER_VOXEL = 1 / 24
_MIRROR = np.array([-1.0, 1.0, 1.0])


class PatchCutter:
    """Draws cubic patches in the atlas's space, each a little bent and misplaced."""

    def __init__(self, atlas: Atlas, side: int, lesion_shapes: Sequence[LesionShape], lesion_share: float) -> None:
        self._side = side
        self._lesion_shapes = lesion_shapes
        self._lesion_share = lesion_share
        self._brain = atlas.positions_of(BRAIN)
        self._deep = [places for places in (atlas.positions_of([each]) for each in _DEEP) if len(places)]
        half_span = (side - 1) / 2 * VOXEL_MM
        along = np.linspace(-half_span, half_span, _CONTROL_POINTS)
        self._control_offsets = np.stack(np.meshgrid(along, along, along, indexing="ij"), -1)

    def patch(self, head: Head, rng: np.random.Generator) -> dict[str, Tensor]:
        """Draw one patch. Its entries are described in `painting`."""
        is_guided = rng.random() >= _UNGUIDED_SHARE
        is_mirrored = rng.random() < 0.5
        contrast = draw_contrast(rng, head.family)
        shape = self._draw_lesion_shape(head, contrast.family, rng)
        own_lesions = head.lesion_positions * _MIRROR if is_mirrored else head.lesion_positions
        centre = self._draw_centre(is_guided, shape.positions if shape else own_lesions, rng)
        anatomy = centre + self._control_offsets @ _draw_misplacement(is_guided, rng).T
        anatomy += rng.normal(0, _BENDING_MM, 3) + rng.normal(0, _BENDING_MM, anatomy.shape)

        indices = self._indices(anatomy * _MIRROR if is_mirrored else anatomy, head.to_index)
        numbers = _nearest(head.numbers, indices)
        tissues = TISSUE_OF_NUMBER.take(numbers)
        is_pasted = np.zeros(tissues.shape, bool)
        if shape:
            in_lesion = _nearest(shape.mask, self._indices(anatomy + rng.normal(0, 2, 3), shape.to_index))
            is_pasted[in_lesion] = np.isin(tissues[in_lesion], WHITE_TRACTS)
            tissues[is_pasted] = Class.LESION
        points = self._draw_points(tissues, rng)
        sides = SIDE_OF_NUMBER[numbers[tuple(points.T)]]
        if is_mirrored:
            sides = np.where(sides == NO_SIDE, NO_SIDE, 1 - sides)

        is_real = head.scan is not None
        values = {
            "centre": centre,
            "is_guided": is_guided,
            "is_real": is_real,
            "levels": contrast.levels,
            "grains": contrast.grains,
            "rim": contrast.rim,
            "stripping": rng.uniform(0.01, 0.45) if rng.random() < _STRIPPED_SHARE else 0,
            "slicing": draw_slicing(self._side, np.linalg.norm(head.affine[:3, :3], axis=0).max(), is_real, rng),
            "scanned": self._draw_scanned(rng),
        }
        return {name: torch.as_tensor(value, dtype=torch.float32) for name, value in values.items()} | {
            "tissues": torch.from_numpy(tissues),
            "is_pasted": torch.from_numpy(is_pasted),
            "points": torch.from_numpy(points),
            "sides": torch.from_numpy(sides),
            "scan": _linear(head.scan, indices) if head.scan is not None else torch.zeros(tissues.shape),
        }

    def _draw_points(self, tissues: Array, rng: np.random.Generator) -> Array:
        """Draw the voxels (count, 3) that are learnt from. Lesions are tiny, so some are drawn in and around them."""
        points = rng.integers(self._side, size=(round(self._side**3 * _POINTS_PER_VOXEL), 3))
        in_lesions = np.argwhere(tissues == Class.LESION)
        if count := min(len(in_lesions), round(_NEAR_LESION_SHARE * len(points))):
            nearby = rng.choice(in_lesions, count) + rng.normal(0, _NEAR_LESION_VOXELS, (count, 3))
            points[:count] = np.rint(nearby).clip(0, self._side - 1)
        return points

    def _draw_lesion_shape(self, head: Head, family: str, rng: np.random.Generator) -> LesionShape | None:
        """Perhaps draw lesions to paste. Most go into FLAIR, and a real scan with lesions of its own gets none."""
        share = self._lesion_share if family == "FLAIR" else self._lesion_share * _OTHER_CONTRASTS_LESION_SHARE
        has_real_lesions = head.scan is not None and len(head.lesion_positions)
        if has_real_lesions or not self._lesion_shapes or rng.random() >= share:
            return None
        return self._lesion_shapes[int(rng.integers(len(self._lesion_shapes)))]

    def _draw_centre(self, is_guided: bool, in_lesions: Array, rng: np.random.Generator) -> Array:
        """Draw the patch's centre. Small structures and lesions get more than their share."""
        if not is_guided and rng.random() < 0.5:
            return np.asarray(rng.uniform(LOW_CORNER + 15, HIGH_CORNER - 15))
        if len(in_lesions) and rng.random() < _ON_LESION_SHARE:
            return np.asarray(rng.choice(in_lesions) + rng.normal(0, 10, 3))
        is_deep = self._deep and rng.random() < _DEEP_SHARE
        places = self._deep[rng.integers(len(self._deep))] if is_deep else self._brain
        return np.asarray(rng.choice(places) * [rng.choice([-1, 1]), 1, 1] + rng.normal(0, 7, 3))

    def _indices(self, control_points: Array, to_index: Array) -> Tensor:
        """Spread control points in the atlas's space over the patch, as fractional indices (3, x, y, z) of a volume."""
        coarse = torch.from_numpy(nib.affines.apply_affine(to_index, control_points)).float().movedim(-1, 0)
        spreading = functional.interpolate(
            torch.eye(_CONTROL_POINTS)[None], self._side, mode="linear", align_corners=True
        )[0]
        for _ in range(3):
            coarse = torch.tensordot(coarse, spreading, ([1], [0]))
        return coarse

    def _draw_scanned(self, rng: np.random.Generator) -> Array:
        """Draw which planes (axis, index) lie inside the field of view."""
        scanned = np.ones((3, self._side))
        if rng.random() < _CUT_OFF_SHARE:
            axis = rng.choice(3, p=[0.15, 0.1, 0.75])
            lost = rng.integers(1, self._side // 2)
            scanned[axis, slice(lost) if rng.random() < 0.65 else slice(-lost, None)] = 0
        return scanned


def _draw_misplacement(is_guided: bool, rng: np.random.Generator) -> Array:
    """Draw a turn and a stretch: slight for a head that was placed, and as heads lie for one that was not."""
    degrees = (2.5, 2, 2) if is_guided else (14, 6, 7)
    stretch = 0.035 if is_guided else 0.07
    turn = scipy.spatial.transform.Rotation.from_rotvec(rng.normal(0, degrees), degrees=True).as_matrix()
    return np.asarray(turn * np.exp(rng.normal(0, stretch, 3)))


def _nearest(volume: Array, indices: Tensor) -> Array:
    """Read a volume at the voxels nearest to indices (3, x, y, z). Past an edge, its value holds."""
    flat = torch.zeros(indices.shape[1:], dtype=torch.int32)
    for along, size in zip(indices, volume.shape, strict=True):
        flat.mul_(size).add_(along.round().clamp_(0, size - 1).int())
    return np.asarray(volume.take(flat.numpy()))


def _linear(volume: Array, indices: Tensor) -> Tensor:
    """Interpolate a volume at indices (3, x, y, z). Past an edge, its value holds."""
    points = (2 * indices.movedim(0, -1) + 1) / torch.tensor(volume.shape) - 1
    return values_at(torch.from_numpy(volume), points)
