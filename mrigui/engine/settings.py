"""Settings, written once: the form, the TOML file, `--set` and the reference page all come from these models."""

import copy
import difflib
import re
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from mrigui.engine.setting_types import Device, Gigabytes, Meaning, ModelName
from mrigui.errors import UserError

BASIC = "Basic"
DEFAULT_MINUTES = 10.0
Optimiser = Literal["adamw", "adam", "sgd", "muon"]
Schedule = Literal["cosine", "step", "polynomial", "constant"]
_UNSET_WORDS = ("", "none", "auto")


def setting(
    default: object, help_text: str, group: str = BASIC, unit: str = "", *, unset: str = "", **limits: Any
) -> Any:
    """A field of a settings model. Groups other than `BASIC` are folded away in the window.

    `unset` says what happens while an optional setting is left empty, where the app then chooses for itself.
    """
    extra: dict[str, Any] = {"group": group, "unit": unit, "unset": unset}
    return Field(default, description=help_text, json_schema_extra=extra, **limits)


def with_default(base: type[BaseModel], name: str, default: object) -> Any:
    """An inherited field, with a default that suits one task."""
    field = copy.deepcopy(base.model_fields[name])
    field.default = default
    return field


@dataclass(frozen=True)
class Description:
    """One setting, as a form or a reference page needs it."""

    name: str
    type: Any
    optional: bool
    choices: tuple[str, ...]
    default: Any
    help: str
    group: str
    unit: str
    limits: str
    unset: str
    """What the app chooses while it is left empty, if anything."""
    meaning: Meaning | None

    @property
    def full_help(self) -> str:
        """The help, and what happens while the setting is unset."""
        return f"{self.help} Unset: {self.unset}." if self.unset else self.help

    @property
    def is_of_machine(self) -> bool:
        """Whether it describes this computer, and so holds for every patient."""
        return self.meaning in (Meaning.DEVICE, Meaning.MEMORY)

    @property
    def may_identify(self) -> bool:
        """Whether it is free text. That may name scans and files, which are often named after the patient."""
        return self.type is str and not self.is_of_machine


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """From values as they were typed, or read from TOML."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise UserError(cls._sentence(error.errors()[0], values)) from error

    @classmethod
    def describe(cls, name: str) -> Description:
        field = cls.model_fields[name]
        is_union = typing.get_origin(field.annotation) in (types.UnionType, typing.Union)
        kind = typing.get_args(field.annotation)[0] if is_union else field.annotation
        extra = typing.cast(dict[str, str], field.json_schema_extra)
        signs = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
        limits = [
            f"{sign} {as_text(getattr(rule, key))}"
            for key, sign in signs.items()
            for rule in field.metadata
            if getattr(rule, key, None) is not None
        ]
        return Description(
            name=name,
            type=typing.get_origin(kind) or kind,
            optional=is_union,
            choices=typing.get_args(kind) if typing.get_origin(kind) is Literal else (),
            default=field.default,
            help=field.description or "",
            group=extra["group"],
            unit=extra["unit"],
            limits=", ".join(limits),
            unset=extra["unset"],
            meaning=next((mark for mark in field.metadata if isinstance(mark, Meaning)), None),
        )

    @classmethod
    def described(cls) -> list[Description]:
        """Every setting, group by group, with the basic ones first."""
        fields = [cls.describe(name) for name in cls.model_fields]
        groups = list(dict.fromkeys([BASIC, *(field.group for field in fields)]))
        return sorted(fields, key=lambda field: groups.index(field.group))

    @classmethod
    def name_of(cls, meaning: Meaning) -> str | None:
        """The name of the setting that has this meaning, if there is one."""
        return next((name for name, field in cls.model_fields.items() if meaning in field.metadata), None)

    def stored(self) -> dict[str, Any]:
        """Values for TOML or JSON. Every optional setting defaults to unset, so those can be left out."""
        return self.model_dump(mode="json", exclude_none=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        field = cls.describe(str(info.field_name))
        if isinstance(value, bool) and field.type is not bool:
            raise ValueError("it is not a yes-or-no setting")
        if isinstance(value, int) and field.type is tuple:
            return (value,)
        if not isinstance(value, str):
            return value
        text = value.strip()
        if field.optional and text.lower() in _UNSET_WORDS:
            return None
        if field.type is tuple:
            return [part for part in re.split(r"[\s,;]+|(?<=\d)[x×](?=\d)", text.strip("[]()")) if part]
        return text.lower() if field.choices else text

    @classmethod
    def _sentence(cls, error: ErrorDetails, values: Mapping[str, object]) -> str:
        cause = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            return f"The settings do not fit together: {cause}."
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name.lower(), cls.model_fields, 1)
            hint = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(cls.model_fields)}."
            return f"There is no setting {name!r}: {hint}"
        return f"Setting {name} cannot be {values.get(name)!r:.60}: {cause[0].lower()}{cause[1:]}."


def as_text(value: object) -> str:
    """A value as a user would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return ", ".join(map(as_text, value))
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def assignments(words: Iterable[str]) -> dict[str, str]:
    """The `KEY=VALUE` words of a command line."""
    values = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise UserError(f"--set {word} has no value: write it as KEY=VALUE.")
        values[key.strip()] = value
    return values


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
    memory: Gigabytes = setting(
        None,
        "Memory that one tile may take.",
        "Hardware",
        "GB",
        unset="1 GB on a CPU, half of what is free on a GPU",
        gt=0,
    )


class TiledInference(_WithinMemory):
    """For a task that cuts a scan into tiles."""

    tile: int | None = setting(None, "Longest side of a tile's core.", "Tiling", "voxels", unset="planned", ge=8)
    border: int | None = setting(
        None, "Context computed around each tile.", "Tiling", "voxels", unset="as the network needs", ge=0, le=256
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
    keep_checkpoints: int = setting(3, "How many of the newest checkpoints stay.", "Validation", ge=2)

    precision: Literal["auto", "mixed", "float32"] = setting(
        "auto", "Auto is mixed on CUDA, and on a CPU with bfloat16 instructions.", "Hardware"
    )
    processes: int | None = setting(
        None, "Processes that train together on this machine, one for each GPU.", "Hardware", unset="one", ge=1, le=64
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


BUDGETS = ("minutes", "steps", "epochs")
CHANGEABLE_ON_RESUME = (
    *BUDGETS,
    *("device", "memory", "precision", "processes", "compile", "validate_every", "validate_on_cpu", "patience"),
    *("checkpoint_every", "keep_checkpoints", "about", "credit", "licence", "limits"),
)


def changed(values: Mapping[str, object], changes: Mapping[str, object]) -> dict[str, object]:
    """`values` with `changes` on top. A new budget replaces the old one, whichever unit that was in."""
    new_budget = any(key in changes for key in BUDGETS)
    return {key: value for key, value in values.items() if not (new_budget and key in BUDGETS)} | dict(changes)
