"""Telling whose a scan is, and splitting a data set by subject."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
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


class Fold(NamedTuple):
    """One of the parts of a cross-validation."""

    number: int
    """From 1 on."""
    of: int


def subject_of(entry: Entry, volume: Volume, pattern: str = "") -> str:
    """Tell whose scan this is: by `pattern`, as a manifest says, by its header, or else by its path."""
    if pattern:
        match = re.search(pattern, entry.name)
        if not match:
            raise UserError(f"Setting subject_pattern ({pattern}) matches nothing in the name {entry.name}.")
        return match[1] if match.lastindex else match[0]
    if entry.is_subject_stated:
        return entry.subject
    if volume.patient:
        return volume.patient.subject or volume.patient.id or volume.patient.name
    path = Path(entry.name)
    for part in path.parts:
        if subject := bids_subject(Path(part)):
            return subject
    if entry.subject:
        return entry.subject
    # The separator that is put in front lets a name that is only a contrast, such as `T1`, match too.
    before_contrast = _CONTRAST.sub("", f"_{path.name}").removeprefix("_")
    return (path.parent / before_contrast).as_posix()


def held_out(subjects: Iterable[str], share: float, seed: int) -> set[str]:
    """Choose the subjects kept for validation: at least one but never all, and the same whatever the files' order."""
    ranked = _ranked(subjects, seed)
    wanted = max(1, round(share * len(ranked)))
    count = min(wanted, len(ranked) - 1)
    return set(ranked[:count])


def in_fold(subjects: Iterable[str], fold: Fold) -> set[str]:
    """The subjects that one fold keeps for validation. No seed changes them, so runs can be compared fold by fold."""
    ranked = _ranked(subjects, seed=0)
    if len(ranked) < fold.of:
        raise UserError(f"Setting folds is {fold.of}, and the data has only {len(ranked)} subjects.")
    return set(ranked[fold.number - 1 :: fold.of])


def _ranked(subjects: Iterable[str], seed: int) -> list[str]:
    return sorted(set(subjects), key=lambda subject: digest([str(seed), subject]))


def held_out_by_label(labels_of: Mapping[str, set[int]], share: float, seed: int) -> set[str]:
    """Choose the subjects kept for validation, so that training has each label, and validation each that can be spared.

    Where the choice of `held_out` is as good, it is that one. Otherwise it may exceed `share`.
    """
    plain = held_out(labels_of, share, seed)
    ranked = _ranked(labels_of, seed)
    holders = Counter(label for labels in labels_of.values() for label in labels)
    left_for_training = holders.copy()
    chosen: set[str] = set()

    def take_first_to_spare(subjects: Iterable[str]) -> None:
        for subject in subjects:
            if subject not in chosen and all(left_for_training[label] > 1 for label in labels_of[subject]):
                chosen.add(subject)
                left_for_training.subtract(labels_of[subject])
                return

    def coverage(validation: set[str]) -> tuple[int, int]:
        """How many labels training has, which counts most, and how many validation has."""
        return len(_labels_in(labels_of.keys() - validation, labels_of)), len(_labels_in(validation, labels_of))

    rarest_first = sorted(holders, key=lambda label: (holders[label], label))
    for label in rarest_first:
        if left_for_training[label] == holders[label]:
            take_first_to_spare(subject for subject in ranked if label in labels_of[subject])
    for _ in range(len(plain) - len(chosen)):
        take_first_to_spare(ranked)
    return chosen if chosen and coverage(chosen) > coverage(plain) else plain


def _labels_in(subjects: Iterable[str], labels_of: Mapping[str, set[int]]) -> set[int]:
    return {label for subject in subjects for label in labels_of[subject]}


def refuse_folds(fold: Fold | None) -> None:
    """Raise `UserError` if a run whose validation cases are given is also to be one fold."""
    if fold:
        raise UserError("Setting folds cannot go with cases that are set aside for validation: use one or the other.")


def split_by_subject(
    cases: list[Member],
    given: list[Member] | None,
    share: float,
    seed: int,
    labels_in: Callable[[Member], Collection[int]] = lambda _: (),
    fold: Fold | None = None,
) -> Split[Member]:
    """Split cases so that no subject is on both sides, and both have each of the labels where that can be.

    `given` is the user's own validation set, which is kept.
    """
    if given:
        refuse_folds(fold)
        return Split(cases, given, [])
    labels_of: dict[str, set[int]] = {}
    for case in cases:
        labels_of.setdefault(case.subject, set()).update(labels_in(case))
    subjects = in_fold(labels_of, fold) if fold else held_out_by_label(labels_of, share, seed)
    training = [case for case in cases if case.subject not in subjects]
    validation = [case for case in cases if case.subject in subjects]
    return Split(training, validation, [] if validation else [_ONE_SUBJECT])
