"""A case: the scans of one patient."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mrigui.errors import UserError
from mrigui.scans.volume import Patient, Volume


@dataclass(frozen=True)
class Case:
    name: str = field(repr=False)
    volumes: tuple[Volume, ...]

    def __post_init__(self) -> None:
        patients = {volume.patient for volume in self.volumes if volume.patient}
        if len(patients) > 1:
            raise UserError(
                f"{self.name} would hold scans of {len(patients)} patients, and a case is one patient: "
                "give each patient's files separately."
            )

    @property
    def patient(self) -> Patient:
        return next((volume.patient for volume in self.volumes if volume.patient), Patient())

    @property
    def sources(self) -> tuple[Path, ...]:
        return tuple(path for volume in self.volumes for path in volume.sources)


def by_patient(name: str, volumes: Iterable[Volume]) -> list[Case]:
    """One case a patient. Scans that name no patient form a case of their own, since they could be anyone's."""
    groups: dict[Patient, list[Volume]] = {}
    for volume in volumes:
        groups.setdefault(volume.patient, []).append(volume)
    return [Case(name, tuple(group)) for group in groups.values()]
