"""A case: the scans of one patient."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mrigui.errors import UserError
from mrigui.scans.volume import Patient, Volume


@dataclass(frozen=True)
class Case:
    """The scans of one patient. Making one from the scans of several patients raises `UserError`."""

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
        """The patient whom the scans name. It is false if none of them names one."""
        return next((volume.patient for volume in self.volumes if volume.patient), Patient())

    @property
    def sources(self) -> tuple[Path, ...]:
        """Every file that the scans came from."""
        return tuple(path for volume in self.volumes for path in volume.sources)


def by_patient(name: str, volumes: Iterable[Volume]) -> list[Case]:
    """Group scans into one case for each patient.

    Scans that name no patient form a case of their own, since they could be anyone's.
    """
    groups: dict[Patient, list[Volume]] = {}
    for volume in volumes:
        groups.setdefault(volume.patient, []).append(volume)
    return [Case(name, tuple(group)) for group in groups.values()]
