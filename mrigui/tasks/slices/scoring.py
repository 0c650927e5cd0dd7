"""Scoring a model against the true slices, beside cubic interpolation or the mean of the pair."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mrigui.engine.events import Picture, PictureRow
from mrigui.engine.task import Scored
from mrigui.engine.tiled import Tiler, assembled
from mrigui.networks.reslicers import Fuser, Interpolator
from mrigui.physics.profiles import Weights, box_profile, cubic, gaussian_profile, thickened
from mrigui.scans.datasets.scan_sets import for_testing
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.intensity import nonzero_box, peak_of
from mrigui.scans.measures import quality
from mrigui.scans.measures.spots import invented_spots
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.common import scored_or_left_out
from mrigui.tasks.slices.blending import blended
from mrigui.tasks.slices.folders import LEAST_THIN_SLICES, ThinScan, find_scans
from mrigui.tasks.slices.geometry import Thinning, aspect_of, blank_result
from mrigui.tasks.slices.predictor import OUTPUTS
from mrigui.tasks.slices.settings import FACTORS, Mode, Plan
from mrigui.tasks.slices.tiles import fused_tiles, interpolated_tiles

_MAIN_FACTOR = 4
_TEST_SLICES = 60
_CUBE_TOLERANCE = 0.3
_WHITE = 1.1
_WHITE_ERROR = 0.2


def pair_profile(plan: Plan) -> Weights:
    """Make the profile with which a fuse model's thick slices are simulated, where none were measured."""
    if plan.profile == "gaussian":
        return gaussian_profile(2, plan.profile_width)
    slices_reached = 2 * int(np.ceil(plan.profile_width / 2))
    return box_profile(slices_reached, plan.profile_width / slices_reached)


@dataclass(frozen=True)
class Trial:
    """A model's output beside the truth, as (slice, row, column) with a 99th percentile of 1."""

    plain: Array
    """What there is with no network: cubic interpolation, or the mean of the pair."""
    output: Array
    truth: Array

    def scores(self, image: Array) -> dict[str, float]:
        """Compare an image with the truth."""
        return {"psnr": quality.psnr(image, self.truth, 1), "ssim": quality.ssim(image, self.truth, 1)}

    @property
    def metrics(self) -> dict[str, float]:
        """The output's scores, and its gain in PSNR over the plain method."""
        scores = self.scores(self.output)
        return scores | {"gain": scores["psnr"] - quality.psnr(self.plain, self.truth, 1)}

    def picture(self, mode: Mode) -> PictureRow:
        """Cut through the middle: across the slices to show interpolation, and within one to show fusing."""
        axis = 0 if mode == "fuse" else 1

        def cut(image: Array) -> Array:
            return np.asarray(image.take(image.shape[axis] // 2, axis)[::-1, ::-1])

        output = cut(self.output)
        truth = cut(self.truth)
        plain_title = "Mean" if mode == "fuse" else "Cubic"
        return {
            plain_title: Picture(cut(self.plain), 0, _WHITE),
            "Output": Picture(output, 0, _WHITE),
            "Target": Picture(truth, 0, _WHITE),
            "Error": Picture(np.abs(output - truth), 0, _WHITE_ERROR),
        }


@dataclass(frozen=True)
class Tester:
    """Tries a network on thin slices whose true result is known."""

    network: Fuser | Interpolator
    plan: Plan
    tiler: Tiler
    forward: Fuser | None = None
    """Makes the thick slices that are to be interpolated, in the place of a box profile."""

    @property
    def factors(self) -> tuple[int, ...]:
        """The factors to try. The one that stands for all comes first."""
        if self.plan.mode == "fuse" or self.plan.learnt_profile:
            return (2,)
        others = [factor for factor in FACTORS if factor != _MAIN_FACTOR]
        return (_MAIN_FACTOR, *others)

    def trial(self, thin: Array, thick: Array | None, factor: int, aspect: float) -> Trial:
        """Fuse the thin slices, or thicken and interpolate them. `thick` holds the measured slices, if any."""
        thin = thin[: len(thin) // factor * factor]
        mean = thickened(thin, factor, box_profile(factor))
        if isinstance(self.network, Fuser):
            output = assembled(fused_tiles(self.network, thin, 1.0, self.tiler), mean.shape)
            truth = thickened(thin, 2, pair_profile(self.plan)) if thick is None else thick / self.plan.gain
            return Trial(mean, output, truth)
        simulated = mean
        if self.forward:
            simulated = assembled(fused_tiles(self.forward.to(self.tiler.device), thin, 1.0, self.tiler), mean.shape)
        thinning = Thinning(factor, factor * aspect)
        tiles = interpolated_tiles(self.network, simulated, 1.0, thinning, self.plan, self.tiler)
        return Trial(cubic(simulated, factor), assembled(tiles, thin.shape), thin)

    def with_second_stack(self, trial: Trial, factor: int) -> Array:
        """Blend a trial's output with a stack of the same truth whose slices run across its rows. Nothing moves."""
        across_rows = self.trial(trial.truth.swapaxes(0, 1), None, factor, 1).output.swapaxes(0, 1)
        second = np.full_like(trial.output, np.nan)
        second[:, : across_rows.shape[1]] = across_rows
        return blended(trial.output, second, Thinning(factor, factor), np.array([0, factor, 0])).thin


def score_folder(tester: Tester, folder: Path) -> Iterator[Scored | str]:
    """Score each scan in a folder, or say why a file is left out."""
    for scan in find_scans(for_testing(folder), tester.plan.mode, lambda _: tester.tiler.control.check()):
        yield scan if isinstance(scan, str) else scored_or_left_out(scan.volume.name, partial(_score, tester, scan))


def _score(tester: Tester, scan: ThinScan) -> Scored:
    """Score the middle slices of a thin scan, or all of its pairs if thick slices were measured."""
    thin = scan.slices()
    peak = peak_of(thin)
    first = 0
    if scan.thick is None:
        first = _first_test_slice(thin)
        thin = thin[first : first + _TEST_SLICES]
    thin = thin / np.float32(peak)
    thick = None if scan.thick is None else scan.thick / peak
    aspect = aspect_of(scan.volume, scan.order)

    trials = {factor: tester.trial(thin, thick, factor, aspect) for factor in tester.factors}
    main_factor = tester.factors[0]
    main = trials[main_factor]
    metrics = main.metrics
    baseline = main.scores(main.plain)
    if len(trials) > 1:
        metrics |= {f"gain_{factor}x": trials[factor].metrics["gain"] for factor in sorted(trials)}
    if thick is None:
        spacing = scan.volume.spacing[list(scan.order.axes)]
        with_lesions = tester.trial(thin + quality.small_lesions(thin, spacing, 1), None, main_factor, aspect)
        change = with_lesions.truth - main.truth
        lesions = np.where(np.abs(change) > quality.LESION_CONTRAST / 2, change, 0)
        metrics["lesion_contrast"] = quality.contrast_kept(with_lesions.output, main.output, lesions)
        baseline["lesion_contrast"] = quality.contrast_kept(with_lesions.plain, main.plain, lesions)
        if len(trials) > 1:
            metrics["invented_spots"] = invented_spots(main.output, main.truth, spacing, 1)
            baseline["invented_spots"] = invented_spots(main.plain, main.truth, spacing, 1)
        if len(trials) > 1 and abs(aspect - 1) < _CUBE_TOLERANCE and thin.shape[1] >= LEAST_THIN_SLICES:
            healthy, diseased = (tester.with_second_stack(trial, main_factor) for trial in (main, with_lesions))
            metrics["gain_two_stacks"] = replace(main, output=healthy).metrics["gain"]
            metrics["lesion_contrast_two_stacks"] = quality.contrast_kept(diseased, healthy, lesions)

    mode = tester.plan.mode
    scale = peak * tester.plan.gain if mode == "fuse" else peak
    step = 2 if mode == "fuse" else 1
    plain, output, truth = (
        _placed(scale * slices, scan, first, step) for slices in (main.plain, main.output, main.truth)
    )
    signatures = (signature_of(scan.volume),)
    scored = Scored(scan.volume.name, metrics, baseline, {OUTPUTS[mode]: output}, main.picture(mode), signatures)
    return replace(scored, inputs={"mean" if mode == "fuse" else "cubic": plain}, truth=truth)


def _first_test_slice(thin: Array) -> int:
    """Find where the test slices start, so that they are centred on the tissue and lie within the scan."""
    tissue = nonzero_box(thin)[0]
    centred = (tissue.start + tissue.stop - _TEST_SLICES) // 2
    return int(max(0, min(centred, len(thin) - _TEST_SLICES)))


def _placed(slices: Array, scan: ThinScan, first: int, step: int) -> Volume:
    """Make a volume of slices that start at the scan's thin slice `first`, and are `step` thin slices thick."""
    source = scan.volume
    axis = scan.order.axes[0]
    shape = list(source.shape)
    shape[axis] = len(slices) * step
    affine = source.affine.copy()
    affine[:3, 3] += first * affine[:3, axis]
    tested_part = replace(source, voxels=np.empty(shape), affine=affine)
    volume = blank_result(tested_part, source.name, axis, step)
    replace(scan.order, stored_shape=volume.shape).view(volume.voxels)[:] = slices
    return volume
