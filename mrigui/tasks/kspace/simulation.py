"""Simulated measurements: of a magnitude image, or of fewer lines than a scan has."""

import math
from dataclasses import replace

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.control import Control
from mrigui.physics.coils import LEAST_CALIBRATION, simulated_maps, smooth_field
from mrigui.physics.fourier import to_kspace
from mrigui.physics.masks import Mask, make_mask
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.intensity import filled, peak_of
from mrigui.scans.kspace import KSpace
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Origin, Volume
from mrigui.tasks.kspace.inputs import check_can_be_undersampled
from mrigui.tasks.kspace.settings import Undersampling

_ROUGH_SHARE = 0.25
_BRIGHT_FAT_SHARE = 0.3
_SKIN_LEVEL = 0.08
_CENTRE_MARGIN = 2


def smooth_phase(shape: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """A random phase in radians, as (row, column), which varies slowly around a random constant."""
    knots = int(rng.integers(2, 6))
    variation = smooth_field(shape, knots, rng) * rng.uniform(0.2, 1.3)
    return variation + rng.uniform(0, 2 * math.pi)


def varied_phase(magnitude: Tensor, rng: np.random.Generator, fat: bool = False) -> Tensor:
    """A random phase in radians for a (row, column) training image.

    It is mostly smooth, as in a spin echo. At times it is rough and follows the tissue, as in a gradient echo.
    With `fat`, what might be fat gets a phase of its own, as it does in a gradient echo too.
    """
    shape = (magnitude.shape[0], magnitude.shape[1])
    phase = smooth_phase(shape, rng)
    if rng.random() < _ROUGH_SHARE:
        tissue = functional.avg_pool2d(magnitude[None], 3, 1, 1)[0]
        rough = smooth_field(shape, int(rng.integers(6, 24)), rng)
        ripples = torch.sin(rng.uniform(2, 8) * tissue + smooth_field(shape, 6, rng))
        phase += rng.uniform(0, 0.7) * rough + rng.uniform(0, 0.4) * ripples
    if fat:
        phase += rng.uniform(-math.pi, math.pi) * _fat(magnitude, rng)
    return phase


def _fat(magnitude: Tensor, rng: np.random.Generator) -> Tensor:
    """Where fat might be, from 0 to 1: either the brightest tissue, or a rim under the skin."""
    if rng.random() < _BRIGHT_FAT_SHARE:
        threshold = rng.uniform(0.7, 1.0)
        return torch.sigmoid(30 * (magnitude - threshold))
    body = scipy.ndimage.binary_fill_holes(magnitude.numpy() > _SKIN_LEVEL)
    depth = torch.from_numpy(scipy.ndimage.distance_transform_edt(body)).float()
    rim_pixels = rng.uniform(3, 10)
    return torch.sigmoid(2 * (rim_pixels - depth))


def measured(magnitude: Tensor, phase: Tensor, maps: Tensor, noise: float, rng: np.random.Generator) -> Tensor:
    """Fully sampled k-space, F S (magnitude exp(i phase)) + noise, as (coil, readout, phase).

    `noise` is the deviation of each real component.
    """
    return to_kspace(maps * torch.polar(magnitude, phase)) + noise * white_noise(maps.shape, rng)


def white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """Complex Gaussian noise with a deviation of 1 in each real component."""
    return torch.view_as_complex(torch.from_numpy(rng.standard_normal((*shape, 2), np.float32)))


def mask_for(
    kind: str, shape: tuple[int, int], acceleration: float, centre_share: float, rng: np.random.Generator
) -> Mask:
    """Draw a mask whose fully sampled centre has this share of the lines, but is always wide enough for coil maps."""
    centre = max(LEAST_CALIBRATION + _CENTRE_MARGIN, round(centre_share * shape[1]))
    return make_mask(kind, shape, acceleration, centre, rng)


def undersampled(volume: Volume, settings: Undersampling, control: Control) -> Volume:
    """A simulated faster scan on the same grid. Its raw data keeps the original image, to be scored against."""
    check_can_be_undersampled(volume, settings)
    assert settings.acceleration is not None
    rng = np.random.default_rng(settings.seed)
    raw = replace(volume.raw, reference=volume.voxels) if volume.raw else _simulated(volume, settings, rng, control)
    rows, columns = raw.samples.shape[-2:]
    mask = mask_for(settings.mask, (rows, columns), settings.acceleration, settings.centre / 100, rng)
    raw = KSpace(
        raw.samples * mask, crop=raw.crop, calibration=raw.calibration, order=raw.order, reference=raw.reference
    )
    name = f"{volume.name} {settings.acceleration:g}x"
    return replace(volume, voxels=raw.zero_filled(), raw=raw, name=name, origin=Origin.SIMULATED, notes=())


def _simulated(volume: Volume, settings: Undersampling, rng: np.random.Generator, control: Control) -> KSpace:
    """Fully sampled raw data for a magnitude scan. All slices share one set of coils and one phase."""
    check_shape((settings.coils, *volume.voxels.shape), f"{volume.name}, with {settings.coils} coils,")
    truth = np.maximum(filled(volume.voxels), 0)
    order = AxisOrder.slices_first(volume)
    slices, rows, columns = np.take(volume.shape, order.axes).tolist()
    samples = np.empty((volume.frames, slices, settings.coils, rows, columns), np.complex64)
    raw = KSpace(samples, order=order, reference=truth)
    maps = simulated_maps((rows, columns), settings.coils, rng)
    phase = smooth_phase((rows, columns), rng)
    noise = settings.noise / 100 * peak_of(truth)
    for place in np.ndindex(volume.frames, slices):
        control.check()
        magnitude = torch.from_numpy(raw.slices_of(truth)[place].copy())
        samples[place] = measured(magnitude, phase, maps, noise, rng).numpy()
    return raw
