"""What the network sees of a head that is placed in the atlas's space."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.hardware.devices import constant
from mrigui.networks.labeller import NEIGHBOURS, STRIDE, Labeller
from mrigui.networks.sampling import are_inside
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.alignment import Evidence
from mrigui.tasks.brain.atlas import GUIDE_COUNT, HIGH_CORNER, LOW_CORNER, VOXEL_MM, Atlas, guides_at
from mrigui.tasks.brain.classes import CLASS_COUNT, SIDE_OUTPUT
from mrigui.tasks.brain.intensities import as_input
from mrigui.tasks.brain.labelling.signal import Signal, transformed

_SHAPE = np.ceil((HIGH_CORNER - LOW_CORNER) / VOXEL_MM / STRIDE).astype(int) * STRIDE
_CENTRE = (LOW_CORNER + HIGH_CORNER) / 2
_HALF_SIZE_MM = _SHAPE * VOXEL_MM / 2
_MIRRORED_NEIGHBOURS = [NEIGHBOURS.index((-x, y, z)) for x, y, z in NEIGHBOURS]
_POINTS_AT_ONCE = 8192
"""So many points keep the perceptron's values in a CPU's cache."""
_EVIDENCE_STEP_VOXELS = 4
_SETTLED = 0.9
"""The mirror image is not asked about a point that is this sure, unless its side is in question."""
_MIDLINE_MM = 4.0


class Guess(NamedTuple):
    """What the network makes of some points."""

    probabilities: Tensor
    """(point, class)"""
    is_right: Tensor


def grid(step_voxels: int, device: torch.device) -> Tensor:
    """The positions (x, y, z, 3) in the atlas's space of the network's voxels, or of cubes of several."""
    counts = _SHAPE // step_voxels
    step = step_voxels * VOXEL_MM
    axes = [
        middle + step * (torch.arange(count, device=device) - (count - 1) / 2)
        for middle, count in zip(_CENTRE.tolist(), counts.tolist(), strict=True)
    ]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)


class View:
    """The network's features of one head, from which any point can be labelled.

    With no `atlas`, the network is told nothing of where it is. With `mirror`, it also looks at the mirror image.
    """

    def __init__(
        self, network: Labeller, signal: Signal, to_atlas: Array, atlas: Atlas | None, mirror: bool = False
    ) -> None:
        self.signal = signal
        self.to_atlas = to_atlas
        self._network = network
        self._to_world = np.linalg.inv(to_atlas)
        device = signal.voxels.device
        images = as_input(signal.at(transformed(self._to_world, grid(1, device))))[None]
        cells = grid(2, device)[None]
        if atlas:
            guides = guides_at(atlas.probabilities.to(device), cells)
        else:
            guides = cells.new_zeros(1, GUIDE_COUNT, *cells.shape[1:4])
        self._features = network(images, guides)
        # The atlas is symmetric, so the mirror image has the same guides.
        self._mirrored_features = network(images.flip(1), guides) if mirror else None

    def guess(self, positions: Tensor) -> Guess:
        """Label positions (point, 3) in the patient's RAS millimetres."""
        logits = torch.cat([self._logits(part) for part in positions.split(_POINTS_AT_ONCE)])
        return Guess(logits[:, :CLASS_COUNT].softmax(-1), logits[:, SIDE_OUTPUT] > 0)

    def sees(self, positions: Tensor) -> Tensor:
        """Whether positions (point, 3) lie in the box that the network looked at."""
        return are_inside(self._points(positions))

    def evidence(self) -> Evidence:
        """Label a coarse grid of points, as far as they were scanned, in a random order.

        The whole grid has one order. If only the scanned points were shuffled, one more of them would change any sample
        altogether, and so rounding could move the head's placement.
        """
        in_atlas = grid(_EVIDENCE_STEP_VOXELS, self.signal.voxels.device).flatten(0, 2)
        positions = transformed(self._to_world, in_atlas)
        is_scanned = self.signal.holds(positions)
        positions = positions[is_scanned]
        probabilities = self.guess(positions).probabilities
        ranks = np.random.default_rng(0).permutation(len(in_atlas))
        order = np.argsort(ranks[is_scanned.cpu().numpy()])
        return Evidence(positions.cpu()[order], probabilities.cpu()[order])

    def _points(self, positions: Tensor) -> Tensor:
        from_centre = transformed(self.to_atlas, positions) - constant(_CENTRE, positions)
        return from_centre / constant(_HALF_SIZE_MM, positions)

    def _logits(self, positions: Tensor) -> Tensor:
        offsets = constant(VOXEL_MM * np.array(NEIGHBOURS) @ self._to_world[:3, :3].T, positions)
        neighbours = as_input(self.signal.around(positions, offsets))[None]
        points = self._points(positions)[None]
        logits = self._network.at_points(self._features, points, neighbours)[0]
        if self._mirrored_features is None:
            return logits
        is_open = logits[:, :CLASS_COUNT].softmax(-1).amax(-1) < _SETTLED
        is_open |= (points[0, :, 0] * _HALF_SIZE_MM[0]).abs() < _MIDLINE_MM
        mirrored_points = points[:, is_open] * constant([-1, 1, 1], points)
        mirrored_neighbours = neighbours[:, is_open][..., _MIRRORED_NEIGHBOURS]
        mirrored = self._network.at_points(self._mirrored_features, mirrored_points, mirrored_neighbours)[0]
        mirrored[:, SIDE_OUTPUT] *= -1
        logits[is_open] = (logits[is_open] + mirrored) / 2
        return logits
