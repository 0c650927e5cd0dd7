"""Scores against the true slices, beside cubic interpolation or the mean of the pair."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrigui.engine.events import Picture, PictureRow
from mrigui.engine.task import Scored
from mrigui.engine.tiled import Tiler, assembled
from mrigui.networks.reslicers import Fuser, Interpolator
from mrigui.physics.profiles import Weights, box_profile, cubic, gaussian_profile, thickened
from mrigui.scans.intensity import nonzero_box, peak_of
from mrigui.scans.measures import quality
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.slices.data import Found, find_scans, thin_slices_of
from mrigui.tasks.slices.geometry import Thinning, blank_result, slice_order
from mrigui.tasks.slices.predictor import OUTPUTS, fused_tiles, interpolated_tiles
from mrigui.tasks.slices.settings import FACTORS, Plan

MAIN_FACTOR = 4
_TEST_SLICES = 60


def pair_profile(plan: Plan) -> Weights:
    if plan.profile == "gaussian":
        return gaussian_profile(2, plan.profile_width)
    count = 2 * int(np.ceil(plan.profile_width / 2))
    return box_profile(count, plan.profile_width / count)


@dataclass(frozen=True)
class Trial:
    """Slices first, with a 99th percentile of 1."""

    plain: Array
    output: Array
    truth: Array

    def scores(self, image: Array) -> dict[str, float]:
        return {"psnr": quality.psnr(image, self.truth, 1), "ssim": quality.ssim(image, self.truth, 1)}

    @property
    def metrics(self) -> dict[str, float]:
        scores = self.scores(self.output)
        return scores | {"gain": scores["psnr"] - quality.psnr(self.plain, self.truth, 1)}

    def picture(self, mode: str) -> PictureRow:
        """Interpolation shows across the slices, and fusion within one."""
        axis, plain = (0, "Mean") if mode == "fuse" else (1, "Cubic")
        images = {plain: self.plain, "Output": self.output, "Target": self.truth}
        cuts = {title: image.take(image.shape[axis] // 2, axis)[::-1, ::-1] for title, image in images.items()}
        return {title: Picture(cut, 0, 1.1) for title, cut in cuts.items()} | {
            "Error": Picture(np.abs(cuts["Output"] - cuts["Target"]), 0, 0.2)
        }


@dataclass(frozen=True)
class Tester:
    network: Fuser | Interpolator
    plan: Plan
    tiler: Tiler
    forward: Fuser | None = None

    @property
    def factors(self) -> tuple[int, ...]:
        """The one that stands for all comes first."""
        return (
            (2,)
            if self.plan.mode == "fuse" or self.plan.learnt_profile
            else (MAIN_FACTOR, *sorted(set(FACTORS) - {MAIN_FACTOR}))
        )

    def trial(self, thin: Array, thick: Array | None, factor: int, aspect: float) -> Trial:
        thin, box = thin[: len(thin) // factor * factor], box_profile(factor)
        mean = thickened(thin, factor, box)
        if isinstance(self.network, Fuser):
            output = assembled(fused_tiles(self.network, thin, 1.0, self.tiler), mean.shape)
            return Trial(
                mean, output, thickened(thin, 2, pair_profile(self.plan)) if thick is None else thick / self.plan.gain
            )
        if self.forward:
            mean = assembled(fused_tiles(self.forward.to(self.tiler.device), thin, 1.0, self.tiler), mean.shape)
        tiles = interpolated_tiles(self.network, mean, 1.0, Thinning(factor, factor * aspect), self.plan, self.tiler)
        return Trial(cubic(mean, factor), assembled(tiles, thin.shape), thin)


def score_folder(tester: Tester, folder: Path) -> Iterator[Scored | str]:
    for found in find_scans(folder, tester.plan.mode, lambda _: tester.tiler.control.check()):
        yield found if isinstance(found, str) else _score(tester, found)


def _score(tester: Tester, found: Found) -> Scored:
    """On the middle slices of a thin scan, or on all pairs."""
    thin, order, first = (
        thin_slices_of(found),
        slice_order(found.thin, None if found.thick is None else 2, as_stored=True),
        0,
    )
    peak, spacing = peak_of(thin), found.thin.spacing[list(order.axes)]
    if found.thick is None:
        extent = nonzero_box(thin)[0]
        first = max(0, min(extent.start + extent.stop, 2 * len(thin) - _TEST_SLICES) - _TEST_SLICES) // 2
        thin = thin[first : first + _TEST_SLICES]
    thin, thick, aspect = (
        thin / np.float32(peak),
        None if found.thick is None else found.thick / peak,
        spacing[0] / spacing[1:].mean(),
    )
    main, *others = (tester.trial(thin, thick, factor, aspect) for factor in tester.factors)
    metrics, baseline = main.metrics, main.scores(main.plain)
    if others:
        gains = {
            f"gain_{factor}x": trial.metrics["gain"]
            for factor, trial in zip(tester.factors, (main, *others), strict=True)
        }
        metrics |= dict(sorted(gains.items()))
    if thick is None:
        changed = tester.trial(thin + quality.small_lesions(thin, spacing, 1), None, tester.factors[0], aspect)
        lesions = np.where(
            np.abs(changed.truth - main.truth) > quality.LESION_CONTRAST / 2, changed.truth - main.truth, 0
        )
        metrics["lesion_contrast"] = quality.contrast_kept(changed.output, main.output, lesions)
        baseline["lesion_contrast"] = quality.contrast_kept(changed.plain, main.plain, lesions)
    name = OUTPUTS[tester.plan.mode]
    gain, step = (tester.plan.gain, 2) if tester.plan.mode == "fuse" else (1, 1)
    volume = _placed(peak * gain * main.output, found.thin, order, first, step)
    return Scored(found.thin.name, metrics, baseline, {name: volume}, main.picture(tester.plan.mode))


def _placed(slices: Array, source: Volume, order: AxisOrder, first: int, step: int) -> Volume:
    axis, shape, affine = order.axes[0], list(source.shape), source.affine.copy()
    shape[axis] = len(slices) * step
    affine[:3, 3] += first * affine[:3, axis]
    volume = blank_result(replace(source, voxels=np.empty(shape), affine=affine), source.name, axis, step)
    replace(order, stored_shape=volume.shape).view(volume.voxels)[:] = slices
    return volume
