"""A folder to learn from: cases of weighted scans, or any scans as anatomy for simulations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.datasets.entries import read_volumes
from mrigui.scans.datasets.splitting import split_by_subject, subject_of
from mrigui.scans.intensity import filled, peak_of, tissue_sample
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.parameters import Correction, frame_parameters
from mrigui.scans.volume import Volume, not_a_magnitude
from mrigui.scans.voxels import Array
from mrigui.tasks.common import slice_picture
from mrigui.tasks.relaxometry.mapping import Triple, noise_of
from mrigui.tasks.relaxometry.predictor import three_scans
from mrigui.tasks.relaxometry.scheme import choose_scheme
from mrigui.tasks.relaxometry.series import Series
from mrigui.tasks.relaxometry.settings import CaseSettings, RelaxometryTraining


@dataclass(frozen=True)
class Example:
    name: str
    detail: str
    subject: str
    scans: Array
    """(3, slice, row, column) of weighted scans, or (1, ...) of anatomy, scaled to a peak near 1."""
    tissue: Array
    triple: Triple | None = None
    noise: Array | None = None


@dataclass(frozen=True)
class Examples:
    report: DataReport
    training: list[Example]
    validation: list[Example]


def _cases(folder: Path, pattern: str, progress: Progress) -> Iterator[tuple[str, Case] | str]:
    """With their subjects. A case is the scans of one subject in one folder."""
    groups: dict[tuple[Path, str], list[Volume]] = {}
    for found in read_volumes(folder, progress):
        if isinstance(found, str):
            yield found
            continue
        entry, volume = found
        parent = Path(entry.name if len(entry.paths) > 1 else Path(entry.name).parent)
        if groups and all(parent != other for other, _ in groups):
            yield from _emptied(groups)
        subject = (
            subject_of(entry, volume, pattern) if pattern or volume.patient or not parent.parts else parent.parts[0]
        )
        groups.setdefault((parent, subject), []).append(replace(volume, name=Path(volume.name).name))
    yield from _emptied(groups)


def _emptied(groups: dict[tuple[Path, str], list[Volume]]) -> Iterator[tuple[str, Case]]:
    while groups:
        parent, subject = key = next(iter(groups))
        volumes = groups.pop(key)
        yield subject, Case(parent.parts[0] if parent.parts else subject, tuple(volumes))


def find_examples(
    folder: Path, settings: CaseSettings, source: str, pattern: str, progress: Progress
) -> tuple[list[Example], list[str]]:
    """And a sentence on each case that is left out."""
    cache, corrections = ArrayCache(), settings.corrections(folder)
    measured, anatomy, unread, unfit = list[Example](), list[Example](), list[str](), list[str]()
    meant = source == "scans"
    for found in _cases(folder, pattern, progress):
        if isinstance(found, str):
            unread.append(found)
            continue
        subject, case = found
        meant |= source == "auto" and sum("TE" in row.values for row in frame_parameters(case)) >= 3
        try:
            measured += [_measured(case, subject, corrections, settings.align, cache)] if source != "simulation" else []
        except UserError as error:
            unfit.append(f"{case.name}: {error}")
        if not (measured or meant):
            anatomy += _anatomy(case, subject, cache)
    meant |= source == "auto" and bool(measured or corrections)
    examples, problems = (measured, unread + unfit) if meant else (anatomy, unread)
    if not examples:
        raise UserError(f"{folder} holds no usable case{f': {problems[-1]}' if problems else '.'}")
    return examples, problems


def _measured(case: Case, subject: str, corrections: list[Correction], align: bool, cache: ArrayCache) -> Example:
    series = Series.of(case, choose_scheme(frame_parameters(case, corrections), all_maps=True)[0], align)
    source, triple, _ = three_scans(series, AxisOrder.slices_first(series.grid))
    scans = source.whole()
    times = ", ".join(
        f"{1000 * recovery:.0f}/{1000 * echo:.0f}" for recovery, echo in zip(triple.recovery, triple.echo, strict=True)
    )
    return Example(
        case.name,
        f"{series.grid.describe()}; TR/TE {times} ms",
        subject,
        cache.keep(scans),
        tissue_sample(scans[1]),
        triple,
        noise_of(scans),
    )


def _anatomy(case: Case, subject: str, cache: ArrayCache) -> Iterator[Example]:
    for volume in (
        volume for volume in case.volumes if not not_a_magnitude(volume, "") and (volume.frame(0) > 0).any()
    ):
        voxels = filled(AxisOrder.slices_first(volume).view(volume.frame(0)))
        voxels = np.clip(voxels / peak_of(voxels), 0, 100)
        yield Example(
            volume.name, volume.describe(), subject, cache.keep(voxels[None].astype(np.float16)), tissue_sample(voxels)
        )


def load_examples(source: DataSource, settings: RelaxometryTraining, progress: Progress) -> Examples:
    pattern = settings.subject_pattern or ""
    examples, problems = find_examples(source.folder, settings, settings.learn_from, pattern, progress)
    kind, given = "scans" if examples[0].triple else "simulation", None
    if source.validation:
        given, further = find_examples(source.validation, settings, kind, pattern, progress)
        problems += further
    training, validation, notes = split_by_subject(examples, given, settings.validation_share, settings.seed)
    first = training[0]
    titles, middle = ("T1w", "PDw", "T2w") if first.triple else ("Anatomy",), int(np.median(first.tissue[:, 0]))
    report = DataReport(
        layout="Weighted scans, with no maps" if first.triple else "Anatomy, on which maps and scans are simulated",
        cases=summaries(training, validation),
        problems=tuple(problems),
        notes=tuple(notes),
        preview={title: slice_picture(scan[middle]) for title, scan in zip(titles, first.scans, strict=True)},
    )
    return Examples(report, training, validation or training)
