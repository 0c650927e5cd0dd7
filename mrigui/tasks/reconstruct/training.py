"""Training the unrolled network on undersampled slices whose true image is known."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.scans.measures.quality import ANATOMY
from mrigui.tasks.kspace import scoring
from mrigui.tasks.kspace.cutting import Cutter
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.drawing import scored_scans, validation_slices
from mrigui.tasks.kspace.examples import examples_of
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.reconstruct.methods import Reconstructor, magnitudes
from mrigui.tasks.reconstruct.settings import ReconstructTraining

_BATCH_SIZE = 2
_AIR_WEIGHT = 0.3
_LEAST_ERROR = 1e-5
_DECIBELS_PER_LOG = 10 / np.log(10)


class ReconstructRecipe(Recipe[Reconstructor]):
    """The batches, the loss (`_log_error`) and the validation of the unrolled network.

    A batch is a `Cutter`'s. Its scans are simulated on the device.
    """

    cuda_batch_size = 32

    def __init__(self, data: RawData, settings: ReconstructTraining, iterations: int) -> None:
        self._cutter = Cutter(data.training, settings)
        self._settings = settings
        self._iterations = iterations
        self._validation = validation_slices(data.validation, settings)
        self.scored_cases = len(scored_scans(data.validation))
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(len(scan.slices) for scan in data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        return self._cutter.batches(rng, self.batch_size)

    def losses(self, network: Reconstructor, batch: Batch, step: int) -> Losses:
        settings = self._settings
        problem, truth, _, lesions = examples_of(batch, settings.noise_range, settings.strip)
        emphasis = 1 + (settings.lesion_weight - 1) * lesions
        error = _log_error(magnitudes(network, problem, self._iterations), truth, emphasis)
        gain = _DECIBELS_PER_LOG * (_log_error(problem.zero_filled, truth, emphasis) - error.detach())
        return Losses({"log error": error}, {"gain": gain})

    def validate(self, network: Reconstructor, tiler: Tiler) -> Validation:
        def solve(problem: Problem, truth: Tensor) -> scoring.Solution:
            images = magnitudes(network, problem, self._iterations)
            return scoring.Solution(images, {"loss": float(_log_error(images, truth))})

        return scoring.validate(self._validation, solve, tiler)


def _log_error(images: Tensor, truth: Tensor, emphasis: Tensor | float = 1.0) -> Tensor:
    """The loss of magnitudes x against true ones t, both (batch, row, column):

        mean over samples of log(1 + mean over pixels of w (x - t)² / 1e-5)

    w is the `emphasis` in the anatomy, and 0.3 times that in the air. The logarithm makes easy and hard samples count
    alike.
    """
    weights = emphasis * torch.where(truth > ANATOMY, 1, _AIR_WEIGHT)
    errors = ((images - truth).square() * weights).mean((1, 2))
    return (errors / _LEAST_ERROR).log1p().mean()
