"""The device's part of a training batch: from a `Cutter`'s slices and masks to problems with their true images.

The same tensor operations run for every batch of one shape, and no value is read back, so a GPU never waits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.recipe import Batch
from mrigui.physics import coils
from mrigui.physics.encoding import Encoding
from mrigui.physics.espirit_batches import refined_maps, signal_projections
from mrigui.physics.fields import Dice
from mrigui.physics.fourier import central, power, to_image
from mrigui.tasks.kspace import anatomy
from mrigui.tasks.kspace.acquisition import Scanned, scanned
from mrigui.tasks.kspace.problem import LEAST_NOISE, MOST_CALIBRATION_COLUMNS, MOST_CALIBRATION_ROWS, Problem

# The share of slices that fill their field of view. It matters most where coils unfold what overlaps.
_ONE_COIL_FIT_SHARE = 0.25
_MANY_COIL_FIT_SHARE = 0.8
# The outermost tenth of the samples that an acceleration of 4 measures.
_OUTER_SHARE = 0.025
_MEDIAN_NOISE_POWER = 1.386  # 2 ln 2
# How far ESPIRiT's estimate of the noise strays from the truth.
_NOISE_MISJUDGED = (0.8, 1.2)


class Examples(NamedTuple):
    """Undersampled slices, and what is known of them. Images are (batch, row, column), on the problem's scale."""

    problem: Problem
    truth: Tensor
    """The magnitude to aim for. With several coils it has the full scan's noise, as any real reference does."""
    image: Tensor
    """The complex image that the problem's maps give of the full scan, with no simulated noise."""
    lesions: Tensor
    """How much of each pixel a small simulated lesion fills, from 0 to 1."""


def examples_of(batch: Batch, noise_range: Sequence[float], rows: int | None = None) -> Examples:
    """Simulate a batch's scans unless they are raw data, undersample them, and prepare them as `Problem.of` would.

    Under a mask of lines each row is a problem of its own, so only a strip of `rows` is kept of each slice.
    """
    mask = batch["mask"].float()
    scan, lesions = _mirrored_raw(batch) if "kspace" in batch else _simulated(batch, noise_range)
    kspace = scan.noisy * mask
    aliased = to_image(kspace)
    zero_filled = coils.rss(aliased)
    scale = _peaks(zero_filled)
    height = zero_filled.shape[1]
    kept = _strips(zero_filled, min(rows, height) if rows and mask.shape[2] == 1 else height)

    kspace = kspace / scale[:, None]
    noise = _outer_noise(kspace, mask)
    centres = batch["centres"][..., None, None]
    maps = _rows_of(coils.blurred_maps(kspace, (centres[:, 0], centres[:, 1])), kept)
    clean = _rows_of(to_image(scan.clean), kept) / scale[:, None]
    reference = clean
    if kspace.shape[1] > 1:
        noise = torch.minimum(noise, scan.noise / scale * Dice.for_each(noise).uniform(*_NOISE_MISJUDGED))
        maps = refined_maps(_projections(kspace, centres, noise), maps, kept, height)
        reference = _rows_of(to_image(scan.noisy), kept) / scale[:, None]
    encoding = Encoding(maps, mask)
    problem = Problem(_rows_of(aliased, kept) / scale[:, None], encoding, noise.clamp(min=LEAST_NOISE), scale)
    return Examples(problem, coils.rss(reference), encoding.combined(clean), _rows_of(lesions[:, None], kept)[:, 0])


def _simulated(batch: Batch, noise_range: Sequence[float]) -> tuple[Scanned, Tensor]:
    """Scans of the batch's magnitude slices, and their lesions on the scans' matrix."""
    coil_count = len(batch["coils"])
    matrix = batch["mask"].shape[-1]
    fit_share = _ONE_COIL_FIT_SHARE if coil_count == 1 else _MANY_COIL_FIT_SHARE
    images = anatomy.varied(batch["slices"], batch["extents"], fit_share)
    images, lesions = anatomy.with_lesions(images, size=(images.shape[-1] / matrix) ** 0.5)
    lesions = functional.interpolate(lesions[:, None], (matrix, matrix), mode="bilinear", align_corners=False)[:, 0]
    return scanned(images, coil_count, matrix, noise_range), lesions


def _mirrored_raw(batch: Batch) -> tuple[Scanned, Tensor]:
    """The batch's own k-space, with its images mirrored at random, and no lesions."""
    kspace = batch["kspace"]
    dice = Dice.for_each(kspace)
    for axis in (2, 3):
        # Rolling keeps zero frequency in its place where the side is even.
        mirrored = kspace.flip(axis).roll(1 - kspace.shape[axis] % 2, axis)
        kspace = torch.where(dice.chance(0.5), mirrored, kspace)
    return Scanned(kspace, kspace, batch["noise"]), torch.zeros_like(kspace.real[:, 0])


def _peaks(images: Tensor) -> Tensor:
    """Each image's 99th percentile, or 1 if it is empty, as (batch, 1, 1)."""
    pixels = images.flatten(1)
    peaks = pixels.topk(max(1, pixels.shape[1] // 100), sorted=False).values.amin(1).view(-1, 1, 1)
    return torch.where(peaks > 0, peaks, 1)


def _strips(images: Tensor, length: int) -> Tensor:
    """The numbers of so many neighbouring rows of each image, as (batch, row). Bright rows are likelier."""
    running_brightness = images.sum(2).cumsum(1)
    drawn = Dice.for_each(running_brightness).uniform(0, 1) * running_brightness[:, -1:]
    middle = (running_brightness < drawn).sum(1, keepdim=True)
    first = (middle - length // 2).clamp(0, images.shape[1] - length)
    return first + torch.arange(length, device=images.device)


def _rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """These (batch, row) rows of (batch, coil, row, column) values."""
    _, coil_count, _, columns = values.shape
    return values.gather(2, rows[:, None, :, None].expand(-1, coil_count, -1, columns))


def _outer_noise(kspace: Tensor, mask: Tensor) -> Tensor:
    """What `coils.outer_noise` estimates for each slice, as (batch, 1, 1)."""
    _, coil_count, rows, columns = kspace.shape
    down = torch.linspace(-1, 1, rows, device=kspace.device)
    across = torch.linspace(-1, 1, columns, device=kspace.device)
    squared_radii = ((down.square()[:, None] + across.square()) * mask).flatten(2)
    outermost = squared_radii.topk(max(1, round(_OUTER_SHARE * rows * columns)), sorted=False).indices
    outer_power = power(kspace.flatten(2).gather(2, outermost.expand(-1, coil_count, -1))).flatten(1)
    median = outer_power.topk((outer_power.shape[1] + 1) // 2, sorted=False).values.amin(1)
    return (median / _MEDIAN_NOISE_POWER).sqrt().view(-1, 1, 1)


def _projections(kspace: Tensor, centres: Tensor, noise: Tensor) -> Tensor:
    """ESPIRiT's `signal_projections`, from each slice's own block of `centres`, which is (batch, 2, 1, 1)."""
    rows = min(kspace.shape[2], MOST_CALIBRATION_ROWS)
    columns = min(kspace.shape[3], MOST_CALIBRATION_COLUMNS)

    def within(length: int, sizes: Tensor) -> Tensor:
        places = torch.arange(length, device=kspace.device) - length // 2 + sizes // 2
        return (places >= 0) & (places < sizes)

    block = within(rows, centres[:, 0]).mT & within(columns, centres[:, 1])
    return signal_projections(central(kspace, (rows, columns)), block[:, None].float(), noise.clamp(min=LEAST_NOISE))
