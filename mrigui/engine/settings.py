"""The settings that every task has: for running a model, and for training one.

A task extends these with fields of its own. The tools for that are in `settings_base`, and can be imported from here.
"""

import re
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import field_validator, model_validator

from mrigui.engine.setting_types import Device, Gigabytes, ModelName
from mrigui.engine.settings_base import BASIC, Description, Settings, as_text, assignments, setting, with_default
from mrigui.scans.datasets.splitting import Fold

__all__ = [
    "BASIC",
    "BUDGETS",
    "CHANGEABLE_ON_RESUME",
    "DEFAULT_MINUTES",
    "Description",
    "InferenceSettings",
    "MixedInference",
    "Optimiser",
    "Schedule",
    "Settings",
    "TiledInference",
    "TrainingSettings",
    "as_text",
    "assignments",
    "changed",
    "setting",
    "with_default",
]

DEFAULT_MINUTES = 10.0
"""The length of a run that is given no budget."""
Optimiser = Literal["adamw", "adam", "sgd", "muon"]
Schedule = Literal["cosine", "step", "polynomial", "constant"]

_DEVICE_HELP = "Where to compute: auto, cpu, mps, cuda or cuda:N. Auto takes a GPU if there is one."


class InferenceSettings(Settings):
    """What every task takes when a model runs."""

    device: Device = setting("auto", _DEVICE_HELP, "Hardware")

    @field_validator("device")
    @classmethod
    def _known_device(cls, value: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", value.lower()):
            raise ValueError("it should be auto, cpu, mps, cuda or cuda:N")
        return value.lower()


class _WithinMemory(InferenceSettings):
    """Adds the limit on a tile's memory, which tiled inference and validation share."""

    memory: Gigabytes = setting(
        None,
        "Memory that one tile may take.",
        "Hardware",
        "GB",
        unset="1 GB on a CPU, half of what is free on a GPU",
        gt=0,
    )


class TiledInference(_WithinMemory):
    """What a task takes when its model runs on a scan tile by tile."""

    tile: int | None = setting(None, "Longest side of a tile's core.", "Tiling", "voxels", unset="planned", ge=8)
    border: int | None = setting(
        None, "Context computed around each tile.", "Tiling", "voxels", unset="as the network needs", ge=0, le=256
    )


class MixedInference(TiledInference):
    """What a tiled task takes if its networks can compute in less than float32."""

    precision: Literal["auto", "float32"] = setting(
        "auto", "Auto is bfloat16 for a large scan on a CPU with instructions for it, which is faster.", "Hardware"
    )


class TrainingSettings(_WithinMemory):
    """What every task takes when a model trains."""

    minutes: float | None = setting(
        None,
        f"Wall-clock budget, which the schedule follows. With no budget set, it is {DEFAULT_MINUTES:g} minutes.",
        unit="min",
        gt=0,
    )
    steps: int | None = setting(None, "Budget in optimiser steps. The first budget to run out ends the run.", ge=1)
    epochs: int | None = setting(None, "Budget in passes over the training data.", ge=1)
    start_from: ModelName = setting(
        None, "A model's name or file, to fine-tune. Its network replaces the one set here."
    )

    validation_share: float = setting(0.2, "Share of the subjects kept for validation.", "Data", gt=0, lt=1)
    folds: int | None = setting(
        None, "Parts that the subjects are divided into, for cross-validation.", "Data", unset="one split", ge=2, le=64
    )
    fold: int | None = setting(None, "The part that is kept for validation.", "Data", unset="the first", ge=1, le=64)
    subject_pattern: str | None = setting(
        None, "A regular expression that picks the subject from a scan's name, such as patient\\d+.", "Data"
    )
    seed: int = setting(0, "Seeds the split, the first weights and the batches.", "Data", ge=0, lt=2**32)

    batch_size: int | None = setting(None, "Samples in a batch.", "Optimiser", unset="the task's choice", ge=1, le=4096)
    reuse: int = setting(
        1, "Batches that are made from one draw of data, each turned or cut anew.", "Optimiser", ge=1, le=16
    )
    optimiser: Optimiser = setting("adamw", "The update rule.", "Optimiser")
    learning_rate: float = setting(1e-3, "The rate after warm-up.", "Optimiser", gt=0)
    weight_decay: float = setting(0.01, "Pull of the weights towards zero.", "Optimiser", ge=0)
    momentum: float = setting(0.9, "SGD's and Muon's momentum, or Adam's first beta.", "Optimiser", ge=0, lt=1)
    accumulate: int = setting(1, "Batches whose gradients make one step.", "Optimiser", ge=1, le=4096)
    clip: float = setting(1.0, "Largest gradient norm; 0 turns clipping off.", "Optimiser", ge=0)

    schedule: Schedule = setting("cosine", "How the rate falls after warm-up.", "Schedule")
    warmup: float = setting(0.03, "Share of the budget in which the rate rises from zero.", "Schedule", ge=0, lt=1)
    decay_stages: int = setting(3, "Step schedule: number of equal stages.", "Schedule", ge=1)
    decay_factor: float = setting(0.1, "Step schedule: factor from one stage to the next.", "Schedule", gt=0, le=1)
    decay_power: float = setting(0.9, "Polynomial schedule: the exponent; 1 is linear.", "Schedule", gt=0)

    ema_decay: float = setting(
        0.999, "Decay of the averaged weights that are validated and saved; 0 turns it off.", "Averaging", ge=0, lt=1
    )
    ema_start: int = setting(0, "The step at which averaging begins.", "Averaging", "steps", ge=0)
    ema_every: int = setting(1, "Steps between updates of the average.", "Averaging", "steps", ge=1)

    validate_every: int | None = setting(
        None,
        "Steps between validations.",
        "Validation",
        "steps",
        unset="up to 20 in a run, in about 15% of its minutes at most",
        ge=1,
    )
    best_metric: str | None = setting(None, "The metric that picks the best model.", "Validation", unset="the task's")
    patience: int | None = setting(None, "Stop after this many validations with no new best.", "Validation", ge=1)
    validate_on_cpu: bool = setting(False, "Validate on the CPU, to spare GPU memory.", "Validation")
    checkpoint_every: int = setting(
        500, "Steps between checkpoints. One also follows each validation.", "Validation", "steps", ge=1
    )
    keep_checkpoints: int = setting(3, "How many of the newest checkpoints stay; 0 keeps all.", "Validation", ge=0)

    precision: Literal["auto", "mixed", "float32"] = setting(
        "auto", "Auto is mixed on CUDA, and on a CPU with bfloat16 instructions.", "Hardware"
    )
    processes: int | None = setting(
        None, "Processes that train together on this machine, one for each GPU.", "Hardware", unset="one", ge=1, le=64
    )
    workers: int | None = setting(
        None, "Processes that draw batches for each GPU.", "Hardware", unset="up to 8, as the cores allow", ge=0, le=64
    )
    compile: bool = setting(False, "Use torch.compile, which starts slowly and needs a C++ compiler.", "Hardware")

    about: str | None = setting(None, "What the model is for.", "Model card")
    credit: str | None = setting(None, "The training data, and who made it.", "Model card")
    licence: str | None = setting(None, "The terms that come with the data.", "Model card")
    limits: str | None = setting(None, "Where the model should not be trusted.", "Model card")

    @field_validator("subject_pattern")
    @classmethod
    def _valid_pattern(cls, value: str | None) -> str | None:
        try:
            re.compile(value or "")
        except re.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from error
        return value

    @field_validator("keep_checkpoints")
    @classmethod
    def _keeps_a_spare(cls, value: int) -> int:
        if value == 1:
            raise ValueError("it should be 2 or more, in case the newest is damaged, or 0 to keep all")
        return value

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError(f"fold is {self.fold}, so folds must be at least that")
        return self

    @property
    def chosen_fold(self) -> Fold | None:
        """The fold that the run validates on, if it is part of a cross-validation."""
        return Fold(self.fold or 1, self.folds) if self.folds else None


BUDGETS = ("minutes", "steps", "epochs")
"""The settings that say how long a run lasts."""
_HARDWARE = ("device", "memory", "precision", "processes", "workers", "compile")
_PIECES = ("batch_size", "accumulate")
_CHECKING = ("validate_every", "validate_on_cpu", "patience", "checkpoint_every", "keep_checkpoints")
_CARD = ("about", "credit", "licence", "limits")
CHANGEABLE_ON_RESUME = (*BUDGETS, *_HARDWARE, *_PIECES, *_CHECKING, *_CARD)
"""The settings that may differ when a run is resumed."""


def changed(values: Mapping[str, object], changes: Mapping[str, object]) -> dict[str, object]:
    """`values` with `changes` on top. A new budget replaces the old one, whichever unit that was in."""
    kept = dict(values)
    if any(budget in changes for budget in BUDGETS):
        for budget in BUDGETS:
            kept.pop(budget, None)
    return kept | dict(changes)
