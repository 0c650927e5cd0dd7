"""Each image's acquisition parameters: what its header states, and the user's corrections. Needs no torch.

An image here is one frame of one scan, since the frames of a 4D file can differ in their parameters.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.content import content_of, marked_content
from mrigui.scans.formats.names import natural_order, stem_of
from mrigui.scans.volume import Content, Kind, Volume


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
    **{parameter.title: key for key, parameter in PARAMETERS.items()},
    **{parameter.sidecar.lower(): key for key, parameter in PARAMETERS.items() if parameter.sidecar},
}
"""Each key, under every lower-case name that the user may give it."""
UNIT_SPELLINGS = {"ms": "ms|msec", "°": "°|deg|degrees?", "": ""}
"""A pattern for each unit in which parameters are typed."""
_USE_AS_NUMBER = {"no": "0", "yes": "1", "false": "0", "true": "1"}
_KEY_AND_EQUALS = re.compile(r"([A-Za-z_]+)\s*=")
_USED_CONTENTS = (Content.MAGNITUDE, Content.REAL, Content.IMAGINARY, Content.TRANSMIT_FIELD)


@dataclass(frozen=True)
class Correction:
    """What the user says of a scan's parameters."""

    scan: str
    """The scan's name or the end of it, `#2` for the second image, or `*` for every scan."""
    values: Mapping[str, Sequence[float]]
    """In the typed units: one value for all of the scan's frames, or one for each. 0 stands for unused."""
    case: str = ""
    """The one case that it is for, if it is not for all."""
    where: str = "Setting parameters"
    """Where the user wrote it, as the start of a sentence."""
    remarks: tuple[str, ...] = ()
    """The titles of the columns in which its row has words, and which are no parameter."""
    notes: tuple[str, ...] = ()
    """What was assumed on reading it from a file."""

    def is_for(self, case_name: str) -> bool:
        """Whether it applies to the case of this name. It may give the case's file name or folder instead."""
        spellings = (self.case.casefold(), stem_of(Path(self.case)).casefold())
        return not self.case or case_name.casefold() in spellings


@dataclass(frozen=True)
class FrameParameters:
    """One image, with the parameters that are known of it."""

    volume: Volume
    frame: int
    values: Mapping[str, float]
    """By the keys of `PARAMETERS`. Times are in seconds."""
    used: bool = True
    content: Content = Content.MAGNITUDE
    given_by: Mapping[str, Correction] = field(default_factory=dict)
    """For each key that the user gave, the correction that had the last word."""

    @property
    def name(self) -> str:
        if image_count(self.volume) > 1:
            return f"{self.volume.name} frame {self.frame + 1}"
        return self.volume.name

    @property
    def alone(self) -> Volume:
        """The image as a 3D volume."""
        volume = replace(self.volume, gradients=None, frame_seconds=None)
        if has_images_as_slices(volume):
            return replace(volume, voxels=volume.voxels[:, :, self.frame : self.frame + 1], header=None)
        return replace(volume, voxels=volume.frame(self.frame))

    def stated(self, name: str) -> Any:
        """What the sidecar gives for this image under a name, or None."""
        return _field_of(self.volume, self.frame, name)


def has_images_as_slices(volume: Volume) -> bool:
    """Whether a 3D file is one slice that was scanned several times, since its sidecar lists a value for each."""
    slices = volume.shape[2]
    if volume.frames > 1 or slices == 1 or volume.dicom:
        return False
    listed = [volume.acquisition.get(parameter.sidecar) for parameter in PARAMETERS.values()]
    lists = [values for values in listed if isinstance(values, list) and len(values) == slices]
    return any(value != values[0] for values in lists for value in values)


def image_count(volume: Volume) -> int:
    """How many images a scan holds."""
    return volume.shape[2] if has_images_as_slices(volume) else volume.frames


def frame_parameters(case: Case, corrections: Sequence[Correction] = ()) -> list[FrameParameters]:
    """List the case's images with their corrected parameters. Those that are no MR signal start as not used.

    They come in the order of their names, with maps of the transmit field last, and without the scanner's phase images.
    That is the order that `#1`, `#2` and so on count in.
    """
    contents = {volume: content_of(volume) for volume in case.volumes if _is_listed(volume)}
    scans = sorted(
        contents, key=lambda volume: (contents[volume] is Content.TRANSMIT_FIELD, natural_order(volume.name))
    )
    images = []
    for scan in scans:
        used = contents[scan] in _USED_CONTENTS
        for frame in range(image_count(scan)):
            images.append(FrameParameters(scan, frame, _stated(scan, frame), used, contents[scan]))
    for correction in corrections:
        if correction.is_for(case.name):
            _apply(correction, images, case.name)
    return images


def _is_listed(volume: Volume) -> bool:
    return volume.kind is Kind.IMAGE and marked_content(volume) is not Content.PHASE


def _field_of(volume: Volume, frame: int, name: str) -> Any:
    """Read one frame's value of a sidecar field.

    A 4D file either lists a value for each frame, or as qMRLab does a set of fields for each frame.
    """
    count = image_count(volume)
    value = volume.acquisition.get(name)
    by_frame = volume.acquisition.get("volume_ids")
    if isinstance(by_frame, list) and len(by_frame) == count and isinstance(by_frame[frame], dict):
        value = by_frame[frame].get(name, value)
    if isinstance(value, list) and len(value) == count:
        return value[frame]
    if isinstance(value, list) and value and all(each == value[0] for each in value):
        return value[0]
    return value


def _stated(volume: Volume, frame: int) -> dict[str, float]:
    """Read one frame's parameters from the header, where 0 stands for unused."""
    stated = {}
    for key, parameter in PARAMETERS.items():
        value = _field_of(volume, frame, parameter.sidecar)
        if key == "TR" and value is None:
            value = _field_of(volume, frame, "RepetitionTimeExcitation")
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
            count = f"{len(places)} images" if len(places) > 1 else "one frame: several belong on a file's fourth axis"
            raise UserError(f"{key} has {len(numbers)} values for {correction.scan}, which is {count}.")
        one_for_each = [numbers[0]] * len(places) if len(numbers) == 1 else numbers
        for place, number in zip(places, one_for_each, strict=True):
            image = _corrected(images[place], key, number)
            images[place] = replace(image, given_by={**image.given_by, key: correction})


def _corrected(image: FrameParameters, key: str, typed: float) -> FrameParameters:
    if key == USE:
        return replace(image, used=bool(typed))
    values = {**image.values, key: typed / PARAMETERS[key].typed_per_stored}
    return replace(image, values={name: value for name, value in values.items() if value})


def _places_of(scan: str, images: list[FrameParameters], case_name: str) -> list[int]:
    """Find where the images are that a correction means by `scan`.

    If no scan has that whole name, the ends of names count, so that `T1w` finds `sub-01_T1w`.
    """
    if scan == EVERY_SCAN and images:
        return [place for place, image in enumerate(images) if image.content is not Content.TRANSMIT_FIELD]
    wanted = stem_of(Path(scan)).casefold()
    names = [image.volume.name.casefold() for image in images]
    places = [place for place, name in enumerate(names) if scan == f"#{place + 1}" or name == wanted]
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
    digits = [_USE_AS_NUMBER.get(word.lower(), word) for word in words] if key == USE else _without_unit(words, key)
    try:
        numbers = [float(word) for word in digits]
    except ValueError:
        numbers = []
    if not numbers or not all(0 <= number < math.inf for number in numbers):
        unit = f", in {PARAMETERS[key].unit}" if key != USE and PARAMETERS[key].unit else ""
        raise UserError(f"{where} gives {key} as {' '.join(words)!r:.40}, which is not a number of 0 or more{unit}.")
    return key, numbers


def _without_unit(words: Sequence[str], key: str) -> list[str]:
    """Drop a parameter's own unit from what was written for it. Any other unit stays, and so is refused."""
    unit = re.compile(rf"({UNIT_SPELLINGS[PARAMETERS[key].unit]})$", re.I)
    numbers = [unit.sub("", word) for word in words]
    return [number for number in numbers if number]


def typed_corrections(text: str) -> list[Correction]:
    """Read corrections from text such as `T1w: TR=550 TE=12; T2w: TE=95`. A part with no name is for every scan."""
    return [_typed_correction(part) for part in text.split(";") if part.strip()]


def _typed_correction(part: str) -> Correction:
    scan, _, assignments = part.rpartition(":")
    stray, *pieces = _KEY_AND_EQUALS.split(assignments)  # the pieces are key, value, key, value and so on
    if stray.strip() or not pieces:
        raise UserError(f"Setting parameters cannot be {part.strip()!r:.60}: write it as T1w: TR=550 TE=12.")
    values: dict[str, list[float]] = {}
    for spelling, typed in zip(pieces[::2], pieces[1::2], strict=True):
        key, numbers = parsed_parameter(spelling, typed.replace(",", " ").split(), "Setting parameters")
        if values.setdefault(key, numbers) != numbers:
            raise UserError(f"Setting parameters gives {key} twice in {part.strip()!r:.60}: part scans with a ; sign.")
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
