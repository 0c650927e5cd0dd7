"""The part of training that belongs to a task. The engine owns everything else."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mrigui.engine.events import PictureRow
from mrigui.engine.tiled import Tiler
from mrigui.scans.voxels import Array

MAIN = "main"
_ORIENTATIONS = [(axes, transposed) for axes in ((), (-2, -1), (-2,), (-1,)) for transposed in (False, True)]
Batch = Mapping[str, Tensor]
Network = TypeVar("Network", bound=nn.Module)


def stacked(samples: Sequence[Mapping[str, Array]]) -> Batch:
    return {name: torch.from_numpy(np.stack([each[name] for each in samples], dtype=np.float32)) for name in samples[0]}


def turned(batch: Batch, *planes: str) -> Iterator[Batch]:
    """The batch in each of a square's eight orientations, over and over. `planes` end in (row, column)."""
    for axes, transposed in cycle(_ORIENTATIONS):
        moved = {name: batch[name].mT.contiguous() if transposed else batch[name] for name in planes if name in batch}
        yield {**batch, **{name: tensor.flip(axes) if axes else tensor for name, tensor in moved.items()}}


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters with an optimiser of their own. What is unset comes from the run's settings."""

    parameters: Sequence[nn.Parameter]
    optimiser: str | None = None
    learning_rate: float | None = None


@dataclass(frozen=True)
class Losses:
    terms: Mapping[str, Tensor]
    """Already weighted: their sum is minimised, and each has its own curve."""
    metrics: Mapping[str, Tensor] = field(default_factory=dict)
    group: str = MAIN
    """The parameter group that this step moves. It may depend on the step's number alone."""


@dataclass(frozen=True)
class Validation:
    metrics: Mapping[str, float]
    """`loss`, and the task's metrics."""
    preview: tuple[PictureRow, ...] = ()


class Recipe(ABC, Generic[Network]):
    """Keeps no state from step to step: what must outlive a step is a buffer of the network, so resuming is exact."""

    batch_size: int
    samples_per_epoch: int
    skips_parameters = False
    """Whether a step may leave some parameters without a gradient, as alternating optimisers do."""

    def parameter_groups(self, network: Network) -> Mapping[str, ParameterGroup]:
        return {MAIN: ParameterGroup(list(network.parameters()))}

    @abstractmethod
    def batch(self, rng: np.random.Generator) -> Batch:
        """Tensors on the CPU, which depend on `rng` alone. Several threads may draw batches at once."""

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Without end. A task whose data is costly draws once, and yields cheap variations of that."""
        while True:
            yield self.batch(rng)

    @abstractmethod
    def losses(self, network: Network, batch: Batch, step: int) -> Losses:
        """Runs on the device, under autocast, with torch's random numbers seeded for this step."""

    @abstractmethod
    def validate(self, network: Network, tiler: Tiler) -> Validation:
        """`network` holds the averaged weights, on `tiler.device`."""
