"""The atlas: how likely each class is at each place of an average, symmetric head.

Its space is near MNI's, in millimetres along R, A and S. The network works in that space, and sees the atlas.
"""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
import torch
from torch import Tensor

from mrigui.engine.hardware.devices import constant
from mrigui.engine.models import Blueprint
from mrigui.errors import UserError
from mrigui.networks.sampling import channels_at
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.classes import CLASS_COUNT, Class

VOXEL_MM = 1.1
"""The network's voxel size in this space. MNI's head is a tenth larger than most, so it is 1 mm of a patient."""
LOW_CORNER = np.array([-84.0, -117.0, -84.0])
HIGH_CORNER = np.array([84.0, 87.0, 96.0])
GUIDE_COUNT = CLASS_COUNT + 1
_CELL_MM = 3.0
_HALF_LOW_CORNER = LOW_CORNER * [0, 1, 1]
_SHAPE = tuple(((HIGH_CORNER - _HALF_LOW_CORNER) / _CELL_MM).round().astype(int).tolist())
_SAMPLES_PER_CELL_SIDE = 2
_LEVELS = 63
"""A probability is stored as one of this many steps above zero, which packs well."""
_SIDE_SCALE_MM = 8.0


@dataclass(frozen=True, eq=False)
class Atlas:
    """The probabilities (class, x, y, z) in the right half of the head, as whole steps. The left mirrors it."""

    steps: Array

    @classmethod
    def mean_of(cls, heads: Iterable[tuple[Array, Array]]) -> "Atlas":
        """Average heads, each given as its classes and the matrix from this space to their indices."""
        fine_shape = [size * _SAMPLES_PER_CELL_SIDE for size in _SHAPE]
        step = _CELL_MM / _SAMPLES_PER_CELL_SIDE
        cells = np.ravel_multi_index(tuple(np.indices(fine_shape) // _SAMPLES_PER_CELL_SIDE), _SHAPE)
        counts = np.zeros((CLASS_COUNT, cells.max() + 1))
        for classes, to_index in heads:
            for side in (1, -1):
                to_space = np.diag([step, step, step, 1])
                to_space[:3, 3] = _HALF_LOW_CORNER + step / 2
                to_space[0] *= side
                found = scipy.ndimage.affine_transform(classes, to_index @ to_space, output_shape=fine_shape, order=0)
                # Where one head has a lesion says nothing of the next.
                found[found == Class.LESION] = Class.WHITE_MATTER
                pairs = found.clip(0).astype(int) * counts.shape[1] + cells
                counts += np.bincount(pairs.ravel(), minlength=counts.size).reshape(counts.shape)
        probabilities = counts / counts.sum(0)
        return cls(np.rint(_LEVELS * probabilities).astype(np.uint8).reshape(CLASS_COUNT, *_SHAPE))

    @classmethod
    def of(cls, blueprint: Blueprint) -> "Atlas":
        """Read a model's atlas."""
        shape = (CLASS_COUNT, *_SHAPE)
        try:
            content = zlib.decompressobj().decompress(base64.b64decode(blueprint.arrays["atlas"]), int(np.prod(shape)))
            return cls(np.frombuffer(content, np.uint8).reshape(shape))
        except (KeyError, ValueError, zlib.error) as error:
            raise UserError("The model file is damaged: its atlas cannot be read.") from error

    def packed(self) -> str:
        """The atlas as text, for a model file."""
        return base64.b64encode(zlib.compress(self.steps.tobytes())).decode()

    @cached_property
    def probabilities(self) -> Tensor:
        """The probabilities of the right half, as (1, class, x, y, z)."""
        scaled = torch.from_numpy(self.steps.astype(np.float32) / _LEVELS)
        return scaled[None].contiguous(memory_format=torch.channels_last_3d)

    def smoothed(self, sigma_mm: float) -> Tensor:
        """The same, blurred by a Gaussian."""
        sigmas = (0, 0, *[sigma_mm / _CELL_MM] * 3)
        blurred = torch.from_numpy(scipy.ndimage.gaussian_filter(self.probabilities.numpy(), sigmas))
        return blurred.contiguous(memory_format=torch.channels_last_3d)

    def positions_of(self, classes: Iterable[Class]) -> Array:
        """The middles (count, 3) of the right half's cells in which these classes are more likely than not."""
        likely = self.steps[list(classes)].sum(0) > _LEVELS / 2
        return np.asarray(_HALF_LOW_CORNER + (np.argwhere(likely) + 0.5) * _CELL_MM)

    def millilitres(self, classes: Iterable[Class]) -> float:
        """The mean volume of these classes, both sides together."""
        return 2 * float(self.steps[list(classes)].sum()) / _LEVELS * _CELL_MM**3 / 1000


def priors_at(probabilities: Tensor, positions: Tensor) -> Tensor:
    """Read an atlas's probabilities at positions (..., 3), as (..., class)."""
    on_right = torch.cat([positions[..., :1].abs(), positions[..., 1:]], -1)
    low = constant(_HALF_LOW_CORNER, positions)
    size = constant(HIGH_CORNER - _HALF_LOW_CORNER, positions)
    priors = channels_at(probabilities, (2 * (on_right - low) / size - 1).reshape(1, -1, 3))
    return priors.reshape(*positions.shape[:-1], CLASS_COUNT)


def guides_at(probabilities: Tensor, positions: Tensor) -> Tensor:
    """What the network is told of positions (batch, x, y, z, 3): their priors and side, as (batch, guide, x, y, z)."""
    side = (positions[..., :1] / _SIDE_SCALE_MM).tanh()
    return torch.cat([priors_at(probabilities, positions), side], -1).movedim(-1, 1)
