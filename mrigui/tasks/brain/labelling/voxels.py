"""Labelling a scan's own voxels, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.scans.intensity import nonzero_box
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.brain.classes import NUMBER_TABLE, WHITE_TRACTS, Class
from mrigui.tasks.brain.labelling.signal import transformed
from mrigui.tasks.brain.labelling.view import View

_BLOCK_MM = 44.0
_COARSE_MM = 4.0
_LEAST_INSIDE = 0.1
"""A coarse point is looked at closely where it is at least this likely to lie inside the skull."""


@dataclass(frozen=True)
class LesionRule:
    """The probabilities that make a lesion. They are high, since training shows far more lesion than heads have."""

    outline: float
    """A voxel is lesion above this."""
    certainty: float
    """Some voxel of each lesion must reach this."""


@dataclass(frozen=True)
class LesionSource:
    """Another scan of the same head, from which the lesions are taken."""

    view: View
    to_its_world: Array


class VoxelLabeller:
    """Gives FreeSurfer's numbers to the voxels of one scan."""

    def __init__(self, scan: Volume, view: View, rule: LesionRule, lesions: LesionSource | None) -> None:
        self._scan = scan
        self._view = view
        self._rule = rule
        self._lesions = lesions
        self._device = view.signal.voxels.device
        self._steps = np.maximum(np.rint(_COARSE_MM / scan.spacing), 1).astype(int)
        self._near_brain = self._coarse_surroundings()
        cells = zip(nonzero_box(self._near_brain), self._steps.tolist(), scan.shape, strict=True)
        self.box = tuple(slice(part.start * step, min(part.stop * step, size)) for part, step, size in cells)
        """The part of the scan that is labelled. All else is background."""
        self.is_sure_lesion = np.zeros(scan.shape, bool)
        """The voxels that reach the rule's certainty, in the blocks that have been labelled."""

    def blocks(self, control: Control) -> Iterator[tuple[Region, float]]:
        """Yield each block of the brain's box, nearest the focus first, with the share that is then done."""
        size = np.ceil(_BLOCK_MM / self._scan.spacing).astype(int)
        starts = list(product(*[range(part.start, part.stop, side) for part, side in zip(self.box, size, strict=True)]))
        lows = list(np.array(starts))
        work = {start: self._is_wanted(self._block_from(np.array(start), size)).sum() + 1 for start in starts}
        done = 0
        while lows:
            control.check()
            focus = self._scan.centre if control.focus is None else control.focus
            distances = np.linalg.norm(self._scan.to_world(np.array(lows) + size / 2) - focus, axis=1)
            low = lows.pop(int(distances.argmin()))
            done += work[tuple(low.tolist())]
            yield self._block_from(low, size), float(done / sum(work.values()))

    def wanted_in(self, block: Region) -> tuple[Array, Tensor]:
        """Which voxels of a block lie near the brain, and their positions (count, 3)."""
        is_wanted = self._is_wanted(block)
        return is_wanted, self._positions(np.argwhere(is_wanted) + [part.start for part in block])

    def numbers_in(self, block: Region) -> Array:
        """Label one block."""
        is_wanted, positions = self.wanted_in(block)
        guess = self._view.guess(positions)
        probabilities = guess.probabilities
        lesion = probabilities[:, Class.LESION].clone()
        probabilities[:, Class.WHITE_MATTER] += lesion
        probabilities[:, Class.LESION] = 0
        classes = probabilities.argmax(-1)
        if self._lesions:
            lesion = self._lesions_at(positions, classes, self._lesions)
        classes[lesion > self._rule.outline] = Class.LESION
        self.is_sure_lesion[block][is_wanted] = (lesion >= self._rule.certainty).cpu().numpy()
        numbers = np.zeros(is_wanted.shape, np.uint16)
        numbers[is_wanted] = NUMBER_TABLE[classes.cpu().numpy(), guess.is_right.int().cpu().numpy()]
        return numbers

    def _block_from(self, low: Array, size: Array) -> Region:
        high = np.minimum(low + size, [part.stop for part in self.box])
        return tuple(map(slice, low.tolist(), high.tolist()))

    def _is_wanted(self, block: Region) -> Array:
        cells = [np.arange(part.start, part.stop) // step for part, step in zip(block, self._steps, strict=True)]
        return np.asarray(self._near_brain[np.ix_(*cells)])

    def _lesions_at(self, positions: Tensor, classes: Tensor, source: LesionSource) -> Tensor:
        """The probability of a lesion in the other scan, where this one shows white matter."""
        is_white = torch.isin(classes, torch.tensor(WHITE_TRACTS, device=self._device))
        there = transformed(source.to_its_world, positions[is_white])
        lesion = positions.new_zeros(len(positions))
        lesion[is_white] = source.view.guess(there).probabilities[:, Class.LESION] * source.view.signal.holds(there)
        return lesion

    def _coarse_surroundings(self) -> Array:
        """Which cells of several voxels lie inside the skull or beside it. The others need no closer look."""
        counts = np.ceil(self._scan.shape / self._steps).astype(int)
        middles = np.indices(counts).reshape(3, -1).T * self._steps + (self._steps - 1) / 2
        positions = self._positions(middles)
        is_seen = self._view.sees(positions)
        is_inside = torch.zeros_like(is_seen)
        background = self._view.guess(positions[is_seen]).probabilities[:, Class.BACKGROUND]
        is_inside[is_seen] = background < 1 - _LEAST_INSIDE
        return np.asarray(scipy.ndimage.binary_dilation(is_inside.cpu().numpy().reshape(counts)))

    def _positions(self, indices: Array) -> Tensor:
        return torch.as_tensor(self._scan.to_world(indices), dtype=torch.float32, device=self._device)
