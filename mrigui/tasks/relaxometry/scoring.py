"""Scoring maps: against the truth of a simulation, or by how well they explain scans that they were not given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
import torch

from mrigui.engine.events import PictureRow
from mrigui.engine.task import Scored
from mrigui.engine.tile_planning import TileSource
from mrigui.engine.tiled import Tiler, assembled
from mrigui.scans.datasets.scan_sets import for_testing
from mrigui.scans.volume import Kind, Volume, unplaced_affine
from mrigui.scans.voxels import Array
from mrigui.tasks.common import scored_or_left_out, slice_picture
from mrigui.tasks.relaxometry.data import Example, find_examples
from mrigui.tasks.relaxometry.fitting import fit
from mrigui.tasks.relaxometry.mapping import (
    NAMES,
    PD_WEIGHTED,
    T2_WEIGHTED,
    Mapper,
    Triple,
    along_first_axis,
    resynthesised,
)
from mrigui.tasks.relaxometry.scheme import Family, Scheme
from mrigui.tasks.relaxometry.settings import RelaxometryInference
from mrigui.tasks.relaxometry.simulation import Simulated, standard_case
from mrigui.tasks.relaxometry.tiles import learnt_tiles

Solver = Callable[[Array, Triple], Array]
"""Turns (3, slice, row, column) of scans into maps of the same shape."""
_TRIAL_QUANTILES = np.linspace(0.3, 0.7, 4)
"""Where a trial's slices lie within the tissue."""
_EXTRA_NOISE = 0.5
_FAINTEST_TISSUE = 0.2
"""Voxels are scored where the PD-weighted scan is brighter than this."""
_UNFITTED = np.float32(1e-3)
_FLUID_T1 = 2.0
_EDGE_STEP = 1.3
_WHITE_T1_ERROR = 0.3
_WHITE_ERROR = 0.2
_BESIDE_THE_FIT = ("t1_error", "edge_error", "lesion_error")


class Recorrupted(NamedTuple):
    """Two copies of noisy scans, whose noises are independent."""

    scans: Array
    target: Array
    noise: Array
    """The standard deviations in `scans`."""


def recorrupted(measured: Array, noise: Array, rng: np.random.Generator) -> Recorrupted:
    """Split (3, ...) of scans y with the noise levels σ in two, by Recorrupted-to-Recorrupted (Pang et al. 2021).

        scans = y + a · σ · z,  target = y − σ · z / a,  where z is unit Gaussian noise and a = 0.5

    The two noises are uncorrelated, so maps from `scans` that are scored on `target` gain nothing by fitting noise.
    """
    drawn = along_first_axis(noise, measured.ndim).astype(np.float32) * rng.standard_normal(measured.shape, np.float32)
    return Recorrupted(
        scans=measured + _EXTRA_NOISE * drawn,
        target=measured - drawn / _EXTRA_NOISE,
        noise=noise * np.hypot(1, _EXTRA_NOISE),
    )


def by_networks(networks: Sequence[Mapper], tiler: Tiler) -> Solver:
    """Make a solver of a network, or of an ensemble's."""

    def solve(scans: Array, triple: Triple) -> Array:
        return assembled(learnt_tiles(networks, TileSource.of(scans), triple, tiler), scans.shape)

    return solve


def by_fit(scans: Array, triple: Triple) -> Array:
    """Solve by the voxel-wise fit. Voxels that are far too dark to be scored are not fitted."""
    scheme = Scheme(Family.SPIN_ECHO, ("T1", "T2"), {"TR": triple.recovery, "TE": triple.echo})
    bright = scans[PD_WEIGHTED] > _FAINTEST_TISSUE / 4
    fitted = fit(scheme, torch.from_numpy(scans[:, bright].T))
    maps = np.full_like(scans, _UNFITTED)
    maps[:, bright] = torch.stack(list(fitted.values())).numpy()
    return maps


class Outcome(NamedTuple):
    """How a solver did on a trial."""

    scores: dict[str, float]
    picture: PictureRow
    found: Array
    """The T1 map of a simulation, or else the T2-weighted scan that follows from the maps. Outside tissue it is 0."""
    expected: Array


@dataclass(frozen=True)
class Trial:
    """A fixed test of a solver, on (3, slice, row, column)."""

    scans: Array
    """What the solver is given."""
    target: Array
    """What the scans that follow from its maps are compared with."""
    triple: Triple
    truth: Simulated | None = None

    @classmethod
    def of(cls, example: Example) -> "Trial":
        """Make the trial of a few slices from the middle of an example's tissue."""
        slices = np.unique(np.quantile(example.tissue[:, 0], _TRIAL_QUANTILES).astype(int))
        scans = example.scans[:, slices].astype(np.float32)
        if example.triple and example.noise is not None:
            copies = recorrupted(scans, example.noise, np.random.default_rng(0))
            return cls(copies.scans, copies.target, example.triple)
        truth = standard_case(scans[0])
        return cls(truth.scans, truth.clean, truth.triple, truth)

    def run(self, solve: Solver) -> Outcome:
        """Score a solver. `signal_error` is the root mean square in tissue, in % of the scans' peak."""
        maps = solve(self.scans, self.triple)
        predicted = self._scans_from(maps)
        inside = self.target[PD_WEIGHTED] > _FAINTEST_TISSUE
        errors = (predicted - self.target)[:, inside]
        scores = {"signal_error": 100 * float(np.sqrt(np.mean(errors**2)))}
        if self.truth:
            scores |= _map_errors(maps, self.truth, inside)

        t1, t2, density = maps
        found = inside * (t1 if self.truth else predicted[T2_WEIGHTED])
        expected = inside * (self.truth.maps[0] if self.truth else self.target[T2_WEIGHTED])
        error_title, white_error = (
            ("Error of T1 (s)", _WHITE_T1_ERROR) if self.truth else ("Error of T2w", _WHITE_ERROR)
        )
        middle = len(inside) // 2
        picture = {
            "T2w scan": slice_picture(self.scans[T2_WEIGHTED, middle], high=0.8),
            "T1": slice_picture(t1[middle] * inside[middle], high=3.5),
            "T2": slice_picture(t2[middle] * inside[middle], high=0.25),
            "PD": slice_picture(density[middle], high=1.3),
            "T2w from the maps": slice_picture(predicted[T2_WEIGHTED, middle], high=0.8),
            error_title: slice_picture(np.abs(found - expected)[middle], high=white_error),
        }
        return Outcome(scores, picture, found, expected)

    def _scans_from(self, maps: Array) -> Array:
        recovery = torch.tensor(self.triple.recovery, dtype=torch.float32)[None]
        echo = torch.tensor(self.triple.echo, dtype=torch.float32)[None]
        slices_as_batch = torch.from_numpy(maps).transpose(0, 1)
        return resynthesised(slices_as_batch, recovery, echo).transpose(0, 1).numpy()


def _map_errors(maps: Array, truth: Simulated, inside: Array) -> dict[str, float]:
    """Find the median relative errors in %, in tissue that is not fluid.

    Those at edges and in lesions are of T1, which is the hardest map.
    """
    errors = 100 * np.abs(maps / np.maximum(truth.maps, 1e-6) - 1)
    true_t1 = truth.maps[0]
    tissue = inside & (true_t1 < _FLUID_T1)
    in_plane = (1, 3, 3)
    longest_near = scipy.ndimage.maximum_filter(true_t1, in_plane)
    shortest_near = scipy.ndimage.minimum_filter(true_t1, in_plane)
    edges = longest_near > _EDGE_STEP * shortest_near
    parts = {f"{name.lower()}_error": error[tissue] for name, error in zip(NAMES, errors, strict=True)}
    parts["edge_error"] = errors[0][tissue & edges]
    parts["lesion_error"] = errors[0][truth.lesions]
    return {name: float(np.median(values)) if values.size else np.nan for name, values in parts.items()}


def score_folder(solve: Solver, folder: Path, settings: RelaxometryInference, tiler: Tiler) -> Iterator[Scored | str]:
    """Score a solver, beside the fit, on each example in a folder; or say why one is left out."""
    examples, problems = find_examples(for_testing(folder), settings, "auto", "", lambda _: tiler.control.check())
    yield from problems
    for example in examples:
        tiler.control.check()
        yield scored_or_left_out(example.name, partial(_score, solve, example))


def _score(solve: Solver, example: Example) -> Scored:
    trial = Trial.of(example)
    scores, picture, found, expected = trial.run(solve)
    baseline = trial.run(by_fit).scores
    scores |= {f"fit_{name}": baseline[name] for name in _BESIDE_THE_FIT if name in baseline}
    name, unit = ("T1map", "s") if trial.truth else ("T2w", "")
    scored = Scored(example.name, scores, baseline, {name: _volume_of(found, unit)}, picture, example.signatures)
    return replace(scored, inputs={"T2w scan": _volume_of(trial.scans[T2_WEIGHTED])}, truth=_volume_of(expected, unit))


def _volume_of(slices: Array, unit: str = "") -> Volume:
    """A trial's (slice, row, column), the way up that its pictures are. The slices lie apart, so it has no geometry."""
    voxels = slices.T[::-1].astype(np.float32)
    kind = Kind.MAP if unit else Kind.IMAGE
    return Volume(voxels, unplaced_affine(voxels.shape), kind=kind, unit=unit, oriented=False, calibrated=False)
