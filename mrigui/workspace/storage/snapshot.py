"""A workspace at one moment, which another thread can write while the user works on."""

from dataclasses import dataclass, replace
from pathlib import Path

from mrigui.workspace import selection
from mrigui.workspace.display import Layout
from mrigui.workspace.items import Computation, Item
from mrigui.workspace.marks import Alignment, ReportText
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.storage.document import Document, StoredComputation, StoredItem, StoredPatient
from mrigui.workspace.storage.volumes import Arrays, stored_volume
from mrigui.workspace.workspace import Work, Workspace


@dataclass(frozen=True)
class Snapshot:
    """The patients of a workspace and its layout. It is what is saved, and what opening a saved one gives."""

    patients: tuple[OpenPatient, ...]
    shown: int
    """The place of the patient on show."""
    layout: Layout

    @classmethod
    def of(cls, workspace: Workspace) -> "Snapshot":
        """Of a workspace with at least one patient. Results that are still being computed are left out."""
        assert workspace.patient is not None
        shown = list(workspace.patients).index(workspace.patient.id)
        return cls(tuple(map(_copy_for_saving, workspace.patients.values())), shown, workspace.layout)

    @property
    def items(self) -> list[Item]:
        return [item for patient in self.patients for item in patient.items.values()]

    @property
    def work(self) -> list[Work]:
        return [work for patient in self.patients for work in patient.work]

    @property
    def input_files(self) -> list[Path]:
        """The files of its scans, which must never be overwritten."""
        return [path for patient in self.patients for path in patient.case.sources]

    def open_in(self, workspace: Workspace) -> None:
        """Add its patients to a workspace, and lay the views out as they were."""
        workspace.open(self.patients, self.shown)
        workspace.set_layout(self.layout)

    def document(self, folder: Path, arrays: Arrays) -> Document:
        """Its document, for a file in `folder`. The arrays that this names are added to `arrays`."""
        patients = tuple(_stored_patient(patient, arrays) for patient in self.patients)
        return Document(saved_in=str(folder.absolute()), patients=patients, shown=self.shown, layout=self.layout)


def _copy_for_saving(patient: OpenPatient) -> OpenPatient:
    """The patient with no voxels that could change: labels are copied, and unfinished items left out."""
    unfinished = patient.with_descendants(item.id for item in patient.items.values() if not item.complete)
    items = {item.id: item for item in patient.items.values() if item not in unfinished}
    for item in items.values():
        if item.is_labels:
            items[item.id] = replace(item, volume=replace(item.volume, voxels=item.volume.voxels.copy(order="K")))
    return selection.with_fitting_display(replace(patient, items=items))


def _stored_patient(patient: OpenPatient, arrays: Arrays) -> StoredPatient:
    display = patient.display
    computations = {item.computation.id: item.computation for item in patient.items.values() if item.computation}
    return StoredPatient(
        name=patient.name,
        items=tuple(_stored_item(patient, item, arrays) for item in patient.items.values()),
        computations={key: _stored_computation(computation, arrays) for key, computation in computations.items()},
        choices=patient.choices,
        base=display.base,
        selected=display.selected,
        position=display.position.tolist(),
        frame=display.frame,
        framings=dict(display.framings),
        viewports=patient.viewports,
        active=display.active,
        focus=display.focus,
        measurements=tuple(patient.measurements),
        key_images=tuple(patient.key_images),
        alignments=tuple(patient.marks_of(Alignment)),
        report_text=tuple(patient.marks_of(ReportText)),
    )


def _stored_item(patient: OpenPatient, item: Item, arrays: Arrays) -> StoredItem:
    # Labels are always stored whole: they are small once packed, and may have been edited.
    source = None if item.is_labels else item.source
    return StoredItem(
        id=item.id,
        revision=item.revision,
        name=item.name,
        role=item.role,
        volume=stored_volume(item.volume, None if source else item.revision, arrays),
        made_from=item.made_from,
        source=source,
        computation=item.computation.id if item.computation else None,
        saved_provenance=item.saved_provenance,
        baseline=item.baseline,
        edited=item.edited,
        look=patient.look_of(item),
        visible=patient.is_visible(item),
    )


def _stored_computation(computation: Computation, arrays: Arrays) -> StoredComputation:
    channels = {
        name: given if isinstance(given, str) else stored_volume(given, f"{computation.id}-{number}", arrays)
        for number, (name, given) in enumerate(computation.channels.items())
    }
    region = tuple((part.start, part.stop) for part in computation.region) if computation.region else None
    return StoredComputation(provenance=computation.provenance, job=computation.job, channels=channels, region=region)
