"""Finding and checking a denoising data set: clean scans, or pairs of noisy and clean ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrigui.engine.events import Picture
from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, child_named, find_entries
from mrigui.scans.datasets.splitting import subject_of
from mrigui.scans.intensity import filled, nonzero_box, peak_of
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.volume import Volume, not_a_magnitude
from mrigui.scans.voxels import Array
from mrigui.tasks.common import read_and_split, slice_picture
from mrigui.tasks.denoise.settings import DenoiseTraining

_TISSUE = 0.15
_CENTRES_PER_SCAN = 20_000
_FLOAT16_ROOM = 1000


@dataclass(frozen=True)
class Example:
    """One scan as it was read."""

    name: str
    entry: Entry
    clean: Volume
    noisy: Volume | None


@dataclass(frozen=True)
class Scan:
    """One scan, ready to train on: slices first, cropped, and scaled to a 99th percentile of 1."""

    name: str
    detail: str
    subject: str
    clean: Array
    noisy: Array | None
    any_plane: bool
    """Whether its voxels are near enough to cubes to be cut along any axis."""
    tissue: Array
    """Indices on which to centre patches."""


@dataclass(frozen=True)
class DenoiseData:
    report: DataReport
    training: list[Scan]
    validation: list[Scan]


def read_examples(folder: Path, progress: Progress) -> Iterator[Example | str]:
    """Each usable scan, or a sentence on why a file is left out."""
    noisy_folder, clean_folder = child_named(folder, "noisy"), child_named(folder, "clean")
    if noisy_folder and not clean_folder:
        raise UserError(f"{folder} has noisy/ but no clean/ beside it, to learn from.")
    # In a segmentation data set, only the images are scans.
    entries = find_entries(clean_folder or child_named(folder, "images", "imagestr") or folder)
    partners = {entry.name: entry for entry in find_entries(noisy_folder)} if noisy_folder else {}
    for name in sorted(partners.keys() - {entry.name for entry in entries}):
        yield f"{partners[name].paths[0]} has no partner of the same name in clean/."
    for number, entry in enumerate(entries, 1):
        progress(f"Reading scan {number} of {len(entries)}")
        try:
            if noisy_folder and entry.name not in partners:
                raise UserError(f"{entry.paths[0]} has no partner of the same name in noisy/.")
            yield from _examples_in(entry, partners.get(entry.name))
        except UserError as error:
            yield str(error)


def _examples_in(entry: Entry, partner: Entry | None) -> Iterator[Example | str]:
    volumes = entry.read()
    others = partner.read() if partner else []
    if partner and (len(others) != len(volumes) or not all(map(Volume.same_grid, volumes, others))):
        raise UserError(f"{partner.paths[0]} is not on the same grid as its partner in clean/.")
    for index, volume in enumerate(volumes):
        name = entry.name if len(volumes) == 1 else f"{entry.name}/{volume.name}"
        where = entry.paths[0] if len(volumes) == len(entry.paths) == 1 else name
        if reason := not_a_magnitude(volume, "denoising"):
            yield f"{where} {reason}."
        elif not (volume.frame(0) > 0).any():
            yield f"{where} has no voxel above zero."
        else:
            yield Example(name, entry, volume, others[index] if partner else None)


def _prepared(example: Example, settings: DenoiseTraining, cache: ArrayCache) -> Scan:
    volume, order = example.clean, AxisOrder.slices_first(example.clean)
    clean = filled(order.view(volume.frame(0)))
    noisy = filled(order.view(example.noisy.frame(0))) if example.noisy else None
    peak, box = peak_of(clean if noisy is None else noisy), nonzero_box(clean, margin=8)

    def kept(voxels: Array) -> Array:
        return cache.keep(np.clip(voxels[box] / peak, 0, _FLOAT16_ROOM).astype(np.float16))

    tissue = np.flatnonzero(clean[box] >= min(_TISSUE * peak, clean.max()))
    centres = np.unravel_index(tissue[:: 1 + len(tissue) // _CENTRES_PER_SCAN], clean[box].shape)
    return Scan(
        name=example.name,
        detail=volume.describe(),
        subject=subject_of(example.entry, volume, settings.subject_pattern or ""),
        clean=kept(clean),
        noisy=None if noisy is None else kept(noisy),
        any_plane=not has_thick_slices(volume) and min(clean[box].shape) >= settings.patch // 2,
        tissue=np.stack(centres, axis=1).astype(np.int32),
    )


def load_data(source: DataSource, settings: DenoiseTraining, progress: Progress) -> DenoiseData:
    cache, notes = ArrayCache(), list[str]()

    def prepared(example: Example) -> Scan:
        notes.extend(f"{example.name}: {note}" for note in example.clean.notes if example.clean.calibrated)
        if example.clean.frames > 1:
            notes.append(f"{example.name}: only the first of its {example.clean.frames} frames is used.")
        return _prepared(example, settings, cache)

    def read(folder: Path) -> Iterator[Scan | str]:
        return (found if isinstance(found, str) else prepared(found) for found in read_examples(folder, progress))

    training, validation, problems, remarks = read_and_split(source, settings, read)
    first = training[0]
    shown = {"Clean": first.clean} if first.noisy is None else {"Noisy": first.noisy, "Clean": first.clean}
    report = DataReport(
        layout="Clean scans, to which noise is added" if first.noisy is None else "Pairs of noisy and clean scans",
        cases=summaries(training, validation),
        problems=problems,
        notes=(*notes, *remarks),
        preview={title: middle_panel(voxels) for title, voxels in shown.items()},
    )
    return DenoiseData(report, training, validation or training)


def middle_panel(slices: Array, high: float = 1.1) -> Picture:
    return slice_picture(slices[len(slices) // 2], high)
