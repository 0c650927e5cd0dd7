"""Training the unrolled network. The loss is the logarithm of each sample's error, so that all count alike."""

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
from mrigui.tasks.kspace.drawing import Drawn, Sampler, strip_of, validation_slices
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.reconstruct.methods import unrolled
from mrigui.tasks.reconstruct.settings import ReconstructTraining

_BATCH_SIZE, _STRIPS_IN_A_SQUARE = 2, 2
_MIRRORS = (), (-2,), (-1,), (-2, -1)
_AIR_WEIGHT = 0.3
_LEAST_ERROR = 1e-5


class ReconstructRecipe(Recipe[Unrolled]):
    def __init__(self, data: RawData, settings: ReconstructTraining, iterations: int) -> None:
        self._sampler, self._strip, self._iterations = Sampler(data.training, settings), settings.strip, iterations
        self._validation = validation_slices(data.validation, settings)
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(len(scan.slices) for scan in data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Under lines, other strips of the same slices, each with a new mask. Under points, whole squares, turned."""
        slices = self._sampler.draw(rng, self._strip)
        first = next(slices)
        is_lines = len(first.mask) == 1
        count = self.batch_size if is_lines else -(-self.batch_size // _STRIPS_IN_A_SQUARE)
        chosen = (first, *islice(slices, count - 1))
        if is_lines:
            return map(_joined, zip(*(_strips(drawn, self._strip, rng) for drawn in chosen), strict=True))
        return _turned_squares(_joined([_sample(drawn) for drawn in chosen]))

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


def _sample(drawn: Drawn) -> Batch:
    problem = drawn.problem()
    return problem.tensors() | {"truth": drawn.truth / problem.scale}


def _strips(drawn: Drawn, length: int, rng: np.random.Generator) -> Iterator[Batch]:
    whole = _sample(drawn)
    planes = to_image(drawn.fully_sampled)[None] / whole["scale"], whole["maps"], whole["truth"]
    for lines, axes in zip(chain([drawn.mask], drawn.other_masks), cycle(_MIRRORS)):
        rows, mask = strip_of(drawn.truth, length, rng), torch.from_numpy(lines)[None, None].float()
        images, maps, truth = (plane[..., rows, :].flip(axes) for plane in planes)
        if -1 in axes:
            # This mirrors k-space back, so that the lines behind the coil maps are still the measured centre.
            images, maps = images.conj_physical(), maps.conj_physical()
        yield {**whole, "aliased": Encoding(maps, mask).aliased(images), "maps": maps, "mask": mask, "truth": truth}


def _joined(samples: Sequence[Batch]) -> Batch:
    return {name: torch.cat([sample[name] for sample in samples]) for name in samples[0]}


def _turned_squares(batch: Batch) -> Iterator[Batch]:
    """A mask turns about zero frequency, which is the middle only once its first row and column are repeated."""
    wrapped = functional.pad(batch["mask"], (0, 1, 0, 1), "circular")
    for each in turned({**batch, "mask": wrapped}, "aliased", "maps", "truth", "mask"):
        yield {**each, "mask": each["mask"][..., :-1, :-1]}


def _log_error(images: Tensor, truth: Tensor) -> Tensor:
    squares = ((power(images) + 1e-8).sqrt() - truth).square() * torch.where(truth > ANATOMY, 1, _AIR_WEIGHT)
    return (squares.mean((1, 2)) / _LEAST_ERROR).log1p().mean()
