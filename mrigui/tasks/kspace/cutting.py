"""The CPU's part of a training batch: slices of one size, and their masks. `examples` does the rest on the device."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.recipe import Batch
from mrigui.physics.coils import outer_noise
from mrigui.physics.fourier import central, to_image, to_kspace
from mrigui.physics.masks import POINT_MASKS, Mask
from mrigui.tasks.common import log_uniform
from mrigui.tasks.kspace.anatomy import LESION_CELL
from mrigui.tasks.kspace.data import Scan
from mrigui.tasks.kspace.drawing import compressed, cut_off_one_end, mask_weights
from mrigui.tasks.kspace.problem import calibration_centre, phase_centre
from mrigui.tasks.kspace.settings import SupervisedTraining
from mrigui.tasks.kspace.simulation import mask_for

Item = TypeVar("Item")
_LARGEST_CANVAS = 256
_LEAST_MATRIX = 64
# Multiples of 16 transform quickly.
_SIDE_STEP = 16
# A slice that is this much wider than the canvas is shrunk, and a narrower one cropped.
_MOST_CROPPED = 1.25

# Random masks of points are accelerated this much more than lines.
_POINTS_GAIN = 1.6
# The fully sampled centre, as a share of all lines, and at most as a share of the measured ones.
_CENTRES = (0.05, 0.16)
_MOST_IN_CENTRE = 0.45
_MOST_ON_TOP_OF_REGULAR = 0.7
_PARTIAL_FOURIER_SHARE = 0.08
# Scanners skip a whole number of lines.
_WHOLE_STEP_SHARE = 0.8
# So many masks of each kind and shape are made, and then used again. Those of points are slow to make.
_LINE_MASKS = 1000
_POINT_MASKS = 40


class _Protocol(NamedTuple):
    """How a batch of magnitude slices is scanned. There are few, since a GPU prepares for each shape of batch."""

    coils: int
    matrix_share: float
    """The matrix, as a share of the canvas."""
    weight: float = 1.0


_ONE_COIL = (_Protocol(1, 1, weight=3), _Protocol(1, 0.625))
_MANY_COILS = (_Protocol(4, 0.75, weight=0.6), _Protocol(8, 1), _Protocol(8, 0.5), _Protocol(12, 0.625, weight=1.4))
_POINTS_MATRIX_SHARE = 0.44
_POINTS_COILS = 8


class _CentredMask(NamedTuple):
    """A mask, and the size of the block in its middle that gives the maps."""

    mask: Mask
    centre: tuple[int, int]


class Cutter:
    """Draws the batches that `examples_of` takes.

    Each has a `mask` as (batch, 1, row, column), and the sizes of its `centres` as (batch, 2). Magnitude scans give
    `slices`, `extents` and `coils`, whose length is the number to simulate. Raw ones give `kspace` and its `noise`.
    """

    def __init__(self, scans: list[Scan], settings: SupervisedTraining) -> None:
        self._scans = scans
        self._magnitudes = [scan for scan in scans if not scan.is_raw]
        self._settings = settings
        longest = max((max(scan.values.shape) for scan in self._magnitudes), default=0)
        self._canvas = int(np.clip(LESION_CELL * math.ceil(longest / LESION_CELL), _LEAST_MATRIX, _LARGEST_CANVAS))
        self._known_masks: dict[tuple[str, tuple[int, int], bool, int], _CentredMask] = {}

    def batches(self, rng: np.random.Generator, count: int) -> Iterator[Batch]:
        """Batches of the same slices, each with new masks. Several coils, or points, get half of `count` slices."""
        example = self._scans[rng.integers(len(self._scans))]
        if example.is_raw:
            return self._raw_batches(example, rng, count)
        return self._simulated_batches(rng, count)

    def _simulated_batches(self, rng: np.random.Generator, count: int) -> Iterator[Batch]:
        slices = self.slices(rng, count)
        while True:
            protocols = _MANY_COILS if rng.random() < self._settings.multi_coil_share else _ONE_COIL
            coils, matrix_share, _ = _chosen(protocols, [protocol.weight for protocol in protocols], rng)
            points = self._kind(self._settings.masks, coils, rng) in POINT_MASKS
            if points:
                coils = _POINTS_COILS if coils > 1 else 1
                matrix_share = _POINTS_MATRIX_SHARE
            matrix = max(_LEAST_MATRIX, _SIDE_STEP * round(matrix_share * self._canvas / _SIDE_STEP))
            used = rng.permutation(count)[: _batch_size(count, coils, points)]
            batch = {name: torch.from_numpy(values.numpy()[used]) for name, values in slices.items()}
            masks = self.masks(rng, len(used), (matrix, matrix), coils, points)
            yield batch | masks | {"coils": torch.zeros(coils)}

    def slices(self, rng: np.random.Generator, count: int) -> dict[str, Tensor]:
        """Random magnitude `slices` in the middle of a square canvas, and the share of it that each `extents` over."""
        canvases = np.zeros((count, self._canvas, self._canvas), np.float16)
        extents = np.empty((count, 1, 1), np.float32)
        for index in range(count):
            scan = self._magnitudes[rng.integers(len(self._magnitudes))]
            place = scan.slices[rng.integers(len(scan.slices))]
            image = np.moveaxis(scan.values, place.axis, 0)[place.position]
            if max(image.shape) > _MOST_CROPPED * self._canvas:
                whole = torch.from_numpy(image.astype(np.float32))[None, None]
                shape = [max(1, side * self._canvas // max(image.shape)) for side in image.shape]
                image = functional.interpolate(whole, shape, mode="bilinear", antialias=True)[0, 0].numpy()
            shared = np.minimum(image.shape, self._canvas)
            canvases[index][_middle(canvases.shape[1:], shared)] = image[_middle(image.shape, shared)]
            extents[index] = shared.max() / self._canvas
        return {"slices": torch.from_numpy(canvases), "extents": torch.from_numpy(extents)}

    def _raw_batches(self, example: Scan, rng: np.random.Generator, count: int) -> Iterator[Batch]:
        """Batches from the raw scans that have the matrix and the coils of `example`."""
        alike = [scan for scan in self._scans if scan.is_raw and scan.values.shape[1:] == example.values.shape[1:]]
        coils = min(example.values.shape[1], self._settings.virtual_coils)
        points = self._kind(self._settings.masks, coils, rng) in POINT_MASKS
        slices = []
        for _ in range(_batch_size(count, coils, points)):
            scan = alike[rng.integers(len(alike))]
            kspace = compressed(scan.slice(int(rng.integers(len(scan.slices)))), coils)
            if points:  # these cannot be cut into strips later, and a whole slice would be slow
                side = round(_POINTS_MATRIX_SHARE * _LARGEST_CANVAS)
                kspace = to_kspace(central(to_image(kspace), (min(side, kspace.shape[1]), min(side, kspace.shape[2]))))
            slices.append(kspace)
        _, rows, columns = slices[0].shape
        noise = torch.tensor([outer_noise(kspace, (kspace != 0).any(0)) for kspace in slices])
        batch = {"kspace": torch.stack(slices), "noise": noise.view(-1, 1, 1)}
        while True:
            yield batch | self.masks(rng, len(slices), (rows, columns), coils, points)

    def masks(
        self, rng: np.random.Generator, count: int, shape: tuple[int, int], coils: int, points: bool
    ) -> dict[str, Tensor]:
        """A random `mask` of lines or of points for each of `count` slices, and its `centres`."""
        kinds = [kind for kind in self._settings.masks if (kind in POINT_MASKS) == points]
        drawn = []
        for _ in range(count):
            number = int(rng.integers(_POINT_MASKS if points else _LINE_MASKS))
            key = (self._kind(kinds, coils, rng), shape, coils > 1, number)
            if key not in self._known_masks:
                self._known_masks[key] = self._new_mask(*key)
            drawn.append(self._known_masks[key])
        masks, centres = zip(*drawn, strict=True)
        return {"mask": torch.from_numpy(np.stack(masks)[:, None]), "centres": torch.from_numpy(np.array(centres))}

    def _kind(self, kinds: Sequence[str], coils: int, rng: np.random.Generator) -> str:
        return _chosen(kinds, [mask_weights(coils)[kind] for kind in kinds], rng)

    def _new_mask(self, kind: str, shape: tuple[int, int], many_coils: bool, number: int) -> _CentredMask:
        """The mask of this number, which is the same whenever it is asked for."""
        rng = np.random.default_rng([self._settings.seed, number])
        acceleration = log_uniform(self._settings.accelerations, rng)
        if kind in POINT_MASKS and kind != "regular-2d":
            acceleration *= _POINTS_GAIN
        if kind == "regular" and rng.random() < _WHOLE_STEP_SHARE:
            least, most = self._settings.accelerations
            acceleration = np.clip(round(acceleration), least, most)
        most_in_centre = _MOST_ON_TOP_OF_REGULAR if kind.startswith("regular") else _MOST_IN_CENTRE
        centre_share = rng.uniform(_CENTRES[0], np.clip(most_in_centre / acceleration, *_CENTRES))
        mask = mask_for(kind, shape, acceleration, centre_share, rng)
        if rng.random() < _PARTIAL_FOURIER_SHARE:
            cut_off_one_end(mask, rng)
        return _CentredMask(mask, calibration_centre(mask, shape) if many_coils else phase_centre(mask, shape))


def _chosen(items: Sequence[Item], weights: Sequence[float], rng: np.random.Generator) -> Item:
    """One of the items, with a probability in proportion to its weight."""
    running_weights = np.cumsum(weights)
    return items[int(running_weights.searchsorted(rng.random() * running_weights[-1]))]


def _batch_size(count: int, coils: int, points: bool) -> int:
    return math.ceil(count / 2) if coils > 1 or points else count


def _middle(shape: Sequence[int], size: Sequence[int] | np.ndarray) -> tuple[slice, ...]:
    """The block of this size in the middle of an array of this shape."""
    return tuple(slice((side - length) // 2, (side + length) // 2) for side, length in zip(shape, size, strict=True))
