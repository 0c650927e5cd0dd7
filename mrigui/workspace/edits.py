"""Edits: the changes to a patient's items that can be undone. Applying one gives the edit that undoes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

MOST_UNDO_STEPS = 200


class Painting(NamedTuple):
    """New values for some voxels of a label map, which is changed in place."""

    voxels: Array
    where: tuple[Array, ...]
    values: Array | int


@dataclass(frozen=True)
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


class Applied(NamedTuple):
    """A patient after an edit, and the edit that would undo it."""

    patient: OpenPatient
    inverse: Edit


def apply(edit: Edit, patient: OpenPatient) -> Applied:
    """Change a patient's items. The display is left for the caller to mend."""
    taken = patient.with_descendants(edit.take)
    # A half-made item is never brought back, since nothing would finish it.
    replaced = [patient.items[item.id] for item in edit.put if item.id in patient.items]
    restored = [item for item in (*taken, *replaced) if item.complete]
    added = {item.id for item in edit.put} - {item.id for item in restored}

    items = {item.id: item for item in patient.items.values() if item not in taken}
    items |= {item.id: item for item in edit.put}
    in_order = {item.id: item for item in sorted(items.values(), key=lambda item: item.sequence)}

    unpaintings = [_paint(painting) for painting in edit.paintings]
    inverse = replace(edit, put=restored, take=sorted(added), paintings=unpaintings[::-1])
    return Applied(replace(patient, items=in_order), inverse)


def _paint(painting: Painting) -> Painting:
    """Paint, and return the painting that undoes it."""
    before = painting.voxels[painting.where]
    painting.voxels[painting.where] = painting.values
    return painting._replace(values=before)


@dataclass
class UndoStack:
    """The edits that Undo and Redo would apply, the next one last. One stack serves every open patient."""

    to_undo: list[Edit] = field(default_factory=list)
    to_redo: list[Edit] = field(default_factory=list)

    def push(self, inverse: Edit) -> None:
        """Note how to undo a new edit."""
        self.to_undo.append(inverse)
        del self.to_undo[:-MOST_UNDO_STEPS]
        self.to_redo.clear()

    def extend_last(self, inverse: Edit) -> Edit:
        """Make more painting a part of the last step, so that a whole stroke is undone at once. Returns that step."""
        last = self.to_undo[-1]
        self.to_undo[-1] = replace(last, paintings=[*inverse.paintings, *last.paintings])
        return self.to_undo[-1]

    def forget(self, patient_id: str) -> None:
        """Drop the steps of a patient who was closed."""
        self.to_undo = [edit for edit in self.to_undo if edit.patient_id != patient_id]
        self.to_redo = [edit for edit in self.to_redo if edit.patient_id != patient_id]
