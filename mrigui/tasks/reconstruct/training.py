"""Training the unrolled network. The loss is the logarithm of each sample's error, so that all count alike."""

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.unrolled import Unrolled
from mrigui.physics.fourier import power
from mrigui.scans.quality import ANATOMY
from mrigui.tasks.kspace import scoring
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.drawing import Sampler, strip_of, validation_slices
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.reconstruct.methods import unrolled
from mrigui.tasks.reconstruct.settings import ReconstructTraining

_BATCH_SIZE = 2
_AIR_WEIGHT = 0.3
_LEAST_ERROR = 1e-5


class ReconstructRecipe(Recipe[Unrolled]):
    def __init__(self, data: RawData, settings: ReconstructTraining, iterations: int) -> None:
        self._sampler, self._strip, self._iterations = Sampler(data.training, settings), settings.strip, iterations
        self._validation = validation_slices(data.validation, settings)
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(len(scan.slices) for scan in data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        samples = []
        for drawn in self._sampler.draw(rng, self._strip):
            problem, is_lines = drawn.problem(), len(drawn.mask) == 1
            rows = strip_of(drawn.truth, self._strip, rng) if is_lines else slice(None)
            samples.append(problem.tensors(rows) | {"truth": drawn.truth[rows] / problem.scale})
            # Under a mask of points, a sample is a whole square, and as much work as two strips.
            if len(samples) * (1 if is_lines else 2) >= self.batch_size:
                break
        return {name: torch.cat([sample[name] for sample in samples]) for name in samples[0]}

    def losses(self, network: Unrolled, batch: Batch, step: int) -> Losses:
        problem, truth = Problem.from_tensors(batch), batch["truth"]
        error = _log_error(unrolled(network, problem, self._iterations), truth)
        gain = 10 / np.log(10) * (_log_error(problem.measured, truth) - error.detach())
        return Losses({"log error": error}, {"gain": gain})

    def validate(self, network: Unrolled, tiler: Tiler) -> Validation:
        def solve(problem: Problem, truth: Tensor) -> tuple[Tensor, dict[str, float]]:
            images = unrolled(network, problem, self._iterations)
            return problem.magnitude(images), {"loss": float(_log_error(images, truth))}

        return scoring.validate(self._validation, solve, tiler)


def _log_error(images: Tensor, truth: Tensor) -> Tensor:
    squares = ((power(images) + 1e-8).sqrt() - truth).square() * torch.where(truth > ANATOMY, 1, _AIR_WEIGHT)
    return (squares.mean((1, 2)) / _LEAST_ERROR).log1p().mean()
