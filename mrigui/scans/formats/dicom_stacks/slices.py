"""What the headers say of each slice, whether it is a classic file or one frame of an enhanced file."""

import functools
import math
import re
from collections.abc import Iterable, MutableSequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydicom import Dataset
from pydicom.tag import Tag

PARTS = {"M": "MAGNITUDE", "P": "PHASE", "R": "REAL", "I": "IMAGINARY"}
"""The parts of a complex image, by their letters in ImageType. They are in the order of GE's numbers for them."""
SIEMENS_MOSAIC_COUNT = 0x0019100A
UIH_MOSAIC_COUNT = 0x00651050
_GE_PART = 0x0043102F
_GE_B_VALUE = 0x00431039
_GE_B_VALUE_BIAS = 10**9
"""What GE adds to the b-values of some scans."""
_GE_GRADIENT = (0x001910BB, 0x001910BC, 0x001910BD)
_PHILIPS_FRAME_FIELDS = 0x2005140F
_PHILIPS_SCALE_SLOPE = 0x2005100E
_SIEMENS_B_VALUE = 0x0019100C
_SIEMENS_DIRECTION = 0x0019100E
_TIME_OF_DAY = re.compile(r"(\d{8})?(?P<hours>\d\d):?(?P<minutes>\d\d):?(?P<seconds>\d\d(\.\d*)?)([+-]\d{4})?")
_tag_of = functools.cache(Tag)


class Timing(NamedTuple):
    """A slice's times in seconds and flip angle in degrees, named as in a sidecar. 0 stands for not stated."""

    RepetitionTime: float
    EchoTime: float
    InversionTime: float
    FlipAngle: float


class Scaling(NamedTuple):
    """How a slice's stored numbers become values."""

    slope: float
    intercept: float
    philips_slope: float
    """Philips' scale slope, by which the stored numbers exceed the signal. 0 where there is none."""

    @property
    def per_signal(self) -> float:
        """The factor by which a Philips slice's values exceed the signal, or 0 for another maker's."""
        return float(f"{self.slope * self.philips_slope:.5g}")  # without the rounding of the two slopes


class Moment(NamedTuple):
    """What says when a slice was acquired. None stands for not stated."""

    frame: float | None
    """The number of its frame in time."""
    acquisition: float | None
    """AcquisitionNumber, by which some makers count frames."""
    clock: float | None
    """The seconds since midnight."""
    trigger: float | None
    """The seconds since the heartbeat or other trigger."""


class Diffusion(NamedTuple):
    """A slice's diffusion weighting."""

    b_value: float
    direction: tuple[float, ...]
    """In the patient's axes, LPS. Empty where it is not stated."""


@dataclass(frozen=True, eq=False)
class StoredSlice:
    """One 2D image in a DICOM file. A mosaic counts as one."""

    path: Path
    index: int
    """Its place among the images in its file."""
    number: int
    """Its file's InstanceNumber."""
    syntax: str
    """Its file's TransferSyntaxUID, or empty."""
    size: tuple[int, int]
    """The number of columns and of rows."""
    position: tuple[float, ...]
    """ImagePositionPatient, or empty."""
    orientation: tuple[float, ...]
    """ImageOrientationPatient, or empty."""
    pixel_spacing: tuple[float, ...]
    """The distance between columns and between rows in millimetres, or empty."""
    stated_gap: float
    """SpacingBetweenSlices or else SliceThickness, in millimetres. 0 where neither is stated."""
    image_type: tuple[str, ...]
    part: str
    """One of the values of `PARTS`."""
    timing: Timing
    scaling: Scaling
    moment: Moment
    diffusion: Diffusion | None
    is_mosaic: bool
    """Whether it holds all the slices of a frame, side by side."""

    @property
    def is_placed(self) -> bool:
        """Whether its header says where its pixels lie. That of a mosaic does not."""
        return bool(self.position and self.orientation) and not self.is_mosaic


def slices_in(header: Dataset, path: Path) -> tuple[StoredSlice, ...]:
    """The slices that a file holds, in the order in which it stores them."""
    count = int(header.get("NumberOfFrames") or 1)
    shared = _macros(header.get("SharedFunctionalGroupsSequence") or ())
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or ()
    slices = []
    for index in range(count):
        own = _macros(per_frame[index : index + 1])
        fields = _Fields([*own, *shared, header])
        # Outside a frame's own groups, a position is that of the file's first image alone.
        position = (fields if count == 1 else _Fields(own)).numbers("ImagePositionPatient", 3)
        slices.append(_slice(path, index, header, fields, position))
    return tuple(slices)


def _macros(groups: Iterable[Dataset]) -> list[Dataset]:
    """The items that hold the fields of an enhanced file's functional groups."""
    tags = (
        *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "MRImageFrameTypeSequence"),
        *("MRTimingAndRelatedParametersSequence", "MREchoSequence", "MRModifierSequence"),
        *("PixelValueTransformationSequence", "FrameContentSequence", "CardiacSynchronizationSequence"),
        "MRDiffusionSequence",
    )
    items = []
    for group in groups:
        items += [group[tag].value[0] for tag in tags if group.get(tag)]
        philips = group.get(_PHILIPS_FRAME_FIELDS)
        if philips and philips.VR == "SQ" and philips.value and _PHILIPS_SCALE_SLOPE in philips.value[0]:
            scale = Dataset()
            scale.add(philips.value[0][_PHILIPS_SCALE_SLOPE])
            items.append(scale)
    return items + [direction for item in items for direction in item.get("DiffusionGradientDirectionSequence") or ()]


class _Fields:
    """A slice's fields, each from the first of several data sets that has it."""

    def __init__(self, datasets: list[Dataset]) -> None:
        self._datasets = datasets

    def values(self, *keys: str | int) -> list[Any]:
        """The values of the first of these fields that has any."""
        for key in keys:
            tag = _tag_of(key)
            for dataset in self._datasets:
                element = dataset.get(tag) if tag in dataset.keys() else None  # noqa: SIM118 (this is much faster)
                if element is not None and not element.is_empty:
                    return list(element.value) if isinstance(element.value, MutableSequence) else [element.value]
        return []

    def numbers(self, key: str | int, count: int) -> tuple[float, ...]:
        """The first `count` numbers of a field, or nothing if it does not hold that many."""
        try:
            numbers = tuple(map(float, self.values(key)[:count]))
        except (TypeError, ValueError):
            return ()
        return numbers if len(numbers) == count and all(map(math.isfinite, numbers)) else ()

    def number(self, *keys: str | int) -> float:
        """The first number other than 0 among these fields, or else 0."""
        return next((number for key in keys for number in self.numbers(key, 1) if number), 0.0)

    def stated(self, *keys: str | int) -> float | None:
        """The first number among these fields, which may be 0."""
        return next((number for key in keys for number in self.numbers(key, 1)), None)

    def is_made_by(self, maker: str) -> bool:
        """Whether the manufacturer's name starts so, in capitals."""
        return any(str(name).upper().startswith(maker) for name in self.values("Manufacturer"))


def _slice(path: Path, index: int, header: Dataset, fields: _Fields, position: tuple[float, ...]) -> StoredSlice:
    image_type = tuple(str(word) for word in fields.values("FrameType", "ImageType"))
    orientation = fields.numbers("ImageOrientationPatient", 6)
    pixel_spacing = fields.numbers("PixelSpacing", 2)[::-1]
    return StoredSlice(
        path=path,
        index=index,
        number=int(header.get("InstanceNumber") or 0),
        syntax=str(header.file_meta.get("TransferSyntaxUID") or ""),
        size=(int(header.Columns), int(header.Rows)),
        position=position,
        orientation=orientation if any(orientation[:3]) and any(orientation[3:]) else (),
        pixel_spacing=pixel_spacing if all(step > 0 for step in pixel_spacing) else (),
        stated_gap=abs(fields.number("SpacingBetweenSlices", "SliceThickness")),
        image_type=image_type,
        part=_part(fields, image_type),
        timing=Timing(
            RepetitionTime=_seconds(fields.number("RepetitionTime")),
            EchoTime=_seconds(fields.number("EffectiveEchoTime", "EchoTime")),
            InversionTime=_seconds(fields.number("InversionTimes", "InversionTime")),
            FlipAngle=fields.number("FlipAngle"),
        ),
        scaling=Scaling(
            slope=fields.number("RescaleSlope") or 1.0,
            intercept=fields.number("RescaleIntercept"),
            philips_slope=fields.number(_PHILIPS_SCALE_SLOPE),
        ),
        moment=_moment(fields),
        diffusion=_diffusion(fields),
        is_mosaic="MOSAIC" in image_type or fields.number(UIH_MOSAIC_COUNT) > 1,
    )


def _moment(fields: _Fields) -> Moment:
    trigger = fields.stated("NominalCardiacTriggerDelayTime", "TriggerTime")
    return Moment(
        frame=fields.stated("TemporalPositionIndex", "TemporalPositionIdentifier"),
        acquisition=fields.stated("FrameAcquisitionNumber", "AcquisitionNumber"),
        clock=_clock(fields),
        trigger=None if trigger is None else trigger / 1000,
    )


def _clock(fields: _Fields) -> float | None:
    times = fields.values("FrameAcquisitionDateTime", "AcquisitionTime", "AcquisitionDateTime")
    match = _TIME_OF_DAY.fullmatch(str(times[0]).strip()) if times else None
    if not match:
        return None
    return 3600 * int(match["hours"]) + 60 * int(match["minutes"]) + float(match["seconds"])


def _diffusion(fields: _Fields) -> Diffusion | None:
    b_value = _ge_b_value(fields) if fields.is_made_by("GE") else fields.stated("DiffusionBValue")
    if b_value is not None:
        return Diffusion(b_value, fields.numbers("DiffusionGradientOrientation", 3))
    if fields.is_made_by("SIEMENS") and fields.numbers(_SIEMENS_B_VALUE, 1):
        return Diffusion(fields.number(_SIEMENS_B_VALUE), fields.numbers(_SIEMENS_DIRECTION, 3))
    return None


def _ge_b_value(fields: _Fields) -> float | None:
    """A GE slice's b-value. The header has that of the outer shell, and a shorter gradient for an inner one."""
    # In other sequences than echo-planar ones, the private field means something else.
    is_echo_planar = any("EP" in str(word) for word in fields.values("ScanningSequence"))
    stated = fields.stated("DiffusionBValue", _GE_B_VALUE) if is_echo_planar else fields.stated("DiffusionBValue")
    if stated is None:
        return None
    share = sum(fields.number(tag) ** 2 for tag in _GE_GRADIENT)
    return float(round(stated % _GE_B_VALUE_BIAS * (share or 1)))


def _seconds(milliseconds: float) -> float:
    """A time in seconds, to the nanosecond. Some scanners write a negative time for one that is unused."""
    return round(max(milliseconds, 0) / 1000, 9)


def _part(fields: _Fields, image_type: tuple[str, ...]) -> str:
    """Which part of the complex image a slice holds."""
    if fields.is_made_by("GE"):
        parts_by_number = dict(enumerate(PARTS.values()))
        number = int(fields.number(_GE_PART))
        if number and number in parts_by_number:
            return parts_by_number[number]
    words = [PARTS.get(word, word) for word in (*fields.values("ComplexImageComponent"), *image_type)]
    return next((word for word in words if word in PARTS.values()), "MAGNITUDE")
