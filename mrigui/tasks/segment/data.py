"""Reading and checking a labelled data set."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.datasets.labelled_sets import SINGLE_CONTRAST, LabelledCase, LabelledSet, find_labelled_set, nested
from mrigui.scans.datasets.splitting import split_by_subject, subject_of
from mrigui.scans.formats.names import NIBABEL_SUFFIXES, suffix_of
from mrigui.scans.formats.nifti import read_affine
from mrigui.scans.labels import MAX_LABEL, as_label_map
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.channels import split_frames
from mrigui.tasks.segment.pictures import outlined, telling_slice
from mrigui.tasks.segment.preparation import prepare
from mrigui.tasks.segment.settings import SegmentTraining, region_groups

MAX_STRUCTURES = 254
_CENTRES_PER_LABEL = 500
_SPACINGS_LOOKED_AT = 200
_FLOAT16_ROOM = 60_000


@dataclass(frozen=True)
class Example:
    """One case as it was read."""

    channels: list[Volume]
    labels: Array
    names: Mapping[int, str]


@dataclass(frozen=True)
class Prepared:
    """One case on the working grid."""

    name: str
    detail: str
    subject: str
    images: Array
    labels: Array
    spacing: Array
    centres: dict[int, Array]
    """Some voxels of each label that is present."""


@dataclass(frozen=True)
class SegmentData:
    report: DataReport
    inputs: Inputs
    training: list[Prepared]
    validation: list[Prepared]


def _one_volume(entry: Entry) -> Volume:
    volumes = entry.read()
    if len(volumes) > 1:
        raise UserError(f"{entry.paths[0]} holds {len(volumes)} scans, where one is expected.")
    return volumes[0]


def read_example(case: LabelledCase, channels: int, known: Mapping[int, str]) -> Example:
    """`known` are the labels to expect, if any. One with the same name but another number here is renumbered."""
    scans, label_map = tuple(map(_one_volume, case.images)), _one_volume(case.labels)
    path = case.labels.paths[0]
    for scan in scans:
        if scan.kind is Kind.COLOUR:
            raise UserError(f"{scan.sources[0]} holds colours, not a grey-scale scan.")
        if not scan.same_grid(label_map):
            how = "another position or orientation" if scan.shape == label_map.shape else f"{label_map.describe()}"
            raise UserError(f"{path} is not on the grid of {scan.sources[0].name} ({scan.describe()}): it has {how}.")
    if len(volumes := split_frames(scans)) != channels:
        raise UserError(f"{scans[0].sources[0]} gives {len(volumes)} contrasts, where {channels} are expected.")
    if not (whole := as_label_map(label_map)):
        raise UserError(f"{path} is not a 3D label map: its values must be whole numbers from 0 to {MAX_LABEL}.")
    labels = whole.voxels
    names, present = case.names or label_map.labels, np.flatnonzero(np.bincount(labels[labels > 0])).tolist()
    by_name = {name.lower(): value for value, name in known.items()}
    renumbered = {value: by_name.get(names.get(value, "").lower(), value) for value in present}
    allowed = [
        value for value in present if (not case.names or value in names) and (not known or renumbered[value] in known)
    ]
    if unexpected := [str(value) for value in present if value not in allowed]:
        expected = ", ".join(map(str, case.names if case.names and not known.keys() < case.names.keys() else known))
        raise UserError(
            f"{path} has the unexpected label value {', '.join(unexpected[:5])}: the labels are {expected}."
        )
    if len(present) > MAX_STRUCTURES:
        raise UserError(f"{path} has {len(present)} different values, past the limit of {MAX_STRUCTURES} labels.")
    if any(old != new for old, new in renumbered.items()):
        labels = np.array([renumbered.get(value, 0) for value in range(max(present) + 1)], np.uint16)[labels]
    return Example(volumes, labels, names)


def in_channel_order(found: LabelledSet, contrasts: tuple[str, ...]) -> list[LabelledCase]:
    """The cases with their images in a model's order, where the names tell; else as they come."""
    if sorted(found.contrasts) != sorted(contrasts) or any(len(case.images) != len(contrasts) for case in found.cases):
        return found.cases
    order = [found.contrasts.index(contrast) for contrast in contrasts]
    return [replace(case, images=tuple(case.images[index] for index in order)) for case in found.cases]


def _median_spacing(cases: list[LabelledCase], progress: Progress) -> tuple[float, ...]:
    spacings = []
    for case in cases[:: 1 + len(cases) // _SPACINGS_LOOKED_AT]:
        progress("Reading the headers")
        try:
            path = case.labels.paths[0]
            affine = read_affine(path) if suffix_of(path) in NIBABEL_SUFFIXES else _one_volume(case.labels).affine
        except UserError:
            continue  # reading the case reports it
        grid = Volume(np.empty((1, 1, 1)), affine)
        spacings.append(grid.spacing[list(AxisOrder.ras(grid).axes)])
    return tuple(np.median(spacings or [np.ones(3)], axis=0).round(4).tolist())


def _contrasts(found: LabelledSet, settings: SegmentTraining) -> tuple[str, ...]:
    contrasts = found.contrasts
    if contrasts == (SINGLE_CONTRAST,):
        for case in found.cases:
            try:
                frames = _one_volume(case.images[0]).frames
            except UserError:
                continue
            contrasts = contrasts if frames == 1 else tuple(f"{frame:04}" for frame in range(frames))
            break
    if settings.contrasts and len(set(settings.contrasts)) != len(contrasts):
        raise UserError(
            f"Setting contrasts needs {len(contrasts)} different names, one for each of the data's channels."
        )
    return settings.contrasts or contrasts


def _subject(case: LabelledCase, scan: Volume, settings: SegmentTraining) -> str:
    if settings.cases_per_subject > 1:
        if not (match := re.fullmatch(r"(.*?)(\d+)\D*", case.name)):
            raise UserError(f"Setting cases_per_subject needs numbered cases, and {case.name} has no number.")
        return f"{match[1]}{(int(match[2]) - 1) // settings.cases_per_subject}"
    return subject_of(Entry(case.subject or case.name, ()), scan, settings.subject_pattern or "")


def _prepared(
    case: LabelledCase, example: Example, inputs: Inputs, settings: SegmentTraining, cache: ArrayCache
) -> Prepared:
    reference = example.channels[0]
    images, grid = prepare([channel.voxels for channel in example.channels], reference, inputs)
    labels = grid.sample(grid.order.view(example.labels)[grid.box], nearest=True)
    voxels = np.argwhere(labels).astype(np.int32)
    values, centres = labels[tuple(voxels.T)], {}
    for value in np.unique(values).tolist():
        own = voxels[values == value]
        centres[value] = own[:: 1 + len(own) // _CENTRES_PER_LABEL].copy()
    return Prepared(
        name=case.name,
        detail=reference.describe(),
        subject=_subject(case, reference, settings),
        images=cache.keep(np.clip(images.whole(), -_FLOAT16_ROOM, _FLOAT16_ROOM).astype(np.float16)),
        labels=cache.keep(labels.astype(np.min_scalar_type(labels.max()))),
        spacing=reference.spacing[list(grid.order.axes)] * grid.step,
        centres=centres,
    )


def load_data(source: DataSource, settings: SegmentTraining, progress: Progress) -> SegmentData:
    found, cache = find_labelled_set(source.folder), ArrayCache()
    if source.start:
        inputs = Inputs.of(source.start)
        known = inputs.labels
    else:
        spacing = settings.spacing or _median_spacing(found.cases, progress)
        inputs = Inputs.model_validate(
            {"contrasts": _contrasts(found, settings), "labels": {1: ""}, "spacing": spacing}
        )
        known = dict(found.names)
    problems, notes, names = list[str](), list[str](), dict[int, str]()

    def cases_in(labelled: LabelledSet) -> list[Prepared]:
        problems.extend(labelled.problems)
        cases = []
        for number, case in enumerate(in_channel_order(labelled, inputs.contrasts), 1):
            progress(f"Reading case {number} of {len(labelled.cases)}")
            try:
                example = read_example(case, len(inputs.contrasts), known)
                cases.append(_prepared(case, example, inputs, settings, cache))
            except UserError as error:
                problems.append(str(error))
                continue
            names.update(example.names)
            notes.extend(f"{case.name}: {note}" for note in example.channels[0].notes if example.channels[0].calibrated)
        if not cases:
            raise UserError(f"No case can be trained on: {problems[-1]}")
        return cases

    cases = cases_in(found)
    counts = Counter(value for case in cases for value in case.centres)
    if not counts or len(counts) > MAX_STRUCTURES:
        raise UserError(
            f"{source.folder} has {len(counts)} different labels, and training needs 1 to {MAX_STRUCTURES}."
        )
    if not source.start:
        known = known or {value: names.get(value, f"label {value}") for value in sorted(counts)}
        inputs = _with_labels(inputs, known, found, settings)
    given = cases_in(find_labelled_set(source.validation)) if source.validation else None
    training, validation, remarks = split_by_subject(cases, given, settings.validation_share, settings.seed)
    for value, name in known.items():
        if counts[value] == 0 or (counts[value] == 1 and len(cases) >= 10):
            holder = next((f"only {case.name}" for case in cases if value in case.centres), "no case")
            notes.append(f"Label {value} ({name}) is in {holder}.")
    if source.start and found.contrasts != inputs.contrasts and sorted(found.contrasts) != sorted(inputs.contrasts):
        notes.append(f"The data's {', '.join(found.contrasts)} is taken as the model's {', '.join(inputs.contrasts)}.")
    first = training[0]
    where = telling_slice(first.labels, first.spacing)
    structures = f"{len(inputs.scored)} {'nested regions' if inputs.regions else 'classes'}"
    report = DataReport(
        layout=f"{found.layout} ({', '.join(inputs.contrasts)}; {structures})",
        cases=summaries(training, validation),
        problems=tuple(problems),
        notes=(*notes, *remarks),
        preview={"Labels": outlined(first.images[-1][where], first.labels[where])},
    )
    return SegmentData(report, inputs, training, validation or training)


def _with_labels(inputs: Inputs, names: dict[int, str], found: LabelledSet, settings: SegmentTraining) -> Inputs:
    regions = () if settings.regions == "exclusive" else found.regions
    if settings.regions and settings.regions != "exclusive":
        region_names, regions = nested(region_groups(settings.regions))
        if unknown := region_names.keys() - names.keys():
            raise UserError(f"Setting regions uses the label value {min(unknown)}, which the data does not have.")
        names = {
            value: region_names.get(value, name) if name == f"label {value}" else name for value, name in names.items()
        }
    return inputs.model_copy(update={"labels": dict(sorted(names.items())), "regions": regions})
