"""Reading a training folder: label maps, and perhaps lesion shapes and real scans."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import nibabel as nib
import numpy as np
import scipy
import torch

from mrigui.engine.events import PictureRow
from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.errors import UserError
from mrigui.scans.datasets.scan_sets import ScanSet, for_training
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.datasets.splitting import refuse_folds, split_by_subject, subject_of
from mrigui.scans.intensity import nonzero_box
from mrigui.scans.opening import Progress
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.alignment import LANDMARK_NUMBERS, Evidence, by_landmarks, refined
from mrigui.tasks.brain.atlas import Atlas
from mrigui.tasks.brain.classes import (
    CLASS_COUNT,
    CLASS_OF_NUMBER,
    IGNORED,
    UNKNOWN_NUMBER,
    WHITE_MATTER_OF_NO_SIDE,
    Class,
)
from mrigui.tasks.brain.intensities import family_of
from mrigui.tasks.brain.labelling.shading import evened
from mrigui.tasks.brain.labelling.signal import Signal
from mrigui.tasks.brain.pictures import head_picture
from mrigui.tasks.brain.reading import Labelled, label_maps_in, labelled_scans_in
from mrigui.tasks.brain.settings import BrainTraining

_EVIDENCE_POINTS = 8000
_SHADING_POINTS = 40_000
_LESION_POINTS = 500
_THINNEST_LESION_MM = 3.0
_LEAST_LANDMARK_MM3 = 100
_MOST_HIDDEN_LANDMARKS = 6


@dataclass(frozen=True)
class Head:
    """One label map, with the scan that it belongs to if that is known."""

    name: str
    detail: str
    subject: str
    signatures: tuple[str, ...]
    numbers: Array
    """FreeSurfer's number at each voxel."""
    affine: Array
    to_atlas: Array
    """The matrix from its world to the atlas's space."""
    scan: Array | None = None
    """On the same grid, scaled as the network takes it."""

    @cached_property
    def family(self) -> str | None:
        """Whether its scan is T1, T2 or FLAIR, if it has one."""
        return None if self.scan is None else family_of(self.scan, CLASS_OF_NUMBER[self.numbers])

    @cached_property
    def lesion_positions(self) -> Array:
        """The places (count, 3) of its own lesions' voxels, in the atlas's space."""
        indices = np.argwhere(CLASS_OF_NUMBER[self.numbers] == Class.LESION)
        return np.asarray(nib.affines.apply_affine(self.to_atlas @ self.affine, indices))

    @property
    def to_index(self) -> Array:
        """The matrix from the atlas's space to its indices."""
        return np.asarray(np.linalg.inv(self.to_atlas @ self.affine))

    def picture(self) -> PictureRow:
        """A slice of its labels, on its scan if it has one."""
        return {"Labels": head_picture(self.numbers, self.affine, self.scan)}


@dataclass(frozen=True)
class LesionShape:
    """One person's lesions, as a mask in MNI space."""

    mask: Array
    to_index: Array
    positions: Array
    """Some places (count, 3) inside the lesions."""


@dataclass(frozen=True)
class BrainData:
    """A data set that is ready to train on."""

    report: DataReport
    training: list[Head]
    validation: list[Head]
    lesion_shapes: list[LesionShape]
    atlas: Atlas


def load_data(source: DataSource, settings: BrainTraining, progress: Progress) -> BrainData:
    """Read, split and align a data set. A model that is fine-tuned keeps its atlas."""
    reader = _Reader(settings, progress)
    sets = for_training(source.folder, source.validation)
    scans = reader.real_scans(sets.training)
    maps = reader.label_maps(sets.training, scans) or [replace(head, scan=None) for head in scans]
    if not maps:
        cause = f": {reader.problems[-1]}" if reader.problems else "."
        raise UserError(f"{source.folder} holds no label map to train on{cause}")
    if sets.validation:
        refuse_folds(settings.chosen_fold)
        training = maps + scans
        held_out = reader.real_scans(sets.validation)
        validation = reader.label_maps(sets.validation, held_out) + held_out
        notes: list[str] = []
    else:
        # Each kind is split by itself, so that validation has both, unless the same people are in the two.
        are_same_people = {head.subject for head in maps} & {head.subject for head in scans}
        kinds = [maps + scans] if are_same_people or not scans else [maps, scans]
        splits = [
            split_by_subject(kind, None, settings.validation_share, settings.seed, fold=settings.chosen_fold)
            for kind in kinds
        ]
        training = [head for split in splits for head in split.training]
        validation = [head for split in splits for head in split.validation]
        notes = [] if validation else splits[0].notes

    progress("Aligning the heads")
    atlas = Atlas.of(source.start.metadata.blueprint) if source.start else _atlas_of(training)
    training = [_aligned(head, atlas) for head in training]
    validation = [_aligned(head, atlas) for head in validation]
    shapes = reader.lesion_shapes(sets.training)
    if not shapes:
        notes.append("There is no lesion_shapes folder, so only the lesions in the label maps are learnt.")
    report = DataReport(
        layout="Label maps, from which scans are drawn" + (", and real scans" if scans else ""),
        cases=summaries(training, validation),
        problems=tuple(reader.problems),
        notes=(*sets.notes, *notes),
        preview=maps[0].picture(),
        unused=_unused_settings(bool(scans), bool(shapes)),
    )
    return BrainData(report, training, validation or training, shapes, atlas)


def _unused_settings(has_scans: bool, has_shapes: bool) -> dict[str, str]:
    unused = {}
    if not has_scans:
        unused["real_share"] = "the data has no real scans"
    if not has_shapes:
        unused["lesion_share"] = "the data has no lesion shapes"
    return unused


def _atlas_of(heads: list[Head]) -> Atlas:
    """Average the label maps, align them to that mean, and average them again."""

    def mean_of(maps: list[Head]) -> Atlas:
        return Atlas.mean_of((CLASS_OF_NUMBER[head.numbers], head.to_index) for head in maps)

    maps = [head for head in heads if head.scan is None] or heads
    rough = mean_of(maps)
    return mean_of([_aligned(head, rough) for head in maps])


def _aligned(head: Head, atlas: Atlas) -> Head:
    """A head that is placed in the atlas the way a scan will be: by the likelihood of its labels."""
    evidence = _evidence_in(head.numbers, head.affine, _EVIDENCE_POINTS)
    return replace(head, to_atlas=refined(evidence, atlas.probabilities, head.to_atlas))


def _evidence_in(numbers: Array, affine: Array, count: int) -> Evidence:
    """The known labels among so many random voxels of the brain's box."""
    classes = CLASS_OF_NUMBER[numbers]
    box = nonzero_box(classes > Class.BACKGROUND, margin=4)
    low = [part.start for part in box]
    high = [part.stop for part in box]
    indices = np.random.default_rng(0).integers(low, high, (count, 3))
    indices = indices[classes[tuple(indices.T)] != IGNORED]
    positions = torch.from_numpy(nib.affines.apply_affine(affine, indices)).float()
    one_hot = torch.eye(CLASS_COUNT)[classes[tuple(indices.T)].astype(int)]
    return Evidence(positions, one_hot)


class _Reader:
    """Reads the parts of a training folder, and notes why any file is left out."""

    def __init__(self, settings: BrainTraining, progress: Progress) -> None:
        self._subject_pattern = settings.subject_pattern or ""
        self._progress = progress
        self.problems: list[str] = []

    def label_maps(self, folder: ScanSet, scans: list[Head]) -> list[Head]:
        """The label maps that belong to none of its real `scans`."""
        maps_folder = folder.part("labelmaps")
        if not maps_folder and (scans or (folder.part("images") and folder.part("labels"))):
            return []
        return self._heads(label_maps_in(maps_folder or folder, self._progress))

    def real_scans(self, folder: ScanSet) -> list[Head]:
        return self._heads(labelled_scans_in(folder, self._progress))

    def lesion_shapes(self, folder: ScanSet) -> list[LesionShape]:
        shapes_folder = folder.part("lesion_shapes")
        masks = self._usable(label_maps_in(shapes_folder, self._progress)) if shapes_folder else ()
        return [_lesion_shape(mask.labels) for mask in masks if mask.labels.voxels.any()]

    def _heads(self, files: Iterable[Labelled | str]) -> list[Head]:
        heads = []
        for found in self._usable(files):
            if missing := _missing_landmarks(found):
                lacks = f"it lacks {', '.join(map(str, missing))}"
                self.problems.append(f"{found.entry.paths[0]} is not a whole brain in FreeSurfer's numbers: {lacks}.")
            else:
                heads.append(self._head(found))
        return heads

    def _head(self, found: Labelled) -> Head:
        entry, labels, scan = found
        numbers = np.ascontiguousarray(labels.voxels) if scan else _without_thin_lesions(labels)
        head = Head(
            name=entry.name,
            detail=f"real scan, {labels.describe()}" if scan else labels.describe(),
            subject=subject_of(entry, scan or labels, self._subject_pattern),
            signatures=(signature_of(scan or labels),),
            numbers=numbers,
            affine=labels.affine,
            to_atlas=by_landmarks(numbers, labels.affine),
        )
        return _with_scan(head, scan) if scan else head

    def _usable(self, files: Iterable[Labelled | str]) -> Iterator[Labelled]:
        for found in files:
            if isinstance(found, str):
                self.problems.append(found)
            else:
                yield found


def _missing_landmarks(found: Labelled) -> list[int]:
    """The large structures that a label map should have, and lacks. A few may lie in a real scan's unknown part."""
    counts = np.bincount(found.labels.voxels.ravel(), minlength=UNKNOWN_NUMBER + 1)
    sizes = counts * found.labels.spacing.prod()
    missing = [number for number in LANDMARK_NUMBERS if sizes[number] < _LEAST_LANDMARK_MM3]
    may_be_hidden = found.scan is not None and counts[UNKNOWN_NUMBER] > 0
    return [] if may_be_hidden and len(missing) <= _MOST_HIDDEN_LANDMARKS else missing


def _without_thin_lesions(labels: Volume) -> Array:
    """A label map's numbers, with white matter in place of lesions that are only a film.

    FreeSurfer draws such a film along every ventricle, where white matter and fluid share a voxel.
    """
    numbers = np.array(labels.voxels, order="C")
    is_lesion = CLASS_OF_NUMBER[numbers] == Class.LESION
    box = nonzero_box(is_lesion, margin=2)
    sides = np.maximum(np.rint(_THINNEST_LESION_MM / labels.spacing), 1).astype(int)
    cores = scipy.ndimage.binary_opening(is_lesion[box], np.ones(sides, bool))
    numbers[box][is_lesion[box] & ~scipy.ndimage.binary_dilation(cores, iterations=2)] = WHITE_MATTER_OF_NO_SIDE
    return numbers


def _with_scan(head: Head, scan: Volume) -> Head:
    """A head with its scan, which is prepared like one that is to be labelled.

    Both get a rim of one voxel, so that all past the field of view is dark and unknown.
    """
    evidence = _evidence_in(head.numbers, head.affine, _SHADING_POINTS)
    voxels = evened(Signal.of(scan, torch.device("cpu")), evidence).voxels.numpy()
    numbers = np.pad(head.numbers, 1, constant_values=UNKNOWN_NUMBER)
    affine = head.affine @ nib.affines.from_matvec(np.eye(3), -np.ones(3))
    return replace(head, scan=np.pad(voxels, 1), numbers=numbers, affine=affine)


def _lesion_shape(mask: Volume) -> LesionShape:
    indices = np.argwhere(mask.voxels)
    box = nonzero_box(mask.voxels, margin=1)
    to_index = np.linalg.inv(mask.affine)
    to_index[:3, 3] -= [part.start for part in box]
    some = indices[:: 1 + len(indices) // _LESION_POINTS]
    return LesionShape(np.ascontiguousarray(mask.voxels[box] > 0), to_index, mask.to_world(some))
