"""Segmenting a case, tile by tile, onto the grid of its first channel."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import entr
from torch import nn

from mrigui.engine.control import Control
from mrigui.engine.events import Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Tiler
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.intensity import filled
from mrigui.scans.labels import PENDING, without_small_components
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.channels import split_frames
from mrigui.tasks.segment.preparation import order_for, prepare
from mrigui.tasks.segment.probabilities import for_inference, probability_tiles
from mrigui.tasks.segment.settings import SegmentInference

OUTPUT = "labels"
_DWARFS = 20
"""A scan with this many times the volume of the training scans gets a box."""


class SegmentPredictor:
    def __init__(self, network: nn.Module, inputs: Inputs, settings: SegmentInference) -> None:
        self._network, self._inputs, self._settings = for_inference(network), inputs, settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        inputs, settings, tiler = self._inputs, self._settings, Tiler.of(self._settings, control)
        reference, *others = split_frames(case.volumes)
        box, channels = self._box(reference, control), [reference]
        for scan in others:
            control.check()
            if settings.align:
                from mrigui.scans.geometry.registration import aligned_affine

                yield Status(f"Aligning {scan.name}")
                scan = replace(scan, affine=aligned_affine(scan, reference))
            channels.append(_on_grid_of(scan, reference))
        if settings.mirror and not inputs.mirror_axes:
            yield Notice("This model was trained without flips, so mirror has no effect.")
        images, grid = prepare([channel.voxels for channel in channels], reference, inputs, box)
        result = replace(
            reference.derive(np.zeros(reference.shape, np.uint16), OUTPUT, Kind.LABELS), labels=inputs.labels
        )
        labels = grid.order.view(result.voxels)
        labels[grid.box] = PENDING
        confidence = np.zeros(reference.shape, np.float32) if settings.confidence != "none" else None
        yield OutputBegan(OUTPUT, result, devices.describe(tiler.device))

        def locate(world: Array) -> Array:
            return np.asarray((grid.order.index(reference.to_index(world)) - grid.corner) / grid.step)

        self._network.to(tiler.device)
        for part, values, progress in probability_tiles(self._network, images, inputs, tiler, settings.mirror, locate):
            region, probabilities = grid.back(part, values)
            labels[region] = inputs.to_labels(probabilities)
            if confidence is not None:
                grid.order.view(confidence)[region] = self._confidence(probabilities)
            yield TileDone(OUTPUT, grid.order.stored_region(region), 0, progress)
        if settings.min_component:
            self._drop_small_parts(labels[grid.box])
        outputs = {OUTPUT: result}
        if confidence is not None:
            outputs[settings.confidence] = reference.derive(confidence, settings.confidence, Kind.MAP)
        found = {
            "channels": {contrast: scan.name for contrast, scan in zip(inputs.contrasts, channels, strict=True)},
            "millilitres": {s.name: round(s.millilitres, 3) for s in structures(result) if result.calibrated},
        }
        scans = dict(zip(inputs.contrasts, channels, strict=True))
        yield Result(outputs, found, scans, grid.order.stored_region(box) if box else None)

    def _box(self, scan: Volume, control: Control) -> Region | None:
        """In working axis order, or None for the whole scan."""
        settings, order = self._settings, order_for(scan, self._inputs)
        shape, spacing = np.take(scan.shape, order.axes), scan.spacing[list(order.axes)]
        size = settings.box or self._inputs.extent
        dwarfs = size is not None and np.prod(shape * spacing) > _DWARFS * np.prod(size)
        if settings.region == "whole" or not (settings.region == "box" or settings.centre or settings.box or dwarfs):
            return None
        if size is None:
            raise UserError("Setting box is needed, since this model does not say how large its training scans were.")
        centre = np.array(settings.centre) if settings.centre else control.focus
        if centre is None:
            raise UserError(
                f"The model works on a box of {' × '.join(f'{side:g}' for side in size)} mm, and {scan.name} is "
                "larger: set centre=R,A,S in mm, or region=whole."
            )
        middle, sides = order.index(scan.to_index(centre)), np.minimum(np.ceil(size / spacing), shape).astype(int)
        if ((middle < -0.5) | (middle > shape - 0.5)).any():
            raise UserError(
                f"The box's centre, {', '.join(f'{at:.0f}' for at in centre)} mm, lies outside {scan.name}."
            )
        start = np.clip(np.floor(middle - sides / 2 + 1.001).astype(int), 0, shape - sides)
        return tuple(map(slice, start.tolist(), (start + sides).tolist()))

    def _confidence(self, probabilities: Array) -> Array:
        nested = bool(self._inputs.regions)
        if self._settings.confidence == "probability":
            return np.asarray(probabilities.max(0) if nested else 1 - probabilities[0])
        probabilities = probabilities.clip(0, 1)
        if nested:
            return np.asarray((entr(probabilities) + entr(1 - probabilities)).max(0) / np.log(2))
        return np.asarray(entr(probabilities).sum(0) / np.log(len(probabilities)))

    def _drop_small_parts(self, labels: Array) -> None:
        """Of each class, or of the outermost of nested regions."""
        groups = [tuple(self._inputs.labels)] if self._inputs.regions else [(value,) for value in self._inputs.labels]
        for values in groups:
            mask = np.isin(labels, values)
            labels[mask & ~without_small_components(mask, self._settings.min_component)] = 0


def _on_grid_of(scan: Volume, reference: Volume) -> Volume:
    if scan.same_grid(reference):
        return scan
    voxels = onto_grid(filled(scan.voxels), scan.affine, reference)
    if not voxels.any():
        raise UserError(
            f"{scan.name} and {reference.name} do not overlap in space, so they cannot be one case's contrasts."
        )
    return replace(scan, voxels=voxels, affine=reference.affine, header=reference.header)
