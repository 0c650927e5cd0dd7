"""Scoring maps: against the truth of a simulation, or by how well they explain scans that they were not given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from mrigui.engine.events import PictureRow
from mrigui.engine.task import Scored
from mrigui.engine.tile_planning import TileSource
from mrigui.engine.tiled import Tiler, assembled
from mrigui.scans.voxels import Array
from mrigui.tasks.common import slice_picture
from mrigui.tasks.relaxometry.data import Example, find_examples
from mrigui.tasks.relaxometry.fitting import fit
from mrigui.tasks.relaxometry.mapping import NAMES, Mapper, Triple, resynthesised
from mrigui.tasks.relaxometry.predictor import mapped_tiles
from mrigui.tasks.relaxometry.scheme import Family, Scheme
from mrigui.tasks.relaxometry.settings import RelaxometryInference
from mrigui.tasks.relaxometry.simulation import Simulated, standard_case

_SLICES = 4
_EXTRA_NOISE = 0.5
_TISSUE, _FLUID_T1, _EDGE_STEP = 0.2, 2.0, 1.3
Solver = Callable[[Array, Triple], Array]


def recorrupted(scans: Array, noise: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Two copies with independent noise (Pang et al. 2021), and the first one's level.

    Maps from the first that are scored on the second gain nothing by fitting noise.
    """
    drawn = noise.reshape(3, *[1] * (scans.ndim - 1)).astype(np.float32) * rng.standard_normal(scans.shape, np.float32)
    return scans + _EXTRA_NOISE * drawn, scans - drawn / _EXTRA_NOISE, noise * np.hypot(1, _EXTRA_NOISE)


def by_network(network: Mapper, tiler: Tiler) -> Solver:
    def solve(scans: Array, triple: Triple) -> Array:
        return assembled(mapped_tiles(network, TileSource.of(scans), triple, tiler), scans.shape)

    return solve


def by_fit(scans: Array, triple: Triple) -> Array:
    scheme = Scheme(Family.SPIN_ECHO, NAMES[:2], {"TR": triple.recovery, "TE": triple.echo})
    maps, lit = np.ones_like(scans) * np.float32(1e-3), scans[1] > _TISSUE / 4
    maps[:, lit] = torch.stack(list(fit(scheme, torch.from_numpy(scans[:, lit].T)).values())).numpy()
    return maps


@dataclass(frozen=True)
class Trial:
    scans: Array
    target: Array
    triple: Triple
    truth: Simulated | None = None

    @classmethod
    def of(cls, example: Example) -> "Trial":
        """On a few slices from the middle of the tissue."""
        chosen = np.unique(np.quantile(example.tissue[:, 0], np.linspace(0.3, 0.7, _SLICES)).astype(int))
        scans = example.scans[:, chosen].astype(np.float32)
        if example.triple and example.noise is not None:
            return cls(*recorrupted(scans, example.noise, np.random.default_rng(0))[:2], example.triple)
        truth = standard_case(scans[0])
        return cls(truth.scans, truth.clean, truth.triple, truth)

    def run(self, solve: Solver) -> tuple[dict[str, float], PictureRow]:
        maps = solve(self.scans, self.triple)
        times = (torch.tensor(each, dtype=torch.float32)[None] for each in (self.triple.recovery, self.triple.echo))
        scans, inside = (
            resynthesised(torch.from_numpy(maps).transpose(0, 1), *times).transpose(0, 1).numpy(),
            self.target[1] > _TISSUE,
        )
        scores = {"signal_error": 100 * float(np.sqrt(np.mean((scans - self.target)[:, inside] ** 2)))}
        images = {
            "T2w scan": (self.scans[2], 0.8),
            "T1": (maps[0] * inside, 3.5),
            "T2": (maps[1] * inside, 0.25),
            "PD": (maps[2], 1.3),
            "T2w from the maps": (scans[2], 0.8),
        }
        picture = {title: slice_picture(image[len(image) // 2], high) for title, (image, high) in images.items()}
        return scores | (_map_errors(maps, self.truth, inside) if self.truth else {}), picture


def _map_errors(maps: Array, truth: Simulated, inside: Array) -> dict[str, float]:
    """Median errors in %. Those at edges and in lesions are T1's, which is the hardest."""
    errors, t1 = 100 * np.abs(maps / np.maximum(truth.maps, 1e-6) - 1), truth.maps[0]
    tissue = inside & (t1 < _FLUID_T1)
    edges = ndimage.maximum_filter(t1, (1, 3, 3)) > _EDGE_STEP * ndimage.minimum_filter(t1, (1, 3, 3))
    parts = {f"{name.lower()}_error": error[tissue] for name, error in zip(NAMES, errors, strict=True)}
    parts |= {"edge_error": errors[0][tissue & edges], "lesion_error": errors[0][truth.lesions]}
    return {name: float(np.median(values)) if values.size else np.nan for name, values in parts.items()}


def score_folder(solve: Solver, folder: Path, settings: RelaxometryInference, tiler: Tiler) -> Iterator[Scored | str]:
    examples, problems = find_examples(folder, settings, "auto", "", lambda _: tiler.control.check())
    yield from problems
    for example in examples:
        tiler.control.check()
        trial = Trial.of(example)
        (metrics, picture), baseline = trial.run(solve), trial.run(by_fit)[0]
        beside = {
            f"fit_{name}": baseline[name] for name in ("t1_error", "edge_error", "lesion_error") if name in baseline
        }
        yield Scored(example.name, metrics | beside, baseline, {}, picture)
