"""Drawing samples by DDIM or DDPM: consistent with a scan's measurements, or from noise alone."""

import math
from collections.abc import Iterator, Mapping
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
from mrigui.tasks.diffusion.settings import DiffusionInference
from mrigui.tasks.kspace.predictor import OUTPUT, Method, Output
from mrigui.tasks.kspace.problem import Problem

UNCERTAINTY, GENERATED = "uncertainty", "generated"
# Beside measurements, a noisier state than this says nothing new, and a cleaner one changes nothing.
_GUIDED_SIGMAS = (0.15, 0.025)
_CG_STEPS = 8


def sample(
    network: Diffuser, guided: bool, problem: Problem | None, shape: tuple[int, ...], settings: DiffusionInference
) -> Iterator[Tensor]:
    """After each step, every sample's estimate of its clean image."""
    device, generator = network.errors.device, torch.Generator().manual_seed(settings.seed)

    def noise() -> Tensor:
        drawn = torch.view_as_complex(torch.randn((settings.samples, *shape, 2), generator=generator)).to(device)
        if problem:  # in opposite pairs, each is as good a sample, and their mean is far steadier
            drawn[1::2] = -drawn[:-1:2]
        return drawn

    guide = problem if guided else None
    sigmas = (
        [SIGMA_MAX, *np.geomspace(*_GUIDED_SIGMAS, settings.steps - 1)]
        if guide
        else np.geomspace(SIGMA_MAX, SIGMA_MIN, settings.steps)
    )
    state = SIGMA_MAX * noise()
    for sigma, lower in pairwise([*map(float, sigmas), 0.0]):
        images = denoised(network, State(state, torch.full((len(state), 1, 1), sigma, device=device)), guide)
        if problem and not guide:
            images = problem.consistent(images, (problem.noise / sigma).square(), _CG_STEPS)
        yield images
        clean, fresh = to_kspace(images), settings.eta * math.sqrt(1 - (lower / sigma) ** 2)
        state = clean + lower * (math.sqrt(1 - fresh**2) * (state - clean) / sigma + fresh * noise())


class DiffusionMethod(Method):
    network: Diffuser

    def __init__(self, network: Diffuser, guided: bool, settings: DiffusionInference) -> None:
        self.network, self._guided, self._settings = network, guided, settings
        self.further_outputs = {UNCERTAINTY: Output(Kind.MAP)} if settings.samples > 1 else {}

    def solve(self, problem: Problem) -> Iterator[tuple[Mapping[str, Tensor], float]]:
        steps = sample(self.network, self._guided, problem, problem.aliased.shape[2:], self._settings)
        for done, images in enumerate(steps, 1):
            magnitudes = problem.magnitude(images)
            outputs = {OUTPUT: magnitudes.mean(0, keepdim=True)}
            if self.further_outputs:  # a few samples give a speckled variance, so neighbours pool theirs
                outputs[UNCERTAINTY] = local_mean(local_mean(magnitudes.var(0, correction=0, keepdim=True))).sqrt()
            yield outputs, done / self._settings.steps


class Generator:
    """One frame a sample, on the scan's middle slice. Nothing of the scan or its patient is in them."""

    def __init__(self, network: Diffuser, settings: DiffusionInference) -> None:
        self._network, self._settings = network, settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        scan, device = case.volumes[0], devices.choose_device(self._settings.device)
        across, affine = AxisOrder.slices_first(scan).axes[0], scan.affine.copy()
        affine[:3, 3] += scan.shape[across] // 2 * affine[:3, across]
        shape = tuple(side for axis, side in enumerate(scan.shape) if axis != across)
        blank = np.expand_dims(np.full((*shape, self._settings.samples), np.nan, np.float32), across)
        volume = Volume(
            blank, affine, GENERATED, origin=Origin.GENERATED, oriented=scan.oriented, calibrated=scan.calibrated
        )
        yield OutputBegan(GENERATED, volume, devices.describe(device))
        steps = sample(self._network.to(device), False, None, shape, self._settings)
        for done in range(1, self._settings.steps + 1):
            control.check()
            with torch.inference_mode():
                images = next(steps).abs().permute(1, 2, 0).cpu().numpy()
            volume = replace(volume, voxels=np.expand_dims(images, across))
            yield FrameDone(GENERATED, volume, done / self._settings.steps)
        yield Result({GENERATED: volume})
