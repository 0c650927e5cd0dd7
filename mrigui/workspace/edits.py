"""Edits: the changes to a patient's items that can be undone. Applying one gives the edit that undoes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mrigui.scans.voxels import Array
from mrigui.workspace.display import Look
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import OpenPatient


class Painting(NamedTuple):
    """New values for some voxels of a label map, which is changed in place."""

    voxels: Array
    where: tuple[Array, ...]
    values: Array | int


@dataclass(frozen=True, eq=False)
class Edit:
    """One step of the undo stack."""

    title: str
    """What it does, to follow the word Undo in the menu."""
    patient_id: str
    put: Sequence[Item] = ()
    """Items to add, or to put in place of those with their ids."""
    take: Sequence[str] = ()
    """The ids of items to remove, together with all that was made from them."""
    paintings: Sequence[Painting] = ()
    looks: Mapping[str, Look] = field(default_factory=dict)
    """By id, for items that need a look of their own."""
    computed_from: tuple[Item, ...] = ()
    """For a step that adds the result of a model or a simulation: the inputs, as they were then."""

    @property
    def item_ids(self) -> list[str]:
        """The items that it adds, replaces or removes."""
        return [*(item.id for item in self.put), *self.take]


class Applied(NamedTuple):
    """A patient after an edit, and the edit that would undo it."""

    patient: OpenPatient
    inverse: Edit


def apply(edit: Edit, patient: OpenPatient) -> Applied:
    """Change a patient's items and their looks. The selection is left for the caller to bring up to date."""
    taken = patient.with_descendants(edit.take)
    replaced = [patient.items[item.id] for item in edit.put if item.id in patient.items]
    restored = [item for item in (*taken, *replaced) if _can_come_back(item)]
    added = {item.id for item in edit.put} - {item.id for item in restored}
    looks = patient.display.looks
    looks_before = {item_id: looks[item_id] for item_id in edit.looks if item_id in looks}
    unpaintings = [_paint(painting) for painting in edit.paintings]
    inverse = replace(edit, put=restored, take=sorted(added), paintings=unpaintings[::-1], looks=looks_before)

    patient = replace(patient, items={item.id: item for item in patient.items.values() if item not in taken})
    for item in edit.put:
        patient = _with_item(patient, item)
    in_order = {item.id: item for item in sorted(patient.items.values(), key=lambda item: item.sequence)}
    # A removed item's look stays, so that undoing the removal brings that back too.
    looks = {**looks, **edit.looks}
    looks |= {item.id: Look.first(item) for item in edit.put if item.id not in looks}
    return Applied(replace(patient, items=in_order, display=replace(patient.display, looks=looks)), inverse)


def _can_come_back(item: Item) -> bool:
    """Nothing would finish a model's half-made result. A previewed contrast is finished whenever it appears."""
    return item.complete or item.role is Role.SYNTHESIS


def _with_item(patient: OpenPatient, item: Item) -> OpenPatient:
    """Add or replace an item. One that comes back by Undo or Redo gets another name if its own has been taken."""
    name = patient.items[item.id].name if item.id in patient.items else patient.free_name(item.name)
    return replace(patient, items={**patient.items, item.id: item if name == item.name else item.renamed(name)})


def _paint(painting: Painting) -> Painting:
    """Paint, and return the painting that undoes it."""
    before = painting.voxels[painting.where]
    painting.voxels[painting.where] = painting.values
    return painting._replace(values=before)
