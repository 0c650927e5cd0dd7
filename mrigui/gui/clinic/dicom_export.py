"""What the window holds of a patient, on its way out as DICOM."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mrigui.engine.control import Control
from mrigui.gui.clinic.report import Report
from mrigui.gui.saving import DicomWriter
from mrigui.scans.dicom_source import MADE_WITH
from mrigui.workspace.answers.outlines import Measures, hand_work
from mrigui.workspace.display import Options
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import OpenPatient

if TYPE_CHECKING:
    from mrigui.clinic.export import Exported
    from mrigui.clinic.outgoing import Outgoing

OVERLAYS_PREFERENCE = "export/overlays"


def can_export(item: Item) -> bool:
    """Whether an item is something new that has a study to join."""
    return item.has_all_voxels and item.volume.dicom is not None and (item.edited or not item.is_scan)


def exportable(patient: OpenPatient) -> list[Item]:
    """The items that an export of everything holds."""
    return [item for item in _results_of(patient) if can_export(item) and not _is_simulated(patient, item)]


def has_anything_to_export(patient: OpenPatient) -> bool:
    """Whether there is a result or a measurement that has a study to join."""
    return bool(exportable(patient)) or any(patient.items[each.item].volume.dicom for each in patient.measurements)


def dicom_writer(
    patient: OpenPatient, options: Options, overlays: bool = True, only: Item | None = None
) -> DicomWriter:
    """Take all results, measurements and the report as they are now, or `only` one result.

    Call this on the main thread, since it draws the report, and call what it returns on a worker.
    """
    items = [only] if only else exportable(patient)
    items = [replace(item, volume=item.still_volume()) for item in items]
    pdf = None if only else Report(patient, Measures(), options).pages(patient.report_text).pdf()
    measurements = [] if only else patient.measurements
    on_real_scans = [each for each in measurements if _is_real(patient, patient.items[each.item])]
    left_out = [item for item in _results_of(patient) if item not in exportable(patient)]
    names = [each.name for each in left_out] + [each.name for each in measurements if each not in on_real_scans]
    notes = [] if only else [f"{name} was left out, since it is not of a real DICOM scan." for name in names]

    def write(folder: Path, control: Control) -> "Exported":
        from mrigui.clinic.objects.measurement_groups import DrawnFigure
        from mrigui.clinic.outgoing import Delivery

        results = [_outgoing(patient, item) for item in items]
        figures = [
            DrawnFigure(each.name, each.figure, patient.items[each.item].volume, each.frame) for each in on_real_scans
        ]
        return Delivery(results, figures, pdf, overlays, notes).write(folder, control)

    return write


def _results_of(patient: OpenPatient) -> Sequence[Item]:
    return [item for item in patient.items.values() if item.is_work and item.role is not Role.SIMULATION]


def _is_simulated(patient: OpenPatient, item: Item) -> bool:
    """Whether an item comes from a simulated scan, and so says nothing of the patient."""
    simulations = [scan.id for scan in patient.scans if scan.role is Role.SIMULATION]
    return item in patient.with_descendants(simulations)


def _is_real(patient: OpenPatient, item: Item) -> bool:
    return item.has_all_voxels and not _is_simulated(patient, item)


def _outgoing(patient: OpenPatient, item: Item) -> "Outgoing":
    from mrigui.clinic.objects.derived import Making
    from mrigui.clinic.outgoing import Outgoing
    from mrigui.workflow.dicom_out import outgoing

    sources = [patient.items[item_id] for item_id in item.made_from] or patient.scans
    scans = [
        scan.volume for scan in sources if scan.has_all_voxels and patient.visit_of(scan) == patient.visit_of(item)
    ]
    edited = bool(hand_work(item))
    if item.provenance:
        return outgoing(item.volume, item.provenance, scans, edited)
    program = item.volume.acquisition.get(MADE_WITH, "") if item.is_scan else ""
    return Outgoing(item.volume, Making(program, edited), scans)
