"""What diffusion learns from: slices of one coil each, with one fixed mask and one draw of noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from mrigui.engine.task import DataReport, DataSource
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.physics.coils import outer_noise
from mrigui.physics.fourier import to_kspace
from mrigui.physics.masks import Mask, compact, lines_run_across
from mrigui.scans.kspace import coil_images, mask_of
from mrigui.scans.opening import Progress
from mrigui.scans.voxels import Array
from mrigui.tasks.common import slice_picture, spread_over
from mrigui.tasks.diffusion.settings import ADDED_NOISE, DiffusionTraining
from mrigui.tasks.kspace.data import Scan, load_data
from mrigui.tasks.kspace.drawing import augmented, fitted
from mrigui.tasks.kspace.inputs import FULLY_SAMPLED
from mrigui.tasks.kspace.simulation import mask_for, varied_phase, white_noise

_SIDE_STEP = 32
_LONGEST_SIDE = 320
_SQUARE_SIDES = (64, 256)
_VALIDATION_SLICES = 6
# Training and validation scans are corrupted by separate streams of random numbers.
_TRAINING_STREAM = 0
_VALIDATION_STREAM = 1


@dataclass(frozen=True)
class Measurement:
    """What one coil measured of one slice."""

    values: Array
    """The measured samples, and no others."""
    mask: Mask
    shape: tuple[int, ...]
    """(readout, phase)."""
    noise: float
    """The noise's deviation in each real component."""
    clean: Array | None = None
    """All of k-space, which is kept for the oracle alone."""
    scan_number: int = 0
    """Which scan it is of, among those on its side of the split."""

    @property
    def kspace(self) -> Array:
        """The samples in their places, with zeros between them."""
        kspace = np.zeros(self.shape, np.complex64)
        kspace[np.broadcast_to(self.mask, self.shape)] = self.values
        return kspace


@dataclass(frozen=True)
class Measurements:
    """The measurements of a run, split by subject."""

    report: DataReport
    training: list[Measurement]
    validation: list[Measurement]


class Group(NamedTuple):
    """Measurements whose masks have one shape, so that they can share a batch."""

    members: list[Measurement]
    expected_mask: Array
    """E[P]: the share of them that measure each line or point."""


class _Acquired(NamedTuple):
    """One slice of all coils, before any further undersampling. K-space is (coil, readout, phase)."""

    clean: Array
    noisy: Array
    mask: Mask
    noise: float | None
    """None if it is yet to be estimated."""


def by_mask_shape(measurements: list[Measurement]) -> dict[tuple[int, ...], Group]:
    """The measurements in groups, by the shape of their masks."""
    by_shape: dict[tuple[int, ...], list[Measurement]] = {}
    for measurement in measurements:
        by_shape.setdefault(measurement.mask.shape, []).append(measurement)
    groups = {}
    for shape, members in by_shape.items():
        masks = np.array([member.mask for member in members], np.float32)
        groups[shape] = Group(members, masks.mean(0))
    return groups


def load_measurements(source: DataSource, settings: DiffusionTraining, progress: Progress) -> Measurements:
    """Read a run's scans, and corrupt once those that are not undersampled already."""
    is_oracle = settings.loss == "oracle"
    data = load_data(source, settings, progress, undersampled_too=not is_oracle)
    cache = ArrayCache()
    # `self-taught` takes whole slices, and a GPU prepares anew for each shape of batch.
    longest = max((max(scan.values.shape) for scan in data.training if not scan.is_raw), default=0)
    side = square_side(longest) if settings.loss == "self-taught" else None

    def measure(scans: list[Scan], most_slices: int, stream: int) -> list[Measurement]:
        measurements: list[Measurement] = []
        for number, scan in enumerate(scans):
            progress(f"Preparing scan {number + 1} of {len(scans)}")
            rng = np.random.default_rng([settings.seed, stream, number])
            for values in _evenly_spaced_slices(scan, most_slices):
                of_coils = _of_slice(values, side, settings, rng, cache)
                measurements += [replace(one, scan_number=number) for one in of_coils]
        if not measurements:
            raise UserError(f"{source.folder} holds no slice with measured samples.")
        return measurements

    training = measure(data.training, settings.slices_per_scan, _TRAINING_STREAM)
    validation = measure(data.validation, math.ceil(_VALIDATION_SLICES / len(data.validation)), _VALIDATION_STREAM)

    notes = data.report.notes
    if not is_oracle:
        notes += tuple(_never_measured(training))
    middle_of_first_scan = training[len(training) // (2 * len(data.training))]
    image = np.abs(coil_images(middle_of_first_scan.kspace))
    preview = {"Measured": slice_picture(image, float(image.max()))}
    unused = dict(data.report.unused)
    if is_oracle:
        unused["divergence_weight"] = "the loss is oracle"
    if settings.loss != "self-taught":
        unused["lesion_weight"] = f"the loss is {settings.loss}"
    if all(_is_undersampled(scan) for scan in data.training + data.validation):
        unused |= dict.fromkeys(("acceleration", "mask", "centre"), "all the scans are undersampled already")
    report = replace(data.report, notes=notes, preview=preview, unused=unused)
    return Measurements(report, training, list(spread_over(validation, _VALIDATION_SLICES)))


def square_side(longest: int) -> int:
    """The side of the squares on which `self-taught` puts images that are up to so long."""
    return int(np.clip(_common_side(longest), *_SQUARE_SIDES))


def _is_undersampled(scan: Scan) -> bool:
    return scan.is_raw and bool(mask_of(scan.middle_slice()).mean() * FULLY_SAMPLED < 1)


def _evenly_spaced_slices(scan: Scan, most: int) -> Iterator[Array]:
    """The middle slice of each of at most so many equal parts of the scan."""
    parts = min(most, len(scan.slices))
    for part in range(parts):
        yield scan.slice((2 * part + 1) * len(scan.slices) // (2 * parts))


def _of_slice(
    values: Array, side: int | None, settings: DiffusionTraining, rng: np.random.Generator, cache: ArrayCache
) -> Iterator[Measurement]:
    """One measurement for each coil of a slice that holds any signal. A fully sampled slice is undersampled first."""
    stated_noise = None if settings.sigma_0 is None else settings.sigma_0 / 100
    if values.ndim == 2:
        acquired = _simulated(values, side, stated_noise or ADDED_NOISE / 100, rng)
    else:
        acquired = _as_scanned(values, stated_noise)
    mask = acquired.mask
    if mask.mean() * FULLY_SAMPLED >= 1:
        shape = (acquired.noisy.shape[1], acquired.noisy.shape[2])
        mask = mask & mask_for(settings.mask, shape, settings.acceleration, settings.centre / 100, rng)
    for clean, noisy in zip(acquired.clean, acquired.noisy, strict=True):
        samples = noisy[np.broadcast_to(mask, noisy.shape)]
        if not samples.any():
            continue
        yield Measurement(
            values=cache.keep(samples),
            mask=mask,
            shape=noisy.shape,
            noise=acquired.noise or outer_noise(torch.from_numpy(noisy[None]), torch.from_numpy(mask)),
            clean=cache.keep(clean) if settings.loss == "oracle" else None,
        )


def _simulated(magnitude: Array, side: int | None, noise: float, rng: np.random.Generator) -> _Acquired:
    """A magnitude image as one coil might have measured all of it, with a random phase and noise.

    It is fitted to a square of this `side`, or else keeps about its size.
    """
    image = augmented(magnitude, rng)
    rows = side or _common_side(image.shape[0])
    columns = side or _common_side(image.shape[1])
    image = fitted(image, (rows, columns), rng)
    clean = to_kspace(torch.polar(image, varied_phase(image, rng)))[None].numpy()
    noisy = clean + noise * white_noise(clean.shape, rng).numpy()
    return _Acquired(clean, noisy, np.ones((1, columns), bool), noise)


def _common_side(side: int) -> int:
    """The side rounded up to one of a few lengths, so that many slices can share a batch."""
    return min(_SIDE_STEP * math.ceil(side / _SIDE_STEP), _LONGEST_SIDE)


def _as_scanned(kspace: Array, noise: float | None) -> _Acquired:
    """Raw data with its missing lines as columns. There is nothing cleaner, so it stands for clean k-space too."""
    if lines_run_across(mask_of(kspace)):
        kspace = kspace.swapaxes(1, 2).copy()
    return _Acquired(kspace, kspace, compact(mask_of(kspace)), noise)


def _never_measured(training: list[Measurement]) -> Iterator[str]:
    """A note for each group with lines or points that none of its members measures."""
    for (rows, columns), group in by_mask_shape(training).items():
        if count := np.count_nonzero(group.expected_mask == 0):
            size = f"{columns} lines" if rows == 1 else f"{rows} × {columns} points"
            yield (
                f"Among the {len(group.members)} slices of {size}, none measures {count} of those, "
                "so the model cannot learn to fill them in."
            )
