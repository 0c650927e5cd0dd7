"""A folder to learn reconstruction from: raw files, magnitude scans, or both."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, read_volumes
from mrigui.scans.datasets.splitting import subject_of
from mrigui.scans.intensity import filled, nonzero_box, peak_of
from mrigui.scans.kspace import Axes, coil_images
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.common import read_and_split, slice_picture
from mrigui.tasks.kspace.inputs import why_not_a_reference, with_axes
from mrigui.tasks.kspace.settings import RawTraining

_TISSUE, _LEAST_TISSUE_SHARE = 0.15, 0.3
_LEAST_SIDE_TO_RESLICE = 96
_AIR_MARGIN = 16


@dataclass(frozen=True)
class Scan:
    """Scaled to a 99th percentile of 1."""

    name: str
    detail: str
    subject: str
    values: Array
    """Magnitudes with the slices first, or k-space as (slice, coil, readout, phase)."""
    slices: tuple[tuple[int, int], ...]
    """The axis and index of each slice that has enough tissue to learn from."""

    @property
    def is_raw(self) -> bool:
        return self.values.ndim == 4

    def slice(self, number: int) -> Array:
        axis, index = self.slices[number]
        return np.array(np.moveaxis(self.values, axis, 0)[index], np.complex64 if self.is_raw else np.float32)

    @property
    def middle(self) -> int:
        return sum(axis == 0 for axis, _ in self.slices) // 2


@dataclass(frozen=True)
class RawData:
    report: DataReport
    training: list[Scan]
    validation: list[Scan]


def usable_volumes(
    folder: Path, axes: Axes | None, progress: Progress, undersampled_too: bool = False
) -> Iterator[tuple[Entry, Volume] | str]:
    for found in read_volumes(folder, progress):
        try:
            if isinstance(found, str):
                raise UserError(found)
            volume = with_axes(found[1], axes)
            if (reason := why_not_a_reference(volume)) and not (undersampled_too and volume.raw):
                raise UserError(f"{volume.name} {reason}.")
            if not (volume.frame(0) > 0).any():
                raise UserError(f"{volume.name} has no voxel above zero.")
            yield found[0], volume
        except UserError as error:
            yield str(error)


def _prepared(entry: Entry, volume: Volume, settings: RawTraining, cache: ArrayCache) -> Scan:
    if raw := volume.raw:
        images = raw.slices_of(volume.voxels)[0] / (peak := peak_of(volume.voxels))
        values, planes = (raw.samples[0] / peak).astype(np.complex64), 1
    else:
        images = filled(AxisOrder.slices_first(volume).view(volume.frame(0)))
        images = np.clip(images[nonzero_box(images, _AIR_MARGIN)] / peak_of(images), 0, 1000)
        resliced = not has_thick_slices(volume) and min(images.shape) >= _LEAST_SIDE_TO_RESLICE
        values, planes = images.astype(np.float16), 3 if resliced else 1
    areas = [np.moveaxis(images > _TISSUE, axis, 0).sum(axis=(1, 2)) for axis in range(planes)]
    slices = tuple(
        (axis, int(index))
        for axis, area in enumerate(areas)
        for index in np.flatnonzero(area >= _LEAST_TISSUE_SHARE * area.max())
    )
    subject = subject_of(entry, volume, settings.subject_pattern or "")
    return Scan(volume.name, raw.describe() if raw else volume.describe(), subject, cache.keep(values), slices)


def load_data(source: DataSource, settings: RawTraining, progress: Progress, undersampled_too: bool = False) -> RawData:
    cache, notes = ArrayCache(), list[str]()

    def read(folder: Path) -> Iterator[Scan | str]:
        for found in usable_volumes(folder, settings.axes, progress, undersampled_too):
            if not isinstance(found, str) and found[1].frames > 1:
                notes.append(f"{found[1].name}: only the first of its {found[1].frames} frames is used.")
            yield found if isinstance(found, str) else _prepared(*found, settings, cache)

    training, validation, problems, remarks = read_and_split(source, settings, read)
    scans = training + validation
    raw, first = sum(scan.is_raw for scan in scans), training[0].slice(training[0].middle)
    kinds = {"raw k-space": raw, "magnitude scans, from which k-space is simulated": len(scans) - raw}
    report = DataReport(
        layout=" and ".join(kind for kind, count in kinds.items() if count).capitalize(),
        cases=summaries(training, validation),
        problems=problems,
        notes=(*notes, *remarks),
        preview={"Image": slice_picture(np.linalg.norm(coil_images(first), axis=0) if first.ndim == 3 else first)},
    )
    return RawData(report, training, validation or training)
