"""Training the unrolled network on undersampled slices whose true image is known."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, turned
from mrigui.engine.tiled import Tiler
from mrigui.networks.unrolled import Unrolled
from mrigui.physics.encoding import Encoding
from mrigui.physics.fourier import power, to_image
from mrigui.scans.measures.quality import ANATOMY
from mrigui.tasks.kspace import scoring
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.drawing import Drawn, Sampler, scored_scans, strip_of, validation_slices
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.reconstruct.methods import unrolled
from mrigui.tasks.reconstruct.settings import ReconstructTraining

_BATCH_SIZE = 2
_STRIPS_IN_A_SQUARE = 2
_READOUT = -2
_PHASE = -1
_MIRRORS = ((), (_READOUT,), (_PHASE,), (_READOUT, _PHASE))
_AIR_WEIGHT = 0.3
_LEAST_ERROR = 1e-5
# Gives the magnitude a finite gradient at zero.
_TINY = 1e-8
_DECIBELS_PER_LOG = 10 / np.log(10)


class ReconstructRecipe(Recipe[Unrolled]):
    """The batches, the loss (`_log_error`) and the validation of the unrolled network.

    A batch holds a `Problem`'s tensors, and the true magnitudes as `truth`.
    """

    def __init__(self, data: RawData, settings: ReconstructTraining, iterations: int) -> None:
        self._sampler = Sampler(data.training, settings)
        self._strip = settings.strip
        self._iterations = iterations
        self._validation = validation_slices(data.validation, settings)
        self.scored_cases = len(scored_scans(data.validation))
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(len(scan.slices) for scan in data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Batches that all come from one draw of slices.

        Under lines, each has other strips of the slices, with new masks. Under points, the slices are whole squares,
        and each batch turns them another way.
        """
        slices = self._sampler.draw(rng, self._strip)
        first = next(slices)
        is_lines = len(first.mask) == 1
        count = self.batch_size if is_lines else math.ceil(self.batch_size / _STRIPS_IN_A_SQUARE)
        chosen = [first, *islice(slices, count - 1)]
        if is_lines:
            strips_by_slice = [_strips(drawn, self._strip, rng) for drawn in chosen]
            return (_joined(strips) for strips in zip(*strips_by_slice, strict=True))
        return _turned_squares(_joined([_whole(drawn) for drawn in chosen]))

    def losses(self, network: Unrolled, batch: Batch, step: int) -> Losses:
        problem = Problem.from_tensors(batch)
        error = _log_error(unrolled(network, problem, self._iterations), batch["truth"])
        zero_filled_error = _log_error(problem.measured, batch["truth"])
        gain = _DECIBELS_PER_LOG * (zero_filled_error - error.detach())
        return Losses({"log error": error}, {"gain": gain})

    def validate(self, network: Unrolled, tiler: Tiler) -> Validation:
        def solve(problem: Problem, truth: Tensor) -> scoring.Solution:
            images = unrolled(network, problem, self._iterations)
            return scoring.Solution(problem.magnitude(images), {"loss": float(_log_error(images, truth))})

        return scoring.validate(self._validation, solve, tiler)


def _log_error(images: Tensor, truth: Tensor) -> Tensor:
    """The loss of complex images x against true magnitudes t, both (batch, row, column):

        mean over samples of log(1 + mean over pixels of w (|x| - t)² / 1e-5)

    w is 1 in the anatomy and 0.3 in the air. The logarithm makes easy and hard samples count alike.
    """
    magnitudes = (power(images) + _TINY).sqrt()
    weights = torch.where(truth > ANATOMY, 1, _AIR_WEIGHT)
    errors = ((magnitudes - truth).square() * weights).mean((1, 2))
    return (errors / _LEAST_ERROR).log1p().mean()


def _whole(drawn: Drawn) -> Batch:
    """A whole slice as a batch of one."""
    problem = drawn.problem()
    return problem.tensors() | {"truth": drawn.truth / problem.scale}


def _strips(drawn: Drawn, length: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Strips of one slice, as batches of one. Each has a new mask, and is mirrored another way."""
    whole = _whole(drawn)
    coil_images = to_image(drawn.fully_sampled)[None] / whole["scale"]
    for lines, mirror in zip(chain([drawn.mask], drawn.other_masks), cycle(_MIRRORS)):
        rows = strip_of(drawn.truth, length, rng)
        mask = torch.from_numpy(lines)[None, None].float()
        images = coil_images[..., rows, :].flip(mirror)
        maps = whole["maps"][..., rows, :].flip(mirror)
        truth = whole["truth"][..., rows, :].flip(mirror)
        if _PHASE in mirror:
            # This mirrors k-space back, so that the lines behind the coil maps are still the measured centre.
            images = images.conj_physical()
            maps = maps.conj_physical()
        yield {**whole, "aliased": Encoding(maps, mask).aliased(images), "maps": maps, "mask": mask, "truth": truth}


def _joined(batches: Sequence[Batch]) -> Batch:
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}


def _turned_squares(batch: Batch) -> Iterator[Batch]:
    """A batch of squares in each of its eight orientations, over and over.

    A mask must turn about zero frequency, which is its middle only once its first row and column are repeated.
    """
    wrapped = functional.pad(batch["mask"], (0, 1, 0, 1), "circular")
    for turn in turned({**batch, "mask": wrapped}, "aliased", "maps", "truth", "mask"):
        yield {**turn, "mask": turn["mask"][..., :-1, :-1]}
