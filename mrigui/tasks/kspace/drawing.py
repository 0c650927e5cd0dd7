"""Drawing undersampled slices, each with its true image, for supervised training and its validation."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.physics.coils import compression, mixed, rss, simulated_maps
from mrigui.physics.fourier import to_image, to_kspace
from mrigui.physics.masks import POINT_MASKS, Mask
from mrigui.scans.voxels import Array
from mrigui.tasks.common import log_uniform, spread_over
from mrigui.tasks.kspace.data import Scan
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.kspace.settings import SupervisedTraining
from mrigui.tasks.kspace.simulation import mask_for, measured, smooth_phase, varied_phase

# How often each kind of mask is drawn. Regular lines are what scanners use with several coils, and random ones are all
# that one coil can undo.
_ONE_COIL_WEIGHTS = {"regular": 1, "random": 2, "gaussian": 6, "regular-2d": 0.05, "gaussian-2d": 0.6, "poisson": 0.4}
_MANY_COIL_WEIGHTS = {"regular": 5, "random": 1, "gaussian": 2, "regular-2d": 1.2, "gaussian-2d": 0.6, "poisson": 0.7}
_SIMULATED_COILS = (2, 4, 6, 8, 8, 8)
_FAT_SHARE = 0.4
_GAMMAS = (0.8, 1.25)

# Masks of points are accelerated this much more than lines, and their slices are squares.
_POINTS_GAIN = 1.6
_POINTS_SIDE = 112
# Multiples of 16 transform quickly.
_SIDE_STEP = 16
_LONGEST_SIDE = 320

# The fully sampled centre, as a share of all lines.
_NARROWEST_CENTRE = 0.05
_WIDEST_CENTRE = 0.14
# The same, as a share of the measured lines: for a slice's first mask, and for its later ones.
_MOST_IN_FIRST_CENTRE = 0.4
_MOST_IN_LATER_CENTRE = 0.5

_PARTIAL_FOURIER_SHARE = 0.08
_PARTIAL_FOURIER_CUTS = (0.1, 0.3)
_LINES_KEPT_BESIDE_CENTRE = 8

_VALIDATION_SCANS = 6
_VALIDATION_CENTRE = 0.08


@dataclass(frozen=True)
class Drawn:
    """A slice, a mask to undersample it with, and the image that a reconstruction should give."""

    fully_sampled: Tensor
    """K-space as (coil, readout, phase)."""
    mask: Mask
    truth: Tensor
    """The magnitude, as (row, column)."""
    other_masks: Iterable[Mask] = ()
    """Further masks with the same centre, so that the first one's coil maps hold for them too."""

    @property
    def kspace(self) -> Tensor:
        """What `mask` measures, with zeros elsewhere."""
        return self.fully_sampled * torch.from_numpy(self.mask)

    def problem(self, device: torch.device | None = None) -> Problem:
        """The undersampled slice as a method takes it, with all of its coils."""
        return Problem.of(self.kspace.to(device), self.mask, virtual_coils=len(self.fully_sampled))


class _FullSlice(NamedTuple):
    """A slice before it is undersampled."""

    kspace: Tensor
    truth: Tensor


def fitted(values: Tensor, shape: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """Crop or pad the last two axes to this shape, at a random place near the middle."""

    def margins(spare: int) -> tuple[int, int]:
        before = round(spare * rng.uniform(0.25, 0.75))
        return before, spare - before

    top, bottom = margins(shape[0] - values.shape[-2])
    left, right = margins(shape[1] - values.shape[-1])
    return functional.pad(functional.pad(values, (0, 0, top, bottom)), (left, right))


def augmented(image: Array, rng: np.random.Generator) -> Tensor:
    """A magnitude image, mirrored and transposed at random, with a random gamma."""
    mirrored_axes = tuple(np.flatnonzero(rng.random(2) < 0.5).tolist())
    image = np.flip(image, mirrored_axes)
    if rng.random() < 0.5:
        image = image.T
    gamma = rng.uniform(*_GAMMAS)
    return torch.from_numpy(np.ascontiguousarray(image)) ** gamma


def strip_of(image: Tensor, length: int, rng: np.random.Generator, axis: int = 0) -> slice:
    """A random range of rows (`axis` 0) or columns (1). Bright ones are likelier, so it tends to hold tissue."""
    running_brightness = np.cumsum(image.numpy().sum(1 - axis) + 1e-6, dtype=float)
    middle = int(running_brightness.searchsorted(rng.random() * running_brightness[-1], "right"))
    start = max(0, min(middle - length // 2, len(running_brightness) - length))
    return slice(start, start + length)


class Sampler:
    """Draws random training slices. Magnitude scans get a simulated phase, coils and noise."""

    def __init__(self, scans: list[Scan], settings: SupervisedTraining) -> None:
        self._scans = scans
        self._settings = settings

    def draw(self, rng: np.random.Generator, least_rows: int) -> Iterator[Drawn]:
        """Slices without end, which share a width, a number of coils and a kind of mask, and so can form a batch."""
        example = self._scans[rng.integers(len(self._scans))]
        alike = [scan for scan in self._scans if _can_share_a_batch(scan, example)]
        coils = self._coil_count(example, rng)
        kind = self._mask_kind(coils, rng)
        width = None
        while True:
            scan = alike[rng.integers(len(alike))]
            values = scan.slice(int(rng.integers(len(scan.slices))))
            image = to_image(compressed(values, coils)) if scan.is_raw else augmented(values, rng)
            if width is None:
                # Raw data keeps its own phase lines.
                width = image.shape[-1] if scan.is_raw else _quick_side(image.shape[-1])
            if kind in POINT_MASKS:
                shape = (_POINTS_SIDE, _POINTS_SIDE)
            else:
                shape = (max(_quick_side(image.shape[-2]), least_rows), width)
            image = fitted(image, shape, rng)
            full = _FullSlice(to_kspace(image), rss(image)) if scan.is_raw else self._simulated(image, coils, rng)
            masks = self._masks(kind, shape, rng)
            yield Drawn(full.kspace, next(masks), full.truth, other_masks=masks)

    def _coil_count(self, scan: Scan, rng: np.random.Generator) -> int:
        """How many coils a batch of scans like this one has: its own after compression, or simulated ones."""
        simulated = 1
        if rng.random() < self._settings.multi_coil_share:
            simulated = int(rng.choice(_SIMULATED_COILS))
        if scan.is_raw:
            return int(min(scan.values.shape[1], self._settings.virtual_coils))
        return simulated

    def _mask_kind(self, coils: int, rng: np.random.Generator) -> str:
        kinds = self._settings.masks
        weights = np.array([mask_weights(coils)[kind] for kind in kinds])
        return str(rng.choice(kinds, p=weights / weights.sum()))

    def _simulated(self, magnitude: Tensor, coils: int, rng: np.random.Generator) -> _FullSlice:
        """A magnitude image as it might have been measured, with a random phase, coils and noise."""
        rows, columns = magnitude.shape
        noise = log_uniform(self._settings.noise_range, rng) / 100
        # With one coil, nothing could tell fat's phase from aliasing.
        has_fat = coils > 1 and rng.random() < _FAT_SHARE
        phase = varied_phase(magnitude, rng, fat=has_fat)
        maps = simulated_maps((rows, columns), coils, rng)
        return _FullSlice(measured(magnitude, phase, maps, noise, rng), magnitude)

    def _masks(self, kind: str, shape: tuple[int, int], rng: np.random.Generator) -> Iterator[Mask]:
        """Masks without end, at random accelerations, which share one fully sampled centre."""
        gain = _POINTS_GAIN if kind in POINT_MASKS else 1
        acceleration = gain * log_uniform(self._settings.accelerations, rng)
        widest_centre = min(_WIDEST_CENTRE, max(_NARROWEST_CENTRE, _MOST_IN_FIRST_CENTRE / acceleration))
        centre = rng.uniform(_NARROWEST_CENTRE, widest_centre)
        while True:
            mask = mask_for(kind, shape, acceleration, centre, rng)
            if rng.random() < _PARTIAL_FOURIER_SHARE:
                cut_off_one_end(mask, rng)
            yield mask
            # A wide centre leaves no room for a high acceleration.
            highest = max(acceleration, _MOST_IN_LATER_CENTRE / centre)
            acceleration = min(gain * log_uniform(self._settings.accelerations, rng), highest)


def scored_scans(scans: list[Scan]) -> Sequence[Scan]:
    """The few of the validation scans that are scored."""
    return spread_over(scans, _VALIDATION_SCANS)


def validation_slices(scans: list[Scan], settings: SupervisedTraining) -> list[Drawn]:
    """The middle slice of a few scans, at a middling acceleration and noise, with each number of coils trained for."""
    rng = np.random.default_rng(0)
    acceleration = math.sqrt(math.prod(settings.accelerations))
    slices = []
    for scan in scored_scans(scans):
        for kspace, truth in _middle_slice_versions(scan, settings, rng):
            coils, rows, columns = kspace.shape
            commonest_kind = max(settings.masks, key=mask_weights(coils).__getitem__)
            mask = mask_for(commonest_kind, (rows, columns), acceleration, _VALIDATION_CENTRE, rng)
            slices.append(Drawn(kspace, mask, truth))
    return slices


def _middle_slice_versions(scan: Scan, settings: SupervisedTraining, rng: np.random.Generator) -> Iterator[_FullSlice]:
    """A raw scan's middle slice as it is. A magnitude scan's is simulated with one coil, with many, or both."""
    values = scan.middle_slice()
    if scan.is_raw:
        kspace = compressed(values, settings.virtual_coils)
        yield _FullSlice(kspace, rss(to_image(kspace)))
        return
    coil_counts = []
    if settings.multi_coil_share < 1:
        coil_counts.append(1)
    if settings.multi_coil_share > 0:
        coil_counts.append(max(_SIMULATED_COILS))
    truth = torch.from_numpy(values)
    shape = (values.shape[0], values.shape[1])
    noise = math.sqrt(math.prod(settings.noise_range)) / 100
    for coils in coil_counts:
        phase = smooth_phase(shape, rng)
        maps = simulated_maps(shape, coils, rng)
        yield _FullSlice(measured(truth, phase, maps, noise, rng), truth)


def _can_share_a_batch(first: Scan, second: Scan) -> bool:
    """Whether both are magnitude scans, which are fitted to any shape, or raw data of one matrix and coil count."""
    if first.is_raw or second.is_raw:
        return bool(first.values.shape[1:] == second.values.shape[1:])
    return True


def mask_weights(coils: int) -> Mapping[str, float]:
    """How often each kind of mask is drawn for so many coils."""
    return _MANY_COIL_WEIGHTS if coils > 1 else _ONE_COIL_WEIGHTS


def _quick_side(side: int) -> int:
    """The side rounded up to one that transforms quickly, within the limit for training."""
    return min(_SIDE_STEP * math.ceil(side / _SIDE_STEP), _LONGEST_SIDE)


def cut_off_one_end(mask: Mask, rng: np.random.Generator) -> None:
    """Clear, in place, the lines at a random end of the phase axis, as partial Fourier does."""
    lines = mask.shape[1]
    from_that_end = mask[:, :: rng.choice([-1, 1])]
    cut = round(rng.uniform(*_PARTIAL_FOURIER_CUTS) * lines)
    cut = max(0, min(cut, lines // 2 - _LINES_KEPT_BESIDE_CENTRE))
    from_that_end[:, :cut] = False


def compressed(kspace: Array, most_coils: int) -> Tensor:
    """A slice's k-space, with its coils mixed into `most_coils` virtual ones if it has more."""
    samples = torch.from_numpy(kspace)
    if len(samples) <= most_coils:
        return samples
    return mixed(compression(samples, most_coils), samples)
