"""Labelling a structure on both sides of a head, with a model that learnt from crops around one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy
from nibabel.affines import apply_affine, from_matvec
from torch import nn

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Tiler, assembled
from mrigui.errors import UserError
from mrigui.scans.freesurfer import STRUCTURES
from mrigui.scans.intensity import filled_part, nonzero_box
from mrigui.scans.labels import without_small_components
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.brain.finding import FoundBrain
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.doubting.certainty import Certainty
from mrigui.tasks.segment.doubting.doubts import Doubter
from mrigui.tasks.segment.doubting.edges import cut_off_values
from mrigui.tasks.segment.findings import OUTPUT, confidence_map, cut_off_doubt, volumes_found
from mrigui.tasks.segment.heads.finding import brain_in
from mrigui.tasks.segment.preparation import prepare
from mrigui.tasks.segment.probabilities import probability_tiles
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.record.traits import traits_of
from mrigui.tasks.segment.settings import SegmentInference
from mrigui.tasks.segment.study import Study

_SIDES = ("left", "right")
_ROOM = 1.1
"""A box is this many times as wide as the typical training crop, so that a large structure fits."""
_CENTRING_ROUNDS = 2
_LEAST_PART = 0.2
"""A separate part under this share of the largest belongs to a neighbour."""


@dataclass(frozen=True)
class _Box:
    """A box in the head, upright, with what the network makes of it."""

    channels: list[Volume]
    probabilities: Array
    labels: Array


class BothSides:
    """Finds a model's structure through the brain model, and runs the model in an upright box on each side."""

    def __init__(
        self, network: nn.Module, inputs: Inputs, scope: Scope, settings: SegmentInference, tiler: Tiler
    ) -> None:
        self._network = network
        self._inputs = inputs
        self._scope = scope
        self._settings = settings
        self._tiler = tiler
        self._structure = next(entry for entry in STRUCTURES if entry.name.lower() == scope.paired_structure)

    def predict(self, study: Study, control: Control) -> Iterator[PredictionEvent]:
        """The left side keeps the model's label values, and the right side's follow them."""
        reference = study.reference
        brain = yield from brain_in(reference, control, self._settings.device)
        offsets = (0, max(self._inputs.labels))
        names = {
            value + offset: f"{side} {name.lower() if name.istitle() else name}"
            for side, offset in zip(_SIDES, offsets, strict=True)
            for value, name in self._inputs.labels.items()
        }
        result = replace(reference.derive(np.zeros(reference.shape, np.uint16), OUTPUT, Kind.LABELS), labels=names)
        outputs = {OUTPUT: result}
        kind = self._settings.confidence
        if kind != "none":
            outputs[kind] = reference.derive(np.zeros(reference.shape, np.float32), kind, Kind.MAP)
        yield OutputBegan(OUTPUT, result, devices.describe(self._tiler.device))

        cut_values = []
        sides_by_doubt: dict[str, list[str]] = {}
        scanned = nonzero_box(reference.voxels)
        cut_numbers = cut_off_values(brain.labels.voxels, reference.voxels, scanned, reference.spacing)
        numbers = (self._structure.left, self._structure.right)
        for done, (side, number, offset) in enumerate(zip(_SIDES, numbers, offsets, strict=True), 1):
            box = self._centred_box(study, brain, number, side)
            region = self._paint(box, offset, outputs)
            yield TileDone(OUTPUT, region, 0, done / len(_SIDES))
            cut_here = self._cut_off(box, number in cut_numbers)
            cut_values += [value + offset for value in cut_here]
            for doubt in self._doubts(box, study, cut_here):
                sides_by_doubt.setdefault(doubt, []).append(side)
        for doubt, sides in sides_by_doubt.items():
            yield Doubt(doubt if len(sides) == len(_SIDES) else f"On the {sides[0]}: {doubt}")
        cut_off = [names[value] for value in cut_values]
        if cut_off:
            yield Doubt(cut_off_doubt(cut_off))
        found = {
            "channels": {contrast: scan.name for contrast, scan in study.channels.items()},
            **volumes_found(result, cut_off),
            "midplane": list(brain.midplane),
        }
        yield Result(outputs, found, study.channels)

    def _centred_box(self, study: Study, brain: FoundBrain, number: int, side: str) -> _Box:
        """Label a box around the brain model's structure, then centre it on those labels, as training crops are."""
        indices = np.argwhere(brain.labels.voxels == number)
        if not len(indices):
            raise UserError(
                f"No {side} {self._scope.paired_structure} was found in {study.reference.name}: if the scan shows "
                "one, set centre=R,A,S in mm to its middle."
            )
        axes = _upright_axes(brain.to_atlas)
        box = self._box_at(study, _middle(brain.labels.to_world(indices), axes), axes)
        for _ in range(_CENTRING_ROUNDS):
            if box.labels.any():
                positions = box.channels[0].to_world(np.argwhere(box.labels))
                box = self._box_at(study, _middle(positions, axes), axes)
        return box

    def _box_at(self, study: Study, centre: Array, axes: Array) -> _Box:
        inputs = self._inputs
        assert inputs.extent, "only a model that knows the size of its crops takes a box"
        spacing = inputs.spacing or (1.0, 1.0, 1.0)
        shape = np.rint(_ROOM * np.divide(inputs.extent, spacing)).astype(int)
        steps = axes * spacing
        affine = from_matvec(steps, centre - steps @ (shape - 1) / 2)
        channels = [_cut_out(array, study.reference, affine, shape) for array in study.arrays(inputs.contrasts)]
        upright = Volume(channels[0], np.diag([*spacing, 1]))
        whole = tuple(slice(0, size) for size in shape.tolist())
        images, _ = prepare(channels, upright, inputs, whole)
        tiles = probability_tiles(self._network, images, inputs, self._tiler, mirror=True)
        probabilities = assembled(tiles, (inputs.outputs, *upright.shape))
        labels = inputs.to_labels(probabilities)
        labels *= without_small_components(labels > 0, _LEAST_PART)
        return _Box([Volume(channel, affine) for channel in channels], probabilities, labels)

    def _paint(self, box: _Box, offset: int, outputs: dict[str, Volume]) -> Region:
        """Write a box's labels and confidence into the outputs, and return the region that it covers."""
        result = outputs[OUTPUT]
        grid = box.channels[0]
        region = _region_around(grid.affine, np.array(grid.shape), result)
        in_box = np.moveaxis(grid.to_index(result.to_world(np.moveaxis(np.mgrid[region], 0, -1))), -1, 0)
        probabilities = np.stack([_sampled(each, in_box, "nearest") for each in box.probabilities])
        is_near_structure = _sampled((box.labels > 0).astype(np.float32), in_box, "constant") > 0
        labels = self._inputs.to_labels(probabilities) * is_near_structure
        result.voxels[region][labels > 0] = labels[labels > 0] + offset
        kind = self._settings.confidence
        if kind in outputs:
            is_in_box = _sampled(np.ones(grid.shape, np.float32), in_box, "constant") > 0
            confidence = outputs[kind].voxels[region]
            np.maximum(confidence, confidence_map(probabilities, self._inputs, kind) * is_in_box, out=confidence)
        return region

    def _cut_off(self, box: _Box, is_cut_by_scan: bool) -> list[int]:
        """Which of the model's labels are cut on one side. Of a part of a structure, it cannot tell any label well."""
        if is_cut_by_scan:
            return list(self._inputs.labels)
        grid = box.channels[0]
        whole = tuple(slice(0, size) for size in grid.shape)
        return cut_off_values(box.labels, grid.voxels, whole, grid.spacing)

    def _doubts(self, box: _Box, study: Study, cut_values: list[int]) -> list[str]:
        inputs = self._inputs
        certainty = Certainty()
        certainty.add(box.probabilities if inputs.regions else box.probabilities[1:])
        scans = [study.acquired.get(contrast) for contrast in inputs.contrasts]
        traits = traits_of(scans, [channel.voxels for channel in box.channels], box.labels, box.channels[0].spacing)
        return Doubter(inputs, self._scope).doubts(traits, certainty, inputs.structures_with(cut_values))


def _upright_axes(to_atlas: Array) -> Array:
    """The atlas's R, A and S in the scan's space, as columns: the rotation that is nearest to the inverse matrix."""
    left, _, right = np.linalg.svd(to_atlas[:3, :3])
    return np.asarray((left @ right).T)


def _middle(positions: Array, axes: Array) -> Array:
    """The centre of the upright box around positions, apart from the outermost few."""
    ends = np.percentile(positions @ axes, (1, 99), axis=0)
    return np.asarray(axes @ ends.mean(0))


def _region_around(affine: Array, shape: Array, scan: Volume) -> Region:
    """The part of a scan that holds another grid, with a voxel to spare."""
    corners = scan.to_index(apply_affine(affine, list(itertools.product(*((0, size - 1) for size in shape)))))
    start = np.clip(np.floor(corners.min(0)) - 1, 0, np.subtract(scan.shape, 1)).astype(int)
    stop = np.clip(np.ceil(corners.max(0)) + 2, start + 1, scan.shape).astype(int)
    return tuple(map(slice, start.tolist(), stop.tolist()))


def _cut_out(voxels: Array, scan: Volume, affine: Array, shape: Array) -> Array:
    """Resample voxels of a scan's grid onto a box, with zeros beyond the scan. Cubic splines keep thin lines sharp."""
    region = _region_around(affine, shape, scan)
    mapping = np.linalg.inv(scan.affine) @ affine
    mapping[:3, 3] -= [part.start for part in region]
    part = filled_part(voxels, region)
    resampled = scipy.ndimage.affine_transform(part, mapping, output_shape=tuple(shape), order=3, mode="nearest")
    is_measured = scipy.ndimage.affine_transform(part != 0, mapping, output_shape=tuple(shape), order=0)
    return np.asarray(resampled * is_measured)


def _sampled(values: Array, indices: Array, beyond: str) -> Array:
    return np.asarray(scipy.ndimage.map_coordinates(values, indices, order=1, mode=beyond))
