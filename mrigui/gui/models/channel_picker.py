"""Which scan goes to which of a model's channels, for the user to see and correct."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFormLayout, QWidget

from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.forms import Choice
from mrigui.scans.volume import Volume


class ChannelPicker(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choices: dict[str, Choice] = {}
        self._shown: object = None
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)

    def show_channels(self, matched: Mapping[str, Volume | None], scans: Sequence[Volume]) -> None:
        """The user's corrections stay for as long as the channels and the scans do."""
        if (state := (tuple(matched), frozenset(scans))) == self._shown:
            return
        self._shown, self.choices = state, {}
        while self._form.rowCount():
            self._form.removeRow(0)
        for channel, volume in matched.items():
            automatic = (
                "the scan on show" if len(matched) == 1 else f"{volume.name} (matched)" if volume else "not found"
            )
            choice = self.choices[channel] = Choice([automatic, *sorted(scan.name for scan in scans)])
            choice.view().setTextElideMode(Qt.TextElideMode.ElideLeft)
            choice.activated.connect(self.edited)
            self._form.addRow(label(channel), choice)

    def values(self) -> dict[str, object]:
        chosen = [f"{name}={choice.currentText()}" for name, choice in self.choices.items() if choice.currentIndex()]
        return {"channels": ", ".join(chosen)} if chosen else {}
