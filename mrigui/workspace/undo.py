"""The steps that Undo and Redo would take for one patient."""

from dataclasses import dataclass, field, replace

from mrigui.workspace.edits import Edit
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

MOST_UNDO_STEPS = 200


@dataclass
class UndoStack:
    """The edits that Undo and Redo would apply, the next one last.

    A new edit usually empties Redo, with two exceptions. A result that was undone stays, since it may have taken
    minutes to compute. And the arrival of a result empties nothing, since the user does not choose its moment.
    """

    to_undo: list[Edit] = field(default_factory=list)
    to_redo: list[Edit] = field(default_factory=list)

    def push(self, inverse: Edit, patient: OpenPatient) -> None:
        """Note how to undo a new edit. `patient` is as that edit left them."""
        self.to_undo.append(inverse)
        del self.to_undo[:-MOST_UNDO_STEPS]
        if not inverse.computed_from or self._redo_would_change(inverse.computed_from, patient):
            self.to_redo = [step for step in self.to_redo if step.computed_from]

    def _redo_would_change(self, inputs: tuple[Item, ...], patient: OpenPatient) -> bool:
        """Whether a step to redo would replace or remove a result's inputs, or what those were made from."""
        changed = [item_id for step in self.to_redo for item_id in step.item_ids]
        affected = {item.id for item in patient.with_descendants(changed)}
        return any(item.id in affected for item in inputs)

    def extend_last(self, inverse: Edit) -> Edit:
        """Make more painting a part of the last step, so that a whole stroke is undone at once. Returns that step."""
        last = self.to_undo[-1]
        self.to_undo[-1] = replace(last, paintings=[*inverse.paintings, *last.paintings])
        return self.to_undo[-1]

    @property
    def next_undo(self) -> Edit | None:
        return self.to_undo[-1] if self.to_undo else None

    def next_redo(self, patient: OpenPatient) -> Edit | None:
        """The step that was undone last. A result is passed over while one of its inputs is changed or gone."""
        return next((step for step in reversed(self.to_redo) if patient.has_unchanged(step.computed_from)), None)

    @property
    def undone_results(self) -> list[Item]:
        """The computed items that Redo can bring back, each after those that it was made from."""
        return [item for step in reversed(self.to_redo) if step.computed_from for item in step.put]
