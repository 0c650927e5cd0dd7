"""Training the planner by model-based reinforcement learning.

It plays episodes with actions drawn from its policy. The environment is known, so it needs no critic: the return's
slope is carried back through the later steps, and gives each choice of action its policy gradient.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.planner import Planner
from mrigui.physics.fourier import power
from mrigui.scans.measures.quality import ANATOMY
from mrigui.tasks.kspace import scoring
from mrigui.tasks.kspace.cutting import Cutter
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.drawing import scored_scans, validation_slices
from mrigui.tasks.kspace.examples import examples_of
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.pixel_rl.episode import reward
from mrigui.tasks.pixel_rl.planning import plan
from mrigui.tasks.pixel_rl.settings import PixelTraining

_BATCH_SIZE = 2
_CUDA_BATCH_SIZE = 32
_AIR_WEIGHT = 0.3
_LEAST_ERROR = 1e-5
# Gives the magnitude a finite gradient at zero.
_TINY = 1e-8


class PlannerRecipe(Recipe[Planner]):
    """The batches, the losses and the validation of the planner. A batch is one of a `Cutter`'s."""

    def __init__(self, data: RawData, settings: PixelTraining) -> None:
        self._cutter = Cutter(data.training, settings)
        self._settings = settings
        self._validation = validation_slices(data.validation, settings)
        self.scored_cases = len(scored_scans(data.validation))
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.cuda_batch_size = _CUDA_BATCH_SIZE
        self.samples_per_epoch = sum(len(scan.slices) for scan in data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        return self._cutter.batches(rng, self.batch_size)

    def losses(self, network: Planner, batch: Batch, step: int) -> Losses:
        """Two terms, each a mean over the samples. With e the mean of w (|x| - truth)² at the episode's end:

            error = log(1 + e / 1e-5)
            reach = reach_weight mean over steps and pixels of (aim - outcome)² / e

        w is 1 in tissue, less in the air, and more in lesions. `reach` keeps the aims to what the filters can do, and
        it alone moves the filters' strengths.
        """
        settings = self._settings
        examples = examples_of(batch, settings.noise_range, settings.strip)
        steps = list(plan(network, examples.problem, exploration=settings.exploration / 100))
        magnitudes = (power(steps[-1].images) + _TINY).sqrt()
        weights = torch.where(examples.truth > ANATOMY, 1, _AIR_WEIGHT)
        weights = weights + (settings.lesion_weight - 1) * examples.lesions
        errors = (weights * (magnitudes - examples.truth).square()).mean((1, 2))
        gaps = torch.stack([(each.aim - each.after).square().mean((1, 2)) for each in steps]).mean(0)
        terms = {
            "error": (errors / _LEAST_ERROR).log1p().mean(),
            "reach": settings.reach_weight * (gaps / (errors.detach() + _LEAST_ERROR)).mean(),
        }
        return Losses(terms, {"reward": reward(examples.problem.zero_filled, magnitudes, examples.truth).mean()})

    def validate(self, network: Planner, tiler: Tiler) -> Validation:
        def solve(problem: Problem, truth: Tensor) -> scoring.Solution:
            *_, last_step = plan(network, problem)
            magnitude = problem.magnitude(last_step.images)
            earned = float(reward(problem.zero_filled, magnitude, truth).mean())
            return scoring.Solution(magnitude, {"loss": -earned, "reward": earned})

        return scoring.validate(self._validation, solve, tiler)
