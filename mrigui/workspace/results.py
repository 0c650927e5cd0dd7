"""Putting a model's result into the workspace while it is being computed, and when it is done."""

from dataclasses import replace

from mrigui.engine.events import FrameDone, OutputBegan, TileDone
from mrigui.scans.volume import Kind, Volume
from mrigui.workflow.running import Computed, RunEvent
from mrigui.workspace.display import Look
from mrigui.workspace.edits import Edit
from mrigui.workspace.inputs import Plan
from mrigui.workspace.items import Computation, Item, Role
from mrigui.workspace.patient import NAME_SEPARATOR, OpenPatient
from mrigui.workspace.workspace import Workspace


class LiveResult:
    """Turns the events of one run of a model into items. Once an input is changed or gone, it adds nothing more.

    A result that is not `on_show` only joins the list once it is done, and leaves the views as they are.
    """

    def __init__(self, workspace: Workspace, plan: Plan, on_show: bool = True) -> None:
        self._on_show = on_show
        self._workspace = workspace
        self._plan = plan
        self._made_from = tuple(item.id for item in plan.items)
        self._begun: dict[str, Item] = {}
        """The items that are being filled in, by the name of their output."""

    @property
    def patient(self) -> OpenPatient | None:
        """The patient as they are now, or None if the result is no longer wanted."""
        patient = self._workspace.patients.get(self._plan.patient_id)
        if patient is None:
            return None
        inputs_stand = patient.has_unchanged(self._plan.items)
        outputs_stand = all(item.id in patient.items for item in self._begun.values())
        return patient if inputs_stand and outputs_stand else None

    def take(self, event: RunEvent) -> None:
        """Show what an event says has been computed so far."""
        patient = self.patient
        if not (patient and self._on_show) or not isinstance(event, OutputBegan | TileDone | FrameDone):
            return
        if event.output in self._begun:
            item = self._begun[event.output]
            volume = item.volume if isinstance(event, TileDone) else event.volume
            self._begun[event.output] = item.revised(volume=volume)
            self._workspace.redraw(patient.id, self._begun[event.output])
        elif not isinstance(event, TileDone):
            item = self._new_item(patient, event.output, event.volume, is_main=not self._begun)
            self._begun[event.output] = item
            self._workspace.edit_without_undo(Edit("", patient.id, [item]), select=item.id)

    def complete(self, computed: Computed) -> list[Item]:
        """Put the finished outputs in place, as one step that can be undone, and return them."""
        patient = self.patient
        if not patient:
            return []
        result = computed.result
        computation = self._computation(computed)
        outputs: list[Item] = []
        for name, volume in result.outputs.items():
            item = self._begun.get(name) or self._new_item(patient, name, volume, is_main=not outputs)
            outputs.append(item.revised(volume=volume, computation=computation, complete=True))
        items = list(outputs)
        if result.baseline:
            name = patient.free_name(f"{self._plan.items[0].name}{NAME_SEPARATOR}{result.baseline.name}")
            items.append(Item(name, result.baseline, Role.BASELINE, self._made_from))
            items[0] = replace(items[0], baseline=items[-1].id)
        # A map's scale is only known now.
        looks = {item.id: Look.first(item) for item in items if item.volume.kind is Kind.MAP}
        self._begun = {}
        edit = Edit(f"running {self._plan.model.name}", patient.id, items, looks=looks, computed_from=self._plan.items)
        if not self._on_show:
            self._workspace.edit(edit)
            return items
        self._workspace.edit(edit, select=items[0].id)
        # A further output beside labels was asked for. Those beside an image would only hide it.
        self._workspace.set_visible([item.id for item in outputs[1:]], items[0].is_labels, patient.id)
        return items

    def end(self) -> None:
        """Remove whatever was left half-made, since it would pass for a finished result."""
        if self._begun and self._plan.patient_id in self._workspace.patients:
            unfinished = [item.id for item in self._begun.values()]
            self._workspace.edit_without_undo(Edit("", self._plan.patient_id, take=unfinished))
        self._begun = {}

    def _new_item(self, patient: OpenPatient, output: str, volume: Volume, is_main: bool) -> Item:
        """An item that is named after its source and its model and, where that does not say it all, its output."""
        name = f"{self._plan.items[0].name}{NAME_SEPARATOR}{self._plan.model.name}"
        if (not is_main or volume.kind is Kind.MAP) and output != self._plan.model.name:
            name += f" {output}"
        return Item(patient.free_name(name), volume, Role.RESULT, self._made_from, complete=False)

    def _computation(self, computed: Computed) -> Computation:
        result = computed.result
        channels = {name: self._item_id_of(volume) or volume for name, volume in result.inputs.items()}
        return Computation(computed.provenance, self._made_from, channels, result.region, result.maps)

    def _item_id_of(self, volume: Volume) -> str | None:
        """The id of the input that this volume is, if it was used just as it is."""
        for item in self._plan.items:
            if item.volume.voxels is volume.voxels and item.volume.same_grid(volume):
                return item.id
        return None
