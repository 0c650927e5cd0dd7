"""A scan's intensities at any position in the patient."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
import torch
from torch import Tensor

from mrigui.networks.sampling import are_inside, values_at
from mrigui.scans.intensity import filled, lowest_of
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_FINEST_MM = 0.9
"""Finer voxels are blurred to about this size, or their noise would alias into the network's coarser ones."""
_LEAST_BLUR_VOXELS = 0.35


def transformed(matrix: Array, positions: Tensor) -> Tensor:
    """Apply a 4 × 4 matrix to positions (..., 3)."""
    on_device = torch.as_tensor(matrix, dtype=torch.float32, device=positions.device)
    # Each coordinate gets a row of its own in memory, since a CPU is slow on rows of three.
    rows = torch.addmm(on_device[:3, 3:], on_device[:3, :3], positions.reshape(-1, 3).T)
    return rows.T.view(positions.shape)


@dataclass(frozen=True, eq=False)
class Signal:
    """A scan's voxels on the device. They are never negative, and they are zero outside the field of view."""

    voxels: Tensor
    affine: Array

    @classmethod
    def of(cls, scan: Volume, device: torch.device) -> "Signal":
        """Take a scan's first frame."""
        voxels = filled(scan.frame(0))
        floor = lowest_of(voxels)
        # A standardised scan is negative in the air. A few negative voxels are only the ringing of interpolation.
        if np.median(voxels[::4, ::4, ::4]) < 0:
            voxels -= floor
        sigmas = np.sqrt(np.maximum(np.square(_FINEST_MM / scan.spacing) - 1, 0)) / 2.355
        sigmas[sigmas < _LEAST_BLUR_VOXELS] = 0
        voxels = scipy.ndimage.gaussian_filter(voxels.clip(0), sigmas)
        return cls(torch.from_numpy(voxels).to(device), scan.affine)

    def times(self, gain: Tensor | float) -> "Signal":
        """This signal, multiplied by a number or voxel by voxel."""
        return replace(self, voxels=self.voxels * gain)

    def at(self, positions: Tensor) -> Tensor:
        """The intensities at positions (..., 3) in RAS millimetres."""
        return self._at_points(self._points(positions))

    def around(self, positions: Tensor, offsets: Tensor) -> Tensor:
        """The intensities (position, offset) at positions (position, 3) plus each of the offsets (offset, 3)."""
        steps = self._points(offsets) - self._points(torch.zeros_like(offsets))
        by_coordinate = self._points(positions).T[:, None] + steps.T[..., None]
        return self._at_points(by_coordinate.movedim(0, -1)).T

    def holds(self, positions: Tensor) -> Tensor:
        """Whether positions (..., 3) lie in the field of view."""
        return are_inside(self._points(positions))

    def _at_points(self, points: Tensor) -> Tensor:
        return values_at(self.voxels, points) * are_inside(points)

    def _points(self, positions: Tensor) -> Tensor:
        shape = np.array(self.voxels.shape)
        to_points = np.diag([*(2 / shape), 1])
        to_points[:3, 3] = 1 / shape - 1
        return transformed(to_points @ np.linalg.inv(self.affine), positions)
