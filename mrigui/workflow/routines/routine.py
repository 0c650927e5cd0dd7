"""What a routine's file holds, and reading one with a message for each mistake."""

import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from mrigui.engine.training.config import read_toml
from mrigui.errors import UserError
from mrigui.files import check_version

FORMAT_VERSION = 1
SCANS = "scans"
"""After a step's name and a dot, it means the scans that the step ran on."""
LESIONS = "lesions"
UNKNOWN = "unknown"


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


_Names = Annotated[list[str], BeforeValidator(_as_list)]
_Contrasts = Annotated[
    list[Literal["T1", "T1c", "T2", "FLAIR", "PD", "DWI", "ADC", "unknown"]], BeforeValidator(_as_list)
]
_Plane = Literal["axial", "coronal", "sagittal"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, str_strip_whitespace=True)


class Step(_Part):
    """One model, and the scans to run it on."""

    model: _Names = Field(min_length=1)
    """Names or files of models. The first that fits is used."""
    name: str = Field("", pattern=r"^[\w-]*$")
    contrasts: _Contrasts = []
    """The best scan of each of these is offered to the model. With none, all scans are."""
    visits: int = Field(1, ge=1)
    """How many visits it runs on, from the latest back."""
    after: str = ""
    """An earlier step, whose restored images stand in for their scans."""
    optional: bool = False
    settings: dict[str, Any] = {}

    @property
    def called(self) -> str:
        """What the rest of the routine calls it: its name, or else its model's."""
        return self.name or Path(self.model[0]).stem


class Views(_Part):
    """What is on show once the steps have run. Each entry is `step`, `step.output` or `step.scans`."""

    show: _Names = []
    labels: _Names = []
    """The label maps that are ticked. The crosshair and the key images go by the first."""
    contours: bool = False
    plane: _Plane | None = None


class KeyImages(_Part):
    """Pictures for the report: each entry of `show`, at each of some places."""

    show: _Names = Field(min_length=1)
    at: str = ""
    """A structure's or a region's name, `lesions`, or nothing for the middle of the scan."""
    most: int = Field(1, ge=1, le=20)
    """How many lesions are shown."""
    plane: _Plane | None = None
    span: float | None = Field(None, ge=10, le=1000)
    """How many millimetres a picture shows around its place. Unset, it shows the whole slice."""


class Routine(_Part):
    """A question, and how to answer it."""

    format_version: int
    title: str = Field(min_length=1)
    about: str = ""
    rank: int = 100
    """Its place in the list."""
    step: list[Step] = Field(min_length=1)
    views: Views = Views()
    key_image: list[KeyImages] = []

    @model_validator(mode="after")
    def _names_its_own_steps(self) -> Self:
        names: list[str] = []
        for step in self.step:
            if step.called in names:
                raise ValueError(f"two steps are called {step.called}: give one of them a name")
            if step.after and step.after not in names:
                above = f": {_hint(step.after, names)}" if names else ""
                raise ValueError(f"step {step.called} comes after {step.after!r}, which is no step above it{above}")
            names.append(step.called)
        for entry in self.entries():
            name = entry.partition(".")[0]
            if name not in names:
                raise ValueError(f"it shows {entry!r}, and has no such step: {_hint(name, names)}")
        if not self.views.labels and any(images.at for images in self.key_image):
            raise ValueError("a key_image has an `at`, which needs `labels` under [views]")
        return self

    def entries(self) -> Iterator[str]:
        """All that the views and the key images name."""
        yield from (*self.views.show, *self.views.labels)
        for images in self.key_image:
            yield from images.show


def read_routine(path: Path) -> Routine:
    """Read a routine's file. Raises `UserError` with the file, the place and the first mistake."""
    values = read_toml(path)
    if "format_version" not in values:
        raise UserError(f"{path} is not a routine: its first line should be format_version = {FORMAT_VERSION}.")
    check_version(values["format_version"], FORMAT_VERSION, path)
    try:
        return Routine.model_validate(values)
    except ValidationError as error:
        # A misspelt key is also reported as a missing one, which says less.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise UserError(f"{path} has a mistake: {_mistake(first)}".removesuffix(".") + ".") from error


_PARTS: dict[object, type[_Part]] = {"step": Step, "views": Views, "key_image": KeyImages}


def _mistake(error: ErrorDetails) -> str:
    """Put one of pydantic's errors into words, such as `in step 2, there is no key 'modle'`."""
    cause = error["msg"].removeprefix("Value error, ")
    keys = [part for part in error["loc"] if isinstance(part, str)]
    if not keys:
        return cause
    key = keys[-1]
    place = ""
    if len(keys) > 1:
        section, number = error["loc"][:2]
        place = f"in {section} {number + 1}, " if isinstance(number, int) else f"in {section}, "
    if error["type"] == "extra_forbidden":
        known = list(_PARTS[keys[0]].model_fields if len(keys) > 1 else Routine.model_fields)
        return f"{place}there is no key {key!r:.60}: {_hint(key, known)}"
    if error["type"] == "missing":
        return f"{place}{key} is missing"
    if len(keys) == 1 and key in _PARTS and error["type"] in ("list_type", "model_type"):
        heading = f"[{key}]" if key == "views" else f"[[{key}]]"
        return f"{key} should be a section under the heading {heading}"
    return f"{place}{key} cannot be {error['input']!r:.60}: {cause[0].lower()}{cause[1:]}"


def _hint(wrong: str, known: Sequence[str]) -> str:
    near = difflib.get_close_matches(wrong.lower(), known, 1)
    return f"perhaps {near[0]} is meant" if near else f"there are {', '.join(known)}"
