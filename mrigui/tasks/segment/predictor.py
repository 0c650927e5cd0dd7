"""Segmenting a case, tile by tile, onto the grid of its first channel."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import entr
from torch import nn

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Tiler
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.intensity import filled
from mrigui.scans.labels import PENDING, without_small_components
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Content, Kind, Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.boxes import takes_box
from mrigui.tasks.segment.channels import content_of_channel, split_frames
from mrigui.tasks.segment.preparation import order_for, prepare
from mrigui.tasks.segment.probabilities import for_inference, probability_tiles
from mrigui.tasks.segment.settings import SegmentInference

OUTPUT = "labels"


class SegmentPredictor:
    """Runs a segmentation network on one job at a time."""

    def __init__(self, network: nn.Module, inputs: Inputs, settings: SegmentInference) -> None:
        self._network = for_inference(network)
        self._inputs = inputs
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        inputs = self._inputs
        settings = self._settings
        tiler = Tiler.of(settings, control)
        reference, *others = split_frames(case.volumes)
        box = self._box(reference)
        channels = yield from self._on_one_grid(reference, others, control)
        yield from _remarks_on_content(inputs.contrasts, channels)
        if settings.mirror and not inputs.mirror_axes:
            yield Notice("This model was trained without flips, so mirror has no effect.")
        images, grid = prepare([channel.voxels for channel in channels], reference, inputs, box)

        result = reference.derive(np.zeros(reference.shape, np.uint16), OUTPUT, Kind.LABELS)
        result = replace(result, labels=inputs.labels)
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
        scans = dict(zip(inputs.contrasts, channels, strict=True))
        findings = {
            "channels": {contrast: scan.name for contrast, scan in scans.items()},
            "millilitres": _millilitres(result),
        }
        yield Result(outputs, findings, scans, grid.order.stored_region(box) if box else None)

    def _on_one_grid(
        self, reference: Volume, others: list[Volume], control: Control
    ) -> Generator[Status, None, list[Volume]]:
        """Return all the channels on the reference's grid. If they are aligned first, yield a status for each."""
        channels = [reference]
        for scan in others:
            control.check()
            if self._settings.align:
                from mrigui.scans.geometry.registration import aligned_affine

                yield Status(f"Aligning {scan.name}")
                scan = replace(scan, affine=aligned_affine(scan, reference))
            channels.append(_on_grid_of(scan, reference))
        return channels

    def _box(self, scan: Volume) -> Region | None:
        """Choose the part of a scan to segment, in working axis order. None stands for the whole scan."""
        settings = self._settings
        order = order_for(scan, self._inputs)
        shape = np.take(scan.shape, order.axes)
        spacing = scan.spacing[list(order.axes)]
        size = settings.box or self._inputs.extent
        if not takes_box(scan, self._inputs, settings):
            return None
        if size is None:
            raise UserError("Setting box is needed, since this model does not say how large its training scans were.")
        if settings.centre is None:
            raise UserError(
                f"The model works on a box of {' × '.join(f'{side:g}' for side in size)} mm, and {scan.name} is "
                "larger: set centre=R,A,S in mm, or region=whole."
            )
        centre = np.array(settings.centre)
        middle = order.index(scan.to_index(centre))
        if ((middle < -0.5) | (middle > shape - 0.5)).any():
            position = ", ".join(f"{coordinate:.0f}" for coordinate in centre)
            raise UserError(f"The box's centre, {position} mm, lies outside {scan.name}.")
        sides = np.minimum(np.ceil(size / spacing), shape).astype(int)
        return _box_around(middle, sides, shape)

    def _confidence(self, probabilities: Array) -> Array:
        """Reduce probabilities of shape (output, x, y, z) to the map that the setting `confidence` asks for.

        That is the probability of any structure, or the entropy -sum(p log p) over its largest possible value. Nested
        regions are each a yes or a no, so the largest of their probabilities or entropies is taken.
        """
        is_nested = bool(self._inputs.regions)
        if self._settings.confidence == "probability":
            return np.asarray(probabilities.max(0) if is_nested else 1 - probabilities[0])
        probabilities = probabilities.clip(0, 1)
        if is_nested:
            return np.asarray((entr(probabilities) + entr(1 - probabilities)).max(0) / np.log(2))
        return np.asarray(entr(probabilities).sum(0) / np.log(len(probabilities)))

    def _drop_small_parts(self, labels: Array) -> None:
        """Erase the small separate parts of each class, or of the outermost of nested regions."""
        all_values = tuple(self._inputs.labels)
        groups = [all_values] if self._inputs.regions else [(value,) for value in all_values]
        for values in groups:
            mask = np.isin(labels, values)
            labels[mask & ~without_small_components(mask, self._settings.min_component)] = 0


def _remarks_on_content(contrasts: tuple[str, ...], channels: list[Volume]) -> Iterator[Notice]:
    """Doubt each scan that is not what its channel takes. Where the channel does not say, only name what it is."""
    for contrast, scan in zip(contrasts, channels, strict=True):
        wanted = content_of_channel(contrast)
        if scan.content in (wanted, Content.MAGNITUDE):
            continue
        found = f"{scan.name} is {scan.content.in_words}"
        if wanted:
            yield Doubt(f"{found}, and the model needs {contrast}, so the labels may be wrong.")
        else:
            yield Notice(f"{found}: check that the model was trained on such scans.")


def _box_around(middle: Array, sides: Array, shape: Array) -> Region:
    """A box centred on an index, and moved as far as is needed to lie inside the scan."""
    # The extra thousandth keeps a rounding error from shifting the box by a voxel.
    centred = np.floor(middle - sides / 2 + 1.001).astype(int)
    start = np.clip(centred, 0, shape - sides)
    return tuple(map(slice, start.tolist(), (start + sides).tolist()))


def _millilitres(labels: Volume) -> dict[str, float]:
    """The volume of each structure, or nothing if the size of the voxels is not known."""
    if not labels.calibrated:
        return {}
    return {structure.name: round(structure.millilitres, 3) for structure in structures(labels)}


def _on_grid_of(scan: Volume, reference: Volume) -> Volume:
    if scan.same_grid(reference):
        return scan
    voxels = onto_grid(filled(scan.voxels), scan.affine, reference)
    if not voxels.any():
        raise UserError(
            f"{scan.name} and {reference.name} do not overlap in space, so they cannot be one case's contrasts."
        )
    return replace(scan, voxels=voxels, affine=reference.affine, header=reference.header)
