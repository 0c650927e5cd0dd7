"""Naming the rows, columns and keys that the user typed, and that have no effect on a case's maps."""

from collections.abc import Iterator, Sequence

from mrigui.engine.events import Doubt, Notice
from mrigui.scans.parameter_file import notes_on_file
from mrigui.scans.parameters import USE, Correction, FrameParameters
from mrigui.scans.unread_fields import unread_fields
from mrigui.scans.volume import Content
from mrigui.tasks.relaxometry.scheme import Family, Scheme

_KEYS_READ = {
    Family.SPIN_ECHO: {"TR", "TE", "ETL", "gain"},
    Family.INVERSION: {"TR", "TE", "TI", "gain"},
    Family.FLIP: {"TR", "TE", "flip", "gain"},
}


def remarks_on_unused(corrections: Sequence[Correction], case_name: str, scheme: Scheme) -> Iterator[Notice]:
    """Name what has no effect. A field of a sidecar is a doubt if the maps would have depended on it."""
    for sentence in (*notes_on_file(corrections, [case_name]), *_unused_keys(corrections, case_name, scheme)):
        yield Notice(sentence)
    for field in unread_fields(scheme.images):
        would_matter = field.is_missed and field.key in _KEYS_READ[scheme.family]
        yield Doubt(f"{field.sentence} The maps may be wrong without it.") if would_matter else Notice(field.sentence)


def _unused_keys(corrections: Sequence[Correction], case_name: str, scheme: Scheme) -> list[str]:
    """Name what the user gave for this case and has no effect on its maps, in a sentence for each row."""
    sentences = []
    for correction in corrections:
        if not correction.is_for(case_name):
            continue
        # A value of 0 takes a parameter away, which has its effect before there is a scheme.
        given = [key for key, numbers in correction.values.items() if key != USE and any(numbers)]
        unused = [key for key in given if not any(_reads(scheme, image, key, correction) for image in scheme.inputs)]
        if unused:
            sentences.append(
                f"{correction.where} gives {' and '.join(unused)} for {correction.scan}, which is not used: the "
                f"{scheme.family} maps do not need it, or it is given again later."
            )
    return sentences


def _reads(scheme: Scheme, image: FrameParameters, key: str, correction: Correction) -> bool:
    """Whether the scheme reads the value that a correction gave one of its images."""
    if image.given_by.get(key) != correction:
        return False
    if image.content is Content.TRANSMIT_FIELD:
        return key == "gain"
    if key == "ESP":
        return scheme.family is Family.SPIN_ECHO and "T1" in scheme.unknowns and image.values.get("ETL", 1) > 1
    return key in _KEYS_READ[scheme.family]
