"""The part of training that belongs to a task. The engine owns everything else."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, product
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mrigui.engine.events import PictureRow
from mrigui.engine.tiled import Tiler
from mrigui.scans.voxels import Array

MAIN = "main"
"""The name of the parameter group of a recipe that has only one."""
_FLIPS = ((), (-2, -1), (-2,), (-1,))
"""The axes to flip: none, both, the rows or the columns."""
Batch = Mapping[str, Tensor]
Network = TypeVar("Network", bound=nn.Module)


def stacked(samples: Sequence[Mapping[str, Array]]) -> Batch:
    """Stack samples into a batch of float32 tensors, name by name."""
    batch = {}
    for name in samples[0]:
        arrays = [sample[name] for sample in samples]
        batch[name] = torch.from_numpy(np.stack(arrays, dtype=np.float32))
    return batch


def turned(batch: Batch, *planes: str) -> Iterator[Batch]:
    """Yield the batch in each of a square's eight orientations, over and over.

    `planes` name the tensors to turn, whose last two axes are (row, column). The others stay as they are.
    """
    for flipped_axes, transposed in cycle(product(_FLIPS, (False, True))):
        moved = {name: _oriented(batch[name], flipped_axes, transposed) for name in planes if name in batch}
        yield {**batch, **moved}


def _oriented(tensor: Tensor, flipped_axes: tuple[int, ...], transposed: bool) -> Tensor:
    if transposed:
        tensor = tensor.mT.contiguous()
    return tensor.flip(flipped_axes) if flipped_axes else tensor


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters with an optimiser of their own. What is unset comes from the run's settings."""

    parameters: Sequence[nn.Parameter]
    optimiser: str | None = None
    learning_rate: float | None = None


@dataclass(frozen=True)
class Losses:
    """What one batch gives: the terms to minimise, and metrics that are only plotted."""

    terms: Mapping[str, Tensor]
    """The terms are already weighted: their sum is minimised, and each has its own curve."""
    metrics: Mapping[str, Tensor] = field(default_factory=dict)
    group: str = MAIN
    """The parameter group that this step moves. It may depend on the step's number alone."""


@dataclass(frozen=True)
class Validation:
    """What one validation gives: its scores, and pictures of a few cases."""

    metrics: Mapping[str, float]
    """`loss`, and the task's metrics."""
    preview: tuple[PictureRow, ...] = ()


class Recipe(ABC, Generic[Network]):
    """A task's batches, losses and validation for one run.

    It keeps no state from step to step. What must outlive a step is a buffer of the network, so resuming is exact.
    """

    batch_size: int
    """The samples in a batch. The engine may change it, so read it anew for each batch."""
    cuda_batch_size: int | None = None
    """The batch size of a new run on an NVIDIA card, unless the user sets one. It should fit in about 4 GB."""
    samples_per_epoch: int
    skips_parameters = False
    """Whether a step may leave some parameters without a gradient, as alternating optimisers do."""
    scored_cases: int | None = None
    """How many cases a validation scores, where that may be fewer than all."""

    def parameter_groups(self, network: Network) -> Mapping[str, ParameterGroup]:
        """The network's parameters, in named groups that each have an optimiser."""
        return {MAIN: ParameterGroup(list(network.parameters()))}

    @abstractmethod
    def batch(self, rng: np.random.Generator) -> Batch:
        """Draw a batch of tensors on the CPU, which depends on `rng` alone. Several threads may draw at once.

        For a GPU, other processes draw too, each with a pickled copy of the recipe.
        """

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield batches without end. A task whose data is costly draws once, and yields cheap variations of that."""
        while True:
            yield self.batch(rng)

    @abstractmethod
    def losses(self, network: Network, batch: Batch, step: int) -> Losses:
        """Compute one batch's losses.

        It runs on the device, under autocast, with torch's random numbers seeded for this step.
        """

    @abstractmethod
    def validate(self, network: Network, tiler: Tiler) -> Validation:
        """Score the network on the validation cases. It holds the averaged weights, on `tiler.device`."""
