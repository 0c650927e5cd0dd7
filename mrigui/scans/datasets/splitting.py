"""Telling whose a scan is, and splitting a data set by subject."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from mrigui.errors import UserError
from mrigui.files import digest
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.formats.names import bids_subject
from mrigui.scans.volume import Volume

_CONTRAST = re.compile(r"[_.-](t1|t2|pd|t1w|t2w|pdw|t1c|t1ce|t1n|t2f|flair|dwi|adc|swi|seg)(?![a-z0-9]).*", re.I)
_ONE_SUBJECT = "All scans are of one subject, so validation uses the training scans and will flatter the model."


class _OfSubject(Protocol):
    @property
    def subject(self) -> str: ...


Member = TypeVar("Member", bound=_OfSubject)


class Split(NamedTuple, Generic[Member]):
    """A data set's cases, divided between training and validation."""

    training: list[Member]
    validation: list[Member]
    notes: list[str]


def subject_of(entry: Entry, volume: Volume, pattern: str = "") -> str:
    """Tell whose scan this is: by `pattern`, else by the header or BIDS name, else by the name before its contrast."""
    if pattern:
        match = re.search(pattern, entry.name)
        if not match:
            raise UserError(f"Setting subject_pattern ({pattern}) matches nothing in the name {entry.name}.")
        return match[1] if match.lastindex else match[0]
    if volume.patient:
        return volume.patient.id or volume.patient.name
    path = Path(entry.name)
    for part in path.parts:
        if subject := bids_subject(Path(part)):
            return subject
    # The separator that is put in front lets a name that is only a contrast, such as `T1`, match too.
    before_contrast = _CONTRAST.sub("", f"_{path.name}").removeprefix("_")
    return (path.parent / before_contrast).as_posix()


def held_out(subjects: Iterable[str], share: float, seed: int) -> set[str]:
    """Choose the subjects kept for validation: at least one but never all, and the same whatever the files' order."""
    ranked = sorted(set(subjects), key=lambda subject: digest([str(seed), subject]))
    wanted = max(1, round(share * len(ranked)))
    count = min(wanted, len(ranked) - 1)
    return set(ranked[:count])


def split_by_subject(cases: list[Member], given: list[Member] | None, share: float, seed: int) -> Split[Member]:
    """Split cases so that no subject is on both sides. `given` is the user's own validation set, which is kept."""
    if given:
        return Split(cases, given, [])
    subjects = held_out((case.subject for case in cases), share, seed)
    training = [case for case in cases if case.subject not in subjects]
    validation = [case for case in cases if case.subject in subjects]
    return Split(training, validation, [] if validation else [_ONE_SUBJECT])
