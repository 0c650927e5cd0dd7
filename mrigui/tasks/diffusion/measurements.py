"""What diffusion learns from: slices of one coil each, with one fixed mask and one draw of noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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

_SIDE_STEP, _LONGEST_SIDE = 32, 320
_VALIDATION_SLICES = 6


@dataclass(frozen=True)
class Measurement:
    values: Array
    """The measured samples, and no others."""
    mask: Mask
    shape: tuple[int, ...]
    noise: float
    clean: Array | None = None
    """All of k-space, which is kept for the oracle alone."""

    @property
    def kspace(self) -> Array:
        kspace = np.zeros(self.shape, np.complex64)
        kspace[np.broadcast_to(self.mask, self.shape)] = self.values
        return kspace


@dataclass(frozen=True)
class Measurements:
    report: DataReport
    training: list[Measurement]
    validation: list[Measurement]


def by_mask_shape(measurements: list[Measurement]) -> dict[tuple[int, ...], tuple[list[Measurement], Array]]:
    """Those that can share a batch, and their E[P]."""
    groups: dict[tuple[int, ...], list[Measurement]] = {}
    for measurement in measurements:
        groups.setdefault(measurement.mask.shape, []).append(measurement)
    return {
        shape: (group, np.array([each.mask for each in group], np.float32).mean(0)) for shape, group in groups.items()
    }


def load_measurements(source: DataSource, settings: DiffusionTraining, progress: Progress) -> Measurements:
    data, cache = load_data(source, settings, progress, undersampled_too=settings.loss != "oracle"), ArrayCache()

    def measured(scans: list[Scan], most: int, side: int) -> list[Measurement]:
        found: list[Measurement] = []
        for number, scan in enumerate(scans):
            progress(f"Preparing scan {number + 1} of {len(scans)}")
            rng = np.random.default_rng([settings.seed, side, number])
            for place in range(count := min(most, len(scan.slices))):
                found += _of_slice(scan.slice((2 * place + 1) * len(scan.slices) // (2 * count)), settings, rng, cache)
        if not found:
            raise UserError(f"{source.folder} holds no slice with measured samples.")
        return found

    training = measured(data.training, settings.slices_per_scan, 0)
    validation = measured(data.validation, -(-_VALIDATION_SLICES // len(data.validation)), 1)
    shown = training[len(training) // (2 * len(data.training))]
    image = np.abs(coil_images(shown.kspace))
    report = replace(
        data.report,
        notes=(*data.report.notes, *(_never_measured(training) if settings.loss != "oracle" else ())),
        preview={"Measured": slice_picture(image, float(image.max()))},
    )
    return Measurements(report, training, list(spread_over(validation, _VALIDATION_SLICES)))


def _of_slice(
    values: Array, settings: DiffusionTraining, rng: np.random.Generator, cache: ArrayCache
) -> Iterator[Measurement]:
    noise = settings.sigma_0 and settings.sigma_0 / 100
    if values.ndim == 2:
        image, noise = augmented(values, rng), noise or ADDED_NOISE / 100
        rows, columns = (min(_LONGEST_SIDE, side + -side % _SIDE_STEP) for side in image.shape)
        image = fitted(image, (rows, columns), rng)
        clean = to_kspace(torch.polar(image, varied_phase(image, rng)))[None].numpy()
        noisy, mask = clean + noise * white_noise(clean.shape, rng).numpy(), np.ones((1, columns), bool)
    else:
        clean = noisy = values.swapaxes(1, 2).copy() if lines_run_across(mask_of(values)) else values
        if not (mask := compact(mask_of(noisy))).any():
            return
    if mask.mean() * FULLY_SAMPLED >= 1:
        mask = mask & mask_for(settings.mask, noisy.shape[1:], settings.acceleration, settings.centre / 100, rng)
    for whole, coil in zip(clean, noisy, strict=True):
        if (samples := coil[np.broadcast_to(mask, coil.shape)]).any():
            level = noise or outer_noise(torch.from_numpy(coil[None]), torch.from_numpy(mask))
            yield Measurement(
                cache.keep(samples), mask, coil.shape, level, cache.keep(whole) if settings.loss == "oracle" else None
            )


def _never_measured(training: list[Measurement]) -> Iterator[str]:
    for (rows, columns), (group, expected) in by_mask_shape(training).items():
        if count := np.count_nonzero(expected == 0):
            what = f"{columns} lines" if rows == 1 else f"{rows} × {columns} points"
            yield (
                f"Among the {len(group)} slices of {what}, none measures {count} of those, "
                "so they cannot teach the model to fill these."
            )
