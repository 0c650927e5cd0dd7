"""Judging a head's labels against the model's atlas, and by the network's own confidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import nibabel as nib
import numpy as np
import scipy
import torch

from mrigui.engine.events import Doubt, Notice
from mrigui.networks.labeller import Labeller
from mrigui.scans.content import Intake
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.freesurfer import NAMES
from mrigui.scans.intensity import nonzero_box
from mrigui.scans.measures.overlap import dice
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.atlas import VOXEL_MM, Atlas
from mrigui.tasks.brain.classes import BRAIN, NUMBERS, VENTRICLES, Class
from mrigui.tasks.brain.labelling.coverage import Coverage
from mrigui.tasks.brain.labelling.placing import Placed
from mrigui.tasks.brain.labelling.view import View

INTAKE = Intake("labelling a brain")
_LEARNT_CONTRASTS = (None, "T1", "T1c", "T2", "FLAIR")
_THICK_MM = 2.5
_THICKEST_MM = 8.5
_DEEP = (Class.THALAMUS, Class.CAUDATE, Class.PUTAMEN, Class.HIPPOCAMPUS, Class.BRAIN_STEM)
_MISPLACEMENT_MM = (3.3, 4.4, 4.4)
_LEAST_STEADINESS = 0.62
_LEAST_CONFIDENCE = 0.70
_MOST_MISSING = 0.08
_SIZE_LIMITS = (0.72, 1.3)
"""A head's size along any axis, beside a usual one."""
_VOLUME_LIMITS = (0.45, 1.8)
"""A structure's volume, beside the atlas's for a head of that size."""
_LEAST_JUDGED_ML = 3.0
_MOST_LESION_SHARE = 0.125
_THICKEST_LESION_MM = 16.0
_MASS_SAMPLE_MM = 1.0


@dataclass(frozen=True)
class Fit:
    """How well a head's labels suit the model."""

    steadiness: float
    """The deep structures' mean Dice between the labels, and those that are made with the atlas misplaced.

    Shown the atlas, the network will draw a brain on almost anything. But such labels follow the atlas when that is
    moved, and labels of what is really there stay.
    """
    confidence: float
    """The network's mean probability for the labels that it gave to the brain."""

    @classmethod
    def of(cls, placed: Placed, network: Labeller, atlas: Atlas, coverage: Coverage) -> "Fit":
        """Label a head's coarse points again, with the atlas out of place."""
        misplaced = nib.affines.from_matvec(np.eye(3), _MISPLACEMENT_MM) @ placed.to_atlas
        view = View(network, placed.signal, misplaced, atlas)
        probabilities, classes = placed.evidence.probabilities.max(-1)
        in_brain = torch.isin(classes, torch.tensor(BRAIN))
        positions = placed.evidence.positions[in_brain].to(placed.signal.voxels.device)
        before = classes[in_brain].numpy()
        after = view.guess(positions).probabilities.argmax(-1).cpu().numpy()
        scanned = [each for each in _DEEP if coverage.missing[NUMBERS[each][0]] < 0.5]
        dices = np.nan_to_num([dice(before == each, after == each) for each in scanned])
        return cls(float(dices.sum() / max(len(dices), 1)), float(probabilities[in_brain].mean()))


def remarks_on_scan(scan: Volume) -> Iterator[Notice]:
    """Compare what a scan's header says with what the model learnt from."""
    if doubt := INTAKE.doubt(scan):
        yield Doubt(doubt)
    elif contrast_of(scan) not in _LEARNT_CONTRASTS:
        yield Doubt(f"{scan.name} is {contrast_of(scan)}, and the model learnt only T1, T2 and FLAIR.")
    if not scan.calibrated or not scan.oriented:
        yield Doubt(f"{scan.name} does not say how the patient lay, so left and right may be swapped.")
    thickness = scan.spacing.max()
    if thickness > _THICKEST_MM or np.median(scan.spacing) > _THICK_MM:
        yield Doubt(f"The voxels of {scan.name} are coarser than any that the model learnt from ({scan.describe()}).")
    elif thickness > _THICK_MM:
        yield Notice(
            f"The slices of {scan.name} are {thickness:.2g} mm apart, so the volumes of small parts are rough."
        )


def remarks_on_fit(name: str, fit: Fit, to_atlas: Array, coverage: Coverage) -> Iterator[Notice]:
    """Doubt a scan that does not look like a whole head."""
    if fit.steadiness < _LEAST_STEADINESS:
        yield Doubt(
            f"{name} does not show a brain's deep structures where they belong, so the labels may be wrong. "
            "It may show other anatomy or a large lesion, or its orientation may be wrong."
        )
    elif fit.confidence < _LEAST_CONFIDENCE:
        yield Doubt(f"The model is unsure of its labels for {name}: the contrast or the quality is unfamiliar to it.")
    sizes = VOXEL_MM / np.linalg.svd(to_atlas[:3, :3], compute_uv=False)
    if sizes.min() < _SIZE_LIMITS[0] or sizes.max() > _SIZE_LIMITS[1]:
        yield Doubt(f"The head in {name} is not of an adult's size and shape: check the voxel size.")
    if coverage.of_brain > _MOST_MISSING:
        yield Doubt(f"About {coverage.of_brain:.0%} of the brain is missing from {name}, so the labels may be wrong.")


def remarks_on_volumes(
    millilitres: dict[int, float], to_atlas: Array, atlas: Atlas, cut_off: list[int]
) -> Iterator[Notice]:
    """Doubt volumes that no head is likely to have. Ventricles may have any size."""
    head_size = 1 / abs(np.linalg.det(to_atlas[:3, :3]))
    odd = []
    for each in BRAIN:
        numbers = set(NUMBERS[each])
        expected = head_size * atlas.millilitres([each]) / len(numbers)
        if each in VENTRICLES or expected < _LEAST_JUDGED_ML:
            continue
        for number in sorted(numbers - set(cut_off)):
            if not _VOLUME_LIMITS[0] < millilitres[number] / expected < _VOLUME_LIMITS[1]:
                odd.append(NAMES[number])
    if odd:
        yield Doubt(f"These volumes are far from any that the model learnt, so check the outlines: {', '.join(odd)}.")
    white_matter = sum(millilitres[number] for number in NUMBERS[Class.WHITE_MATTER])
    if millilitres[NUMBERS[Class.LESION][0]] > _MOST_LESION_SHARE * white_matter:
        yield Doubt("Few heads that the model learnt from have so much lesion, so check the outlines.")


def remarks_on_masses(numbers: Array, spacing: Array) -> Iterator[Notice]:
    """Doubt a head with a lesion that is a solid mass. The model learnt from those of MS, which are small or flat."""
    is_lesion = numbers == NUMBERS[Class.LESION][0]
    if not is_lesion.any():
        return
    steps = np.maximum(np.rint(_MASS_SAMPLE_MM / spacing), 1).astype(int)
    sample = is_lesion[nonzero_box(is_lesion)][:: steps[0], :: steps[1], :: steps[2]]
    thickness = 2 * scipy.ndimage.distance_transform_edt(np.pad(sample, 1), spacing * steps).max()
    if thickness > _THICKEST_LESION_MM:
        yield Doubt(
            f"One lesion is about {thickness:.0f} mm thick. The model has not learnt tumours or strokes, so the "
            "labels in and around it may be wrong."
        )
