"""Reconstructing a scan slice by slice, by any method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor, nn

from mrigui.engine.control import Control
from mrigui.engine.events import Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.errors import UserError
from mrigui.physics.masks import lines_run_across
from mrigui.scans.case import Case
from mrigui.scans.intensity import peak_of
from mrigui.scans.kspace import KSpace, mask_of
from mrigui.scans.measures import quality
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.kspace.inputs import with_axes
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.kspace.settings import RawInference
from mrigui.tasks.kspace.simulation import undersampled

OUTPUT, ERROR, ZERO_FILLED = "reconstruction", "error", "zero-filled"


@dataclass(frozen=True)
class Output:
    kind: Kind = Kind.IMAGE
    steps: int = 1
    labels: Mapping[int, str] = field(default_factory=dict)


class Method(ABC):
    network: nn.Module | None = None
    further_outputs: Mapping[str, Output] = MappingProxyType({})

    @abstractmethod
    def solve(self, problem: Problem) -> Iterator[tuple[Mapping[str, Tensor], float]]:
        """Yield outputs as (steps, row, column), on the problem's scale, with the share done. The last ones count."""

    def found(self) -> Mapping[str, object]:
        return {}


class RawPredictor:
    def __init__(self, method: Method | None, settings: RawInference) -> None:
        """With no method, it fills with zeros."""
        self._method, self._settings = method, settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        [given] = case.volumes
        device, method = devices.choose_device(self._settings.device), self._method
        scan = with_axes(given, self._settings.axes)
        if self._settings.acceleration:
            yield Status("Undersampling…")
            scan = undersampled(scan, self._settings, control)
        raw = scan.raw
        assert raw is not None
        if method and method.network:
            method.network.to(device)
        if method and raw.acceleration == 1:
            yield Notice(
                "This scan is fully sampled, so its image is the plain Fourier transform, with no model in it."
            )
        described = {OUTPUT: Output(), **(method.further_outputs if method else {})}
        outputs = {name: _empty(scan, name, output) for name, output in described.items()}
        yield OutputBegan(OUTPUT, outputs[OUTPUT], devices.describe(device))
        order, waiting = raw.axis_order(scan.shape), list(np.ndindex(raw.samples.shape[:2]))
        total = len(waiting)
        while waiting:
            if control.focus is not None:
                wanted = order.index(scan.to_index(control.focus))[0]
                waiting.sort(key=lambda place: (place[0], abs(place[1] - wanted)))
            frame, index = waiting.pop(0)
            for images, share in self._solved(scan, raw, frame, index, device):
                control.check()
                for name, values in images.items():
                    raw.slices_of(outputs[name].voxels)[frame * len(values) : (frame + 1) * len(values), index] = values
                region = (slice(index, index + 1), *(slice(0, scan.shape[axis]) for axis in order.axes[1:]))
                yield TileDone(OUTPUT, order.stored_region(region), frame, (total - len(waiting) - 1 + share) / total)
        scores: dict[str, dict[str, float]] = {}
        found = {"acceleration": round(raw.acceleration, 3), **(method.found() if method else {})}
        if raw.reference is not None:
            outputs[ERROR] = scan.derive(np.abs(outputs[OUTPUT].voxels - raw.reference), ERROR, Kind.MAP)
            images = {OUTPUT: outputs[OUTPUT].voxels, ZERO_FILLED: scan.voxels}
            scores = {name: scores_against(raw, voxels, raw.reference) for name, voxels in images.items()}
        if scan.origin is Origin.SIMULATED and given.origin is not Origin.SIMULATED:
            outputs["undersampled"] = replace(scan, name="undersampled", raw=None)
        yield Result(outputs, found, scores=scores)

    def _solved(
        self, scan: Volume, raw: KSpace, frame: int, index: int, device: torch.device
    ) -> Iterator[tuple[Mapping[str, Array], float]]:
        mask = mask_of(raw.samples[frame, index])
        if not self._method or mask.all() or not mask.any():
            plain = raw.slices_of(scan.voxels)[frame, index][None]
            further = self._method.further_outputs if self._method else {}
            yield (
                {OUTPUT: plain} | {n: plain.repeat(o.steps, 0) * (o.kind is Kind.IMAGE) for n, o in further.items()},
                1.0,
            )
            return
        turned = lines_run_across(mask)

        def turn(values: Array) -> Array:
            return values.swapaxes(-2, -1) if turned else values

        def tensor(values: Array) -> Tensor:
            return torch.from_numpy(np.array(turn(values), np.complex64, order="C")).to(device)

        calibration = (
            tensor(raw.calibration[index]) if raw.calibration is not None and raw.calibration[index].any() else None
        )
        try:
            problem = Problem.of(
                tensor(raw.samples[frame, index]), turn(mask), self._settings.virtual_coils, calibration
            )
        except UserError as error:
            raise UserError(
                f"{scan.name} cannot be reconstructed: {error}. The method zero-filled needs none."
            ) from error
        steps = self._method.solve(problem)
        while True:
            # Not around the yield, which would leave the caller without gradients.
            with torch.inference_mode():
                images, share = next(steps)
            scaled = {
                name: values * problem.scale if values.is_floating_point() else values
                for name, values in images.items()
            }
            yield {name: turn(values.cpu().numpy())[:, *raw.kept] for name, values in scaled.items()}, share
            if share == 1:
                return


def _empty(scan: Volume, name: str, output: Output) -> Volume:
    frames = scan.frames * output.steps
    shape = (*scan.shape, frames) if frames > 1 else scan.shape
    voxels = np.zeros(shape, np.uint8) if output.kind is Kind.STEPS else np.full(shape, np.nan, np.float32)
    return replace(scan.derive(voxels, name, output.kind), labels=output.labels, steps=output.steps)


def scores_against(raw: KSpace, voxels: Array, truth: Array) -> dict[str, float]:
    estimate, true = (np.concatenate(list(raw.slices_of(each))) for each in (voxels, truth))
    return image_scores(estimate, true, peak_of(truth))


def image_scores(estimate: Array, truth: Array, peak: float) -> dict[str, float]:
    """Of (slice, row, column)."""
    scores = {"psnr": quality.psnr(estimate, truth, peak), "ssim": quality.ssim(estimate, truth, peak)}
    return scores | {"nmse": quality.nmse(estimate, truth, peak)}
