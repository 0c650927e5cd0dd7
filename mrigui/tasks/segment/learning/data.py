"""Loading a labelled data set for training: each case is brought to the working grid, and the set is split."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mrigui.engine.events import PictureRow
from mrigui.engine.task import KEPT_BY_FINE_TUNING, NO_SPLIT, DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.datasets.labelled_sets import SINGLE_CONTRAST, LabelledCase, LabelledSet, nested
from mrigui.scans.datasets.nnunet_splits import SPLITS_FILE, read_fold
from mrigui.scans.datasets.scan_sets import for_training, labelled_cases
from mrigui.scans.datasets.splitting import Split, split_by_subject, subject_of
from mrigui.scans.formats.names import NIBABEL_SUFFIXES, suffix_of
from mrigui.scans.formats.nifti import read_affine
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.label_pictures import outlined, telling_slice
from mrigui.tasks.segment.blueprint import Inputs, UNet, network_of
from mrigui.tasks.segment.examples import MAX_STRUCTURES, Example, in_channel_order, read_example, read_one_volume
from mrigui.tasks.segment.preparation import prepare
from mrigui.tasks.segment.record.traits import Traits, traits_of
from mrigui.tasks.segment.settings import SegmentTraining, needed_contrasts, region_groups

_CENTRES_PER_LABEL = 500
_SPACINGS_LOOKED_AT = 200
_FLOAT16_ROOM = 60_000
"""Images are kept in half precision, which ends a little above this."""
_MANY_CASES = 10
"""From this many cases on, a label that only one of them holds gets a note."""
SPLIT_BY_LABEL = "split_by_label"
"""The key in a blueprint's `training` that says whether the run's split looks at the labels."""


@dataclass(frozen=True)
class Prepared:
    """One case on the working grid."""

    name: str
    detail: str
    subject: str
    signatures: tuple[str, ...]
    images: Array
    """Of shape (channel, x, y, z)."""
    labels: Array
    """Of shape (x, y, z)."""
    spacing: Array
    centres: dict[int, Array]
    """The indices of some voxels of each label that is present, to centre patches on."""
    traits: Traits
    ignored: Array | None = None
    """Where nobody has labelled it, if anywhere."""

    def picture(self) -> PictureRow:
        """A slice through its structures."""
        shown = telling_slice(self.labels, self.spacing)
        return {"Labels": outlined(self.images[-1][shown], self.labels[shown])}


@dataclass(frozen=True)
class SegmentData:
    """A data set that is ready to train on."""

    report: DataReport
    inputs: Inputs
    training: list[Prepared]
    validation: list[Prepared]


def load_data(source: DataSource, settings: SegmentTraining, progress: Progress) -> SegmentData:
    """Read, check and split a data set. For fine-tuning, it is prepared as the model that is started from expects."""
    sets = for_training(source.folder, source.validation)
    labelled = _chosen_part(labelled_cases(sets.training), settings)
    if source.start:
        inputs = Inputs.of(source.start)
        known = inputs.labels
    else:
        inputs = _inputs_without_labels(labelled, settings, progress)
        known = dict(labelled.names)

    reader = _CaseReader(settings, progress)
    cases = reader.read(labelled, inputs, known)
    cases_with_label = _count_labels(cases)
    if not 1 <= len(cases_with_label) <= MAX_STRUCTURES:
        raise UserError(
            f"{source.folder} has {len(cases_with_label)} different labels, and training needs 1 to {MAX_STRUCTURES}."
        )
    if not source.start:
        known = known or {value: reader.names.get(value, _unnamed(value)) for value in sorted(cases_with_label)}
        inputs = _with_labels(inputs, known, labelled, settings)
    inputs = _with_needs(inputs, settings)

    held_out = None
    if sets.validation:
        held_out = reader.read(_chosen_part(labelled_cases(sets.validation), settings), inputs, known)
    training, validation, split_notes = _split(cases, held_out, source, settings)
    notes = sets.notes + reader.notes + _notes_on_rare_labels(cases, known)
    if source.start and not set(inputs.contrasts) <= set(labelled.contrasts):
        notes.append(
            f"The data's {', '.join(labelled.contrasts)} is taken as the model's {', '.join(inputs.contrasts)}."
        )
    structures = f"{len(inputs.scored)} {'nested regions' if inputs.regions else 'classes'}"
    report = DataReport(
        layout=f"{labelled.layout} ({', '.join(inputs.contrasts)}; {structures})",
        cases=summaries(training, validation),
        problems=tuple(reader.problems),
        notes=(*notes, *split_notes),
        preview=training[0].picture(),
        warnings=_warnings_on_missing_labels(training, validation or training, known),
        unused=_unused_settings(source, settings, inputs, is_split_given=bool(held_out)),
    )
    return SegmentData(report, inputs, training, validation or training)


def _chosen_part(labelled: LabelledSet, settings: SegmentTraining) -> LabelledSet:
    """A data set with only the contrasts that are asked for."""
    if not settings.only_contrasts:
        return labelled
    by_lower_case = {name.lower(): name for name in labelled.contrasts}
    if unknown := [name for name in settings.only_contrasts if name.lower() not in by_lower_case]:
        raise UserError(f"Setting only_contrasts names {unknown[0]}, and the data has {', '.join(labelled.contrasts)}.")
    chosen = tuple(dict.fromkeys(by_lower_case[name.lower()] for name in settings.only_contrasts))
    return replace(labelled, contrasts=chosen, cases=in_channel_order(labelled, chosen))


def _split(
    cases: list[Prepared], held_out: list[Prepared] | None, source: DataSource, settings: SegmentTraining
) -> Split[Prepared]:
    """Split the cases: as the user has set some aside, by nnU-Net's file of folds, or else by subject."""
    splits_file = source.folder / SPLITS_FILE
    fold = settings.chosen_fold
    if fold and not held_out and splits_file.is_file():
        names = read_fold(splits_file, fold)
        training = [case for case in cases if case.name in names.training]
        validation = [case for case in cases if case.name in names.validation]
        if not training or not validation:
            raise UserError(f"Fold {fold.number} in {splits_file} names none of the data's cases on one of its sides.")
        unnamed = len(cases) - len(training) - len(validation)
        remark = f", which leaves out {unnamed} of the cases" if unnamed > 0 else ""
        return Split(training, validation, [f"The folds are those of {SPLITS_FILE}{remark}."])
    by_label = _splits_by_label(source)
    split = split_by_subject(
        cases, held_out, settings.validation_share, settings.seed, lambda case: case.centres if by_label else (), fold
    )
    if not held_out and splits_file.is_file():
        split.notes.append(f"{SPLITS_FILE} is used only if the setting folds is given.")
    return split


def _splits_by_label(source: DataSource) -> bool:
    """Whether to see that both sides have each label. A run that an earlier version began keeps the split it had."""
    if source.resumes and source.start:
        return bool(source.start.metadata.blueprint.training.get(SPLIT_BY_LABEL))
    return True


def _warnings_on_missing_labels(
    training: list[Prepared], validation: list[Prepared], names: Mapping[int, str]
) -> tuple[str, ...]:
    """Warn of the labels that only one side of the split has."""
    in_training = _count_labels(training).keys()
    in_validation = _count_labels(validation).keys()

    def listed(values: Iterable[int]) -> str:
        return ", ".join(f"{value} ({names[value]})" for value in sorted(values))

    warnings = []
    if not in_validation:
        warnings.append("The validation cases hold no structure at all, so their scores say nothing of the model.")
    elif unscored := in_training - in_validation:
        warnings.append(f"No validation case has label {listed(unscored)}, so the scores do not say if it is found.")
    if unlearnt := in_validation - in_training:
        warnings.append(f"No training case has label {listed(unlearnt)}, so the model cannot learn it.")
    return tuple(warnings)


def _unused_settings(
    source: DataSource, settings: SegmentTraining, inputs: Inputs, is_split_given: bool
) -> dict[str, str]:
    unused = {}
    if is_split_given:
        unused["cases_per_subject"] = NO_SPLIT
    if settings.cases_per_subject > 1:
        unused["subject_pattern"] = "cases_per_subject says whose each case is"
    if not inputs.takes_fewer:
        unused["needs"] = "no contrast is ever missing"
    if source.start and settings.start_from:
        network = network_of(source.start.metadata.blueprint)
        kept: dict[str, object] = {
            "spacing": inputs.spacing,
            "contrasts": inputs.contrasts,
            "scaling": inputs.preparation,
        }
        if isinstance(network, UNet):
            kept |= {"width": network.widths[0], "depth": len(network.widths), "blocks": network.blocks}
        for name in ("spacing", "contrasts", "regions", "scaling", "width", "depth", "blocks"):
            if getattr(settings, name) != kept.get(name):
                unused[name] = KEPT_BY_FINE_TUNING
    if settings.network:
        unused |= dict.fromkeys(("width", "depth", "blocks"), "the network is your own")
    unused |= settings.unused_parts(fine_tunes=bool(settings.start_from))
    return unused


class _CaseReader:
    """Reads and prepares cases, and collects the problems, notes and label names that it meets."""

    def __init__(self, settings: SegmentTraining, progress: Progress) -> None:
        self._settings = settings
        self._progress = progress
        self._cache = ArrayCache()
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.names: dict[int, str] = {}

    def read(self, labelled: LabelledSet, inputs: Inputs, known: Mapping[int, str]) -> list[Prepared]:
        """The usable cases of one folder. `known` are the labels to expect, if any."""
        self.problems.extend(labelled.problems)
        cases = []
        for number, case in enumerate(in_channel_order(labelled, inputs.contrasts), 1):
            self._progress(f"Reading case {number} of {len(labelled.cases)}")
            try:
                example = read_example(case, len(inputs.contrasts), known)
                cases.append(self._prepared(case, example, inputs))
            except UserError as error:
                self.problems.append(str(error))
                continue
            self.names.update(example.names)
            if example.channels[0].calibrated:
                self.notes.extend(f"{case.name}: {note}" for note in example.channels[0].notes)
        if not cases:
            raise UserError(f"No case can be trained on: {self.problems[-1]}")
        return cases

    def _prepared(self, case: LabelledCase, example: Example, inputs: Inputs) -> Prepared:
        reference = example.channels[0]
        images, grid = prepare([channel.voxels for channel in example.channels], reference, inputs)
        cropped_labels = grid.order.view(example.labels)[grid.box]
        labels = grid.sample(cropped_labels, nearest=True)
        centres = _centres(labels)
        ignored = None
        if example.ignored is not None and example.ignored.any():
            ignored = self._cache.keep(grid.sample(grid.order.view(example.ignored)[grid.box], nearest=True))
        cropped = [grid.order.view(channel.voxels)[grid.box] for channel in example.channels]
        spacing = reference.spacing[list(grid.order.axes)]
        return Prepared(
            name=case.name,
            detail=reference.describe(),
            subject=_subject(case, reference, self._settings),
            signatures=example.signatures(),
            images=self._cache.keep(np.clip(images.whole(), -_FLOAT16_ROOM, _FLOAT16_ROOM).astype(np.float16)),
            labels=self._cache.keep(labels.astype(np.min_scalar_type(labels.max()))),
            spacing=spacing * grid.step,
            centres=centres,
            traits=traits_of(example.channels, cropped, cropped_labels, spacing),
            ignored=ignored,
        )


def _centres(labels: Array) -> dict[int, Array]:
    """An even sample of the indices of each label's voxels."""
    indices = np.argwhere(labels).astype(np.int32)
    values = labels[tuple(indices.T)]
    centres = {}
    for value in np.unique(values).tolist():
        of_label = indices[values == value]
        step = 1 + len(of_label) // _CENTRES_PER_LABEL
        centres[value] = of_label[::step].copy()
    return centres


def _subject(case: LabelledCase, scan: Volume, settings: SegmentTraining) -> str:
    """Name the person whom a case shows, so that their cases stay on one side of the split."""
    if settings.cases_per_subject <= 1:
        if case.is_subject_stated and not settings.subject_pattern:
            return case.subject
        return subject_of(Entry(case.subject or case.name, ()), scan, settings.subject_pattern or "")
    numbered = re.fullmatch(r"(?P<prefix>.*?)(?P<number>\d+)\D*", case.name)
    if not numbered:
        raise UserError(f"Setting cases_per_subject needs numbered cases, and {case.name} has no number.")
    person = (int(numbered["number"]) - 1) // settings.cases_per_subject
    return f"{numbered['prefix']}{person}"


def _inputs_without_labels(labelled: LabelledSet, settings: SegmentTraining, progress: Progress) -> Inputs:
    """Enough of a new model's inputs to prepare the cases with. Its labels are known only once they are read."""
    spacing = settings.spacing or _median_spacing(labelled.cases, progress)
    contrasts = _contrasts(labelled, settings)
    preparation = settings.scaling or "standard"
    return Inputs.model_validate(
        {"contrasts": contrasts, "labels": {1: ""}, "spacing": spacing, "preparation": preparation}
    )


def _median_spacing(cases: list[LabelledCase], progress: Progress) -> tuple[float, ...]:
    """The median voxel size along R, A and S, from the headers of some of the cases."""
    spacings = []
    step = 1 + len(cases) // _SPACINGS_LOOKED_AT
    for case in cases[::step]:
        progress("Reading the headers")
        path = case.labels.paths[0]
        try:
            affine = read_affine(path) if suffix_of(path) in NIBABEL_SUFFIXES else read_one_volume(case.labels).affine
        except UserError:
            continue  # reading the case reports it
        grid = Volume(np.empty((1, 1, 1)), affine)
        spacings.append(grid.spacing[list(AxisOrder.ras(grid).axes)])
    median = np.median(spacings or [np.ones(3)], axis=0)
    return tuple(median.round(4).tolist())


def _contrasts(labelled: LabelledSet, settings: SegmentTraining) -> tuple[str, ...]:
    """Name the channels: by the setting, else by the data set, else by the numbers of a 4D file's frames."""
    contrasts = labelled.contrasts
    if contrasts == (SINGLE_CONTRAST,):
        frames = _frames_of_first_scan(labelled)
        if frames > 1:
            contrasts = tuple(f"{frame:04}" for frame in range(frames))
    if settings.contrasts and len(set(settings.contrasts)) != len(contrasts):
        raise UserError(
            f"Setting contrasts needs {len(contrasts)} different names, one for each of the data's channels."
        )
    return settings.contrasts or contrasts


def _frames_of_first_scan(labelled: LabelledSet) -> int:
    for case in labelled.cases:
        try:
            return read_one_volume(case.images[0]).frames
        except UserError:
            continue  # reading the case reports it
    return 1


def _unnamed(value: int) -> str:
    return f"label {value}"


def _with_labels(inputs: Inputs, names: dict[int, str], labelled: LabelledSet, settings: SegmentTraining) -> Inputs:
    """Add the labels to the inputs, and the regions of the setting or else of the data set."""
    names = dict(sorted(names.items()))
    regions = labelled.regions
    if settings.regions == "exclusive":
        regions = ()
    elif settings.regions:
        names_from_regions, regions = nested(region_groups(settings.regions))
        if unknown := names_from_regions.keys() - names.keys():
            raise UserError(f"Setting regions uses the label value {min(unknown)}, which the data does not have.")
        for value, name in names_from_regions.items():
            if names[value] == _unnamed(value):
                names[value] = name
    return inputs.model_copy(update={"labels": names, "regions": regions})


def _with_needs(inputs: Inputs, settings: SegmentTraining) -> Inputs:
    """Add to the inputs whether contrasts may be missing, and which structures then cannot be found."""
    if not settings.missing_contrasts or len(inputs.contrasts) == 1:
        return inputs.model_copy(update={"takes_fewer": False, "needs": {}})
    needs = needed_contrasts(settings.needs) if settings.needs else inputs.needs
    for name, contrasts in needs.items():
        if name not in inputs.scored:
            raise UserError(f"Setting needs names {name}, and the structures are {', '.join(inputs.scored)}.")
        if unknown := set(contrasts) - set(inputs.contrasts):
            raise UserError(f"Setting needs names {min(unknown)}, and the contrasts are {', '.join(inputs.contrasts)}.")
    return inputs.model_copy(update={"takes_fewer": True, "needs": needs})


def _count_labels(cases: list[Prepared]) -> Counter[int]:
    """How many cases hold each label."""
    return Counter(value for case in cases for value in case.centres)


def _notes_on_rare_labels(cases: list[Prepared], names: Mapping[int, str]) -> list[str]:
    notes = []
    for value, name in names.items():
        holders = [case.name for case in cases if value in case.centres]
        if not holders:
            notes.append(f"Label {value} ({name}) is in no case.")
        elif len(holders) == 1 and len(cases) >= _MANY_CASES:
            notes.append(f"Label {value} ({name}) is in only {holders[0]}.")
    return notes
