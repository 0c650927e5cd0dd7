"""Reading the JSON and YAML files of a MONAI bundle, as plain data. Their `$` expressions are never evaluated."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from mrigui.errors import UserError, cause_of

_MAX_FILE_BYTES = 1_000_000
_MAX_VALUES = 100_000
"""References to references can make a small file expand without bound, so the values are counted."""


@dataclass(frozen=True)
class Step:
    """One transform in a bundle's preprocessing or postprocessing."""

    name: str
    """As the bundle writes it, such as `Spacingd`."""
    arguments: dict[str, Any]

    @property
    def kind(self) -> str:
        """The name without the ending of its dictionary version, such as `Spacing`."""
        return re.sub(r"(d|D|Dict)$", "", self.name)


class BundleConfig:
    """A bundle's inference configuration."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fields = read_fields(path)
        self._values_left = _MAX_VALUES

    def get(self, key: str) -> Any:
        """One field, with plain `@references` replaced by what they name."""
        try:
            return self._resolved(self.fields[key])
        except RecursionError as error:
            raise UserError(f"{self.path} has references that go round in a circle.") from error

    def steps(self, key: str) -> Iterator[Step]:
        """The enabled transforms of one field in their order, with lists and `Compose` opened up."""
        waiting = [self.get(key)]
        while waiting:
            component = waiting.pop(0)
            if isinstance(component, list):
                waiting = component + waiting
            elif not isinstance(component, dict) or isinstance(component.get("_disabled_"), str):
                raise UserError(f"{self.path} builds its {key} with an expression, and those are never evaluated.")
            elif class_name(component) == "Compose":
                waiting.insert(0, component["transforms"])
            elif not component.get("_disabled_"):
                yield Step(class_name(component), component)

    def _resolved(self, value: Any) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise UserError(f"{self.path} expands to more than {_MAX_VALUES:,} values.")
        if isinstance(value, dict):
            return {key: self._resolved(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self._resolved(part) for part in value]
        if isinstance(value, str) and re.fullmatch(r"@[\w#:]+", value):
            return self._resolved(self._named_by(value))
        return value

    def _named_by(self, reference: str) -> Any:
        """Follow a reference such as `@network#channels#0`."""
        target: Any = self.fields
        for key in re.split("#|::", reference.removeprefix("@")):
            target = target[int(key) if isinstance(target, list) else key]
        return target


def read_fields(path: Path) -> dict[str, Any]:
    """Read one JSON or YAML file that describes a model."""
    parse = json.loads if path.suffix == ".json" else yaml.safe_load
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UserError(f"{path} is too large to be a model's description.")
        fields = parse(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    if not isinstance(fields, dict):
        raise UserError(f"{path} does not describe a model.")
    return fields


@contextmanager
def malformed_refused(refusal: str) -> Iterator[None]:
    """Turn what goes wrong in taking a malformed description apart into a `UserError` that starts with `refusal`."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        field = " ".join(map(str, first["loc"])) or "description"
        raise UserError(f"{refusal}: its {field} is not supported ({cause_of(ValueError(first['msg']))}).") from error
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, StopIteration) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        raise UserError(f"{refusal}: {cause}.") from error


def class_name(component: dict[str, Any]) -> str:
    """The class that a component names: without its module if that is MONAI's, and otherwise in full."""
    target = str(component["_target_"])
    return target.rpartition(".")[2] if target.startswith("monai.") else target
