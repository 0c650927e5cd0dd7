"""Finding the fields of a sidecar that are meant as acquisition parameters, and cannot be read as such."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from mrigui.scans.parameters import KEYS_BY_SPELLING, PARAMETERS, FrameParameters

_LEAST_LIKENESS = 0.87
"""A slip of one letter in `EchoTime` is as alike as this."""
_UNIT_ENDING = re.compile(r"[\W_]+(ms|s|sec|deg|degrees)\W*$")


class UnreadField(NamedTuple):
    """A field that has no effect, though it looks like a parameter."""

    key: str
    """The parameter that is meant, as a key of `PARAMETERS`."""
    sentence: str
    is_missed: bool
    """Whether nothing else gives that parameter."""


def unread_fields(images: Sequence[FrameParameters]) -> list[UnreadField]:
    """List the misspelt fields in the sidecars of these images, and those whose value is no number."""
    found: dict[str, UnreadField] = {}
    for image in images:
        for name in _field_names(image):
            key = _parameter_meant_by(name)
            if not key:
                continue
            if reason := _why_unread(image, name, key):
                sentence = f"The field {name!r} of {image.volume.name} is not used: {reason}."
                found.setdefault(name, UnreadField(key, sentence, is_missed=key not in image.values))
    return list(found.values())


def _field_names(image: FrameParameters) -> list[str]:
    names = list(image.volume.acquisition)
    by_frame = image.volume.acquisition.get("volume_ids")
    if isinstance(by_frame, list):
        names += [name for fields in by_frame if isinstance(fields, dict) for name in fields]
    return list(dict.fromkeys(names))


def _parameter_meant_by(name: str) -> str | None:
    spelling = re.sub(r"[\W_]", "", _UNIT_ENDING.sub("", name.lower()))
    matches = get_close_matches(spelling, KEYS_BY_SPELLING, 1, _LEAST_LIKENESS)
    key = KEYS_BY_SPELLING[matches[0]] if matches else None
    return key if key in PARAMETERS else None


def _why_unread(image: FrameParameters, name: str, key: str) -> str:
    """Why a field is not read, in words to follow a colon, or nothing if it is."""
    parameter = PARAMETERS[key]
    if not parameter.sidecar:
        return f"a sidecar cannot give the {parameter.title}"
    if name != parameter.sidecar:
        in_unit = ", in seconds" if parameter.unit == "ms" else ""
        return f"the {parameter.title} is read from {parameter.sidecar}{in_unit}"
    value = image.stated(name)
    if key in image.values or key in image.given_by or not value or value == "0":
        return ""
    return "it does not give one number for each frame" if isinstance(value, list) else f"{value!r:.40} is not a number"
