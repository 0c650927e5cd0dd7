"""Pasting one case's lesion into a patch of another, turned and resized, so that a few cases give many."""

from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.scans.intensity import nonzero_box
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.learning.data import Prepared

_RIM = 2
"""How many voxels around a lesion go with it, so that the seam does not give its outline away."""
_SMALLEST = 0.3
_LARGEST = 1.1
_STRETCH = 0.2
"""The largest change of size along one axis alone."""


@dataclass(frozen=True)
class Donor:
    """The part of a case that holds its structures."""

    images: Array
    """Of shape (channel, x, y, z)."""
    labels: Array
    opacity: Array
    """1 in the structures, fading to 0 around them."""
    spacing: Array

    @classmethod
    def of(cls, case: Prepared) -> "Donor":
        room = 2 * _RIM
        box = tuple(slice(max(0, part.start - room), part.stop + room) for part in nonzero_box([case.labels]))
        images = case.images[:, *box]
        labels = case.labels[box]
        distance = scipy.ndimage.distance_transform_edt(labels == 0)
        opacity = np.clip((room - distance) / (room - 1), 0, 1) * images.any(0)
        return cls(images, labels, opacity.astype(np.float16), case.spacing)


def paste(donor: Donor, images: Array, labels: Array, rng: np.random.Generator) -> None:
    """Paste a donor near the middle of a patch, in place. Masked voxels and the patch's own structures stay."""
    grid = _random_grid(donor, labels.shape, rng)
    pasted = _sampled(np.concatenate([donor.images, donor.opacity[None]]), grid, "bilinear")
    pasted_labels = _sampled(donor.labels[None], grid, "nearest")[0]
    is_free = images.any(0) & (labels == 0)
    opacity = pasted[-1] * is_free
    images[...] = images * (1 - opacity) + pasted[:-1] * opacity
    labels[is_free] = pasted_labels[is_free]


def _random_grid(donor: Donor, shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """Draw where each voxel of a patch lies in the donor, in the form that `grid_sample` takes."""
    turn = scipy.spatial.transform.Rotation.from_quat(rng.normal(size=4)).as_matrix()
    size = rng.uniform(_SMALLEST, _LARGEST) * (1 + rng.uniform(-_STRETCH, _STRETCH, 3))
    patch_sides = shape * donor.spacing
    donor_sides = donor.labels.shape * donor.spacing
    matrix = turn * patch_sides / (size * donor_sides)[:, None]
    shift = matrix @ rng.uniform(-0.5, 0.5, 3)
    # In torch's grids, coordinates run from -1 to 1 over each array, and go from the last axis to the first.
    affine = np.column_stack([matrix[::-1, ::-1], shift[::-1]]).astype(np.float32)
    return functional.affine_grid(torch.from_numpy(affine)[None], [1, 1, *shape], align_corners=False)


def _sampled(values: Array, grid: Tensor, mode: str) -> Array:
    """Sample values of shape (channel, x, y, z) on a grid. Beyond them lie zeros."""
    source = torch.from_numpy(values).float()[None]
    return functional.grid_sample(source, grid, mode, align_corners=False)[0].numpy()
