"""Drawing samples by DDIM or DDPM: consistent with a scan's measurements, or from noise alone."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.events import FrameDone, OutputBegan, PredictionEvent, Result
from mrigui.engine.hardware import devices
from mrigui.networks.diffuser import Diffuser
from mrigui.physics.fourier import to_kspace
from mrigui.scans.case import Case
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.tasks.diffusion.denoising import SIGMA_MAX, SIGMA_MIN, State, denoised, local_mean
from mrigui.tasks.diffusion.error_bar import first_estimate
from mrigui.tasks.diffusion.settings import DiffusionInference, StoredNetwork
from mrigui.tasks.kspace.predictor import OUTPUT, Estimate, Method, Output
from mrigui.tasks.kspace.problem import Problem

UNCERTAINTY = "uncertainty"
GENERATED = "generated"
# Beside measurements, a noisier state than this says nothing new, and a cleaner one changes nothing.
_GUIDED_SIGMAS = (0.15, 0.025)
_CG_STEPS = 8


def sample(
    network: Diffuser,
    guided: bool,
    problem: Problem | None,
    shape: tuple[int, ...],
    settings: DiffusionInference,
    first: Tensor | None = None,
) -> Iterator[Tensor]:
    """After each step, every sample's estimate of its clean complex image, as (sample, row, column).

    A step is that of DDIM (Song et al. 2021). With s the state at the noise level sigma, and c the k-space of the
    estimate, the state at the next lower level is

        c + lower (sqrt(1 - fresh²) (s - c) / sigma + fresh noise),    fresh = eta sqrt(1 - (lower / sigma)²)

    A `guided` network is shown the problem's measurements. Any other has its estimates made consistent with them.
    `first` is the estimate of the first step, which all samples share, if that is known already.
    """
    device = network.errors.device
    generator = torch.Generator().manual_seed(settings.seed)

    def noise() -> Tensor:
        drawn = torch.view_as_complex(torch.randn((settings.samples, *shape, 2), generator=generator)).to(device)
        if problem:  # in opposite pairs, each is as good a sample, and their mean is far steadier
            drawn[1::2] = -drawn[:-1:2]
        return drawn

    guide = problem if guided else None
    kspace = SIGMA_MAX * noise()
    for sigma, lower in pairwise(_noise_levels(settings.steps, guided=guide is not None)):
        state = State(kspace, torch.full((settings.samples, 1, 1), sigma, device=device))
        images = denoised(network, state, guide) if first is None else first.expand_as(kspace)
        first = None
        if problem and not guide:
            images = problem.consistent(images, (problem.noise / sigma).square(), _CG_STEPS)
        yield images
        clean = to_kspace(images)
        fresh = settings.eta * math.sqrt(1 - (lower / sigma) ** 2)
        kept_noise = math.sqrt(1 - fresh**2) * (kspace - clean) / sigma
        kspace = clean + lower * (kept_noise + fresh * noise())


def _noise_levels(steps: int, guided: bool) -> list[float]:
    """The state's sigma before each step, falling from that of noise alone, and then the zero that it ends at."""
    if guided:
        sigmas = [SIGMA_MAX, *np.geomspace(*_GUIDED_SIGMAS, steps - 1).tolist()]
    else:
        sigmas = np.geomspace(SIGMA_MAX, SIGMA_MIN, steps).tolist()
    return [*sigmas, 0.0]


class DiffusionMethod(Method):
    """Reconstructs by sampling. The image is the samples' mean magnitude.

    The uncertainty is the error that the model expects of that image or, with no error bar, the samples' deviation.
    """

    network: Diffuser

    def __init__(self, network: Diffuser, shape: StoredNetwork, settings: DiffusionInference) -> None:
        self.network = network
        self._shape = shape
        self._settings = settings
        # Under another loss the denoiser has moved on, and its error bar has not.
        self._knows_its_error = shape.loss == "self-taught" and bool(network.error_bar and network.error_bar.is_trained)
        if settings.samples > 1:
            self.further_outputs = {UNCERTAINTY: Output(Kind.MAP)}

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        first = first_estimate(self.network, problem) if self._knows_its_error else None
        matrix = problem.aliased.shape[2:]
        first_images = first.images if first else None
        steps = sample(self.network, self._shape.is_guided, problem, matrix, self._settings, first_images)
        for done, images in enumerate(steps, 1):
            magnitudes = problem.magnitude(images)
            mean = magnitudes.mean(0, keepdim=True)
            outputs = {OUTPUT: mean}
            if UNCERTAINTY in self.further_outputs:
                outputs[UNCERTAINTY] = first.error_of(mean) if first else _deviation(magnitudes)
            yield Estimate(outputs, share_done=done / self._settings.steps)


def _deviation(samples: Tensor) -> Tensor:
    """The samples' deviation at each pixel. A few samples give a speckled variance, so neighbours pool theirs."""
    variance = samples.var(0, correction=0, keepdim=True)
    return local_mean(local_mean(variance)).sqrt()


class Generator:
    """Draws images from noise alone, one frame a sample.

    They have the size and the place of the scan's middle slice. Nothing else of the scan or its patient is in them.
    """

    def __init__(self, network: Diffuser, settings: DiffusionInference) -> None:
        self._network = network
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        scan = case.volumes[0]
        device = devices.choose_device(self._settings.device)
        slice_axis = AxisOrder.slices_first(scan).axes[0]
        shape = tuple(side for axis, side in enumerate(scan.shape) if axis != slice_axis)
        affine = scan.affine.copy()
        affine[:3, 3] += scan.shape[slice_axis] // 2 * affine[:3, slice_axis]
        blank = np.expand_dims(np.full((*shape, self._settings.samples), np.nan, np.float32), slice_axis)
        volume = Volume(
            blank, affine, GENERATED, origin=Origin.GENERATED, oriented=scan.oriented, calibrated=scan.calibrated
        )
        yield OutputBegan(GENERATED, volume, devices.describe(device))

        steps = sample(self._network.to(device), guided=False, problem=None, shape=shape, settings=self._settings)
        for done in range(1, self._settings.steps + 1):
            control.check()
            with torch.inference_mode():
                images = next(steps).abs().permute(1, 2, 0).cpu().numpy()
            volume = replace(volume, voxels=np.expand_dims(images, slice_axis))
            yield FrameDone(GENERATED, volume, done / self._settings.steps)
        yield Result({GENERATED: volume})
