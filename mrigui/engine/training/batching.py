"""How many samples a step learns from, and in what pieces. A run keeps to that when it resumes."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch

from mrigui.engine.recipe import Recipe
from mrigui.engine.settings import TrainingSettings


@dataclass(frozen=True)
class Batching:
    """The batches that make one step. The names of the fields are stored in checkpoints."""

    batch_size: int
    batches: int
    """Of all the processes together."""
    set_batch_size: int | None
    set_accumulate: int
    """With `set_batch_size`, the settings that it was planned from."""

    @classmethod
    def planned(cls, settings: TrainingSettings, recipe: Recipe[Any], device: torch.device, processes: int) -> Self:
        """The batching of a new run."""
        for_device = recipe.cuda_batch_size if device.type == "cuda" else None
        size = settings.batch_size or for_device or recipe.batch_size
        return cls(size, settings.accumulate * processes, settings.batch_size, settings.accumulate)

    @classmethod
    def of(cls, checkpoint: Mapping[str, Any], settings: TrainingSettings, recipe: Recipe[Any]) -> Self:
        """The batching of a checkpoint. One that names no batch size had what its run's `settings` give on a CPU."""
        return cls(
            batch_size=checkpoint.get("batch_size", recipe.batch_size),
            batches=checkpoint.get("batches", settings.accumulate),
            set_batch_size=checkpoint.get("set_batch_size", settings.batch_size),
            set_accumulate=checkpoint.get("set_accumulate", settings.accumulate),
        )

    def follows_from(self, settings: TrainingSettings) -> bool:
        """Whether these settings ask for the batches that were asked for when this was planned."""
        return self.set_batch_size == settings.batch_size and self.set_accumulate == settings.accumulate

    def halved(self) -> Self:
        """The same step in twice as many batches, which take half the memory."""
        return replace(self, batch_size=math.ceil(self.batch_size / 2), batches=2 * self.batches)

    def stored(self) -> dict[str, Any]:
        """Its entries of a checkpoint."""
        return asdict(self)
