"""Turning a stored patient back into an open one. Scans that were not stored stay blank until `finding` reads them."""

import numpy as np

from mrigui.workspace.display import Display
from mrigui.workspace.items import Computation, Item
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.storage.document import StoredComputation, StoredItem, StoredPatient
from mrigui.workspace.storage.volumes import ReadArray, restored_volume


def restored_patient(stored: StoredPatient, read_array: ReadArray) -> OpenPatient:
    """The patient as they were saved, with each scan that is only referred to marked as missing."""
    computations = {key: _computation(key, each, read_array) for key, each in stored.computations.items()}
    items = {each.id: _item(each, computations, read_array) for each in stored.items}
    display = Display(
        base=stored.base,
        selected=stored.selected,
        visible=frozenset(each.id for each in stored.items if each.visible),
        looks={each.id: each.look for each in stored.items},
        position=np.array(stored.position),
        frame=stored.frame,
        framings=stored.framings,
        viewports=stored.viewports,
        active=stored.active,
        focus=stored.focus,
    )
    marks = (*stored.measurements, *stored.key_images, *stored.alignments, *stored.report_text)
    return OpenPatient(stored.name, items, display, stored.choices, marks={mark.id: mark for mark in marks})


def _item(stored: StoredItem, computations: dict[str, Computation], read_array: ReadArray) -> Item:
    return Item(
        name=stored.name,
        volume=restored_volume(stored.volume, read_array),
        role=stored.role,
        made_from=stored.made_from,
        source=stored.source,
        computation=computations[stored.computation] if stored.computation else None,
        saved_provenance=stored.saved_provenance,
        baseline=stored.baseline,
        edited=stored.edited,
        missing=stored.volume.voxels is None,
        id=stored.id,
        revision=stored.revision,
    )


def _computation(key: str, stored: StoredComputation, read_array: ReadArray) -> Computation:
    channels = {
        name: given if isinstance(given, str) else restored_volume(given, read_array)
        for name, given in stored.channels.items()
    }
    region = tuple(slice(start, stop) for start, stop in stored.region) if stored.region else None
    return Computation(stored.provenance, stored.job, channels, region, id=key)
