"""Simulated measurements: of a magnitude image, or of fewer lines than a scan has."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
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

_ROUGH_SHARE, _SKIN = 0.25, 0.08


def smooth_phase(shape: tuple[int, int], rng: np.random.Generator) -> Tensor:
    return smooth_field(shape, int(rng.integers(2, 6)), rng) * rng.uniform(0.2, 1.3) + rng.uniform(0, 2 * math.pi)


def varied_phase(magnitude: Tensor, rng: np.random.Generator, fat: bool = False) -> Tensor:
    """Mostly smooth, as in a spin echo. At times it is rough and follows the tissue, as in a gradient echo."""
    rows, columns = magnitude.shape
    phase = smooth_phase((rows, columns), rng)
    if rng.random() < _ROUGH_SHARE:
        tissue = functional.avg_pool2d(magnitude[None], 3, 1, 1)[0]
        rough = smooth_field((rows, columns), int(rng.integers(6, 24)), rng)
        ripples = torch.sin(rng.uniform(2, 8) * tissue + smooth_field((rows, columns), 6, rng))
        phase += rng.uniform(0, 0.7) * rough + rng.uniform(0, 0.4) * ripples
    if fat:
        phase += rng.uniform(-math.pi, math.pi) * _fat(magnitude, rng)
    return phase


def _fat(magnitude: Tensor, rng: np.random.Generator) -> Tensor:
    """Fat, which a gradient echo catches at a phase of its own: a rim under the skin, or the brightest tissue."""
    if rng.random() < 0.3:
        return torch.sigmoid(30 * (magnitude - rng.uniform(0.7, 1.0)))
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(magnitude.numpy() > _SKIN))
    return torch.sigmoid(2 * (rng.uniform(3, 10) - torch.from_numpy(depth).float()))


def measured(magnitude: Tensor, phase: Tensor, maps: Tensor, noise: float, rng: np.random.Generator) -> Tensor:
    """Fully sampled (coil, readout, phase) k-space. `noise` is the deviation of each real component."""
    return to_kspace(maps * torch.polar(magnitude, phase)) + noise * white_noise(maps.shape, rng)


def white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    return torch.view_as_complex(torch.from_numpy(rng.standard_normal((*shape, 2), np.float32)))


def mask_for(
    kind: str, shape: tuple[int, int], acceleration: float, centre_share: float, rng: np.random.Generator
) -> Mask:
    """With a centre that is always wide enough for coil maps."""
    return make_mask(kind, shape, acceleration, max(LEAST_CALIBRATION + 2, round(centre_share * shape[1])), rng)


def undersampled(volume: Volume, settings: Undersampling, control: Control) -> Volume:
    """A simulated scan on the same grid, which remembers the truth."""
    check_can_be_undersampled(volume, settings)
    assert settings.acceleration is not None
    rng = np.random.default_rng(settings.seed)
    raw = replace(volume.raw, reference=volume.voxels) if volume.raw else _simulated(volume, settings, rng, control)
    rows, columns = raw.samples.shape[-2:]
    mask = mask_for(settings.mask, (rows, columns), settings.acceleration, settings.centre / 100, rng)
    raw = KSpace(raw.samples * mask, crop=raw.crop, order=raw.order, reference=raw.reference)
    name = f"{volume.name} {settings.acceleration:g}x"
    return replace(volume, voxels=raw.zero_filled(), raw=raw, name=name, origin=Origin.SIMULATED, notes=())


def _simulated(volume: Volume, settings: Undersampling, rng: np.random.Generator, control: Control) -> KSpace:
    check_shape((settings.coils, *volume.voxels.shape), f"{volume.name}, with {settings.coils} coils,")
    truth, order = np.maximum(filled(volume.voxels), 0), AxisOrder.slices_first(volume)
    slices, rows, columns = np.take(volume.shape, order.axes).tolist()
    raw = KSpace(
        np.empty((volume.frames, slices, settings.coils, rows, columns), np.complex64), order=order, reference=truth
    )
    maps, phase = simulated_maps((rows, columns), settings.coils, rng), smooth_phase((rows, columns), rng)
    noise = settings.noise / 100 * peak_of(truth)
    for index in np.ndindex(volume.frames, slices):
        control.check()
        raw.stored[index] = measured(
            torch.from_numpy(raw.slices_of(truth)[index].copy()), phase, maps, noise, rng
        ).numpy()
    return raw
