"""Training a network to map three spin echoes, on measured scans or on simulations."""

from collections.abc import Iterator

import numpy as np
import torch

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, stacked, turned
from mrigui.engine.tiled import Tiler
from mrigui.networks.mappers import Statistics
from mrigui.scans.geometry.resampling import block_at
from mrigui.scans.voxels import Array
from mrigui.tasks.common import spread_over
from mrigui.tasks.relaxometry.data import Example, Examples
from mrigui.tasks.relaxometry.mapping import Mapper, Triple, inputs_of, logs_of, maps_of, resynthesised
from mrigui.tasks.relaxometry.scoring import Trial, by_networks, recorrupted
from mrigui.tasks.relaxometry.settings import RelaxometryTraining, StoredNetwork
from mrigui.tasks.relaxometry.simulation import Simulated, random_case

_PIXELS_PER_BATCH = 12_800
_CUDA_BATCH_FACTOR = 4
_PATCH_SIDES = {"local": 40, "hierarchy-flow": 112}
_LESION_WEIGHT = 3
_FULL_WEIGHT_DENSITY = 0.5
_NOISE_ESTIMATE_ERROR = (0.9, 1.4)
"""The network is told a noise level that is off by such a factor, since the estimate is often a little high."""
_LEVEL_FLOOR = 0.005
"""Added to the noise levels that the losses are divided by, so that nearly clean samples do not outweigh the rest."""
_STYLED_SHARE = 0.25
"""So many of a Hierarchy Flow's samples get another case as their style."""
_STYLE_SHIFT = 0.2
_STYLE_STRETCH = 0.2
"""The deviations of how such a style differs from its sample: in its mean, and in the logarithm of its spread."""
_VALIDATION_CASES = 4
_PREVIEW_ROWS = 3


class RelaxometryRecipe(Recipe[Mapper]):
    """Puts the network's maps through the signal equation, and compares the result with the scans.

    That needs no true maps. In a simulation they are known, and are compared too.
    """

    def __init__(self, data: Examples, settings: RelaxometryTraining, shape: StoredNetwork) -> None:
        self._examples = data.training
        self._side = settings.patch or _PATCH_SIDES[shape.architecture]
        self._learns_styles = shape.learns_styles
        self._trials = [Trial.of(example) for example in spread_over(data.validation, _VALIDATION_CASES)]
        self.scored_cases = len(self._trials)
        self.batch_size = settings.batch_size or max(1, round(_PIXELS_PER_BATCH / self._side**2))
        self.cuda_batch_size = _CUDA_BATCH_FACTOR * self.batch_size
        self.samples_per_epoch = sum(example.scans[0].size for example in data.training) // self._side**2 + 1

    def batch(self, rng: np.random.Generator) -> Batch:
        return stacked([self._styled(self._sample(rng), rng) for _ in range(self.batch_size)])

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        if self._examples[0].triple:  # measured scans teach less when their added noise repeats
            return super().batches(rng)
        return turned(self.batch(rng), "start", "guides", "target", "logs", "weights", "style")

    def _styled(self, sample: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Add a style for a network that learns those: mostly the sample's own maps, and sometimes another's.

        The other's statistics are brought near to the sample's, since random patches differ far more than heads do.
        """
        if not self._learns_styles:
            return sample
        if rng.random() >= _STYLED_SHARE:
            return sample | {"style": sample["start"]}
        own = Statistics.in_tissue(torch.from_numpy(sample["start"])[None])
        other = torch.from_numpy(self._sample(rng)["start"])[None]
        shift, log_stretch = torch.from_numpy(rng.standard_normal((2, 1, 3), np.float32))
        wanted = Statistics(own.mean + _STYLE_SHIFT * shift, own.deviation * (_STYLE_STRETCH * log_stretch).exp())
        return sample | {"style": Statistics.in_tissue(other).changed_to(wanted, other)[0].numpy()}

    def _sample(self, rng: np.random.Generator) -> dict[str, Array]:
        example = self._examples[rng.integers(len(self._examples))]
        patch = self._random_patch(example, rng)
        if example.triple and example.noise is not None:
            copies = recorrupted(patch, example.noise, rng)
            return _sample_of(copies.scans, copies.target, example.triple, copies.noise, rng)
        case = random_case(patch[0], rng)
        sample = _sample_of(case.scans, case.clean, case.triple, case.noise, rng)
        return sample | {"logs": logs_of(case.maps), "weights": _weights_of(case)}

    def _random_patch(self, example: Example, rng: np.random.Generator) -> Array:
        """Cut (scan, row, column) out around a voxel of tissue, and turn and mirror it at random."""
        size = np.array([1, self._side, self._side])
        centre = example.tissue[rng.integers(len(example.tissue))]
        patch = np.concatenate([block_at(scan, centre - size // 2, size) for scan in example.scans])
        if rng.random() < 0.5:
            patch = patch.swapaxes(1, 2)
        mirrored_axes = 1 + np.flatnonzero(rng.random(2) < 0.5)
        return np.flip(patch, tuple(mirrored_axes))

    def losses(self, network: Mapper, batch: Batch, step: int) -> Losses:
        """Compute the terms, each a mean over (batch, 3, row, column).

            signal = mean(((S(maps) − target) / level)²)
            maps   = mean(weights · |logs − true logs| / level of the T1-weighted scan),  in a simulation only

        S is the spin echo's signal equation, and `level` is each scan's noise. What a style should have done to
        the maps is undone first, so the terms are least where the network has done just that.
        """
        style = batch.get("style")
        logs = network(batch["start"], batch["guides"], batch["conditions"], style)
        if style is not None:
            logs = Statistics.in_tissue(style).changed_to(Statistics.in_tissue(batch["start"]), logs)
        scans = resynthesised(maps_of(logs), batch["recovery"], batch["echo"])
        terms = {"signal": ((scans - batch["target"]) / batch["level"]).square().mean()}
        if "logs" in batch:
            terms["maps"] = (batch["weights"] * (logs - batch["logs"]).abs() / batch["level"][:, :1]).mean()
        return Losses(terms)

    def validate(self, network: Mapper, tiler: Tiler) -> Validation:
        outcomes = [trial.run(by_networks([network], tiler)) for trial in self._trials]
        means = mean_scores([outcome.scores for outcome in outcomes])
        pictures = tuple(outcome.picture for outcome in outcomes[:_PREVIEW_ROWS])
        return Validation({"loss": means["signal_error"] ** 2, **means}, pictures)


def _sample_of(scans: Array, target: Array, triple: Triple, noise: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Gather the network's inputs, and what the loss of the signal needs."""
    inputs = inputs_of(scans, triple, noise * rng.uniform(*_NOISE_ESTIMATE_ERROR))
    level = np.reshape(noise + _LEVEL_FLOOR, (3, 1, 1))
    return inputs | {"target": target, "level": level, "recovery": triple.recovery, "echo": triple.echo}


def _weights_of(case: Simulated) -> Array:
    """Weigh each pixel's error in the maps, as (1, row, column): less where there is little signal, more in lesions."""
    density = case.maps[2:]
    by_signal = np.minimum(density / _FULL_WEIGHT_DENSITY, 1) ** 2
    return np.asarray(by_signal * (1 + (_LESION_WEIGHT - 1) * case.lesions))
