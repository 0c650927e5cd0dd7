"""Labelling a whole head, block by block, onto the grid of its scan."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.networks.labeller import Labeller
from mrigui.scans.case import Case
from mrigui.scans.freesurfer import NAMES
from mrigui.scans.labels import PENDING
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.alignment import likeness
from mrigui.tasks.brain.atlas import Atlas, priors_at
from mrigui.tasks.brain.classes import BRAIN, NUMBERS, Class
from mrigui.tasks.brain.labelling import doubts
from mrigui.tasks.brain.labelling.coverage import Coverage, coverage_of, reaching_the_edge
from mrigui.tasks.brain.labelling.placing import Placed, place
from mrigui.tasks.brain.labelling.signal import transformed
from mrigui.tasks.brain.labelling.tidying import tidy
from mrigui.tasks.brain.labelling.view import View
from mrigui.tasks.brain.labelling.voxels import LesionRule, LesionSource, VoxelLabeller
from mrigui.tasks.brain.settings import BrainInference

OUTPUT = "labels"
_LESION = NUMBERS[Class.LESION][0]
_FLUID = NUMBERS[Class.FLUID][0]
_FLAIR_THRESHOLD = 0.5
_OTHER_THRESHOLD = 0.9
"""In T1 and T2, a voxel that is part fluid looks like a lesion."""
_LEAST_LIKENESS = 0.3
_MOST_MISSING_FOR_ESTIMATE = 0.1


class BrainPredictor:
    """Runs a brain model on one job at a time: a scan for the anatomy, and perhaps another for the lesions."""

    def __init__(self, network: Labeller, atlas: Atlas, settings: BrainInference) -> None:
        self._device = devices.choose_device(settings.device)
        self._network = network.to(self._device).requires_grad_(False)
        self._atlas = atlas
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        scan = case.volumes[0]
        lesion_scan = case.volumes[-1]
        placed, view, coverage = yield from self._looked_at(scan, control)
        cut_off = coverage.cut_off
        lesions = None
        lesion_placed = placed
        if lesion_scan is not scan:
            lesion_placed, lesion_view, lesion_coverage = yield from self._looked_at(lesion_scan, control)
            lesions = yield from _lesion_source(lesion_scan, lesion_view, scan, placed, self._atlas)
            cut_off = [*cut_off, _LESION] if _LESION in lesion_coverage.cut_off else cut_off
        has_flair = lesion_placed.family == "FLAIR"
        threshold = self._settings.lesion_threshold or (_FLAIR_THRESHOLD if has_flair else _OTHER_THRESHOLD)
        if not has_flair:
            yield Notice("With no FLAIR scan, many lesions are missed, and small ones may be false.")

        labels = replace(scan.derive(np.zeros(scan.shape, np.uint16), OUTPUT, Kind.LABELS), labels=NAMES)
        labeller = VoxelLabeller(scan, view, LesionRule(threshold, self._settings.lesion_certainty), lesions)
        labels.voxels[labeller.box] = PENDING
        yield OutputBegan(OUTPUT, labels, devices.describe(self._device))
        for block, progress in labeller.blocks(control):
            labels.voxels[block] = labeller.numbers_in(block)
            yield TileDone(OUTPUT, block, 0, progress)
        tidy(labels.voxels, scan.spacing, labeller.is_sure_lesion)
        cut_off = sorted({*cut_off, *reaching_the_edge(labels.voxels, scan, coverage.is_stripped)})

        millilitres = {structure.value: structure.millilitres for structure in structures(labels)}
        if scan.calibrated:
            yield from doubts.remarks_on_volumes(millilitres, placed.to_atlas, self._atlas, cut_off)
            yield from doubts.remarks_on_masses(labels.voxels, scan.spacing)
        if lost := [NAMES[number] for number in cut_off if number != _FLUID]:
            yield Notice(f"These are cut off by the edge of the scan, and get no volume: {', '.join(lost)}.")
        found: dict[str, object] = {
            "channels": {"anatomy": scan.name, "lesions": lesion_scan.name},
            "cut_off": [NAMES[number] for number in cut_off],
            "midplane": (placed.to_atlas[0] / np.linalg.norm(placed.to_atlas[0, :3])).round(5).tolist(),
            "to_atlas": placed.to_atlas.round(5).tolist(),
        }
        if scan.calibrated:
            whole = {NAMES[number]: round(size, 3) for number, size in millilitres.items() if number not in cut_off}
            found |= {"millilitres": whole, **self._intracranial(millilitres, placed.to_atlas, coverage)}
        yield Result({OUTPUT: labels}, found)

    def _looked_at(
        self, scan: Volume, control: Control
    ) -> Generator[Status | Notice, None, tuple[Placed, View, Coverage]]:
        """Place a scan, show it to the network, and yield what is doubtful about it."""
        yield from doubts.remarks_on_scan(scan)
        yield Status(f"Finding the brain in {scan.name}")
        placed = place(scan, self._network, self._atlas, self._device, control)
        view = View(self._network, placed.signal, placed.to_atlas, self._atlas, self._settings.mirror)
        control.check()
        coverage = coverage_of(placed, self._atlas)
        fit = doubts.Fit.of(placed, self._network, self._atlas, coverage)
        yield from doubts.remarks_on_fit(scan.name, fit, placed.to_atlas, coverage)
        return placed, view, coverage

    def _intracranial(self, millilitres: dict[int, float], to_atlas: Array, coverage: Coverage) -> dict[str, object]:
        """The volume inside the skull, with how it was found, or nothing if too much of the head is missing."""
        if coverage.of_brain > _MOST_MISSING_FOR_ESTIMATE:
            return {}
        if coverage.is_stripped:
            size = self._atlas.millilitres([*BRAIN, Class.FLUID]) / abs(np.linalg.det(to_atlas[:3, :3]))
            method = "estimated from the brain's outline, since the skull is removed"
        else:
            size = sum(part / (1 - min(coverage.missing[number], 0.5)) for number, part in millilitres.items())
            method = "counted, with an allowance for what is cut off" if coverage.cut_off else "counted"
        return {"intracranial_ml": round(float(size), 1), "intracranial_method": method}


def _lesion_source(
    lesion_scan: Volume, view: View, scan: Volume, placed: Placed, atlas: Atlas
) -> Generator[Status | Notice, None, LesionSource]:
    """Align the scan for lesions with the one for anatomy, and doubt the two if they then show different brains."""
    from mrigui.scans.geometry.registration import aligned_affine

    yield Status(f"Aligning {lesion_scan.name}")
    start = _rigid(np.linalg.inv(placed.to_atlas) @ view.to_atlas, placed.to_atlas) @ lesion_scan.affine
    to_its_world = lesion_scan.affine @ np.linalg.inv(aligned_affine(replace(lesion_scan, affine=start), scan))
    there = transformed(to_its_world, placed.evidence.positions).to(view.signal.voxels.device)
    is_held = view.signal.holds(there)
    theirs = view.guess(there[is_held]).probabilities.cpu()
    positions, ours = (part[is_held.cpu()] for part in placed.evidence)
    priors = priors_at(atlas.probabilities, transformed(placed.to_atlas, positions))
    if likeness(ours, theirs, priors) < _LEAST_LIKENESS:
        yield Doubt(
            f"{lesion_scan.name} and {scan.name} do not show the same anatomy once aligned, so the lesions may be "
            "misplaced. Check that they are of one person."
        )
    return LesionSource(view, to_its_world)


def _rigid(matrix: Array, to_atlas: Array) -> Array:
    """The turn and shift that is nearest to a matrix, and agrees with it at the atlas's origin."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    target = np.linalg.inv(to_atlas)[:3, 3]
    source = np.linalg.solve(matrix[:3, :3], target - matrix[:3, 3])
    rigid = np.eye(4)
    rigid[:3, :3] = left @ right
    rigid[:3, 3] = target - rigid[:3, :3] @ source
    return rigid
