"""Reading a folder to learn from: cases of weighted scans, or any scans as anatomy for simulations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrigui.engine.events import PictureRow
from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.datasets.scan_sets import ScanSet, for_training, read_volumes
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.datasets.splitting import split_by_subject, subject_of
from mrigui.scans.intensity import filled, peak_of, tissue_sample
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.parameters import Correction, frame_parameters
from mrigui.scans.volume import Volume, not_a_magnitude
from mrigui.scans.voxels import Array
from mrigui.tasks.common import slice_picture
from mrigui.tasks.relaxometry.mapping import PD_WEIGHTED, Triple, noise_of
from mrigui.tasks.relaxometry.scheme import choose_scheme
from mrigui.tasks.relaxometry.series import Series
from mrigui.tasks.relaxometry.settings import CaseSettings, LearnFrom, RelaxometryTraining
from mrigui.tasks.relaxometry.tiles import ThreeScans

_BRIGHTEST_ANATOMY = 100
"""In peaks. Outliers are cut off here, so that they fit into half precision."""


@dataclass(frozen=True)
class Example:
    """One case of weighted scans, or one scan that serves as anatomy."""

    name: str
    detail: str
    subject: str
    signatures: tuple[str, ...]
    scans: Array
    """(3, slice, row, column) of weighted scans, or (1, ...) of anatomy, scaled to a peak near 1."""
    tissue: Array
    """(voxel, 3): the indices of some voxels that are not air."""
    triple: Triple | None = None
    """The weighted scans' times. Anatomy has none."""
    noise: Array | None = None
    """The weighted scans' noise levels. Anatomy has none."""

    def picture(self) -> PictureRow:
        """A slice of each scan, in the middle of the tissue."""
        titles = ("T1w", "PDw", "T2w") if self.triple else ("Anatomy",)
        middle = int(np.median(self.tissue[:, 0]))
        return {title: slice_picture(scan[middle]) for title, scan in zip(titles, self.scans, strict=True)}


@dataclass(frozen=True)
class Examples:
    """The examples of a run, split by subject."""

    report: DataReport
    training: list[Example]
    validation: list[Example]


def load_examples(source: DataSource, settings: RelaxometryTraining, progress: Progress) -> Examples:
    """Read and split a run's examples. A validation folder is read as the same kind as the training folder."""
    pattern = settings.subject_pattern or ""
    sets = for_training(source.folder, source.validation)
    examples, problems = find_examples(sets.training, settings, settings.learn_from, pattern, progress)
    given_validation = None
    if sets.validation:
        kind: LearnFrom = "scans" if examples[0].triple else "simulation"
        given_validation, more_problems = find_examples(sets.validation, settings, kind, pattern, progress)
        problems += more_problems
    training, validation, notes = split_by_subject(
        examples, given_validation, settings.validation_share, settings.seed, fold=settings.chosen_fold
    )

    first = training[0]
    report = DataReport(
        layout="Weighted scans, with no maps" if first.triple else "Anatomy, on which maps and scans are simulated",
        cases=summaries(training, validation),
        problems=tuple(problems),
        notes=(*sets.notes, *notes),
        preview=first.picture(),
        unused={} if first.triple else dict.fromkeys(CaseSettings.model_fields, "the scans serve only as anatomy"),
    )
    return Examples(report, training, validation or training)


def find_examples(
    scans: ScanSet, settings: CaseSettings, learn_from: LearnFrom, subject_pattern: str, progress: Progress
) -> tuple[list[Example], list[str]]:
    """Read a folder's examples, and say in a sentence each what is left out.

    With `auto`, any sign that the folder is meant to hold weighted scans decides for them. A fault in their parameters
    is then reported, and they are not silently taken for anatomy.
    """
    cache = ArrayCache()
    corrections = settings.corrections(scans.path)
    weighted: list[Example] = []
    anatomy: list[Example] = []
    unreadable: list[str] = []
    unsuitable: list[str] = []
    wants_weighted = learn_from == "scans"
    for read in _read_cases(scans, subject_pattern, progress):
        if isinstance(read, str):
            unreadable.append(read)
            continue
        subject, case = read
        if learn_from == "auto" and _has_three_echo_times(case):
            wants_weighted = True
        if learn_from != "simulation":
            try:
                weighted.append(_weighted_example(case, subject, corrections, settings.align, cache))
                wants_weighted = True
            except UserError as error:
                unsuitable.append(f"{case.name}: {error}")
        if not wants_weighted:
            anatomy += _anatomy_examples(case, subject, cache)
    if learn_from == "auto" and corrections:
        wants_weighted = True

    examples = weighted if wants_weighted else anatomy
    problems = unreadable + unsuitable if wants_weighted else unreadable
    if not examples:
        reason = f": {problems[-1]}" if problems else "."
        raise UserError(f"{scans.path} holds no usable case{reason}")
    return examples, problems


def _has_three_echo_times(case: Case) -> bool:
    """Whether three images or more state their echo time."""
    return sum("TE" in image.values for image in frame_parameters(case)) >= 3


class _SubjectsCase(NamedTuple):
    subject: str
    case: Case


def _read_cases(scans: ScanSet, subject_pattern: str, progress: Progress) -> Iterator[_SubjectsCase | str]:
    """Group a folder's scans into cases, or say why a file is left out.

    A case is a manifest's row, or the scans of one subject in one subfolder. Only one subfolder's scans are held in
    memory at a time.
    """
    subfolder = Path()
    name = ""
    scans_by_subject: dict[str, list[Volume]] = {}
    for read in read_volumes(scans, progress):
        if isinstance(read, str):
            yield read
            continue
        entry, volume = read
        is_series_of_files = len(entry.paths) > 1
        parent = Path(entry.case or entry.name) if entry.case or is_series_of_files else Path(entry.name).parent
        if parent != subfolder:
            yield from _take_cases(scans_by_subject, name)
            subfolder = parent
            name = entry.case or "".join(parent.parts[:1])
        if subject_pattern or volume.patient or entry.case or not parent.parts:
            subject = subject_of(entry, volume, subject_pattern)
        else:
            subject = parent.parts[0]
        scans_by_subject.setdefault(subject, []).append(replace(volume, name=Path(volume.name).name))
    yield from _take_cases(scans_by_subject, name)


def _take_cases(scans_by_subject: dict[str, list[Volume]], name: str) -> Iterator[_SubjectsCase]:
    """Empty `scans_by_subject`, one case at a time. With no `name`, a case takes its subject's."""
    for subject in list(scans_by_subject):
        yield _SubjectsCase(subject, Case(name or subject, tuple(scans_by_subject.pop(subject))))


def _weighted_example(
    case: Case, subject: str, corrections: list[Correction], align: bool, cache: ArrayCache
) -> Example:
    """Prepare a case's three weighted scans. Raises `UserError` if it has no such three."""
    scheme = choose_scheme(frame_parameters(case, corrections), all_maps=True).scheme
    series = Series.of(case, scheme, align)
    source, triple, _ = ThreeScans.of(series)
    scans = source.whole()
    times = zip(1000 * triple.recovery, 1000 * triple.echo, strict=True)
    listed_times = ", ".join(f"{recovery:.0f}/{echo:.0f}" for recovery, echo in times)
    return Example(
        name=case.name,
        detail=f"{series.grid.describe()}; TR/TE {listed_times} ms",
        subject=subject,
        signatures=tuple(signature_of(volume) for volume in case.volumes),
        scans=cache.keep(scans),
        tissue=tissue_sample(scans[PD_WEIGHTED]),
        triple=triple,
        noise=noise_of(scans),
    )


def _anatomy_examples(case: Case, subject: str, cache: ArrayCache) -> Iterator[Example]:
    """Prepare each of a case's magnitude scans as anatomy."""
    for volume in case.volumes:
        if not_a_magnitude(volume, "") or not (volume.frame(0) > 0).any():
            continue
        voxels = filled(AxisOrder.slices_first(volume).view(volume.frame(0)))
        voxels = np.clip(voxels / peak_of(voxels), 0, _BRIGHTEST_ANATOMY)
        kept = cache.keep(voxels[None].astype(np.float16))
        yield Example(volume.name, volume.describe(), subject, (signature_of(volume),), kept, tissue_sample(voxels))
