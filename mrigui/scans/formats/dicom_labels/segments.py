"""What a SEG says of its segments: their values, names and colours, and how they were made."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut
from skimage.color import lab2rgb

from mrigui.files import unused
from mrigui.scans.dicom_source import (
    CIELAB_OFFSET,
    CIELAB_STEP,
    LABEL_VALUE,
    MADE_WITH,
    MANUFACTURER,
    RECORD_ELEMENT,
    RECORD_GROUP,
)
from mrigui.scans.freesurfer import Colour
from mrigui.scans.labels import MAX_LABEL

_SIDES = ("left", "right")


class Segment(NamedTuple):
    """One structure in a SEG."""

    number: int
    value: int
    """What it gets in the label map."""
    name: str
    colour: Colour | None


def segments_in(header: Dataset) -> list[Segment]:
    """All but the background. Each has its number as its value, or the value that it had when mrigui wrote it."""
    background = header.get("PixelPaddingValue") if is_label_map(header) else None
    described = [each for each in header.SegmentSequence if not _is_background(each, background)]
    numbers = [int(each.SegmentNumber) for each in described]
    values = _own_values(described) if header.get("Manufacturer") == MANUFACTURER else numbers
    if len(set(values)) < len(numbers) or not all(0 < value <= MAX_LABEL for value in values):
        values = list(range(1, len(numbers) + 1))
    segments: list[Segment] = []
    for each, number, value in zip(described, numbers, values, strict=True):
        name = unused(_name_of(each) or f"label {value}", [earlier.name for earlier in segments])
        segments.append(Segment(number, value, name, _colour_of(each, header)))
    return segments


def is_label_map(header: Dataset) -> bool:
    """Whether each pixel holds a segment's number. Otherwise each frame is of one segment."""
    return bool(header.get("SegmentationType") == "LABELMAP")


def making_of(header: Dataset) -> dict[str, Any]:
    """How the labels were made, as the fields of a sidecar. A SEG of mrigui has the whole record of its model's run."""
    segments = header.SegmentSequence
    programs = dict.fromkeys(str(each.get("SegmentAlgorithmName") or "") for each in segments)
    fields: dict[str, Any] = {MADE_WITH: ", ".join(filter(None, programs))}
    if header.get("Manufacturer") != MANUFACTURER:
        return fields
    with suppress(KeyError, ValueError, TypeError):
        # An archive that does not know the field hands it back as bytes, which `json` reads too.
        fields |= json.loads(header.private_block(RECORD_GROUP, MANUFACTURER)[RECORD_ELEMENT].value)
    if any(each.get("SegmentAlgorithmType") != "AUTOMATIC" for each in segments):
        fields["EditedByHand"] = True
    return fields


def _is_background(segment: Dataset, padding: int | None) -> bool:
    if segment.SegmentNumber == padding:
        return True
    return bool(segment.SegmentNumber == 0 and padding is None and "background" in _name_of(segment).lower())


def _own_values(described: list[Dataset]) -> list[int]:
    matches = [re.fullmatch(rf"{LABEL_VALUE}(\d+)", str(each.get("SegmentDescription"))) for each in described]
    return [int(match[1]) for match in matches if match]


def _name_of(segment: Dataset) -> str:
    """A segment's label or else its type. Many programs give the side as a code alone, which is then put in front."""
    [kind] = (segment.get("SegmentedPropertyTypeCodeSequence") or [Dataset()])[:1]
    name = str(segment.get("SegmentLabel") or kind.get("CodeMeaning") or "").strip()
    modifiers = [*kind.get("SegmentedPropertyTypeModifierCodeSequence", ())]
    for region in segment.get("AnatomicRegionSequence", ()):
        modifiers += region.get("AnatomicRegionModifierSequence", ())
    sides = {str(each.get("CodeMeaning")).lower() for each in modifiers}.intersection(_SIDES)
    if len(sides) == 1 and not any(side in name.lower() for side in _SIDES):
        return f"{sides.pop().capitalize()} {name}".strip()
    return name


def _colour_of(segment: Dataset, header: Dataset) -> Colour | None:
    stated = np.ravel(segment.get("RecommendedDisplayCIELabValue") or ())
    if len(stated) == len(CIELAB_STEP):
        shares = lab2rgb(stated * CIELAB_STEP + CIELAB_OFFSET)
    elif header.get("PhotometricInterpretation") == "PALETTE COLOR":
        [levels] = apply_color_lut(np.array([segment.SegmentNumber], np.uint16), header)
        shares = levels[:3] / np.iinfo(levels.dtype).max
    else:
        return None
    red, green, blue = np.rint(255 * shares).astype(int).tolist()
    return (red, green, blue) if red or green or blue else None  # black would not show
