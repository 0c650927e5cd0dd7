"""How settings are declared, read from text and described.

They are written once: the form, the TOML file, `--set` and the reference page all come from the same pydantic models.
"""

import copy
import difflib
import re
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from mrigui.engine.setting_types import Meaning
from mrigui.errors import UserError

BASIC = "Basic"
"""The group of the settings that a form always shows."""
_UNSET_WORDS = ("", "none", "auto")
_LIMIT_SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_LIST_SEPARATOR = re.compile(r"[\s,;]+|(?<=\d)[x×](?=\d)")
"""What may stand between a list's values: spaces, commas, semicolons, or the x of `32x32`."""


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

    def is_unset_by(self, text: str) -> bool:
        """Whether typing this text leaves the setting unset."""
        return self.optional and text.strip().lower() in _UNSET_WORDS


class Settings(BaseModel):
    """A frozen set of checked settings. Each field is declared with `setting`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Check values as they were typed, or read from TOML. The first fault is raised as a `UserError`."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise UserError(cls._sentence(error.errors()[0], values)) from error

    @classmethod
    def describe(cls, name: str) -> Description:
        """Describe the setting of this name."""
        field = cls.model_fields[name]
        is_union = typing.get_origin(field.annotation) in (types.UnionType, typing.Union)
        kind = typing.get_args(field.annotation)[0] if is_union else field.annotation
        extra = typing.cast(dict[str, str], field.json_schema_extra)
        return Description(
            name=name,
            type=typing.get_origin(kind) or kind,
            optional=is_union,
            choices=typing.get_args(kind) if typing.get_origin(kind) is Literal else (),
            default=field.default,
            help=field.description or "",
            group=extra["group"],
            unit=extra["unit"],
            limits=_limits_text(field),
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
        """The values as TOML or JSON holds them.

        Every optional setting defaults to unset, so unset ones are left out.
        """
        return self.model_dump(mode="json", exclude_none=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        """Turn what a user typed into a value that pydantic can check."""
        field = cls.describe(str(info.field_name))
        if isinstance(value, bool) and field.type is not bool:
            raise ValueError("it is not a yes-or-no setting")
        if isinstance(value, int) and field.type is tuple:
            return (value,)
        if not isinstance(value, str):
            return value
        text = value.strip()
        if field.is_unset_by(text):
            return None
        if field.type is tuple:
            return [part for part in _LIST_SEPARATOR.split(text.strip("[]()")) if part]
        return text.lower() if field.choices else text

    @classmethod
    def _sentence(cls, error: ErrorDetails, values: Mapping[str, object]) -> str:
        """Put one of pydantic's errors into a sentence for the user."""
        cause = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            return f"The settings do not fit together: {cause}."
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name.lower(), cls.model_fields, 1)
            hint = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(cls.model_fields)}."
            return f"There is no setting {name!r}: {hint}"
        return f"Setting {name} cannot be {values.get(name)!r:.60}: {cause[0].lower()}{cause[1:]}."


def _limits_text(field: FieldInfo) -> str:
    """A field's bounds, such as `≥ 0, < 1`."""
    limits = []
    for key, sign in _LIMIT_SIGNS.items():
        for rule in field.metadata:
            bound = getattr(rule, key, None)
            if bound is not None:
                limits.append(f"{sign} {as_text(bound)}")
    return ", ".join(limits)


def as_text(value: object) -> str:
    """A value as a user would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return ", ".join(map(as_text, value))
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def assignments(words: Iterable[str]) -> dict[str, str]:
    """Read the `KEY=VALUE` words of a command line."""
    values = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise UserError(f"--set {word} has no value: write it as KEY=VALUE.")
        values[key.strip()] = value
    return values
