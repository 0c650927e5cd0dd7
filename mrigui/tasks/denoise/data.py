"""Finding and checking a denoising data set: clean scans, or pairs of noisy and clean ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrigui.engine.events import Picture
from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, child_named, find_entries, one_for_each_name
from mrigui.scans.datasets.pairing import in_axis_order_of
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.datasets.splitting import subject_of
from mrigui.scans.intensity import filled, nonzero_box, peak_of
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.volume import Volume, not_a_magnitude
from mrigui.scans.voxels import Array
from mrigui.tasks.common import WHITE, read_and_split, slice_picture
from mrigui.tasks.denoise.settings import DenoiseTraining

_TISSUE = 0.15
"""A voxel counts as tissue from this share of the 99th percentile on."""
_CENTRES_PER_SCAN = 20_000
_CROP_MARGIN = 8
_FLOAT16_ROOM = 1000
"""Scans are kept in half precision, so they are clipped at this many times their 99th percentile."""
_FOR_CLEAN_SCANS = ("noise_min", "noise_max", "lesion_share", "lesion_weight")


@dataclass(frozen=True)
class Example:
    """One scan as it was read, with its noisy partner if it has one."""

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
    signatures: tuple[str, ...]
    clean: Array
    noisy: Array | None
    any_plane: bool
    """Whether its voxels are near enough to cubes to be cut along any axis."""
    tissue: Array
    """Indices on which to centre patches, of shape (count, 3)."""


@dataclass(frozen=True)
class DenoiseData:
    """A data set that is ready to train on."""

    report: DataReport
    training: list[Scan]
    validation: list[Scan]


def load_data(source: DataSource, settings: DenoiseTraining, progress: Progress) -> DenoiseData:
    """Read, check and split a data set."""
    cache = ArrayCache()
    notes: list[str] = []

    def read(folder: Path) -> Iterator[Scan | str]:
        for example in read_examples(folder, progress):
            if isinstance(example, str):
                yield example
            else:
                notes.extend(_notes_on(example))
                yield _prepared(example, settings, cache)

    split = read_and_split(source, settings, read)
    first = split.training[0]
    if first.noisy is None:
        layout = "Clean scans, to which noise is added"
        preview = {"Clean": middle_picture(first.clean)}
    else:
        layout = "Pairs of noisy and clean scans"
        preview = {"Noisy": middle_picture(first.noisy), "Clean": middle_picture(first.clean)}
    report = DataReport(
        layout=layout,
        cases=summaries(split.training, split.validation),
        problems=split.problems,
        notes=(*notes, *split.notes),
        preview=preview,
        unused={} if first.noisy is None else dict.fromkeys(_FOR_CLEAN_SCANS, "the data has noisy scans of its own"),
    )
    return DenoiseData(report, split.training, split.validation or split.training)


def read_examples(folder: Path, progress: Progress) -> Iterator[Example | str]:
    """Yield each usable scan in a folder, or a sentence on why a file is left out."""
    noisy_folder = child_named(folder, "noisy")
    clean_folder = child_named(folder, "clean")
    if noisy_folder and not clean_folder:
        raise UserError(f"{folder} has noisy/ but no clean/ beside it, to learn from.")
    # In a segmentation data set, only the images are scans.
    entries = find_entries(clean_folder or child_named(folder, "images", "imagestr") or folder)
    partners, second_partners = one_for_each_name(find_entries(noisy_folder) if noisy_folder else (), "noisy scan")
    yield from second_partners
    for name in sorted(partners.keys() - {entry.name for entry in entries}):
        yield f"{partners[name].paths[0]} has no partner of the same name in clean/."
    for number, entry in enumerate(entries, 1):
        progress(f"Reading scan {number} of {len(entries)}")
        if noisy_folder and entry.name not in partners:
            yield f"{entry.paths[0]} has no partner of the same name in noisy/."
            continue
        try:
            yield from _examples_in(entry, partners.get(entry.name))
        except UserError as error:
            yield str(error)


def middle_picture(slices: Array, high: float = WHITE) -> Picture:
    """Show the middle slice of a slices-first scan. `high` is shown as white."""
    return slice_picture(slices[len(slices) // 2], high)


def _examples_in(entry: Entry, partner: Entry | None) -> Iterator[Example | str]:
    """Yield each scan of one clean file or series, paired with that of its noisy partner, or why it is left out."""
    volumes = entry.read()
    noisy_volumes = partner.read() if partner else []
    if len(noisy_volumes) == len(volumes):
        noisy_volumes = list(map(in_axis_order_of, volumes, noisy_volumes))
    if partner and not _on_the_same_grids(volumes, noisy_volumes):
        raise UserError(f"{partner.paths[0]} is not on the same grid as its partner in clean/.")
    is_one_file_of_one_scan = len(volumes) == len(entry.paths) == 1
    for index, volume in enumerate(volumes):
        name = entry.name if len(volumes) == 1 else f"{entry.name}/{volume.name}"
        where = entry.paths[0] if is_one_file_of_one_scan else name
        if reason := not_a_magnitude(volume, "denoising"):
            yield f"{where} {reason}."
        elif not (volume.frame(0) > 0).any():
            yield f"{where} has no voxel above zero."
        else:
            yield Example(name, entry, volume, noisy_volumes[index] if partner else None)


def _on_the_same_grids(volumes: list[Volume], partners: list[Volume]) -> bool:
    return len(volumes) == len(partners) and all(map(Volume.same_grid, volumes, partners))


def _notes_on(example: Example) -> list[str]:
    volume = example.clean
    notes = [f"{example.name}: {note}" for note in volume.notes] if volume.calibrated else []
    if volume.frames > 1:
        notes.append(f"{example.name}: only the first of its {volume.frames} frames is used.")
    return notes


def _prepared(example: Example, settings: DenoiseTraining, cache: ArrayCache) -> Scan:
    volume = example.clean
    order = AxisOrder.slices_first(volume)
    clean = filled(order.view(volume.frame(0)))
    noisy = filled(order.view(example.noisy.frame(0))) if example.noisy else None
    peak = peak_of(clean if noisy is None else noisy)
    box = nonzero_box(clean, margin=_CROP_MARGIN)

    def kept(voxels: Array) -> Array:
        return cache.keep(np.clip(voxels[box] / peak, 0, _FLOAT16_ROOM).astype(np.float16))

    tissue = _indices_from(clean[box], min(_TISSUE * peak, clean.max()))
    return Scan(
        name=example.name,
        detail=volume.describe(),
        subject=subject_of(example.entry, volume, settings.subject_pattern or ""),
        signatures=(signature_of(volume),),
        clean=kept(clean),
        noisy=None if noisy is None else kept(noisy),
        any_plane=not has_thick_slices(volume) and min(clean[box].shape) >= settings.patch // 2,
        tissue=tissue,
    )


def _indices_from(voxels: Array, threshold: float) -> Array:
    """An even sample of the indices of the voxels that reach a threshold, of shape (count, 3)."""
    flat_indices = np.flatnonzero(voxels >= threshold)
    step = 1 + len(flat_indices) // _CENTRES_PER_SCAN
    by_axis = np.unravel_index(flat_indices[::step], voxels.shape)
    return np.stack(by_axis, axis=1).astype(np.int32)
