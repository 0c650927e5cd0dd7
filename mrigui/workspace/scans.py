"""Bringing scans into the workspace, and reading one in another way."""

from collections.abc import Sequence
from dataclasses import replace

from mrigui.scans.case import Case
from mrigui.scans.opening import Progress
from mrigui.scans.volume import Volume
from mrigui.workflow.case_input import records_of
from mrigui.workspace.display import Display, Look
from mrigui.workspace.edits import Edit
from mrigui.workspace.items import Item, Role
from mrigui.workspace.marks import Mark
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading.hanging import hang_study
from mrigui.workspace.reading.joining import on_open_source
from mrigui.workspace.selection import first_base
from mrigui.workspace.sources import SourceReader
from mrigui.workspace.workspace import Workspace


def patients_of(cases: Sequence[Case], progress: Progress = lambda _: None) -> list[OpenPatient]:
    """Cases that were just read, made ready for `Workspace.open`. It hashes their files, so call it on a worker."""
    reader = SourceReader(progress)
    patients = []
    for case in cases:
        records = records_of(case.volumes)
        scans = [
            Item(volume.name, volume, Role.SCAN, source=reader.source_of(volume), saved_provenance=records.get(volume))
            for volume in case.volumes
        ]
        latest = max(scan.visit for scan in scans)
        measured_first = sorted(scans, key=lambda scan: scan.volume.is_dicom_result)
        base = first_base(sorted(measured_first, key=lambda scan: not (scan.visit and scan.visit.may_be(latest))))
        looks = {scan.id: Look.first(scan) for scan in scans}
        segmentations = [scan.id for scan in scans if scan.is_labels and scan.volume.dicom and scan.visit == base.visit]
        visible = [base.id, *segmentations[:1]]  # several would hide each other
        display = Display(base.id, base.id, frozenset(visible), looks, base.volume.centre)
        patients.append(OpenPatient(case.name, {scan.id: scan for scan in scans}, display))
    return patients


def add_scans(
    workspace: Workspace, patient_id: str, others: Sequence[OpenPatient], lay_over: bool = True
) -> list[Item]:
    """Add the scans of `others` to an open patient's, and return them. Raises `UserError` if they are not theirs.

    With `lay_over`, scans of the visit on show are laid over it. Otherwise the study is hung anew.
    """
    patient = workspace.patients[patient_id]
    new_scans = [on_open_source(scan, patient) for other in others for scan in other.scans]
    Case(patient.name, (*patient.case.volumes, *(scan.volume for scan in new_scans)))  # refuses a second patient
    added = []
    for scan in new_scans:
        added.append(scan.renamed(_telling_name(patient, scan)))
        patient = replace(patient, items={**patient.items, scan.id: added[-1]})
    looks = {scan.id: other.look_of(scan) for other in others for scan in other.scans}
    workspace.edit(Edit("adding scans", patient_id, added, looks=looks))
    workspace.show_patient(patient_id)
    if all(scan.is_labels or (lay_over and scan.visit.may_be(patient.base.visit)) for scan in added):
        workspace.set_visible(looks, True)
        workspace.select(added[0])
    else:
        hang_study(workspace, patient_id, {scan.visit for scan in added})
    return added


def _telling_name(patient: OpenPatient, scan: Item) -> str:
    """A scan's own name or, if another item has that, the name with its visit or else a number."""
    visit = scan.volume.visit
    namesakes = [item for item in patient.items.values() if item.name.casefold() == scan.name.casefold()]
    if namesakes and visit and visit.title != namesakes[0].volume.visit.title:
        return patient.free_name(f"{scan.name} ({visit.title})")
    return patient.free_name(scan.name)


def add_simulation(workspace: Workspace, patient_id: str, original_id: str, volume: Volume) -> None:
    """Add a scan that was simulated from an item, unless that has been closed or removed in the meantime."""
    patient = workspace.patients.get(patient_id)
    if not patient or original_id not in patient.items:
        return
    original = patient.items[original_id]
    item = Item(volume.name, volume, Role.SIMULATION, made_from=(original_id,))
    look = replace(Look.first(item), window=patient.window_of(original))
    edit = Edit("simulation", patient_id, [item], looks={item.id: look}, computed_from=(original,))
    workspace.edit(edit, select=item.id)


def read_another_way(workspace: Workspace, patient_id: str, scan_id: str, volume: Volume) -> None:
    """Show a bare k-space array as `volume`, which reads its axes in another way.

    What was made from the old reading would not fit the new one. So a scan that has results or marks stays as it
    is, and the new reading is added beside it.
    """
    patient = workspace.patients.get(patient_id)
    if not patient or scan_id not in patient.items:
        return
    scan = patient.items[scan_id]
    assert volume.raw is not None
    source = replace(scan.source, axes=volume.raw.axes) if scan.source else None
    is_marked = any(scan_id in mark.needs for mark in patient.marks_of(Mark))
    if is_marked or workspace.with_undone_results(patient_id).has_descendants(scan):
        reread = Item(scan.name, volume, Role.SCAN, source=source)
    else:
        reread = scan.revised(volume=volume, source=source)
    edit = Edit("naming the axes", patient_id, [reread], looks={reread.id: Look.first(reread)})
    workspace.edit(edit, select=reread.id)
    if workspace.patient and workspace.patient.id == patient_id:
        workspace.move_to(volume.centre)
