"""Telling whose a scan is, and splitting a data set by subject."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, TypeVar

from mrigui.errors import UserError
from mrigui.files import digest
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.formats.names import (
    bids_subject,
)
from mrigui.scans.volume import Volume

_CONTRAST = re.compile(r"[_.-](t1|t2|pd|t1w|t2w|pdw|t1c|t1ce|t1n|t2f|flair|dwi|adc|swi|seg)(?![a-z0-9]).*", re.I)


class _OfSubject(Protocol):
    @property
    def subject(self) -> str: ...


Member = TypeVar("Member", bound=_OfSubject)


def subject_of(entry: Entry, volume: Volume, pattern: str = "") -> str:
    """Whose scan this is: by `pattern`, else by the header or BIDS name, else by the name before its contrast."""
    if pattern:
        match = re.search(pattern, entry.name)
        if not match:
            raise UserError(f"Setting subject_pattern ({pattern}) matches nothing in the name {entry.name}.")
        return match[1] if match.lastindex else match[0]
    if volume.patient:
        return volume.patient.id or volume.patient.name
    name = Path(entry.name)
    subjects = [subject for part in name.parts if (subject := bids_subject(Path(part)))]
    return subjects[0] if subjects else (name.parent / _CONTRAST.sub("", f"_{name.name}")[1:]).as_posix()


def held_out(subjects: Iterable[str], share: float, seed: int) -> set[str]:
    """The subjects kept for validation: at least one, never all, and the same whatever the files' order."""
    ranked = sorted(set(subjects), key=lambda subject: digest([str(seed), subject]))
    return set(ranked[: min(max(1, round(share * len(ranked))), len(ranked) - 1)])


def split_by_subject(
    cases: list[Member], given: list[Member] | None, share: float, seed: int
) -> tuple[list[Member], list[Member], list[str]]:
    """Training cases, validation cases, and notes on the split. `given` is the user's own validation set."""
    if given:
        return cases, given, []
    subjects = held_out((case.subject for case in cases), share, seed)
    flattering = ["All scans are of one subject, so validation uses the training scans and will flatter the model."]
    training, validation = ([case for case in cases if (case.subject in subjects) == held] for held in (False, True))
    return training, validation, [] if validation else flattering
