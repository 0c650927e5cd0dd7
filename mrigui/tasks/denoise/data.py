"""The scans of a training run: cropped, scaled, cached and split by subject."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrigui.engine.events import Picture, PictureRow
from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError
from mrigui.scans.datasets.scan_sets import ScanSet
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.datasets.splitting import subject_of
from mrigui.scans.intensity import filled, nonzero_box, peak_of
from mrigui.scans.opening import Progress
from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.voxels import Array
from mrigui.tasks.common import WHITE, read_and_split, slice_picture
from mrigui.tasks.denoise.blocks import has_coarse_pixels
from mrigui.tasks.denoise.folders import Example, Layout, read_examples
from mrigui.tasks.denoise.repeats import matched_repeat
from mrigui.tasks.denoise.settings import DenoiseTraining

_TISSUE = 0.15
"""A voxel counts as tissue from this share of the 99th percentile on."""
_CENTRES_PER_SCAN = 20_000
_CROP_MARGIN = 8
_FLOAT16_ROOM = 1000
"""Scans are kept in half precision, so they are clipped at this many times their 99th percentile."""
_NO_TRUTH = (
    "There are no clean scans to validate on, so the scores compare with noisy ones. They rank this run's models, "
    "but are far lower than they would be against the truth."
)


@dataclass(frozen=True)
class Scan:
    """One scan, ready to train on: slices first, cropped, and scaled to a 99th percentile of 1."""

    name: str
    detail: str
    subject: str
    signatures: tuple[str, ...]
    layout: Layout
    target: Array
    """The clean scan, the repeat, or the noisy scan that has no partner."""
    noisy: Array | None
    any_plane: bool
    """Whether its voxels are near enough to cubes to be cut along any axis."""
    has_coarse_pixels: bool
    tissue: Array
    """Indices on which to centre patches, of shape (count, 3)."""

    def picture(self) -> PictureRow:
        """Its middle slice, after that of its noisy partner."""
        partner = {} if self.noisy is None else {"Noisy": middle_picture(self.noisy)}
        title = {Layout.REPEATS: "Repeat", Layout.NOISY: "Noisy"}.get(self.layout, "Clean")
        return partner | {title: middle_picture(self.target)}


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

    def read(folder: ScanSet) -> Iterator[Scan | str]:
        for example in read_examples(folder, progress):
            if isinstance(example, str):
                yield example
                continue
            notes.extend(_notes_on(example))
            try:
                yield _prepared(example, settings, cache)
            except UserError as error:
                yield str(error)

    split = read_and_split(source, settings, read)
    validation = split.validation or split.training
    first = split.training[0]
    report = DataReport(
        layout=first.layout.value,
        cases=summaries(split.training, split.validation),
        problems=split.problems,
        notes=(*notes, *split.notes),
        preview=first.picture(),
        warnings=() if validation[0].layout.has_truth else (_NO_TRUTH,),
        unused=_unused_settings(first.layout, settings),
    )
    return DenoiseData(report, split.training, validation)


def _unused_settings(layout: Layout, settings: DenoiseTraining) -> dict[str, str]:
    for_noise = [] if layout is Layout.CLEAN else ["noise_min", "noise_max"]
    for_lesions = ["lesion_share", "lesion_weight"] if layout is Layout.PAIRS else []
    unused = dict.fromkeys(for_noise + for_lesions, "the data has noisy scans of its own")
    if settings.network:
        unused |= dict.fromkeys(("widths", "blocks"), "the network is your own")
    if settings.loss:
        unused["lesion_weight"] = "the loss is your own"
    return unused | settings.unused_parts(fine_tunes=bool(settings.start_from))


def middle_picture(slices: Array, high: float = WHITE) -> Picture:
    """Show the middle slice of a slices-first scan. `high` is shown as white."""
    return slice_picture(slices[len(slices) // 2], high)


def _notes_on(example: Example) -> list[str]:
    volume = example.target
    notes = [f"{example.name}: {note}" for note in volume.notes] if volume.calibrated else []
    if volume.frames > 1:
        notes.append(f"{example.name}: only the first of its {volume.frames} frames is used.")
    return notes


def _prepared(example: Example, settings: DenoiseTraining, cache: ArrayCache) -> Scan:
    volume = example.target
    order = AxisOrder.slices_first(volume)
    target = filled(order.view(volume.frame(0)))
    noisy = filled(order.view(example.noisy.frame(0))) if example.noisy else None
    if example.layout is Layout.REPEATS and noisy is not None:
        target = matched_repeat(example.name, noisy, target)
    peak = peak_of(target if noisy is None else noisy)
    box = nonzero_box(target, margin=_CROP_MARGIN)

    def kept(voxels: Array) -> Array:
        return cache.keep(np.clip(voxels[box] / peak, 0, _FLOAT16_ROOM).astype(np.float16))

    tissue = _indices_from(target[box], min(_TISSUE * peak, target.max()))
    return Scan(
        name=example.name,
        detail=volume.describe(),
        subject=subject_of(example.entry, volume, settings.subject_pattern or ""),
        signatures=(signature_of(volume),),
        layout=example.layout,
        target=kept(target),
        noisy=None if noisy is None else kept(noisy),
        any_plane=not has_thick_slices(volume) and min(target[box].shape) >= settings.patch // 2,
        has_coarse_pixels=has_coarse_pixels(volume),
        tissue=tissue,
    )


def _indices_from(voxels: Array, threshold: float) -> Array:
    """An even sample of the indices of the voxels that reach a threshold, of shape (count, 3)."""
    flat_indices = np.flatnonzero(voxels >= threshold)
    step = 1 + len(flat_indices) // _CENTRES_PER_SCAN
    by_axis = np.unravel_index(flat_indices[::step], voxels.shape)
    return np.stack(by_axis, axis=1).astype(np.int32)
