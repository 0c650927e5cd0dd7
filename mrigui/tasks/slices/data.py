"""A folder to learn from: thin scans alone, thin/ beside thick/, or slices in hr/ and lr/."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, child_named, find_entries, read_volumes
from mrigui.scans.datasets.splitting import subject_of
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.intensity import filled, nonzero_box, peak_of, tissue_sample
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import has_thick_slices
from mrigui.scans.volume import Volume, not_a_magnitude, unplaced_affine
from mrigui.scans.voxels import Array
from mrigui.tasks.common import read_and_split, slice_picture
from mrigui.tasks.slices.geometry import blank_result, slice_order
from mrigui.tasks.slices.settings import FACTORS, SlicesTraining

_NUMBERED = re.compile(r"(?:hr|lr)_(.+)_(\d+)", re.I)
_THICK_MM, _LEAST_THIN_SLICES = 2.0, 2 * FACTORS[-1]


@dataclass(frozen=True)
class Found:
    entry: Entry
    thin: Volume
    thick: Array | None = None
    """One slice for each two thin ones, in the thin scan's `slice_order`."""


@dataclass(frozen=True)
class Scan:
    """Slices first, and scaled so that the thin scan's 99th percentile is 1."""

    name: str
    detail: str
    subject: str
    thin: Array
    thick: Array | None
    aspect: float
    """The slice spacing over the pixel size."""
    tissue: Array
    """Some indices of `thin` that are not air."""

    @property
    def any_axis(self) -> bool:
        return self.thick is None and self.aspect < 1.3 and min(self.thin.shape) >= _LEAST_THIN_SLICES


@dataclass(frozen=True)
class SlicesData:
    report: DataReport
    training: list[Scan]
    validation: list[Scan]

    @property
    def gain(self) -> float:
        gains = [
            scan.thick.mean(dtype=float) / scan.thin.mean(dtype=float)
            for scan in self.training
            if scan.thick is not None
        ]
        return float(np.median(gains)) if gains else 1.0


def find_scans(folder: Path, mode: str, progress: Progress) -> Iterator[Found | str]:
    """Or a sentence on why a file is left out."""
    thin, thick = (child_named(folder, *names) for names in (("thin", "hr"), ("thick", "lr")))
    if thin and thick and mode == "fuse":
        loose = all(_NUMBERED.fullmatch(Path(entry.name).name) for entry in find_entries(thick))
        yield from (_paired_slices if loose else _paired_volumes)(thin, thick, progress)
        return
    for found in read_volumes(thin or folder, progress):
        if isinstance(found, str):
            yield found
        elif reason := _why_not_thin(found[1], mode):
            yield f"{found[1].name} {reason}."
        else:
            yield Found(*found)


def _why_not_thin(scan: Volume, mode: str) -> str:
    axis, least = slice_order(scan).axes[0], _LEAST_THIN_SLICES if mode == "interpolate" else 2
    if has_thick_slices(scan) and scan.spacing[axis] >= _THICK_MM:
        return f"has thick slices itself ({scan.spacing[axis]:.3g} mm)"
    if scan.shape[axis] < least:
        return f"has under {least} slices"
    return not_a_magnitude(scan, "reslicing") or ("" if (scan.frame(0) > 0).any() else "has no voxel above zero")


def _paired_volumes(thin_folder: Path, thick_folder: Path, progress: Progress) -> Iterator[Found | str]:
    partners = {entry.name: entry for entry in find_entries(thick_folder)}
    for found in read_volumes(thin_folder, progress):
        try:
            if isinstance(found, str):
                raise UserError(found)
            if not (partner := partners.pop(found[0].name, None)):
                raise UserError(f"{found[0].name} has no partner in {thick_folder.name}/.")
            yield _pair(*found, partner.read()[0])
        except UserError as error:
            yield str(error)
    yield from (f"{name} has no partner in {thin_folder.name}/." for name in partners)


def _pair(entry: Entry, thin: Volume, thick: Volume) -> Found:
    """The thin scan is brought onto halves of the thick scan's slices."""
    if reason := not_a_magnitude(thin, "reslicing") or not_a_magnitude(thick, "reslicing"):
        raise UserError(f"{thin.name} {reason}.")
    placed = thin.oriented and thick.oriented
    if placed:
        ratios = np.linalg.norm(np.linalg.solve(thin.affine[:3, :3], thick.affine[:3, :3]), axis=0)
    else:
        ratios = np.divide(thin.shape, thick.shape)
    grid = blank_result(thick, thin.name, axis := int(ratios.argmax()), 0.5)
    voxels = filled(thin.frame(0))
    voxels = (
        onto_grid(voxels, thin.affine, grid) if placed else voxels[(slice(None),) * axis + (slice(grid.shape[axis]),)]
    )
    if abs(ratios[axis] - 2) > (0.2 if placed else 1) or voxels.shape != grid.shape or not (voxels > 0).any():
        raise UserError(
            f"{thin.name}: its thick scan ({thick.describe()}) does not cover pairs of its slices ({thin.describe()})."
        )
    order = slice_order(grid, axis, as_stored=True)
    measured = replace(order, stored_shape=thick.shape).view(filled(thick.frame(0)))
    covered = np.reshape(order.view(voxels).any(axis=(1, 2)), (-1, 2)).all(axis=1)
    return _stack(entry, thin, order.view(voxels)[covered.repeat(2)], measured[covered])


def _paired_slices(thin_folder: Path, thick_folder: Path, progress: Progress) -> Iterator[Found | str]:
    thin, stacks = {}, dict[str, list[tuple[Entry, ...]]]()
    for entry in find_entries(thin_folder):
        match = _NUMBERED.fullmatch(Path(entry.name).name)
        thin[(match[1], int(match[2])) if match else (entry.name, -1)] = entry
    for entry in find_entries(thick_folder):
        name, number = _NUMBERED.findall(Path(entry.name).name)[0]
        wanted = [(name, 2 * int(number) + half) for half in (0, 1)]
        if missing := next((key for key in wanted if key not in thin), None):
            yield f"{entry.name} has no hr_{name}_{missing[1]} to pair with."
        else:
            stacks.setdefault(name, []).append((*map(thin.pop, wanted), entry))
    yield from (f"{entry.name} belongs to no whole pair." for entry in thin.values())
    for name, triples in stacks.items():
        progress(f"Reading {name}")
        images: list[list[Array]] = []
        for triple in triples:
            try:
                volumes = [entry.read()[0] for entry in triple]
                found = [slice_order(volume, as_stored=True).view(filled(volume.frame(0))) for volume in volumes]
                if {each.shape for each in found} != {(1, *(images[0] if images else found)[0].shape[1:])}:
                    raise UserError(f"{triple[2].name} and its thin slices are not 2D arrays of their scan's one size.")
                images.append(found)
            except UserError as error:
                yield str(error)
        if images:
            stack: Array = np.array(images)[:, :, 0]
            yield _stack(Entry(name, ()), Volume(stack, np.eye(4), name), np.concatenate(stack[:, :2]), stack[:, 2])


def _stack(entry: Entry, source: Volume, thin: Array, thick: Array) -> Found:
    """A plain volume whose `slice_order` gives `thin` back."""
    voxels = thin.T[::-1]
    return Found(
        entry,
        Volume(voxels, unplaced_affine(voxels.shape), source.name, patient=source.patient, calibrated=False),
        thick,
    )


def thin_slices_of(found: Found) -> Array:
    return filled(slice_order(found.thin, None if found.thick is None else 2, as_stored=True).view(found.thin.frame(0)))


def _prepared(found: Found, settings: SlicesTraining, cache: ArrayCache) -> Scan:
    volume, thin = found.thin, thin_slices_of(found)
    thin = thin if found.thick is not None else thin[nonzero_box(thin, 8)]
    peak, (spacing, *plane) = peak_of(thin), volume.spacing[list(slice_order(volume).axes)]
    tissue = tissue_sample(thin / peak)

    def kept(voxels: Array) -> Array:
        return cache.keep(np.clip(voxels / peak, -1000, 1000).astype(np.float16))

    subject = subject_of(found.entry, volume, settings.subject_pattern or "")
    thick = None if found.thick is None else kept(found.thick)
    return Scan(volume.name, volume.describe(), subject, kept(thin), thick, float(spacing / np.mean(plane)), tissue)


def load_data(source: DataSource, settings: SlicesTraining, progress: Progress) -> SlicesData:
    cache = ArrayCache()

    def read(folder: Path) -> Iterator[Scan | str]:
        for found in find_scans(folder, settings.mode, progress):
            yield found if isinstance(found, str) else _prepared(found, settings, cache)

    training, validation, problems, notes = read_and_split(source, settings, read)
    first = training[0]
    middle = int(np.median(first.tissue[:, 0]))
    images = {"Thin": first.thin[middle]} | ({} if first.thick is None else {"Thick": first.thick[middle // 2]})
    report = DataReport(
        layout="Thin scans, from which thick slices are simulated"
        if first.thick is None
        else "Pairs of thin and thick slices",
        cases=summaries(training, validation),
        problems=problems,
        notes=tuple(notes),
        preview={title: slice_picture(image, 1.1 * peak_of(image)) for title, image in images.items()},
    )
    return SlicesData(report, training, validation or training)
