"""Telling whether scans that were just opened belong to a patient who is open: as another visit, or as labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mrigui.scans.dicom_source import PATIENT_DETAILS
from mrigui.scans.volume import Volume
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient


def is_other_visit(opened: OpenPatient, patient: OpenPatient) -> bool:
    """Whether these scans are known to be of this patient, are not open yet, and make a case of several visits."""
    new_visits = {scan.volume.visit for scan in opened.scans}
    open_visits = {scan.volume.visit for scan in patient.scans}
    has_other_day = any(not new.may_be(other) for new in new_visits for other in open_visits)
    is_open_already = bool(_contents(opened) & _contents(patient))
    return has_other_day and not is_open_already and _is_same_person(opened, patient)


def is_outline_of(opened: OpenPatient, patient: OpenPatient) -> bool:
    """Whether all that was opened are segmentations of this patient's scans."""
    return all(on_open_source(scan, patient) is not scan for scan in opened.scans)


def on_open_source(item: Item, patient: OpenPatient) -> Item:
    """A SEG that was opened by itself, on its source series if the patient has that. Any other item stays as it is."""
    if not (item.is_labels and item.volume.dicom):
        return item
    from mrigui.scans.formats.dicom_labels.reading import on_source  # slow to import

    volume = on_source(item.volume, patient.case.volumes)
    return item if volume is item.volume else replace(item, volume=volume)


def _contents(patient: OpenPatient) -> set[str]:
    """What tells a patient's scans from all others: their series' UIDs or, where they have none, their voxels."""
    keys = {scan.volume.series_uid or (scan.source.content if scan.source else "") for scan in patient.scans}
    return keys - {""}


def _is_same_person(one: OpenPatient, other: OpenPatient) -> bool:
    identity = one.identity
    if not identity.id or identity != other.identity:
        return False
    volumes = (*one.case.volumes, *other.case.volumes)
    if identity.id == identity.subject:  # nearly every BIDS data set has a sub-01
        return len(_subject_folders(volumes, identity.subject)) == 1
    headers = [volume.dicom.header for volume in volumes if volume.dicom]
    return all(len({str(header.get(tag) or "") for header in headers} - {""}) <= 1 for tag in PATIENT_DETAILS)


def _subject_folders(volumes: Iterable[Volume], subject: str) -> set[Path]:
    """For each file, the folder that is named after its subject, or else its own."""
    paths = (volume.sources[0].absolute() for volume in volumes if volume.sources)
    return {next((folder for folder in path.parents if folder.name == subject), path.parent) for path in paths}
