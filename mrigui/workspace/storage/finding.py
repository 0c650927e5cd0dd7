"""Finding the missing scans of a saved workspace, and working out again what depends on them."""

from dataclasses import dataclass, field, replace

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.zero_filled import read_as
from mrigui.tasks import find_task
from mrigui.workspace.items import Computation, Item, Role
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.sources import Places, Source, SourceReader


@dataclass
class Found:
    """What a search brought back for one patient. It can be applied after the patient has changed."""

    scans: dict[str, Item] = field(default_factory=dict)
    computations: dict[str, Computation] = field(default_factory=dict)
    """Those whose parameter maps could be worked out again, by id."""
    notes: list[str] = field(default_factory=list)
    """Why a scan that was found could not be read, or maps could not be explained."""

    def items_for(self, patient: OpenPatient) -> list[Item]:
        """New versions of those of the patient's items that this changes."""
        items = [scan for scan in self.scans.values() if scan.id in patient.items]
        for item in patient.items.values():
            if item.computation and item.computation.id in self.computations:
                items.append(replace(item, computation=self.computations[item.computation.id]))
        return items

    def applied_to(self, patient: OpenPatient) -> OpenPatient:
        return replace(patient, items={**patient.items, **{item.id: item for item in self.items_for(patient)}})


def find_scans(patient: OpenPatient, places: Places, reader: SourceReader) -> Found:
    """Look for a patient's missing scans, and read those whose files have the content that they had."""
    found = Found()
    for scan in patient.scans:
        source = reader.find(scan.source, places) if scan.missing and scan.source else None
        if source:
            try:
                found.scans[scan.id] = _read_again(scan, source, reader)
            except UserError as error:
                found.notes.append(str(error))
    patient = found.applied_to(patient)
    for computation in dict.fromkeys(item.computation for item in patient.items.values()):
        if computation and not computation.maps and all(patient.items[each].has_all_voxels for each in computation.job):
            try:
                found.computations[computation.id] = _with_maps(patient, computation)
            except UserError as error:
                found.notes.append(f"The maps of {computation.provenance.model} come without their curves. {error}")
    return found


def _read_again(scan: Item, source: Source, reader: SourceReader) -> Item:
    volume = reader.read(source)
    if volume.raw and source.axes:
        volume = read_as(volume, source.axes)
    # A file's name and folder say whose scan it is and of which visit, and those may have changed with the move.
    saved = scan.volume
    acquisition = {**saved.acquisition, **volume.acquisition}
    volume = replace(volume, name=saved.name, patient=saved.patient, session=saved.session, acquisition=acquisition)
    return scan.revised(volume=volume, source=source, missing=False)


def _with_maps(patient: OpenPatient, computation: Computation) -> Computation:
    """The computation with its parameter maps, if its task has any."""
    provenance = computation.provenance
    results = [item for item in patient.items.values() if item.computation is computation and item.role is Role.RESULT]
    if not any(item.volume.unit for item in results):
        return computation
    inputs = zip(computation.job, provenance.inputs, strict=True)
    job = Case(patient.name, tuple(replace(patient.items[each].volume, name=given.name) for each, given in inputs))
    task = find_task(provenance.task)
    settings = task.inference_settings.parse(provenance.settings)
    outputs = {item.volume.name: item.volume for item in results}
    return replace(computation, maps=task.parameter_maps(job, settings, outputs))
