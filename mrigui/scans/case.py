"""A case: the scans of one patient."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrigui.errors import UserError
from mrigui.scans.volume import Patient, Volume


@dataclass(frozen=True)
class Case:
    """The scans of one patient. Making one from the scans of several patients raises `UserError`."""

    name: str = field(repr=False)
    volumes: tuple[Volume, ...]

    def __post_init__(self) -> None:
        patients = {volume.patient for volume in self.volumes}
        subjects = {patient.subject for patient in patients if patient.subject}
        count = max(len(subjects), len(_distinct(patients)))
        if count > 1:
            raise UserError(
                f"{self.name} would hold scans of {count} patients, and a case is one patient: "
                "give each patient's files separately."
            )

    @property
    def patient(self) -> Patient:
        """The patient whom the scans name. It is false if none of them names one."""
        return next((volume.patient for volume in self.volumes if volume.patient), Patient())

    @property
    def sources(self) -> tuple[Path, ...]:
        """Every file that the scans came from."""
        return tuple(path for volume in self.volumes for path in volume.sources)


def by_patient(name: str, volumes: Iterable[Volume]) -> list[Case]:
    """Group scans into one case for each patient.

    One BIDS subject is one patient, and two are never one. Scans that name no patient form a case of their own, since
    they could be anyone's.
    """
    scans = list(volumes)
    subjects = _subjects([scan.patient for scan in scans])
    groups: dict[Patient, list[Volume]] = {}
    for scan in scans:
        patient = _identified(scan.patient, subjects)
        groups.setdefault(patient, []).append(_as_scan_of(patient, scan))
    return [Case(name, tuple(group)) for group in groups.values()]


def _subjects(patients: Sequence[Patient]) -> dict[str, Patient]:
    """Who each BIDS subject is, by the first of its files that says the most."""
    fullest_first = sorted(patients, key=lambda each: (not _stated_id(each), not each.name, not each.id))
    subjects: dict[str, Patient] = {}
    for patient in fullest_first:
        if patient.subject:
            subjects.setdefault(patient.subject, patient)
    return subjects


def _identified(patient: Patient, subjects: dict[str, Patient]) -> Patient:
    """The subject that a patient is. One from outside BIDS is a subject if just one has that ID and name."""
    if patient.subject:
        return subjects[patient.subject]
    namesakes = [each for each in subjects.values() if (each.id, each.name) == (patient.id, patient.name)]
    return namesakes[0] if len(namesakes) == 1 else patient


def _as_scan_of(patient: Patient, scan: Volume) -> Volume:
    if scan.patient == patient:
        return scan
    if _headers_disagree(scan.patient, patient):
        scan = scan.noting(
            f"Its patient ID or name is not that of the other scans of {patient.subject}: "
            "they are taken to be of one patient, as their paths say."
        )
    return replace(scan, patient=patient)


def _distinct(patients: Iterable[Patient]) -> list[Patient]:
    """One of each group of patients that may be the same person."""
    distinct: list[Patient] = []
    # Those who say the most come first: a file that says little would fit several others.
    for patient in sorted(patients, key=lambda each: (not _stated_id(each), not each.name, not each.subject)):
        if not any(_may_be_same(patient, other) for other in distinct):
            distinct.append(patient)
    return distinct


def _may_be_same(one: Patient, other: Patient) -> bool:
    if one.subject and other.subject:
        return one.subject == other.subject and not _headers_disagree(one, other)
    return not (one and other) or (one.id, one.name) == (other.id, other.name)


def _headers_disagree(one: Patient, other: Patient) -> bool:
    """Whether both give an ID, or both a name, and those differ."""
    pairs = [(_stated_id(one), _stated_id(other)), (one.name, other.name)]
    return any(first and second and first != second for first, second in pairs)


def _stated_id(patient: Patient) -> str:
    """The ID that a header gave. Where there was none, the subject stands in for it."""
    return "" if patient.id == patient.subject else patient.id
