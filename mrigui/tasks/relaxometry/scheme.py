"""Which signal model a case's images follow, and whether they can determine its maps. Needs no torch."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from mrigui.errors import UserError
from mrigui.physics import signals
from mrigui.physics.signals import Values
from mrigui.scans.content import marked_content
from mrigui.scans.parameters import PARAMETERS, USE, FrameParameters
from mrigui.scans.unread_fields import unread_fields
from mrigui.scans.volume import Content
from mrigui.scans.voxels import Array
from mrigui.tasks.relaxometry.parts import Part, by_part, imaginary_partner


class Family(StrEnum):
    """The kinds of sequence that have a signal equation here."""

    SPIN_ECHO = "spin echo"
    INVERSION = "inversion recovery"
    FLIP = "variable flip angle"


LIMITS = {"T1": (0.01, 10.0), "T2": (0.002, 5.0), "efficiency": (0.3, 1.5)}
"""The range in which each unknown is looked for. Times are in seconds."""
_TYPICAL = {"T1": 1.0, "T2": 0.08, "efficiency": 0.95}
_TISSUE_SCALES = (0.1, 0.3, 1, 3)
"""A scheme is judged on tissues whose relaxation times are these multiples of the typical ones."""
_TISSUE_SCALES_FOR_T1_AND_T2 = (1, 3)
_MOST_NOISE_GAIN = 100
_PLAUSIBLE = {
    "TR": (0.02, 30),
    "TE": (0.001, 2),
    "TI": (0.005, 15),
    "flip": (0.6, 90),
    "ETL": (1, 1000),
    "ESP": (0.001, 0.1),
    "gain": (1e-6, 1e6),
}
"""A stored value outside its range is taken to be in the wrong unit."""
_GRADIENT_ECHO_TR = (0.001, 1.0)
_GRADIENT_ECHO_FLIP_UNDER = 60
_LONGEST_EVEN_TRAIN = 64
_LEAST_VARIATION = 0.01
_FOREVER = 1e3
"""In seconds: a time so long that all relaxation is over, or a T2 so long that nothing decays."""
_FOR_A_FIELD_MAP = re.compile(r"(?<![a-z0-9])([tr]b1[a-z]{3,4}|b1.?map(ping)?)(?![a-z0-9])", re.I)
WHERE = "under Scan parameters, or in the setting parameters"


@dataclass(frozen=True)
class Scheme:
    """A set of images that follow one signal equation, and what can be worked out from them."""

    family: Family
    unknowns: tuple[str, ...]
    """What they determine besides the proton density: some of `T1`, `T2` and the inversion's `efficiency`."""
    times: Mapping[str, Array]
    """One value an image: `TR` (less any echo train), `TE`, `TI` and `flip` (radians), as far as they matter."""
    images: tuple[FrameParameters, ...] = ()
    part: Part = Part.MAGNITUDE
    imaginary: tuple[FrameParameters, ...] = ()
    """Where the images are real parts that have one, the imaginary part of each."""
    b1_maps: tuple[FrameParameters, ...] = ()
    """The maps of the transmit field that could correct the flip angles."""
    signed: bool = False
    """Whether an inversion's signal is negative before its null. Only the voxels tell."""

    def signal(self, maps: Mapping[str, Values], times: Mapping[str, Values] | None = None) -> Values:
        """Predict the signal for a proton density of 1, with the images along a last axis.

        `maps` holds the unknowns, and may hold `B1`. `times` stand in for the scheme's own.
        """
        times = times or self.times
        if self.family is Family.INVERSION:
            equation = signals.signed_inversion_recovery if self.signed else signals.inversion_recovery
            return equation(maps["T1"], times["TR"], times["TI"], maps["efficiency"])
        if self.family is Family.FLIP:
            return signals.spoiled_gradient_echo(maps["T1"], times["TR"], times["flip"] * maps.get("B1", 1.0))
        # A time that is not mapped gets a value with which it has no effect.
        return signals.spin_echo(maps.get("T1", 1 / _FOREVER), maps.get("T2", _FOREVER), times["TR"], times["TE"])

    @property
    def inputs(self) -> tuple[FrameParameters, ...]:
        """Every image that the maps are made from."""
        return (*self.images, *self.imaginary, *self.b1_maps[:1])

    @property
    def varied(self) -> str:
        """The parameter to plot the signal against."""
        if self.family is Family.INVERSION:
            return "TI"
        if self.family is Family.FLIP:
            return "flip"
        return "TE" if "T2" in self.unknowns else "TR"

    def noise_gain(self) -> float:
        """Estimate the worst map's relative error over that of the images, in the tissue that suits the scheme best.

        By the Cramér-Rao bound, that is 1 over the smallest singular value of the (image, parameter) matrix of
        ∂ signal / ∂ log parameter, for a largest signal of 1.
        """
        maps_both = self.family is Family.SPIN_ECHO and len(self.unknowns) > 1
        scales = _TISSUE_SCALES_FOR_T1_AND_T2 if maps_both else _TISSUE_SCALES
        return float(min(self._noise_gain_in(scale) for scale in scales))

    def _noise_gain_in(self, scale: float) -> float:
        tissue = {name: _TYPICAL[name] * (1 if name == "efficiency" else scale) for name in self.unknowns}
        signal = self.signal(tissue)
        slopes = [signal]  # the signal is its own slope against log PD
        for name in self.unknowns:
            nudged = self.signal(tissue | {name: 1.001 * tissue[name]})
            slopes.append((nudged - signal) / 0.001)
        if len(signal) < len(slopes):
            return math.inf
        singular_values = np.linalg.svd(np.stack(slopes, 1) / signal.max(), compute_uv=False)
        return float(1 / max(singular_values[-1], 1e-9))


class Choice(NamedTuple):
    """The scheme that was chosen for a case."""

    scheme: Scheme
    notes: list[str]
    """A sentence on the scans that it leaves out, if there are any."""


def choose_scheme(images: Sequence[FrameParameters], all_maps: bool = False) -> Choice:
    """Choose the set of images that determines most maps. With `all_maps`, it must determine both T1 and T2."""
    scans = [image for image in images if image.used and image.content is not Content.TRANSMIT_FIELD]
    if not any(by_part(scans).values()):
        raise UserError(_why_no_scans(images))
    try:
        best = max(_adequate_schemes(scans, all_maps), key=_merit)
    except UserError as error:
        misspelt = [unread.sentence for unread in unread_fields(scans)[:1]]
        raise UserError(" ".join([str(error), *misspelt, *_about_other_content(images)])) from error
    if best.part is Part.COMPLEX:
        partners = [imaginary_partner(image, scans) for image in best.images]
        best = replace(best, imaginary=tuple(partner for partner in partners if partner))
    if best.family is Family.FLIP:
        best = replace(best, b1_maps=_b1_maps(images))
    kept = {id(image) for image in best.inputs}
    left_out = [image for image in images if id(image) not in kept and (image.used or USE not in image.given_by)]
    if not left_out:
        return Choice(best, [])
    names = ", ".join(dict.fromkeys(_with_content(image) for image in left_out))
    return Choice(best, [f"The maps come from the {best.family} scans, and leave out {names}."])


def _with_content(image: FrameParameters) -> str:
    """Name an image's scan, and say what it is unless it is a magnitude image."""
    name = image.volume.name
    return name if image.content is Content.MAGNITUDE else f"{name} ({image.content.in_words})"


def _about_other_content(images: Sequence[FrameParameters]) -> list[str]:
    """Say, if there is one, which scan was passed over for what it is."""
    passed_over = [image for image in images if not image.used and USE not in image.given_by]
    return [
        f"{image.name} is left out, since it is {image.content.in_words}: if that is wrong, give it use=yes {WHERE}."
        for image in passed_over[:1]
    ]


def _why_no_scans(images: Sequence[FrameParameters]) -> str:
    return " ".join(["There is no magnitude scan to make maps from.", *_about_other_content(images)])


def _b1_maps(images: Sequence[FrameParameters]) -> tuple[FrameParameters, ...]:
    """Find the maps of the transmit field. Where the scanner marks one, others of that name are only its anatomy."""
    maps = [image for image in images if image.content is Content.TRANSMIT_FIELD]
    marked = [image for image in maps if marked_content(image.volume)]
    return tuple(image for image in marked or maps if image.used)


def _merit(scheme: Scheme) -> tuple[int, int, int]:
    """Rank a scheme by how many relaxation times it maps, then by its part of the signal, then by its images."""
    return len({"T1", "T2"} & set(scheme.unknowns)), scheme.part, len(scheme.images)


def _adequate_schemes(images: Sequence[FrameParameters], all_maps: bool) -> list[Scheme]:
    """Make a scheme of each family and part whose images determine maps. Raises `UserError` if none do."""
    families = [Family.SPIN_ECHO] if all_maps else list(Family)
    fewest_unknowns = 2 if all_maps else 1
    adequate = []
    objections = []
    for (part, of_part), family in product(by_part(images).items(), families):
        members = [image for image in of_part if _has_parameters(image) and _family_of(image) is family]
        if not members:
            continue
        try:
            scheme = replace(_scheme_of(family, members), part=part)
        except UserError as error:
            objections.append(error)
            continue
        if len(scheme.unknowns) >= fewest_unknowns and scheme.noise_gain() < _MOST_NOISE_GAIN:
            adequate.append(scheme)
    if adequate:
        return adequate
    if objections:
        raise objections[0]
    raise UserError(_why_no_scheme(images, all_maps))


def _has_parameters(image: FrameParameters) -> bool:
    """Whether anything is known of the image's sequence."""
    return bool(image.values.keys() - {"gain"})


def _family_of(image: FrameParameters) -> Family | str:
    """Tell an image's family from its header. Where no family covers it, say instead what it is."""
    fields = image.volume.acquisition
    codes = set(re.findall(r"[A-Z]+", str(fields.get("ScanningSequence", "")).upper()))
    description = f"{image.volume.name} {fields.get('PulseSequenceType', '')} {fields.get('SeriesDescription', '')}"
    inverted = "TI" in image.values or "IR" in codes
    if _FOR_A_FIELD_MAP.search(description):
        return "a scan from which a B1 map is made"
    if re.search(r"mp2?.?rage", description, re.I) or (inverted and "GR" in codes):
        return "an MP-RAGE or another prepared gradient echo, which no signal model here covers"
    if "EP" in codes and not inverted:
        return "an echo-planar scan, which no signal model here covers"
    if inverted:
        return Family.INVERSION
    if "GR" in codes or (not codes and image.values.get("flip", 90) < _GRADIENT_ECHO_FLIP_UNDER):
        return Family.FLIP
    if image.values.get("ETL", 1) > _LONGEST_EVEN_TRAIN:
        return "a long echo train with varying flip angles, which no signal model here covers"
    return Family.SPIN_ECHO


def _scheme_of(family: Family, images: Sequence[FrameParameters]) -> Scheme:
    """Make the scheme of one family's images. Raises `UserError` for a parameter that is missing or cannot be."""
    _needed([image for image in images if "gain" in image.values], "gain")
    if family is Family.SPIN_ECHO:
        return _spin_echo_scheme(images)
    stated_echoes = [image.values["TE"] for image in images if "TE" in image.values]
    if stated_echoes and _varies(np.array(stated_echoes)):
        raise UserError(f"The {family} scans differ in TE, which that signal model does not cover.")
    if family is Family.FLIP:
        times = {"flip": np.radians(_needed(images, "flip")), "TR": _needed(images, "TR", _GRADIENT_ECHO_TR)}
        return Scheme(family, ("T1",), times, tuple(images))
    times = {"TI": _needed(images, "TI"), "TR": _needed_unless_shared(images, "TR", _FOREVER)}
    return Scheme(family, ("T1", "efficiency"), times, tuple(images))


def _spin_echo_scheme(images: Sequence[FrameParameters]) -> Scheme:
    """Make the scheme of spin echoes, which determine T1 if their TR varies and T2 if their TE does."""
    repetition = _needed_unless_shared(images, "TR", _FOREVER)
    echo = _needed_unless_shared(images, "TE", 0)
    unknowns = tuple(name for name, times in (("T1", repetition), ("T2", echo)) if _varies(times))
    if not unknowns and len(images) > 1:
        _needed(images, "TE")  # the likeliest cause is a file of echoes that does not list them
    trains = np.array([_train_duration(image) if "T1" in unknowns else 0.0 for image in images])
    for image, time_left in zip(images, repetition - np.maximum(trains, echo), strict=True):
        if time_left <= 0:
            raise UserError(f"{image.name} has a TE or an echo train (ETL × ESP) as long as its TR: check their units.")
    return Scheme(Family.SPIN_ECHO, unknowns, {"TR": repetition - trains, "TE": echo}, tuple(images))


def _train_duration(image: FrameParameters) -> float:
    """How long a fast spin echo's train lasts, in seconds. A plain spin echo has none."""
    if image.values.get("ETL", 1) > 1:
        return image.values["ETL"] * float(_needed([image], "ESP")[0])
    return 0.0


def _needed(images: Sequence[FrameParameters], key: str, plausible: tuple[float, float] | None = None) -> Array:
    """Collect one parameter of every image. Raises `UserError` where it is missing or implausible."""
    parameter = PARAMETERS[key]
    lowest, highest = plausible or _PLAUSIBLE[key]
    in_unit = f" in {parameter.unit}" if parameter.unit else ""
    remedy = f"give {key}{in_unit} {WHERE}"
    for image in images:
        listed = image.stated(parameter.sidecar)
        if key not in image.values and isinstance(listed, list):
            raise UserError(
                f"{image.volume.name} lists {len(listed)} values of {parameter.sidecar}, and its fourth axis has "
                f"length {image.volume.frames}: {remedy}."
            )
        if key not in image.values:
            raise UserError(f"{image.name} has no {parameter.title} ({parameter.sidecar}): {remedy}.")
        if not lowest <= image.values[key] <= highest:
            typed = f"{image.values[key] * parameter.typed_per_stored:g} {parameter.unit}".strip()
            field = parameter.sidecar or key
            raise UserError(f"{image.name} has {key} {typed} ({field}), surely in the wrong unit: {remedy}.")
    return np.array([image.values[key] for image in images])


def _needed_unless_shared(images: Sequence[FrameParameters], key: str, stand_in: float) -> Array:
    """Collect one parameter of every image, or use `stand_in` if they are frames of one file that does not state it.

    The frames of one file share what it does not list, and a shared value only scales the signal.
    """
    of_one_file = len({image.volume for image in images}) == 1
    is_listed = isinstance(images[0].stated(PARAMETERS[key].sidecar), list)
    if of_one_file and not is_listed and not any(key in image.values for image in images):
        return np.full(len(images), stand_in)
    return _needed(images, key)


def _varies(values: Array) -> bool:
    return bool(np.ptp(values) > _LEAST_VARIATION * values.max())


def _why_no_scheme(images: Sequence[FrameParameters], all_maps: bool) -> str:
    """Explain why these images determine no maps, starting with the most specific cause."""
    families = [_family_of(image) for image in images]
    for image, family in zip(images, families, strict=True):
        if not isinstance(family, Family):
            return f"{image.name} is {family}, and the other scans cannot determine the maps."
    for image in images:
        if not _has_parameters(image):
            if isinstance(image.stated("InversionTime") or image.stated("EchoTime"), list):
                return f"{image.name} lists times that fit neither its fourth axis nor its third."
            return f"{image.name} has no TR or TE (RepetitionTime, EchoTime): give them in ms {WHERE}."
    wanted = "spin echoes with a short TR, a long TR and a long TE"
    if not all_maps:
        wanted += "; several echoes; three inversion times; or two flip angles"
    present = " and ".join(f"{families.count(family)} {family}" for family in Family if family in families)
    return f"These scans ({present}) cannot determine the maps, which need {wanted}."
