"""Each image's acquisition parameters: what its header states, and the user's corrections. Needs no torch.

An image here is one frame of one scan, since the frames of a 4D file can differ in their parameters.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.formats.names import natural_order, stem_of
from mrigui.scans.volume import Volume, not_a_magnitude


@dataclass(frozen=True)
class Parameter:
    """One kind of acquisition parameter, such as the echo time."""

    title: str
    sidecar: str
    """Its field in a BIDS sidecar, if it has one."""
    unit: str = ""
    """The unit in which the user types it."""

    @property
    def typed_per_stored(self) -> float:
        """The factor from a stored value to a typed one: sidecars hold seconds, and people type milliseconds."""
        return 1000 if self.unit == "ms" else 1


PARAMETERS = {
    "TR": Parameter("repetition time", "RepetitionTime", "ms"),
    "TE": Parameter("echo time", "EchoTime", "ms"),
    "TI": Parameter("inversion time", "InversionTime", "ms"),
    "flip": Parameter("flip angle", "FlipAngle", "°"),
    "ETL": Parameter("echo train length", "EchoTrainLength"),
    "ESP": Parameter("echo spacing", "EchoSpacing", "ms"),
    "gain": Parameter("receiver gain", ""),
}
USE = "use"
"""The key of a correction that says whether an image is used at all."""
EVERY_SCAN = "*"
KEYS_BY_SPELLING = {
    **{key.lower(): key for key in (*PARAMETERS, USE)},
    **{parameter.sidecar.lower(): key for key, parameter in PARAMETERS.items() if parameter.sidecar},
}
"""Each key, under every lower-case name that the user may give it."""
_USE_AS_NUMBER = {"no": "0", "yes": "1"}
_KEY_AND_EQUALS = re.compile(r"([A-Za-z_]+)\s*=")
_B1_NAME = re.compile(r"(?<![a-z0-9])[tr]?b1(map)?(?![a-z0-9])", re.I)


@dataclass(frozen=True)
class FrameParameters:
    """One image, with the parameters that are known of it."""

    volume: Volume
    frame: int
    values: Mapping[str, float]
    """By the keys of `PARAMETERS`. Times are in seconds."""
    used: bool = True

    @property
    def name(self) -> str:
        if self.volume.frames > 1:
            return f"{self.volume.name} frame {self.frame + 1}"
        return self.volume.name


@dataclass(frozen=True)
class Correction:
    """What the user says of a scan's parameters."""

    scan: str
    """The scan's name or the end of it, `#2` for the second image, or `*` for every scan."""
    values: Mapping[str, Sequence[float]]
    """In the typed units: one value for all of the scan's frames, or one for each. 0 stands for unused."""
    case: str = ""
    """The one case that it is for, if it is not for all."""


def b1_map(case: Case) -> Volume | None:
    """Find the case's map of the transmit field, by its name."""
    for volume in case.volumes:
        if _B1_NAME.search(volume.name) and volume.frames == 1:
            return volume
    return None


def frame_parameters(case: Case, corrections: Sequence[Correction] = ()) -> list[FrameParameters]:
    """List the case's magnitude images with their corrected parameters.

    They come in the order of their names, which is the order that `#1`, `#2` and so on count in.
    """
    b1 = b1_map(case)
    scans = [volume for volume in case.volumes if not not_a_magnitude(volume, "") and volume is not b1]
    scans.sort(key=lambda volume: natural_order(volume.name))
    images = []
    for scan in scans:
        images += [FrameParameters(scan, frame, _stated(scan, frame)) for frame in range(scan.frames)]
    for correction in corrections:
        if correction.case in ("", case.name):
            _apply(correction, images, case.name)
    return images


def _stated(volume: Volume, frame: int) -> dict[str, float]:
    """Read one frame's parameters from the header, where 0 stands for unused.

    A 4D file either lists a value for each frame, or as qMRLab does a set of fields for each frame.
    """
    fields = dict(volume.acquisition)
    by_frame = fields.get("volume_ids")
    if isinstance(by_frame, list) and len(by_frame) == volume.frames and isinstance(by_frame[frame], dict):
        fields |= by_frame[frame]
    fields.setdefault("RepetitionTime", fields.get("RepetitionTimeExcitation"))
    stated = {}
    for key, parameter in PARAMETERS.items():
        value = fields.get(parameter.sidecar)
        if isinstance(value, list) and len(value) == volume.frames:
            value = value[frame]
        try:
            number = float(str(value))
        except ValueError:
            continue  # the user is asked for it, if it is needed
        if number:
            stated[key] = number
    return stated


def _apply(correction: Correction, images: list[FrameParameters], case_name: str) -> None:
    """Replace, in the list, the images that a correction is for."""
    places = _places_of(correction.scan, images, case_name)
    for key, numbers in correction.values.items():
        if len(numbers) not in (1, len(places)):
            raise UserError(f"{key} has {len(numbers)} values for {correction.scan}, which is {len(places)} images.")
        one_for_each = [numbers[0]] * len(places) if len(numbers) == 1 else numbers
        for place, number in zip(places, one_for_each, strict=True):
            images[place] = _corrected(images[place], key, number)


def _corrected(image: FrameParameters, key: str, typed: float) -> FrameParameters:
    if key == USE:
        return replace(image, used=bool(typed))
    values = {**image.values, key: typed / PARAMETERS[key].typed_per_stored}
    return replace(image, values={name: value for name, value in values.items() if value})


def _places_of(scan: str, images: list[FrameParameters], case_name: str) -> list[int]:
    """Find where the images are that a correction means by `scan`.

    If no scan has that whole name, the ends of names count, so that `T1w` finds `sub-01_T1w`.
    """
    wanted = stem_of(Path(scan)).casefold()
    names = [image.volume.name.casefold() for image in images]
    places = [place for place, name in enumerate(names) if scan in (EVERY_SCAN, f"#{place + 1}") or name == wanted]
    if not places:
        ending = re.compile(rf"[\W_]{re.escape(wanted)}$")
        places = [place for place, name in enumerate(names) if ending.search(name)]
    if not places:
        raise UserError(f"Parameters are given for {scan!r:.60}, and {case_name} has no such scan.")
    return places


def parsed_parameter(spelling: str, words: Sequence[str], where: str) -> tuple[str, list[float]]:
    """Turn what the user wrote for one parameter into its key and its numbers. `where` starts an error's message."""
    key = KEYS_BY_SPELLING.get(spelling.strip().lower())
    if not key:
        raise UserError(f"{where} has no parameter {spelling!r:.40}: they are {', '.join(PARAMETERS)} and {USE}.")
    digits = [_USE_AS_NUMBER.get(word.lower(), word) for word in words] if key == USE else words
    try:
        numbers = [float(word) for word in digits]
    except ValueError:
        numbers = []
    if not numbers or not all(0 <= number < math.inf for number in numbers):
        raise UserError(f"{where} gives {key} as {','.join(words)!r:.40}, which is not a number of 0 or more.")
    return key, numbers


def typed_corrections(text: str) -> list[Correction]:
    """Read corrections from text such as `T1w: TR=550 TE=12; T2w: TE=95`. A part with no name is for every scan."""
    return [_typed_correction(part) for part in text.split(";") if part.strip()]


def _typed_correction(part: str) -> Correction:
    scan, _, assignments = part.rpartition(":")
    stray, *pieces = _KEY_AND_EQUALS.split(assignments)  # the pieces are key, value, key, value and so on
    if stray.strip() or not pieces:
        raise UserError(f"Setting parameters cannot be {part.strip()!r:.60}: write it as T1w: TR=550 TE=12.")
    values = {}
    for spelling, typed in zip(pieces[::2], pieces[1::2], strict=True):
        key, numbers = parsed_parameter(spelling, typed.replace(",", " ").split(), "Setting parameters")
        values[key] = numbers
    return Correction(scan.strip() or EVERY_SCAN, values)


def written_corrections(typed: Mapping[int, Mapping[str, str]]) -> str:
    """Write the text that `typed_corrections` reads, such as `#1: TR=550 TE=12; #2: use=no`.

    `typed` goes from an image's place in `frame_parameters`, counted from 0, to each key and the text typed for it.
    Empty text is written as 0, which stands for unused. The text is not checked until it is read.
    """
    parts = []
    for place in sorted(typed):
        assignments = [f"{key}={text.strip() or 0}" for key, text in typed[place].items()]
        if assignments:
            parts.append(f"#{place + 1}: {' '.join(assignments)}")
    return "; ".join(parts)
