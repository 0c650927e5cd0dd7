"""Completing a volume's acquisition parameters from the DICOM headers, where dcm2niix's sidecar falls short."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue

from mrigui.scans.formats.dicom_stacks.checking import Sourced
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice, Timing
from mrigui.scans.formats.dicom_stacks.timeline import stored_order
from mrigui.scans.volume import Volume

_TEXT_FIELDS = ("Modality", "SeriesDescription", "ProtocolName", "ScanningSequence", "MRAcquisitionType")
"""The fields that are taken from the header where the sidecar lacks them."""
_NUMBER_FIELDS = ("MagneticFieldStrength", "EchoTrainLength")
_AGENT_FIELDS = ("ContrastBolusAgent", "ContrastBolusIngredient")
_NO_AGENT = re.compile(
    r"(no|none|non|not|n|n ?/? ?a|nil|null|off|false|unknown|without|w/o|pre|plain|native?|nein|keine?|ohne|sans|sin|"
    r"senza)(\W.*)?|[\W0]*( ?(ml|cc))?",
    re.I,
)
"""What people and scanners enter as the agent to say that there was none."""
_SAME_VALUE = 0.01
"""How far, as a share, a parameter may differ between the slices of a frame without that being said."""
_TITLES = {
    "RepetitionTime": "repetition time",
    "EchoTime": "echo time",
    "InversionTime": "inversion time",
    "FlipAngle": "flip angle",
}


def with_acquisition(sourced: Sourced, stack: Sequence[StoredSlice], header: Dataset) -> Volume:
    """The volume with the parameters of its own slices, which are some or all of `stack`."""
    if sourced.is_overlay:
        return sourced.volume
    first = sourced.slices[0]
    fields = {key: _decoded(key, value, header) for key, value in sourced.volume.acquisition.items()}
    fields = _stated(header) | fields
    if first.image_type or first.part != "MAGNITUDE":
        part = [] if first.part == "MAGNITUDE" or first.part in first.image_type else [first.part]
        fields.setdefault("ImageType", [*first.image_type, *part])
    fields = {key: value for key, value in fields.items() if key not in _AGENT_FIELDS} | contrast_agent(header)
    notes = []
    for key in Timing._fields:
        # Where all slices agree, the sidecar knows best: it has what a vendor's field really means.
        if key in fields and len({getattr(image.timing, key) for image in stack}) == 1:
            continue
        by_frame = [[getattr(image.timing, key) for image in frame] for frame in _frames(sourced)]
        medians = [statistics.median_high(values) for values in by_frame]
        fields.pop(key, None)
        if any(medians):
            fields[key] = medians if len(set(medians)) > 1 else medians[0]
        notes += _spread(key, max(by_frame, key=lambda values: max(values) - min(values)))
    return replace(sourced.volume, acquisition=fields).noting(*notes)


def _frames(sourced: Sourced) -> Sequence[Sequence[StoredSlice]]:
    """The slices of each frame, or all of them as one where the frames are not told apart."""
    if sourced.frames:
        return sourced.frames
    if sourced.slices[0].is_mosaic and len(sourced.slices) == sourced.volume.frames:
        return [[image] for image in sorted(sourced.slices, key=stored_order)]
    return [sourced.slices]


def _spread(key: str, values: list[float]) -> list[str]:
    """A note, if the slices that one value must stand for differ in a parameter."""
    low = min(values)
    high = max(values)
    if not low or high - low <= _SAME_VALUE * high:
        return []
    spread = f"{low:g}° to {high:g}°" if key == "FlipAngle" else f"{1000 * low:g} to {1000 * high:g} ms"
    return [f"The slices differ in {_TITLES[key]}, from {spread}: the middle value is used for them all."]


def _decoded(key: str, value: Any, header: Dataset) -> Any:
    """A sidecar's text in the header's own character set. dcm2niix takes all text for Latin."""
    is_plain = not isinstance(value, str) or (value.isascii() and value.isprintable())
    if is_plain or key not in dir(header):
        return value
    return _text(header.get(key))


def _text(value: object) -> str:
    words = value if isinstance(value, MultiValue) else [value or ""]
    return "\\".join(map(str, words)).strip()


def _stated(header: Dataset) -> dict[str, Any]:
    """The fields of a header that say what kind of scan it is."""
    texts = {key: _text(header.get(key)) for key in (*_TEXT_FIELDS, "Manufacturer")}
    numbers = {key: float(header.get(key)) for key in _NUMBER_FIELDS if isinstance(header.get(key), int | float)}
    return {key: value for key, value in (texts | numbers).items() if value}


def contrast_agent(header: Dataset) -> dict[str, str]:
    """The contrast agent's name and ingredient, or nothing if none was given."""
    names = {key: _text(header.get(key)) for key in _AGENT_FIELDS}
    if coded := header.get("ContrastBolusAgentSequence"):
        names["ContrastBolusAgent"] = names["ContrastBolusAgent"] or _text(coded[0].get("CodeMeaning"))
    agent = names["ContrastBolusAgent"]
    if (agent and _NO_AGENT.fullmatch(agent)) or _is_before_the_agent(header):
        return {}
    return {key: name for key, name in names.items() if not _NO_AGENT.fullmatch(name)}


def _is_before_the_agent(header: Dataset) -> bool:
    """Whether an enhanced file, which may name the agent of its whole study, says that its frames are without it."""
    shared = header.get("SharedFunctionalGroupsSequence") or ()
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or ()
    usages = [usage for group in (*shared, *per_frame) for usage in group.get("ContrastBolusUsageSequence") or ()]
    return bool(usages) and all(
        usage.get("ContrastBolusAgentAdministered") == "NO" or usage.get("ContrastBolusAgentPhase") == "PRE_CONTRAST"
        for usage in usages
    )
