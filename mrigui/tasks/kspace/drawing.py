"""Drawing undersampled slices, each with its true image, for supervised training and its validation."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mrigui.physics.coils import compression, mixed, rss, simulated_maps
from mrigui.physics.fourier import to_image, to_kspace
from mrigui.physics.masks import POINT_MASKS, Mask
from mrigui.scans.voxels import Array
from mrigui.tasks.common import log_uniform, spread_over
from mrigui.tasks.kspace.data import Scan
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.kspace.settings import SupervisedTraining
from mrigui.tasks.kspace.simulation import mask_for, measured, smooth_phase, varied_phase

# Regular lines are what scanners use with several coils, and random ones are all that one coil can undo.
_ONE_COIL_WEIGHTS = {"regular": 1, "random": 2, "gaussian": 6, "gaussian-2d": 0.6, "poisson": 0.4}
_MANY_COIL_WEIGHTS = {"regular": 5, "random": 1, "gaussian": 2, "gaussian-2d": 1, "poisson": 1}
_COILS = (2, 4, 6, 8, 8, 8)
_POINTS_GAIN, _POINTS_SIDE = 1.6, 112
_WIDEST = 320
_PARTIAL_FOURIER_SHARE, _FAT_SHARE = 0.08, 0.4
_VALIDATION_SCANS = 6


@dataclass(frozen=True)
class Drawn:
    fully_sampled: Tensor
    mask: Mask
    truth: Tensor
    other_masks: Iterable[Mask] = ()
    """With the same centre, so that this one's coil maps hold for them."""

    @property
    def kspace(self) -> Tensor:
        return self.fully_sampled * torch.from_numpy(self.mask)

    def problem(self, device: torch.device | None = None) -> Problem:
        return Problem.of(self.kspace.to(device), self.mask, len(self.kspace))


def fitted(values: Tensor, shape: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """Crop or pad the last two axes, at a random place near the middle."""
    for axis, length in zip((-2, -1), shape, strict=True):
        spare = length - values.shape[axis]
        before = round(spare * rng.uniform(0.25, 0.75))
        values = torch.nn.functional.pad(values, (0, 0) * (axis == -2) + (before, spare - before))
    return values


def augmented(image: Array, rng: np.random.Generator) -> Tensor:
    image = np.flip(image, tuple(np.flatnonzero(rng.random(2) < 0.5)))
    return torch.from_numpy(np.ascontiguousarray(image.T if rng.random() < 0.5 else image)) ** rng.uniform(0.8, 1.25)


def strip_of(truth: Tensor, length: int, rng: np.random.Generator, axis: int = 0) -> slice:
    """A range of rows, or columns, that is likely to hold tissue."""
    totals = np.cumsum(truth.numpy().sum(1 - axis) + 1e-6, dtype=float)
    middle = int(totals.searchsorted(rng.random() * totals[-1], "right"))
    start = max(0, min(middle - length // 2, len(totals) - length))
    return slice(start, start + length)


class Sampler:
    def __init__(self, scans: list[Scan], settings: SupervisedTraining) -> None:
        self._scans, self._settings = scans, settings

    def draw(self, rng: np.random.Generator, least_rows: int) -> Iterator[Drawn]:
        """Slices without end, which share a width, a number of coils and a kind of mask, and so can form a batch."""
        settings, first = self._settings, self._scans[rng.integers(len(self._scans))]
        alike = [
            scan
            for scan in self._scans
            if scan.values.shape[1:] == first.values.shape[1:] or not (first.is_raw or scan.is_raw)
        ]
        simulated = int(rng.choice(_COILS)) if rng.random() < settings.multi_coil_share else 1
        coils = min(first.values.shape[1], settings.virtual_coils) if first.is_raw else simulated
        weights = np.array([(_MANY_COIL_WEIGHTS if coils > 1 else _ONE_COIL_WEIGHTS)[kind] for kind in settings.masks])
        kind, width = str(rng.choice(settings.masks, p=weights / weights.sum())), 0
        while True:
            scan = alike[rng.integers(len(alike))]
            values = scan.slice(int(rng.integers(len(scan.slices))))
            image = to_image(_compressed(values, coils)) if scan.is_raw else augmented(values, rng)
            # Multiples of 16 transform quickly.
            rows, columns = (16 * math.ceil(side / 16) for side in image.shape[-2:])
            width = width or min(columns, _WIDEST)
            shape = (_POINTS_SIDE,) * 2 if kind in POINT_MASKS else (max(min(rows, _WIDEST), least_rows), width)
            if scan.is_raw:
                image = fitted(image, shape if kind in POINT_MASKS else (shape[0], image.shape[-1]), rng)
                kspace, truth = to_kspace(image), rss(image)
            else:
                truth, noise = fitted(image, shape, rng), log_uniform(settings.noise_range, rng) / 100
                # With one coil, nothing could tell fat's phase from aliasing.
                phase = varied_phase(truth, rng, fat=coils > 1 and rng.random() < _FAT_SHARE)
                kspace = measured(truth, phase, simulated_maps(shape, coils, rng), noise, rng)
            masks = self._masks(kind, (truth.shape[0], truth.shape[1]), rng)
            yield Drawn(kspace, next(masks), truth, masks)

    def _masks(self, kind: str, shape: tuple[int, int], rng: np.random.Generator) -> Iterator[Mask]:
        gain = _POINTS_GAIN if kind in POINT_MASKS else 1
        acceleration = gain * log_uniform(self._settings.accelerations, rng)
        centre = rng.uniform(0.05, min(0.14, max(0.05, 0.4 / acceleration)))
        while True:
            mask = mask_for(kind, shape, acceleration, centre, rng)
            if rng.random() < _PARTIAL_FOURIER_SHARE:
                from_an_end = mask[:, :: rng.choice([-1, 1])]
                from_an_end[:, : max(0, min(round(rng.uniform(0.1, 0.3) * shape[1]), shape[1] // 2 - 8))] = False
            yield mask
            # A wide centre leaves no room for a high acceleration.
            acceleration = min(gain * log_uniform(self._settings.accelerations, rng), max(acceleration, 0.5 / centre))


def _compressed(kspace: Array, coils: int) -> Tensor:
    samples = torch.from_numpy(kspace)
    return mixed(compression(samples, coils), samples) if len(samples) > coils else samples


def validation_slices(scans: list[Scan], settings: SupervisedTraining) -> list[Drawn]:
    """The middle slice of a few scans, at a middling acceleration and noise, with each number of coils trained for."""
    drawn, rng = [], np.random.default_rng(0)
    acceleration, noise = math.sqrt(math.prod(settings.accelerations)), math.sqrt(math.prod(settings.noise_range)) / 100
    counts = [1] * (settings.multi_coil_share < 1) + [max(_COILS)] * (settings.multi_coil_share > 0)
    for scan in spread_over(scans, _VALIDATION_SCANS):
        values = scan.slice(scan.middle)
        shape = values.shape[-2], values.shape[-1]
        for coils in [min(len(values), settings.virtual_coils)] if scan.is_raw else counts:
            if scan.is_raw:
                truth = rss(to_image(kspace := _compressed(values, coils)))
            else:
                truth = torch.from_numpy(values)
                kspace = measured(truth, smooth_phase(shape, rng), simulated_maps(shape, coils, rng), noise, rng)
            kind = max(settings.masks, key=(_MANY_COIL_WEIGHTS if coils > 1 else _ONE_COIL_WEIGHTS).__getitem__)
            mask = mask_for(kind, shape, acceleration, 0.08, rng)
            drawn.append(Drawn(kspace, mask, truth))
    return drawn
