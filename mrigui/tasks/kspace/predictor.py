"""Reconstructing a scan slice by slice, by any method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.errors import UserError
from mrigui.physics.masks import Mask, lines_run_across
from mrigui.scans.case import Case
from mrigui.scans.content import Intake
from mrigui.scans.intensity import peak_of
from mrigui.scans.kspace import KSpace, mask_of
from mrigui.scans.measures import quality
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.kspace.inputs import with_axes
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.kspace.settings import RawInference
from mrigui.tasks.kspace.simulation import undersampled

OUTPUT = "reconstruction"
ERROR = "error"
_SIMULATION_INTAKE = Intake("undersampling")
UNDERSAMPLED = "undersampled"
ZERO_FILLED = "zero-filled"
_FULLY_SAMPLED_NOTICE = "This scan is fully sampled, so its image is the plain Fourier transform, with no model in it."


@dataclass(frozen=True)
class Output:
    """What one of a method's outputs holds."""

    kind: Kind = Kind.IMAGE
    steps: int = 1
    """How many frames it has for each frame of the scan."""
    labels: Mapping[int, str] = field(default_factory=dict)


class Estimate(NamedTuple):
    """A method's outputs for one slice, as far as it has come."""

    outputs: Mapping[str, Tensor]
    """By name, each as (step, row, column) on the problem's scale."""
    share_done: float = 1.0


class Method(ABC):
    """A way to reconstruct one slice."""

    network: nn.Module | None = None
    further_outputs: Mapping[str, Output] = MappingProxyType({})
    """What it makes besides `OUTPUT`."""

    @abstractmethod
    def solve(self, problem: Problem) -> Iterator[Estimate]:
        """Yield estimates for the user to watch. The last one counts, and has a `share_done` of 1."""


class _SlicePlace(NamedTuple):
    frame: int
    number: int


class _SliceImages(NamedTuple):
    """An `Estimate` on the scan's own grid, and in its units."""

    outputs: Mapping[str, Array]
    share_done: float


class RawPredictor:
    """Runs a method on every slice of a scan. With no method, it fills with zeros.

    If the settings give an acceleration, the scan is undersampled first, and the result is scored against it.
    """

    def __init__(self, method: Method | None, settings: RawInference) -> None:
        self._method = method
        self._settings = settings
        self._further_outputs = method.further_outputs if method else {}

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        [given] = case.volumes
        device = devices.choose_device(self._settings.device)
        scan = with_axes(given, self._settings.axes)
        if self._settings.acceleration:
            if doubt := _SIMULATION_INTAKE.doubt(scan):
                yield Doubt(doubt)
            yield Status("Undersampling…")
            scan = undersampled(scan, self._settings, control)
        raw = scan.raw
        assert raw is not None
        if self._method and self._method.network:
            self._method.network.to(device)
        if self._method and raw.acceleration == 1:
            yield Notice(_FULLY_SAMPLED_NOTICE)

        described = {OUTPUT: Output(), **self._further_outputs}
        outputs = {name: _empty(scan, name, output) for name, output in described.items()}
        yield OutputBegan(OUTPUT, outputs[OUTPUT], devices.describe(device))
        yield from self._fill(outputs, scan, raw, device, control)

        scores = {}
        if raw.reference is not None:
            image = outputs[OUTPUT].voxels
            outputs[ERROR] = scan.derive(np.abs(image - raw.reference), ERROR, Kind.MAP)
            scores[OUTPUT] = _volume_scores(raw, image, raw.reference)
            scores[ZERO_FILLED] = _volume_scores(raw, scan.voxels, raw.reference)
        if scan.origin is Origin.SIMULATED and given.origin is not Origin.SIMULATED:
            outputs[UNDERSAMPLED] = replace(scan, name=UNDERSAMPLED, raw=None)
        yield Result(outputs, found={"acceleration": round(raw.acceleration, 3)}, scores=scores)

    def _fill(
        self, outputs: Mapping[str, Volume], scan: Volume, raw: KSpace, device: torch.device, control: Control
    ) -> Iterator[TileDone]:
        """Reconstruct each slice into the outputs, and report each new state of it."""
        order = raw.axis_order(scan.shape)
        whole_plane = [slice(0, scan.shape[axis]) for axis in order.axes[1:]]
        frames, slices = raw.samples.shape[:2]
        for finished, place in enumerate(_nearest_first(scan, raw, control)):
            region = order.stored_region((slice(place.number, place.number + 1), *whole_plane))
            for images, share_done in self._reconstruct(scan, raw, place, device):
                control.check()
                for name, steps in images.items():
                    first_frame = place.frame * len(steps)
                    raw.slices_of(outputs[name].voxels)[first_frame : first_frame + len(steps), place.number] = steps
                yield TileDone(OUTPUT, region, place.frame, (finished + share_done) / (frames * slices))

    def _reconstruct(
        self, scan: Volume, raw: KSpace, place: _SlicePlace, device: torch.device
    ) -> Iterator[_SliceImages]:
        """Each state of one slice. A slice that is fully sampled or empty is left as it was measured."""
        mask = mask_of(raw.samples[place])
        if not self._method or mask.all() or not mask.any():
            yield self._as_measured(raw.slices_of(scan.voxels)[place])
            return
        # Methods expect whole columns to be missing.
        transposed = lines_run_across(mask)
        try:
            problem = self._problem(raw, place, mask, transposed, device)
        except UserError as error:
            raise UserError(
                f"{scan.name} cannot be reconstructed: {error}. The method zero-filled needs no coil maps."
            ) from error
        estimates = self._method.solve(problem)
        while True:
            # Not around the yield, which would leave the caller without gradients.
            with torch.inference_mode():
                estimate = next(estimates)
            images = {}
            for name, values in estimate.outputs.items():
                if values.is_floating_point():  # the others are labels
                    values = values * problem.scale
                images[name] = _turned(values.cpu().numpy(), transposed)[:, *raw.kept]
            yield _SliceImages(images, estimate.share_done)
            if estimate.share_done == 1:
                return

    def _as_measured(self, image: Array) -> _SliceImages:
        """The outputs for a slice that no method has touched: its image in every step, and zeros in any map."""
        images = {OUTPUT: image[None]}
        for name, output in self._further_outputs.items():
            steps = image[None].repeat(output.steps, 0)
            images[name] = steps if output.kind is Kind.IMAGE else np.zeros_like(steps)
        return _SliceImages(images, share_done=1.0)

    def _problem(self, raw: KSpace, place: _SlicePlace, mask: Mask, transposed: bool, device: torch.device) -> Problem:
        def on_device(kspace: Array) -> Tensor:
            return torch.from_numpy(np.array(_turned(kspace, transposed), np.complex64, order="C")).to(device)

        calibration = None
        if raw.calibration is not None and raw.calibration[place.number].any():
            calibration = on_device(raw.calibration[place.number])
        kspace = on_device(raw.samples[place])
        return Problem.of(kspace, _turned(mask, transposed), self._settings.virtual_coils, calibration)


def _nearest_first(scan: Volume, raw: KSpace, control: Control) -> Iterator[_SlicePlace]:
    """Every slice, frame by frame. The next is always the one nearest to where the user is looking just then."""
    order = raw.axis_order(scan.shape)
    waiting = [_SlicePlace(frame, number) for frame, number in np.ndindex(raw.samples.shape[:2])]
    while waiting:
        if control.focus is not None:
            watched = order.index(scan.to_index(control.focus))[0]
            waiting.sort(key=lambda place: (place.frame, abs(place.number - watched)))
        yield waiting.pop(0)


def _turned(values: Array, transposed: bool) -> Array:
    return values.swapaxes(-2, -1) if transposed else values


def _empty(scan: Volume, name: str, output: Output) -> Volume:
    """An output on the scan's grid that is yet to be filled."""
    frames = scan.frames * output.steps
    shape = (*scan.shape, frames) if frames > 1 else scan.shape
    voxels = np.zeros(shape, np.uint8) if output.kind is Kind.STEPS else np.full(shape, np.nan, np.float32)
    return replace(scan.derive(voxels, name, output.kind), labels=output.labels, steps=output.steps)


def _volume_scores(raw: KSpace, voxels: Array, truth: Array) -> dict[str, float]:
    """The `image_scores` of an image on the raw data's grid, over the slices of all its frames."""
    estimated_slices = np.concatenate(list(raw.slices_of(voxels)))
    true_slices = np.concatenate(list(raw.slices_of(truth)))
    return image_scores(estimated_slices, true_slices, peak_of(truth))


def image_scores(estimate: Array, truth: Array, peak: float) -> dict[str, float]:
    """PSNR, SSIM and NMSE of (slice, row, column) images."""
    return {
        "psnr": quality.psnr(estimate, truth, peak),
        "ssim": quality.ssim(estimate, truth, peak),
        "nmse": quality.nmse(estimate, truth, peak),
    }
