"""Choosing the models of an evaluation, and the settings that they run with."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from mrigui.engine.models import Model
from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.forms import Choice, SettingsForm, folded
from mrigui.gui.widgets.layouts import STRETCH, column, row, scrolling
from mrigui.tasks import TASKS, list_models

_SETTINGS_HEIGHT = 170


class Contestants(QWidget):
    """A model, the others that it is scored against, and their settings."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._models: list[Model] = []
        self._first: Model | None = None
        self.model = Choice()
        self.model.setMinimumWidth(240)
        self.model.currentIndexChanged.connect(self._take_model)
        self.others = QMenu(self)
        self.others.triggered.connect(self._take_others)
        self._others_button = QPushButton()
        self._others_button.setMenu(self.others)
        self.form: SettingsForm | None = None
        self._usual: dict[str, object] = {}
        self._told: dict[str, object] = {}
        self._form_place = column()
        settings = scrolling(self._form_place)
        settings.setFixedHeight(_SETTINGS_HEIGHT)
        choices = row(label("Model"), self.model, label("Against"), self._others_button, STRETCH)
        self.setLayout(column(choices, folded("Settings", settings)))

    def refresh(self, choose: Model | None = None) -> None:
        """List the models that can be scored, and select `choose` or else the one that was selected."""
        name = choose.name if choose else self.model.currentText()
        listed, _ = list_models()
        from_file = [choose] if choose and choose.source == "file" else []
        self._models = [model for model in (*from_file, *listed) if model.metadata.task in TASKS]
        with QSignalBlocker(self.model):
            self.model.clear()
            self.model.addItems([model.name for model in self._models])
            self.model.setCurrentText(name)
        self._take_model()

    def chosen(self) -> list[Model]:
        """The model, and then those that it is scored against."""
        ticked = [action.data() for action in self.others.actions() if action.isChecked()]
        return [self._first, *(self._models[index] for index in ticked)] if self._first else []

    def settings(self) -> dict[str, object]:
        """The settings that were changed, as they are typed. The others may not suit a model of another task."""
        self._told = self.form.values() if self.form else {}
        return {name: value for name, value in self._told.items() if value != self._usual.get(name)}

    def _take_model(self) -> None:
        before = self._first
        ticked = {action.text() for action in self.others.actions() if action.isChecked()}
        self._first = self._models[self.model.currentIndex()] if self._models else None
        self._list_others(ticked)
        if not self._first or (before and before.name == self._first.name):
            return
        if not before or before.metadata.task != self._first.metadata.task:
            self._show_form(self._first)
        self.changed.emit()

    def _list_others(self, ticked: set[str]) -> None:
        """Offer the models whose tasks take the same data, which their equal baseline shows."""
        self.others.clear()
        for index, model in enumerate(self._models):
            if self._first and model is not self._first and _baseline_of(model) == _baseline_of(self._first):
                action = self.others.addAction(model.name.replace("&", "&&"))
                action.setData(index)
                action.setCheckable(True)
                action.setChecked(action.text() in ticked)
        self._others_button.setEnabled(not self.others.isEmpty())
        self._name_others()

    def _take_others(self) -> None:
        self._name_others()
        self.changed.emit()

    def _name_others(self) -> None:
        ticked = [action.text() for action in self.others.actions() if action.isChecked()]
        self._others_button.setText(f"{len(ticked)} models" if len(ticked) > 1 else "".join(ticked) or "no other model")

    def _show_form(self, model: Model) -> None:
        if self.form:
            self.form.deleteLater()
        self.form = SettingsForm(TASKS[model.metadata.task].inference_settings, fold=False)
        self._usual = self.form.values()
        self.form.edited.connect(self._tell_if_edited)
        self._told = self._usual
        self._form_place.addWidget(self.form)

    def _tell_if_edited(self) -> None:
        """Leaving a field counts as an edit, even if its text is as it was."""
        assert self.form is not None
        if self.form.values() != self._told:
            self._told = self.form.values()
            self.changed.emit()


def _baseline_of(model: Model) -> str:
    return TASKS[model.metadata.task].baseline
