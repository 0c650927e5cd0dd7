"""Deciding what a scan's voxels are, once on reading, and what a task takes of them.

The evidence is weighed in this order: the modality, the scanner's image type, and last the names. A name is weak
evidence, since a protocol called "T2 map" is the echoes from which that map is made.
"""

import re
from dataclasses import dataclass, replace

from pydicom import Dataset
from pydicom.uid import ParametricMapStorage

from mrigui.scans.contrasts import contrast_named
from mrigui.scans.dicom_source import MANUFACTURER
from mrigui.scans.intensity import finite_sample, peak_of
from mrigui.scans.volume import Content, Kind, Volume, not_an_image

_OTHER_MODALITIES = {"PT", "PET", "NM", "US", "CR", "DX", "MG", "XA", "RF", "OPT", "SM", "RTDOSE", "RTIMAGE"}
_GE_PART_TAG = (0x0043, 0x102F)
_GE_PARTS = {0: "MAGNITUDE", 1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_LARGEST_ANISOTROPY = 1.25

# In order: the first that matches wins. The patterns are for the words of an image type, parted by spaces.
_IMAGE_TYPES = {
    Content.PHASE: r"P|PHASE",
    Content.TRANSMIT_FIELD: r"FLIP ANGLE MAP|B1 ?MAP|M B1",
    Content.MAP: (
        r"\w*(?<!FIELD )MAP|FIELDMAPHZ|E?ADC|FA|EXP|TENSOR|ANISO|QUANTITY|FAT FRAC(TION)?|R?(EL)?CB[FV]|MTT|TTP"
        r"|(?P<quantity>T1|T2|R2|RHO|B0|FF) (?P<sequence>\w+) (?P=quantity) (?P=sequence)"  # Philips: T2_SE\T2\SE
    ),
    Content.IMAGINARY: r"I|IMAGINARY",
    Content.REAL: r"R|CR|REAL",
}
_DIXON_ECHO = re.compile(r"\b(IN|OUT|OPP|OUT OF) PHASE( PHASE)?\b")
"""Water and fat in or out of phase, which is a magnitude image. dcm2niix mistakes it, and adds a second PHASE."""
_PART = re.compile(r"\b(M|P|R|I|MAGNITUDE|PHASE|REAL|IMAGINARY)\b")

# The patterns for names are in lower case, with underscores between the words.
_BIDS_NAMES = {
    Content.PHASE: r"(^|_)part-phase(_|$)|^sub-.*_phase(diff|1|2)?$",
    Content.REAL: r"(^|_)part-real(_|$)",
    Content.IMAGINARY: r"(^|_)part-imag(_|$)",
    Content.RECEIVE_FIELD: r"(^|_)rb1(_?map)?(_|$)|(^|_)b1_?(minus|receive|rx)",
    Content.TRANSMIT_FIELD: r"(^|_)tb1(_?map)?(_|$)|(^|_)acq-famp.*_tb1(tfl|rfm)$",
    Content.CT: r"^sub-.*_ct$",
    Content.OTHER_MODALITY: r"^sub-.*_pet$",
}
_PLAIN_NAMES = {
    # "Phase" alone is also the time after a contrast agent, and a Dixon echo. dcm2niix ends a name in _ph.
    Content.PHASE: r"_ph$|^phase$|(^|_)phase_?(diff|map)$",
    Content.REAL: r"(^|_)real$",
    Content.IMAGINARY: r"(^|_)imag(inary)?$",
    Content.CT: r"(^|_)ct$",
}
_MAP_NAME = re.compile(
    r"(^|_)([de]?adc|apparent_diffusion_coefficient|fractional_aniso[a-z]*)(_?map)?(_|$)"
    r"|(^|_)(([tr][12](_?star|rho)?|pd|m0|s0|mtv|mwf|chi|fa|md|b0|field)_?map|mtr|mtsat|qsm|r?cb[fv])$"
)
_B1_NAME = re.compile(r"(?<!sub-)(?<!ses-)(?<![a-z0-9])b1(?P<says_map>[_-]?map|plus)?(?![a-z0-9])")
_NAME_ENDING = re.compile(r"(_(denoised|interpolated|fused|reconstruction|ms|s))+$")
"""A restoring model's output or a unit, which leave what the rest of a name says as it is."""


@dataclass(frozen=True)
class Intake:
    """What a task takes. It runs on any other grey-scale image too, with a warning."""

    job: str
    """What the task does, such as `denoising`."""
    contents: frozenset[Content] = frozenset({Content.MAGNITUDE})

    def refusal(self, volume: Volume) -> str:
        """The sentence that refuses a volume, or nothing."""
        reason = not_an_image(volume, self.job)
        return f"{volume.name} {reason}." if reason else ""

    def doubt(self, volume: Volume) -> str:
        """The warning for a result that is made from this volume, or nothing."""
        found = content_of(volume)
        if found in self.contents:
            return ""
        wanted = " or ".join(content.in_words for content in Content if content in self.contents)
        return f"{volume.name} is {found.in_words}, and {self.job} is made for {wanted}, so the result may be wrong."


def recognise_content(volume: Volume) -> Volume:
    """The volume with the `content` that its headers and its name give it."""
    content = content_of(volume)
    return volume if content is volume.content else replace(volume, content=content)


def content_of(volume: Volume) -> Content:
    """What a volume's voxels are, even if a script has built it and it was never read."""
    if volume.kind is not Kind.IMAGE or volume.raw or volume.content is not Content.MAGNITUDE:
        return volume.content
    return _by_modality(volume) or marked_content(volume) or _by_names(volume) or Content.MAGNITUDE


def marked_content(volume: Volume) -> Content | None:
    """What the scanner's image type says that a scan is, if that is anything but a magnitude image."""
    return _first_match({content: rf"\b({words})\b" for content, words in _IMAGE_TYPES.items()}, _image_type(volume))


def without_scanners_phases(volumes: tuple[Volume, ...]) -> list[Volume]:
    """The volumes without the phase images that a scanner stored beside them, unless there is no other image."""
    others = [volume for volume in volumes if marked_content(volume) is not Content.PHASE]
    return others if any(volume.kind is Kind.IMAGE for volume in others) else list(volumes)


def modality_of(volume: Volume) -> str:
    """DICOM's code for the kind of scanner, such as `CT`. It is `MR` unless a header plainly says otherwise."""
    stated = str(_header_of(volume).get("Modality") or volume.acquisition.get("Modality")).upper()
    return stated if stated == "CT" or stated in _OTHER_MODALITIES else "MR"


def content_named(name: str) -> Content | None:
    """What a name alone says that a scan, or a model's channel, holds. None if it says nothing."""
    words = _words_of(name)
    if content := _first_match(_BIDS_NAMES, words) or _first_match(_PLAIN_NAMES, words):
        return content
    return Content.MAP if _MAP_NAME.search(words) else None


def _first_match(patterns: dict[Content, str], text: str) -> Content | None:
    return next((content for content, pattern in patterns.items() if re.search(pattern, text)), None)


def _header_of(volume: Volume) -> Dataset:
    return volume.dicom.header if volume.dicom else Dataset()


def _by_modality(volume: Volume) -> Content | None:
    modality = modality_of(volume)
    if modality != "MR":
        return Content.CT if modality == "CT" else Content.OTHER_MODALITY
    return Content.MAP if _header_of(volume).get("SOPClassUID") == ParametricMapStorage else None


def _image_type(volume: Volume) -> str:
    """All that the headers say of the type of image, as words in capitals.

    The sidecar comes first: it is this volume's own, whereas the DICOM header is of one image of a series, which may
    hold magnitudes and phases alike.
    """
    header = _header_of(volume)
    fields = volume.acquisition
    stated = [fields.get("ImageType") or header.get("ImageType"), fields.get("ImageTypeText")]
    words = _in_capitals([*stated, fields.get("ComplexImageComponent")])
    if not _PART.search(words):
        words += " " + _in_capitals([header.get("ComplexImageComponent"), _ge_part(header)])
    return _DIXON_ECHO.sub("DIXON", words)


def _in_capitals(values: list[object]) -> str:
    return " ".join(re.findall(r"[A-Z0-9]+", " ".join(str(value) for value in values if value).upper()))


def _ge_part(header: Dataset) -> str:
    """Which part of the complex signal a GE image holds. Only a private field says so."""
    if _GE_PART_TAG not in header or not str(header.get("Manufacturer")).upper().startswith("GE"):
        return ""
    code = header[_GE_PART_TAG].value
    return _GE_PARTS.get(code, "") if isinstance(code, int) else ""


def _words_of(name: str) -> str:
    """A name in lower case, with underscores between its words, and without brackets or a result's ending."""
    without_brackets = re.sub(r"[(\[].*?[)\]]", "", name.lower())
    words = re.findall(r"[a-z0-9-]+", without_brackets.replace("*", "star"))
    return _NAME_ENDING.sub("", "_".join(words))


def _by_names(volume: Volume) -> Content | None:
    """What the file's name or the series' description says, as far as the headers leave room for it."""
    header = _header_of(volume)
    if header.get("Manufacturer") == MANUFACTURER:  # its description names a model, and its image type says all
        return None
    description = str(header.get("SeriesDescription") or volume.acquisition.get("SeriesDescription") or "")
    words = _words_of(description if volume.dicom else volume.name)
    if content := _first_match(_BIDS_NAMES, words):
        return content
    if _is_named_as_b1(volume, words):
        return Content.TRANSMIT_FIELD
    image_type = _image_type(volume).split()
    if _is_named_as_map(volume, words, image_type):
        return Content.MAP
    if "DERIVED" in image_type and _is_named_as_map(volume, _words_of(description), image_type):
        return Content.MAP
    content = None if image_type else _first_match(_PLAIN_NAMES, words)
    # These words have other meanings too, such as CT for a control. Only a magnitude has no negative voxel.
    return content if content and (finite_sample(volume.voxels) < 0).any() else None


def _is_named_as_b1(volume: Volume, words: str) -> bool:
    """Whether a name means a B1 map. A bare B1 may also be a subject's code, or say that a scan was corrected."""
    match = _B1_NAME.search(words)
    if not match or volume.frames > 1:
        return False
    if match["says_map"] or match.end() == len(words):
        return True
    return not contrast_named(words) and "FlipAngle" not in volume.acquisition


def _is_named_as_map(volume: Volume, words: str, image_type: list[str]) -> bool:
    """Whether a name means a map, and not the scans that a map is made from."""
    is_bids_name = words.startswith("sub-") and not volume.dicom
    is_marked_as_scan = "ORIGINAL" in image_type or "M" in image_type or "EchoNumber" in volume.acquisition
    if volume.frames > 1 or (is_marked_as_scan and not is_bids_name):
        return False
    if re.search(r"(^|_)fa$", words):  # FA is also short for flip angle
        return "DERIVED" in image_type or peak_of(volume.voxels) <= _LARGEST_ANISOTROPY
    return bool(_MAP_NAME.search(words))
