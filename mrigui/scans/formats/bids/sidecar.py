"""Reading the BIDS sidecars of an image: its acquisition parameters, its patient and the names of its labels."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrigui.errors import UserError, cause_of
from mrigui.scans.formats.bids.inheritance import applicable_files, own_file
from mrigui.scans.formats.names import bids_subject
from mrigui.scans.volume import Kind, Patient, Volume

_IDENTIFYING_FIELDS = ("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber", "ReferringPhysicianName")


def sidecar_of(path: Path) -> Path:
    """The `.json` file that belongs beside an image. It may be absent."""
    return own_file(path, ".json")


def with_sidecars(volume: Volume, image: Path) -> Volume:
    """The volume with what the sidecars of its file say. The nearer a sidecar is, the more it counts."""
    for sidecar in applicable_files(image, ".json"):
        volume = replace(volume, sources=(*volume.sources, sidecar))
        try:
            fields = json.loads(sidecar.read_bytes())
        except OSError as error:
            raise UserError(f"{sidecar} could not be read: {cause_of(error)}.") from error
        except (ValueError, RecursionError) as error:
            volume = volume.noting(f"{sidecar.name} was left out, since it is not valid JSON: {cause_of(error)}.")
            continue
        if not isinstance(fields, dict):
            volume = volume.noting(f"{sidecar.name} was left out, since it is not a BIDS sidecar.")
            continue
        volume = _with_fields(volume, fields)
        # A sidecar that all subjects share cannot say who one of them is.
        if sidecar == sidecar_of(image) or bids_subject(sidecar):
            volume = replace(volume, patient=_patient_in(fields, volume.patient))
    return volume


def _with_fields(volume: Volume, fields: dict[str, Any]) -> Volume:
    labels = fields.get("Labels")
    if volume.kind is Kind.LABELS and isinstance(labels, dict):
        volume = replace(volume, labels={int(key): str(name) for key, name in labels.items() if key.isdecimal()})
    parameters = {key: value for key, value in fields.items() if key not in (*_IDENTIFYING_FIELDS, "Labels")}
    return replace(volume, acquisition={**volume.acquisition, **parameters})


def _patient_in(fields: dict[str, Any], known: Patient) -> Patient:
    return Patient(
        id=str(fields.get("PatientID") or known.id),
        name=person_name(str(fields.get("PatientName") or "")) or known.name,
    )


def person_name(dicom_name: str) -> str:
    """A DICOM name as people write it: `Doe^Jane^^` becomes `Doe, Jane`."""
    first_spelling = dicom_name.partition("=")[0]
    family_name, _, rest = first_spelling.partition("^")
    other_names = " ".join(rest.replace("^", " ").split())
    return ", ".join(part for part in (family_name.strip(), other_names) if part)
