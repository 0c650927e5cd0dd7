"""Segmenting a case, tile by tile, onto the grid of one of its scans."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
from torch import nn

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Tiler
from mrigui.scans.case import Case
from mrigui.scans.labels import PENDING
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import CUBIC_MM_PER_ML, Array
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.boxes import box_in, finds_both_sides
from mrigui.tasks.segment.channels import by_channel
from mrigui.tasks.segment.doubting.certainty import Certainty
from mrigui.tasks.segment.doubting.doubts import Doubter
from mrigui.tasks.segment.doubting.edges import cut_off_values
from mrigui.tasks.segment.findings import OUTPUT, confidence_map, cut_off_doubt, volumes_found
from mrigui.tasks.segment.grid import WorkingGrid
from mrigui.tasks.segment.nnunet.preparation import doubts_on_import
from mrigui.tasks.segment.offer import Offer
from mrigui.tasks.segment.parts import drop_faint_parts, drop_small_parts
from mrigui.tasks.segment.preparation import prepare
from mrigui.tasks.segment.probabilities import for_inference, logit_tiles, probabilities_of
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.record.traits import traits_of
from mrigui.tasks.segment.settings import WHOLE_BRAIN, SegmentInference
from mrigui.tasks.segment.study import Study, plain_study, remarks_on_content

_NOTABLE_ML = 5


class SegmentPredictor:
    """Runs a segmentation network on one job at a time."""

    def __init__(self, network: nn.Module, inputs: Inputs, scope: Scope, settings: SegmentInference) -> None:
        self._network = for_inference(network)
        self._inputs = inputs
        self._scope = scope
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        inputs = self._inputs
        settings = self._settings
        tiler = Tiler.of(settings, control)
        self._network.to(tiler.device)
        scans = by_channel(inputs, case, settings.channels)
        yield from remarks_on_content(scans)
        if settings.mirror and not inputs.mirror_axes:
            yield Notice("This model was trained without flips, so mirror has no effect.")
        study = yield from self._study(scans, control)
        if finds_both_sides(study.reference, inputs, self._scope, settings):
            from mrigui.tasks.segment.heads.sides import BothSides

            yield from BothSides(self._network, inputs, self._scope, settings, tiler).predict(study, control)
        else:
            yield from self._labelled(study, tiler)

    def _study(self, scans: dict[str, Volume], control: Control) -> Generator[Status | Notice, None, Study]:
        if self._scope.site != WHOLE_BRAIN or self._settings.region == "whole":
            return (yield from plain_study(scans, self._settings.align, control))
        from mrigui.tasks.segment.heads.masking import masked_study

        return (yield from masked_study(scans, self._settings, control))

    def _labelled(self, study: Study, tiler: Tiler) -> Iterator[PredictionEvent]:
        inputs = self._inputs
        settings = self._settings
        reference = study.reference
        offer = Offer.of(inputs, study.channels)
        if missing := [contrast for contrast in inputs.contrasts if contrast not in study.channels]:
            yield Doubt(_without(missing, offer))
        yield from doubts_on_import(reference, inputs)
        box = box_in(reference, inputs, settings)
        images, grid = prepare(study.arrays(inputs.contrasts), reference, inputs, box)

        result = reference.derive(np.zeros(reference.shape, np.uint16), OUTPUT, Kind.LABELS)
        result = replace(result, labels=offer.labels)
        labels = grid.order.view(result.voxels)
        labels[grid.box] = PENDING
        # Lesions are judged by their probability, whether or not the user wants that map.
        kinds = {settings.confidence, "probability" if self._scope.finds_lesions else "none"} - {"none"}
        maps = {kind: np.zeros(reference.shape, np.float32) for kind in kinds}
        yield OutputBegan(OUTPUT, result, devices.describe(tiler.device))

        def locate(world: Array) -> Array:
            return np.asarray((grid.order.index(reference.to_index(world)) - grid.corner) / grid.step)

        certainty = Certainty()

        def activated(logits: Array) -> Array:
            values = probabilities_of(logits, inputs)
            values[offer.blind_outputs] = 0
            certainty.add(values if inputs.regions else values[1:])
            return values

        for part, logits, progress in logit_tiles(self._network, images, inputs, tiler, settings.mirror, locate):
            if inputs.nnunet:  # it interpolates the logits, which gives slightly other outlines
                region, resampled = grid.back(part, logits)
                probabilities = activated(resampled)
            else:
                region, probabilities = grid.back(part, activated(logits))
            is_open = True if study.mask is None else grid.order.view(study.mask)[region]
            labels[region] = inputs.to_labels(probabilities) * is_open
            for kind, voxels in maps.items():
                grid.order.view(voxels)[region] = confidence_map(probabilities, inputs, kind) * is_open
            yield TileDone(OUTPUT, grid.order.stored_region(region), 0, progress)
        yield from self._cleaned(result.voxels, maps["probability"] if self._scope.finds_lesions else None, study)
        cut_off = yield from self._judged(study, offer, grid, labels, certainty)

        outputs = {OUTPUT: result}
        if settings.confidence != "none":
            outputs[settings.confidence] = reference.derive(maps[settings.confidence], settings.confidence, Kind.MAP)
        found = {
            "channels": {contrast: scan.name for contrast, scan in study.channels.items()},
            **volumes_found(result, cut_off),
            **study.found,
        }
        if offer.regions:
            found["regions"] = offer.regions
        if inputs.takes_fewer:
            found["unavailable"] = offer.unavailable
        yield Result(outputs, found, study.channels, grid.order.stored_region(box) if box else None)

    def _judged(
        self, study: Study, offer: Offer, grid: WorkingGrid, labels: Array, certainty: Certainty
    ) -> Generator[Doubt, None, list[str]]:
        """Yield the doubts on finished labels, which are in working order. Return the names of those that are cut."""
        inputs = self._inputs
        spacing = study.reference.spacing[list(grid.order.axes)]
        cut_values = cut_off_values(labels, grid.order.view(study.reference.voxels), grid.box, spacing)
        cut_off = [offer.labels[value] for value in cut_values]
        if cut_off:
            yield Doubt(cut_off_doubt(cut_off))
        scans = [study.acquired.get(contrast) for contrast in inputs.contrasts]
        cropped = [grid.order.view(array)[grid.box] for array in study.arrays(inputs.contrasts)]
        traits = traits_of(scans, cropped, labels[grid.box], spacing)
        unmeasured = [*inputs.structures_with(cut_values), *offer.unavailable]
        yield from map(Doubt, Doubter(inputs, self._scope).doubts(traits, certainty, unmeasured))
        return cut_off

    def _cleaned(self, labels: Array, probability: Array | None, study: Study) -> Iterator[Doubt]:
        """Erase small parts and, given the `probability` of a lesion, faint ones. Say if those were large."""
        voxel_millilitres = study.reference.spacing.prod() / CUBIC_MM_PER_ML
        least_voxels = self._scope.smallest_part / voxel_millilitres
        drop_small_parts(labels, self._inputs, self._settings.min_component, least_voxels)
        if probability is None:
            return
        has_all_contrasts = len(study.channels) == len(self._inputs.contrasts)
        faint = drop_faint_parts(labels, probability, voxel_millilitres, has_all_contrasts)
        if faint > _NOTABLE_ML:
            yield Doubt(
                f"{faint:.0f} mL looked faintly abnormal to the model, and is not labelled: "
                "set confidence=probability to see where."
            )


def _without(missing: list[str], offer: Offer) -> str:
    """Say what is lost with the missing contrasts."""
    lost = f" These are not given: {', '.join(offer.unavailable)}." if offer.unavailable else ""
    names = " or ".join(missing)
    return f"There is no {names} scan, so the outline is less sure, and what is not labelled is not ruled out.{lost}"
