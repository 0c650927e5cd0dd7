"""The scans of a training run: cropped, scaled, cached and split by subject."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrigui.engine.events import PictureRow
from mrigui.engine.task import DataReport, DataSource, summaries
from mrigui.engine.training.cache import ArrayCache
from mrigui.scans.datasets.scan_sets import ScanSet
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.datasets.splitting import subject_of
from mrigui.scans.intensity import nonzero_box, peak_of, tissue_sample
from mrigui.scans.opening import Progress
from mrigui.scans.voxels import Array
from mrigui.tasks.common import read_and_split, slice_picture
from mrigui.tasks.slices.folders import LEAST_THIN_SLICES, ThinScan, find_scans
from mrigui.tasks.slices.geometry import aspect_of, slice_order
from mrigui.tasks.slices.settings import Profile, SlicesTraining

_NEARLY_CUBES_UNDER = 1.3
_CROP_MARGIN = 8
_BRIGHTEST = 1000
"""In peaks. Outliers are cut off here, so that they fit into half precision."""


@dataclass(frozen=True)
class Example:
    """One scan to learn from, as (slice, row, column), scaled so that the thin scan's 99th percentile is 1."""

    name: str
    detail: str
    subject: str
    signatures: tuple[str, ...]
    thin: Array
    thick: Array | None
    """The measured thick slices, one for each two thin ones, if there are any."""
    aspect: float
    """The slice spacing over the pixel size."""
    tissue: Array
    """Some indices of `thin` that are not air."""

    @property
    def any_axis(self) -> bool:
        """Whether thick slices may be simulated across any of the three axes."""
        return self.thick is None and self.aspect < _NEARLY_CUBES_UNDER and min(self.thin.shape) >= LEAST_THIN_SLICES

    def picture(self) -> PictureRow:
        """A thin slice in the middle of the tissue, and the thick one that was measured there."""
        middle = int(np.median(self.tissue[:, 0]))
        images = {"Thin": self.thin[middle]}
        if self.thick is not None:
            images["Thick"] = self.thick[middle // 2]
        return {title: slice_picture(image, 1.1 * peak_of(image)) for title, image in images.items()}


@dataclass(frozen=True)
class SlicesData:
    """The examples of a run, split by subject."""

    report: DataReport
    training: list[Example]
    validation: list[Example]

    @property
    def gain(self) -> float:
        """How much brighter the measured thick slices are than their thin ones, as the median over the scans."""
        gains = [
            example.thick.mean(dtype=float) / example.thin.mean(dtype=float)
            for example in self.training
            if example.thick is not None
        ]
        return float(np.median(gains)) if gains else 1.0


def load_data(source: DataSource, settings: SlicesTraining, progress: Progress) -> SlicesData:
    """Read and split a run's examples."""
    cache = ArrayCache()

    def read(folder: ScanSet) -> Iterator[Example | str]:
        for scan in find_scans(folder, settings.mode, progress):
            yield scan if isinstance(scan, str) else _example_of(scan, settings, cache)

    training, validation, problems, notes = read_and_split(source, settings, read)
    first = training[0]
    layout = "Thin scans, from which thick slices are simulated"
    if first.thick is not None:
        layout = "Pairs of thin and thick slices"
    report = DataReport(
        layout=layout,
        cases=summaries(training, validation),
        problems=problems,
        notes=tuple(notes),
        preview=first.picture(),
        unused=_unused_settings(settings, has_thick_scans=first.thick is not None),
    )
    return SlicesData(report, training, validation or training)


def _unused_settings(settings: SlicesTraining, has_thick_scans: bool) -> dict[str, str]:
    unused = {}
    if settings.mode == "fuse":
        unused["slices"] = "the mode is fuse"
    if settings.mode != "fuse" or has_thick_scans:
        reason = "the data has thick scans of its own" if has_thick_scans else f"the mode is {settings.mode}"
        unused |= dict.fromkeys(Profile.model_fields, reason)
    if "+ssim" not in settings.loss:
        unused["ssim_weight"] = f"the loss is {settings.loss}"
    return unused


def _example_of(scan: ThinScan, settings: SlicesTraining, cache: ArrayCache) -> Example:
    volume = scan.volume
    thin = scan.slices()
    if scan.thick is None:
        thin = thin[nonzero_box(thin, _CROP_MARGIN)]
    peak = peak_of(thin)

    def cached(voxels: Array) -> Array:
        return cache.keep(np.clip(voxels / peak, -_BRIGHTEST, _BRIGHTEST).astype(np.float16))

    return Example(
        name=volume.name,
        detail=volume.describe(),
        subject=subject_of(scan.entry, volume, settings.subject_pattern or ""),
        signatures=(signature_of(volume),),
        thin=cached(thin),
        thick=None if scan.thick is None else cached(scan.thick),
        aspect=aspect_of(volume, slice_order(volume)),
        tissue=tissue_sample(thin / peak),
    )
