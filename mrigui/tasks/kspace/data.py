"""Reading a folder to learn reconstruction from. It may hold raw files, magnitude scans, or both."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrigui.engine.events import PictureRow
from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.datasets.scan_sets import ScanSet, read_volumes
from mrigui.scans.datasets.signatures import signature_of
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

_TISSUE_LEVEL = 0.15
_LEAST_TISSUE_SHARE = 0.3
_LEAST_SIDE_TO_RESLICE = 96
_AIR_MARGIN = 16
# Magnitudes are kept in half precision, which a wild voxel must not overflow.
_BRIGHTEST = 1000


class SlicePlace(NamedTuple):
    """Where a slice lies in a scan."""

    axis: int
    position: int


@dataclass(frozen=True)
class Scan:
    """A scan that is ready for training, scaled to a 99th percentile of 1."""

    name: str
    detail: str
    subject: str
    signatures: tuple[str, ...]
    values: Array
    """Magnitudes with the slices first, or k-space as (slice, coil, readout, phase)."""
    slices: tuple[SlicePlace, ...]
    """The slices that have enough tissue to learn from."""

    @property
    def is_raw(self) -> bool:
        return self.values.ndim == 4

    def slice(self, number: int) -> Array:
        """A copy of one of `slices`: a magnitude image, or k-space as (coil, readout, phase)."""
        place = self.slices[number]
        values = np.moveaxis(self.values, place.axis, 0)[place.position]
        return np.array(values, np.complex64 if self.is_raw else np.float32)

    def middle_slice(self) -> Array:
        """The middle one of the slices that lie in the scan's own plane."""
        in_own_plane = sum(place.axis == 0 for place in self.slices)
        return self.slice(in_own_plane // 2)

    def picture(self) -> PictureRow:
        """The image of its middle slice."""
        values = self.middle_slice()
        image = np.linalg.norm(coil_images(values), axis=0) if self.is_raw else values
        return {"Image": slice_picture(image)}


@dataclass(frozen=True)
class RawData:
    """The scans of a run, split by subject."""

    report: DataReport
    training: list[Scan]
    validation: list[Scan]


class UsableVolume(NamedTuple):
    """A scan with known axes, and its entry in the folder."""

    entry: Entry
    volume: Volume


def load_data(source: DataSource, settings: RawTraining, progress: Progress, undersampled_too: bool = False) -> RawData:
    """Read, scale and split a run's scans. `undersampled_too` admits raw data whose true image is unknown."""
    cache = ArrayCache()
    frame_notes: list[str] = []

    def read(folder: ScanSet) -> Iterator[Scan | str]:
        for usable in usable_volumes(folder, settings.axes, progress, undersampled_too):
            if isinstance(usable, str):
                yield usable
                continue
            entry, volume = usable
            if volume.frames > 1:
                frame_notes.append(f"{volume.name}: only the first of its {volume.frames} frames is used.")
            yield _prepared(entry, volume, settings, cache)

    training, validation, problems, split_notes = read_and_split(source, settings, read)
    report = DataReport(
        layout=_layout(training + validation),
        cases=summaries(training, validation),
        problems=problems,
        notes=(*frame_notes, *split_notes),
        preview=training[0].picture(),
        unused=_unused_settings(training + validation),
    )
    return RawData(report, training, validation or training)


def usable_volumes(
    folder: ScanSet, axes: Axes | None, progress: Progress, undersampled_too: bool = False
) -> Iterator[UsableVolume | str]:
    """Each scan in a folder that can be learnt from or scored against, or a sentence on why it is left out."""
    for read in read_volumes(folder, progress):
        if isinstance(read, str):
            yield read
            continue
        entry, volume = read
        try:
            volume = with_axes(volume, axes)
            _check_usable(volume, undersampled_too)
        except UserError as error:
            yield str(error)
        else:
            yield UsableVolume(entry, volume)


def _check_usable(volume: Volume, undersampled_too: bool) -> None:
    reason = why_not_a_reference(volume)
    if reason and not (undersampled_too and volume.raw):
        raise UserError(f"{volume.name} {reason}.")
    if not (volume.frame(0) > 0).any():
        raise UserError(f"{volume.name} has no voxel above zero.")


def _prepared(entry: Entry, volume: Volume, settings: RawTraining, cache: ArrayCache) -> Scan:
    """The scan's first frame, scaled and kept in the cache. A fine magnitude scan is sliced in all three planes."""
    if raw := volume.raw:
        peak = peak_of(volume.voxels)
        images = raw.slices_of(volume.voxels)[0] / peak
        values = (raw.samples[0] / peak).astype(np.complex64)
        detail = raw.describe()
        can_reslice = False
    else:
        images = filled(AxisOrder.slices_first(volume).view(volume.frame(0)))
        images = np.clip(images[nonzero_box(images, _AIR_MARGIN)] / peak_of(images), 0, _BRIGHTEST)
        values = images.astype(np.float16)
        detail = volume.describe()
        can_reslice = not has_thick_slices(volume) and min(images.shape) >= _LEAST_SIDE_TO_RESLICE
    slices = tuple(_slices_with_tissue(images, (0, 1, 2) if can_reslice else (0,)))
    subject = subject_of(entry, volume, settings.subject_pattern or "")
    return Scan(volume.name, detail, subject, (signature_of(volume),), cache.keep(values), slices)


def _slices_with_tissue(images: Array, axes: tuple[int, ...]) -> Iterator[SlicePlace]:
    """The slices along these axes that hold a fair share of the tissue in the fullest one."""
    for axis in axes:
        areas = np.moveaxis(images > _TISSUE_LEVEL, axis, 0).sum(axis=(1, 2))
        for position in np.flatnonzero(areas >= _LEAST_TISSUE_SHARE * areas.max()):
            yield SlicePlace(axis, int(position))


def _layout(scans: list[Scan]) -> str:
    """What kinds of scan these are, in words."""
    kinds = []
    if any(scan.is_raw for scan in scans):
        kinds.append("raw k-space")
    if not all(scan.is_raw for scan in scans):
        kinds.append("magnitude scans, from which k-space is simulated")
    return " and ".join(kinds).capitalize()


def _unused_settings(scans: list[Scan]) -> dict[str, str]:
    if all(scan.is_raw for scan in scans):
        return dict.fromkeys(("noise_range", "multi_coil_share"), "all the scans are raw data")
    if not any(scan.is_raw for scan in scans):
        return {"axes": "none of the scans is raw data"}
    return {}
