"""The maps go through the signal equation, and are compared with the scans. A simulation compares the maps too."""

from collections.abc import Iterator

import numpy as np

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, stacked, turned
from mrigui.engine.tiled import Tiler
from mrigui.scans.geometry.resampling import block_at
from mrigui.scans.voxels import Array
from mrigui.tasks.common import spread_over
from mrigui.tasks.relaxometry.data import Examples
from mrigui.tasks.relaxometry.mapping import Mapper, inputs_of, logs_of, maps_of, resynthesised
from mrigui.tasks.relaxometry.scoring import Trial, by_network, recorrupted
from mrigui.tasks.relaxometry.settings import RelaxometryTraining
from mrigui.tasks.relaxometry.simulation import random_case

_PIXELS_PER_BATCH = 12_800
_PATCHES = {"local": 40, "hierarchy-flow": 112}
_LESION_WEIGHT = 3
_VALIDATION_CASES, _PREVIEW_ROWS = 4, 3


class RelaxometryRecipe(Recipe[Mapper]):
    def __init__(self, data: Examples, settings: RelaxometryTraining, architecture: str) -> None:
        self._examples, self._side = data.training, settings.patch or _PATCHES[architecture]
        self._trials = [Trial.of(each) for each in spread_over(data.validation, _VALIDATION_CASES)]
        self.batch_size = settings.batch_size or max(1, round(_PIXELS_PER_BATCH / self._side**2))
        self.samples_per_epoch = sum(each.scans[0].size for each in data.training) // self._side**2 + 1

    def batch(self, rng: np.random.Generator) -> Batch:
        return stacked([self._sample(rng) for _ in range(self.batch_size)])

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        if self._examples[0].triple:  # measured scans teach less when their added noise repeats
            return super().batches(rng)
        return turned(self.batch(rng), "start", "guides", "target", "logs", "weights")

    def _sample(self, rng: np.random.Generator) -> dict[str, Array]:
        example, size = self._examples[rng.integers(len(self._examples))], np.array([1, self._side, self._side])
        start = example.tissue[rng.integers(len(example.tissue))] - size // 2
        patch = np.concatenate([block_at(scan, start, size) for scan in example.scans])
        patch = np.flip(
            patch.swapaxes(1, 2) if rng.random() < 0.5 else patch, tuple(1 + np.flatnonzero(rng.random(2) < 0.5))
        )
        if example.triple and example.noise is not None:
            triple, (scans, target, noise), known = example.triple, recorrupted(patch, example.noise, rng), {}
        else:
            case = random_case(patch[0], rng)
            triple, scans, target, noise = case.triple, case.scans, case.clean, case.noise
            weights = np.minimum(case.maps[2:] / 0.5, 1) ** 2 * (1 + (_LESION_WEIGHT - 1) * case.lesions)
            known = {"logs": logs_of(case.maps), "weights": weights}
        # The estimate of the noise that inference has is often a little high.
        inputs = inputs_of(scans, triple, noise * rng.uniform(0.9, 1.4))
        level = np.reshape(noise + 0.005, (3, 1, 1))
        return inputs | known | {"target": target, "level": level, "recovery": triple.recovery, "echo": triple.echo}

    def losses(self, network: Mapper, batch: Batch, step: int) -> Losses:
        logs = network(batch["start"], batch["guides"], batch["conditions"])
        scans = resynthesised(maps_of(logs), batch["recovery"], batch["echo"])
        terms = {"signal": ((scans - batch["target"]) / batch["level"]).square().mean()}
        if "logs" in batch:
            terms["maps"] = (batch["weights"] * (logs - batch["logs"]).abs() / batch["level"][:, :1]).mean()
        return Losses(terms)

    def validate(self, network: Mapper, tiler: Tiler) -> Validation:
        scores, pictures = zip(*(trial.run(by_network(network, tiler)) for trial in self._trials), strict=True)
        means = mean_scores(scores)
        return Validation({"loss": means["signal_error"] ** 2, **means}, pictures[:_PREVIEW_ROWS])
