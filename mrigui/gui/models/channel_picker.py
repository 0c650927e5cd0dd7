"""Which item goes to which of a model's channels, for the user to see and correct."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QWidget

from mrigui.engine.models import Model
from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.forms import Choice
from mrigui.workspace.inputs import Inputs, inputs_for
from mrigui.workspace.items import Item
from mrigui.workspace.workspace import Workspace


class ChannelPicker(QWidget):
    """One list for each channel. Its first entry leaves the match to the model."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.choices: dict[str, Choice] = {}
        self._model: Model | None = None
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)

    def show_inputs(self, inputs: Inputs | None) -> None:
        matches = inputs.matches if inputs else {}
        if list(matches) != list(self.choices):
            self._make_lists(list(matches))
        if not inputs:
            return
        self._model = inputs.model
        for channel, choice in self.choices.items():
            choice.clear()
            choice.addItem("the selected item" if len(matches) == 1 else _match_text(matches[channel]))
            for item in inputs.pickable:
                choice.addItem(inputs.patient.dated_name(item), item.id)
            picked = inputs.picks.get(channel)
            choice.setCurrentIndex(choice.findData(picked.id) if picked else 0)

    def _make_lists(self, channels: list[str]) -> None:
        while self._form.rowCount():
            self._form.removeRow(0)
        self.choices = {channel: Choice() for channel in channels}
        for channel, choice in self.choices.items():
            choice.view().setTextElideMode(Qt.TextElideMode.ElideLeft)
            choice.activated.connect(partial(self._pick, channel))
            self._form.addRow(label(channel), choice)

    def _pick(self, channel: str, index: int) -> None:
        patient = self._workspace.patient
        inputs = inputs_for(patient, self._model) if patient and self._model else None
        if inputs:
            self._workspace.set_choices(inputs.choices_with_pick(channel, self.choices[channel].itemData(index)))


def _match_text(item: Item | None) -> str:
    return f"{item.name} (matched)" if item else "not found"
